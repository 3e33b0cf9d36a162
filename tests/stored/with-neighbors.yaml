sources: {rows: "${rows}"}
key: [id]
target: y
split: {stratify: [y], folds: 2}
steps: [{impute: {strategy: knn}}, {outliers: {method: lof, k: 5}}, one_hot]
output: "${out}"
