# A second run on the same output, with more keys and other columns.
sources:
  rows: {path: "${data}/later.parquet"}
key: [id]
target: label
split: {stratify: [label], folds: 3}
steps:
  - scale: {method: robust}
report: false
output: "${out}"
