"""The stage that publishes a validated table."""

from collections.abc import Callable

from lakeprep.execution.parquet_writer import ParquetSink, delete_files_on_error
from lakeprep.pipeline.split.splitter import SplitResult
from lakeprep.pipeline.validation.validator import OutputValidationResult
from lakeprep.storage.output import Store
from lakeprep.storage.publication import PublicationGuard
from lakeprep.storage.run_records import RunRecord, append_run_record
from lakeprep.storage.table import Write


def publish_run(
    store: Store,
    guard: PublicationGuard,
    run_id: str,
    splits: SplitResult,
    validation: OutputValidationResult,
    sink: ParquetSink | None,
    build_record: Callable[[], RunRecord],
) -> None:
    """Commit the ledgers and the run record, and then the table, whose `run_id` refers to them."""
    with delete_files_on_error(sink):
        expected_version = guard.prepare_to_publish()
        for commit_ledger in splits.ledger_commits:
            commit_ledger(run_id)
        append_run_record(store.runs, build_record())
    write = Write(validation.table, run_id, True, "split", expected_version, validation.data_files)
    store.open_data_table(validation.table.schema).commit_rows(write)
