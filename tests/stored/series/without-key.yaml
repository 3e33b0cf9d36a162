sources: {rows: "${rows}"}
target: y
split: {stratify: [y]}
steps: [{impute: {columns: [count]}}, {target_encode: {columns: [city]}}]
report: false
output: {path: "${out}", as_of: "${env:DAY}"}
