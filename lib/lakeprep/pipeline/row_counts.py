"""Row count invariant: read + added = published + duplicates + rejected."""

from collections import Counter
from dataclasses import dataclass

from lakeprep.columns import REJECT_REASON_COLUMN
from lakeprep.engine.dataframes import IS_KEPT_SQL, UNDERSAMPLED_REASON, UNSTORED_REASONS, aggregate_rows
from lakeprep.engine.types import DataFrame
from lakeprep.pipeline.balance.balancer import BalanceResult
from lakeprep.pipeline.integration.input_table import InputTable


@dataclass(frozen=True)
class RejectedRows:
    source: str
    dataframe: DataFrame  # a row is rejected if its REJECT_REASON_COLUMN is set
    counts: Counter[str]  # by reason

    @property
    def has_stored_rows(self) -> bool:
        return bool(self.counts.keys() - UNSTORED_REASONS)


@dataclass(frozen=True)
class RowCounts:
    read_count: int
    duplicate_count: int
    rejected_counts: dict[str, int]  # by reason
    added_count: int = 0

    @property
    def output_count(self) -> int:
        return self.read_count + self.added_count - self.duplicate_count - sum(self.rejected_counts.values())


def count_rejected_rows(source: str, dataframe: DataFrame) -> RejectedRows:
    counts = aggregate_rows(dataframe.where(f"NOT {IS_KEPT_SQL}"), [REJECT_REASON_COLUMN], ["count(*)"]).collect()
    return RejectedRows(source, dataframe, Counter(dict(map(tuple, counts))))


def count_rows(
    input_table: InputTable, rejections: list[RejectedRows], balanced: BalanceResult | None = None
) -> RowCounts:
    """Return the row counts of the base source, to which all `rejections` must belong."""
    rejected = {reason: count for rows in rejections for reason, count in rows.counts.most_common()}
    if balanced and balanced.removed_count:
        rejected[UNDERSAMPLED_REASON] = balanced.removed_count
    added_count = sum(stage.added_count for stage in (input_table.snapshots, balanced) if stage)
    return RowCounts(input_table.read_count, input_table.duplicate_count, rejected, added_count)
