# Will an order be returned? notebooks/job.ipynb fills this from its widgets.
sources:
  orders: {table: "${source}", where: "ordered_at < '${end}'"}
key: [order_id]
target: returned
split: {stratify: [returned]}
steps:
  - preset: numeric
output:
  table: "${table}"
  files: "${files}"
  as_of: "${end}"                     # so that a backfill cannot replace a later day's table
