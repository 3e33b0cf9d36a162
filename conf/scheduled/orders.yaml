# Will an order be returned? jobs/airflow_dag.py runs this each day, with the day's start and end.
sources:
  orders: {path: "${data}/orders", where: "ordered_at < '${end}'"}
key: [order_id]
target: returned
split: {stratify: [returned]}
steps:
  - preset: numeric
output:
  path: "${out}"
  as_of: "${end}"                     # so that a backfill cannot replace a later day's table
  replace_newer: "${replace_newer}"
