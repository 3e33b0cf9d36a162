# Will a customer place no order in the next 30 days? jobs/airflow_dag.py runs this each day, with the day's end.
sources:
  customers: {path: "${data}/customers"}
  orders: {path: "${data}/orders"}
snapshots: {column: snapshot_at, every: 1 week, start: 2024-01-01, end: "${end}", active_from: signed_up_at}
joins:
  - source: orders
    by: [customer_id]
    as_of: {left: snapshot_at, right: ordered_at}
    aggregate:
      spend: {function: sum, column: amount, window: [7 days, 90 days]}
      recency: {function: days_since_last}
compute:
  tenure_days: datediff(snapshot_at, signed_up_at)
label:
  name: churned
  source: orders
  by: [customer_id]
  as_of: {left: snapshot_at, right: ordered_at}
  horizon: 30 days
  function: none
key: [customer_id, snapshot_at]
steps:
  - drop: {columns: [signed_up_at]}
  - preset: numeric
output:
  path: "${out}"
  as_of: "${end}"                     # so that a backfill cannot replace a later day's table
  replace_newer: "${replace_newer}"
