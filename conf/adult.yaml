# Does a person earn over $50,000? UCI's Adult census data, prepared for a linear model.
sources:
  people:
    path: "${data}/adult.data"
    format: csv
    header: false
    names: [age, workclass, fnlwgt, education, education_num, marital_status, occupation, relationship,
            race, sex, capital_gain, capital_loss, hours_per_week, native_country, income]
    null_values: ["?"]
target: income
split:
  fractions: {train: 0.8, validation: 0.1, test: 0.1}
  stratify: [income]
steps:
  - drop: {columns: [fnlwgt, education]}            # a survey weight; duplicates education_num
  - derive: {name: capital_gain, expression: log1p(capital_gain)}
  - derive: {name: capital_loss, expression: log1p(capital_loss)}
  - impute: {columns: categorical, value: unknown}  # a missing answer is informative
  - cap: {columns: [age, hours_per_week], lower: 0.01, upper: 0.99}
  - target_encode: {columns: [native_country]}
  - scale: {columns: numeric}
  - one_hot: {columns: categorical, drop: if_binary, min_frequency: 0.01}
output: {path: "${out}"}
