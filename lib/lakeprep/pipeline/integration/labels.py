"""Turns a label's aggregate into the target, and rejects the rows whose label window is unfinished."""

from datetime import UTC, datetime, timedelta

from lakeprep.columns import LABEL_END_COLUMN
from lakeprep.engine.dataframes import (
    IS_KEPT_SQL,
    UNFINISHED_LABEL_REASON,
    add_columns,
    add_interval,
    format_epoch_micros,
    reject_rows,
)
from lakeprep.engine.keys import build_epoch_micros_sql
from lakeprep.engine.sql import collect_aggregates, quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.errors import DataError
from lakeprep.pipeline.integration.as_of import build_time_sql
from lakeprep.pipeline.integration.source_set import Sources
from lakeprep.recipe.label import Label


def finish_label(sources: Sources, dataframe: DataFrame, label: Label) -> tuple[DataFrame, datetime | None]:
    """Return `dataframe` with LABEL_END_COLUMN, and the time until which labels are complete."""
    events = sources.get_dataframe(label.source)
    time_sql, _ = build_time_sql(label.to_join(), dict(dataframe.dtypes), dict(events.dtypes), "label")
    end_sql, value_sql = add_interval(time_sql, label.horizon.months, label.horizon.seconds), quote_name(label.name)
    if label.function in ("any", "none"):
        value_sql = f"bigint({value_sql} {'>' if label.function == 'any' else '='} 0)"
    # A sample of the source ends too early to judge by.
    complete_until = None if sources.context.is_dry_run else label.complete_until or _find_latest_time(events, label)
    is_unfinished = f"{end_sql} > {format_epoch_micros(complete_until)}" if complete_until else "false"
    columns = {
        label.name: f"IF({is_unfinished}, NULL, {value_sql})",
        LABEL_END_COLUMN: f"{end_sql} + {int(label.as_of.inclusive)}",
    }
    return reject_rows(add_columns(dataframe, columns), {UNFINISHED_LABEL_REASON: is_unfinished}), complete_until


def _find_latest_time(events: DataFrame, label: Label) -> datetime:
    """Future times, such as a placeholder in 9999, do not show that the events before them have arrived."""
    time_sql = build_epoch_micros_sql(label.as_of.right, dict(events.dtypes))
    past_events = events.where(f"{IS_KEPT_SQL} AND {time_sql} <= {format_epoch_micros(datetime.now(UTC))}")
    if (latest := collect_aggregates(past_events, [f"max({time_sql})"])[0]) is None:
        raise DataError(
            f'label: "{label.source}" has no row whose "{label.as_of.right}" is in the past, so no label is complete. '
            "Check the source, or set label.complete_until."
        )
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=latest)
