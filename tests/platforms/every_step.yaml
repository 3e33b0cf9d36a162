# Every step type, and every method with a separate statistics or transform code path.
sources:
  rows: {path: "${data}/rows.csv", where: id < 3900}
  shops: {path: "${data}/shops.parquet"}
  history: {path: "${data}/history.parquet"}
  cities: {path: "${data}/cities.jsonl"}
joins:
  - {source: shops, by: [shop]}
  - source: history
    by: [shop]
    as_of: {left: event_time, right: event_time}
    aggregate:
      recent: {function: stddev, column: z, where: member, window: 1 month}
key: [id]
dedupe: {keep: last, order_by: [event_time]}
target: label
split: {stratify: [label], folds: 3}
steps:
  - flatten: {columns: [position]}
  - drop: {columns: [shop, position_0, position_1]}  # the CSV file of new rows has no arrays
  - multi_hot: {columns: [tags]}
  - text: {columns: [note], dimensions: 3}
  - drop_sparse
  - drop_constant
  - drop_identifiers
  - drop_correlated
  - drop_rows: {columns: [size]}
  - valid_range: {columns: [count], max: 9}
  - flag_missing: {columns: [x]}
  - date_parts: {parts: [month, day_of_week], timezone: Europe/London}
  - impute: {columns: [x], strategy: knn, using: [y, z], reference_rows: 500}
  - impute: {columns: [y], strategy: linear, using: [x, z]}
  - impute: {columns: [count], by: size}
  - impute
  - outliers: {columns: [x, y], method: lof, reference_rows: 500}
  - outliers: {columns: [y, z], method: knn, reference_rows: 500}
  - outliers: {columns: [z], method: sigma, action: exclude}
  - cap: {columns: [x, z], lower: 0.05, upper: 0.95}
  - derive: {name: ratio, expression: log1p(abs(x)) / (count + 1)}
  - discretize: {columns: [area], bins: 3, labels: false}
  - recode: {columns: [city], source: cities, by: name, values: [people], default: 0}
  - pool_rare: {columns: [product], max_categories: 8}
  - target_encode: {columns: [product]}
  - embed: {columns: [brand], dimensions: 2, using: [x, y, z]}
  - frequency: {columns: [colour]}
  - hash: {columns: [agent], buckets: 4}
  - ordinal: {columns: [size], order: [small, medium, large]}
  - one_hot: {columns: [channel, member], drop: if_binary}
  - scale: {columns: [x, y, z], method: robust}
  - normalize: {columns: [count, ratio]}
  - power: {columns: [ratio]}
  - quantile_transform: {columns: [y], quantiles: 20}
  - interact: {pairs: [[x, z]]}
  - spline: {columns: [z], knots: 2, keep: true}
  - pca: {columns: [x, y], components: 1, keep: true}
balance: {method: smote, ratio: 0.2}
expectations: [suite.json]
report: {imputation: true}
output: "${out}"
