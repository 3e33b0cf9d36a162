# A Databricks asset bundle: builds the wheel, and runs notebooks/job.ipynb each day on serverless compute.
bundle:
  name: lakeprep

variables:
  source:
    description: The raw orders, as catalog.schema.table
  table:
    description: The table to publish, as catalog.schema.table
  files:
    description: A folder in a volume, for the fitted values, the report and scratch files

artifacts:
  lakeprep:
    type: whl
    path: .
    build: python -m build --wheel

resources:
  jobs:
    prepare_orders:
      name: lakeprep orders
      max_concurrent_runs: 1
      schedule: {quartz_cron_expression: "0 0 1 * * ?", timezone_id: UTC}
      parameters:
        - {name: source, default: "${var.source}"}
        - {name: table, default: "${var.table}"}
        - {name: files, default: "${var.files}"}
        - {name: end, default: "{{job.trigger.time.iso_date}}"}
        - {name: accept_changes, default: "false"}
      tasks:
        - task_key: prepare
          environment_key: lakeprep
          notebook_task: {notebook_path: ./notebooks/job.ipynb}
      environments:
        - environment_key: lakeprep
          spec:
            environment_version: "4"
            dependencies: [./dist/*.whl]

targets:
  dev: {mode: development, default: true}
