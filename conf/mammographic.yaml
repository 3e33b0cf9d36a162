# Is a mass malignant? UCI's Mammographic Mass data, prepared for a linear model or nearest neighbours.
sources:
  masses:
    path: "${data}/mammographic_masses.data"
    format: csv
    header: false
    names: [bi_rads, age, shape, margin, density, severity]
    null_values: ["?"]
target: severity
split:
  fractions: {train: 0.8, test: 0.2}
  stratify: [severity]
steps:
  - drop: {columns: [bi_rads]}                  # the radiologist's assessment
  - valid_range: {columns: [age], min: 18, max: 100}
  - drop_rows: {max_missing: 0.3}               # two or more of the four values
  - impute: {columns: [shape, margin, density], strategy: mode}
  - impute: {columns: [age], strategy: median}
  - one_hot: {columns: [shape, margin]}         # nominal codes
  - scale: {columns: numeric, method: minmax}
output: {path: "${out}"}
