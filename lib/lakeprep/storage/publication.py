"""Optimistic concurrency control for the runs of one output. No lock is held, so a killed run blocks nothing."""

from contextlib import suppress
from datetime import datetime

from lakeprep.core import files
from lakeprep.errors import LakeprepError, RecipeError
from lakeprep.recipe.schema import Output
from lakeprep.storage.output import Store
from lakeprep.storage.table import get_next_version


class PublicationGuard:
    """A run may replace only the run that was published when it began."""

    def __init__(self, store: Store, run_id: str) -> None:
        self._store, self._run_id = store, run_id
        self.previous = store.get_published_run()
        # These runs have terminated, or began earlier and so cannot publish once this one has.
        self._earlier_run_ids = files.list_directory(f"{store.directory}/_scratch")

    @property
    def published_as_of(self) -> str | None:
        """The `as_of` of the published run, or else of the last run before it that had one."""
        if not self.previous:
            return None
        as_of = self.previous.series.latest_as_of or self.previous.parsed_summary.get("as_of")
        return None if "${" in str(as_of) else as_of  # records without a series state may have it redacted

    def require_not_older(self, output: Output) -> None:
        published_as_of = self.published_as_of
        is_older = published_as_of and output.as_of and output.as_of < datetime.fromisoformat(published_as_of)
        if is_older and not output.replace_newer:
            raise RecipeError(
                f"output.as_of: the published table is as of {published_as_of}, which is after {output.as_of}. "
                "Write older data to a separate output, or set output.replace_newer."
            )

    def find_conflict(self) -> LakeprepError | None:
        published_id = self._store.get_published_id()
        if published_id in (self.previous and self.previous.run_id, self._run_id):
            return None
        return LakeprepError(f"Run {published_id} was published while this one ran. Run this one again.")

    def prepare_to_publish(self) -> int:
        """Update the retention, check for a conflict, and return the version of `data` that this run must write."""
        data = self._store.data
        if data.days_to_keep and data.exists() and data.get_retention_days() != data.days_to_keep:
            data.set_retention_days(data.days_to_keep)
        version = data.get_version()  # before the check, so that a concurrent commit causes a conflict
        if error := self.find_conflict():
            raise error
        return get_next_version(version)

    def delete_stale_scratch(self) -> None:
        for run_id in self._earlier_run_ids:
            with suppress(OSError):  # its run may still be writing; the next run tries again
                files.delete_path(f"{self._store.directory}/_scratch/{run_id}")
