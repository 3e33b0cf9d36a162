# Will a client subscribe to a deposit? UCI's Bank Marketing data, prepared for trees.
sources:
  calls: {path: "${data}/bank.csv", null_values: [unknown]}
target: y
split:
  fractions: {train: 0.8, test: 0.2}
  stratify: [y]
steps:
  - drop: {columns: [duration]}                 # target leak: available only after the call
  - valid_range: {columns: [pdays], min: 0}     # -1 means never called before
  - flag_missing: {columns: [pdays, contact]}
  - drop_sparse: {max_missing: 0.3, exclude: [pdays, poutcome]}
  - impute: {columns: [poutcome], value: none}
  - impute: {columns: [education], by: job}
  - impute
  - ordinal: {columns: [education], order: [primary, secondary, tertiary]}
  - ordinal: {columns: [month], order: [jan, feb, mar, apr, may, jun, jul, aug, sep, oct, nov, dec]}
  - ordinal: {columns: categorical}
output: {path: "${out}"}
