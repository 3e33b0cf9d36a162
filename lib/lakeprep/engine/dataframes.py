"""DataFrame operations, row rejection, and SQL on timestamps in epoch microseconds."""

from datetime import UTC, datetime, timedelta

from lakeprep.columns import INTERNAL_COLUMN_PREFIX, KEY_HASH_COLUMN, REJECT_REASON_COLUMN, SAMPLE_HASH_COLUMN
from lakeprep.engine.sql import format_literal, format_literals
from lakeprep.engine.types import DataFrame

MICROSECONDS_PER_DAY = 86_400_000_000

# Filtered rows are counted, but not stored: they may be most of the table.
SOURCE_FILTERED_REASON = "left out by the source's where"
FILTERED_REASON = "left out by where"
UNDERSAMPLED_REASON = "left out by undersampling"
UNSTORED_REASONS = frozenset({SOURCE_FILTERED_REASON, FILTERED_REASON, UNDERSAMPLED_REASON})
# Rejections that follow from the calendar, not from bad data. Their number varies from run to run.
UNFINISHED_LABEL_REASON = "the label window is unfinished"
CROSSING_LABEL_REASON = "the label window crosses the next split's cut-off"
INACTIVE_REASON = "not active at any snapshot time"
EXPECTED_REASONS = UNSTORED_REASONS | {UNFINISHED_LABEL_REASON, CROSSING_LABEL_REASON, INACTIVE_REASON}
IS_STORED_SQL = f"{REJECT_REASON_COLUMN} NOT IN ({format_literals(sorted(UNSTORED_REASONS))})"
IS_KEPT_SQL = f"{REJECT_REASON_COLUMN} IS NULL"


def get_user_columns(dataframe: DataFrame) -> list[str]:
    return [name for name in dataframe.columns if not name.startswith(INTERNAL_COLUMN_PREFIX)]


def add_columns(dataframe: DataFrame, expressions: dict[str, str]) -> DataFrame:
    from pyspark.sql import functions as F

    columns = {name: F.expr(expression) for name, expression in expressions.items()}
    return dataframe.withColumns(columns) if columns else dataframe  # Spark Connect rejects an empty dict


def add_sample_hashes(dataframe: DataFrame) -> DataFrame:
    """Default the sample hash to the key hash, which then identifies the row itself."""
    has_sample_hashes = SAMPLE_HASH_COLUMN in dataframe.columns
    return dataframe if has_sample_hashes else add_columns(dataframe, {SAMPLE_HASH_COLUMN: KEY_HASH_COLUMN})


def join_dataframes(left: DataFrame, right: DataFrame, conditions: list[str], join_type: str) -> DataFrame:
    from pyspark.sql import functions as F

    return left.join(right, F.expr(" AND ".join(conditions)), join_type)


def aggregate_rows(dataframe: DataFrame, group_columns: list[str], aggregates: list[str]) -> DataFrame:
    from pyspark.sql import functions as F

    return dataframe.groupBy(*group_columns).agg(*map(F.expr, aggregates))


def reject_rows(dataframe: DataFrame, reasons: dict[str, str]) -> DataFrame:
    """Set the first of `reasons` whose SQL condition is true, in rows that have no reject reason yet."""
    cases = " ".join(f"WHEN {condition} THEN {format_literal(reason)}" for reason, condition in reasons.items())
    reason_sql = f"coalesce({REJECT_REASON_COLUMN}, CASE {cases} END)"
    return add_columns(dataframe, {REJECT_REASON_COLUMN: reason_sql}) if cases else dataframe


def format_epoch_micros(timestamp: datetime) -> str:
    return format_literal((timestamp - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1))


def build_floor_div_sql(number_sql: str, divisor: int) -> str:
    return f"(({number_sql} - pmod({number_sql}, {divisor}L)) DIV {divisor}L)"


def build_date_sql(micros_sql: str) -> str:
    return f"date_from_unix_date(int({build_floor_div_sql(micros_sql, MICROSECONDS_PER_DAY)}))"


def add_interval(micros_sql: str, months: int | str, seconds: int | str) -> str:
    """Return SQL that adds `months` (UTC calendar, in any session time zone), or else `seconds`. Both may be SQL."""
    if not months:
        return f"({micros_sql} + bigint({seconds}) * 1000000L)"
    days_sql = f"unix_date(add_months({build_date_sql(micros_sql)}, int({months})))"
    return f"({days_sql} * {MICROSECONDS_PER_DAY}L + pmod({micros_sql}, {MICROSECONDS_PER_DAY}L))"
