sources: {rows: "${rows}"}
key: [id]
target: y
split: {stratify: [y], folds: 2}
steps: [{preset: numeric}]
output: "${out}"
