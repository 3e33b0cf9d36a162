"""Evaluates a recipe's SQL in the recipe's time zone, independent of the session's."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lakeprep.engine.types import DataFrame, SparkSession
from lakeprep.execution.context import RunContext

_TIME_ZONE_KEY = "spark.sql.session.timeZone"
_UTC_NAMES = {"UTC", "Etc/UTC", "GMT", "Etc/GMT", "Z", "+00:00"}
_LOCK = threading.RLock()  # runs in several threads may share a session


@contextmanager
def use_time_zone(spark: SparkSession, zone: str) -> Iterator[bool]:
    """Set the session's time zone until the block ends. Yields whether it differed."""
    with _LOCK:
        session_zone = spark.conf.get(_TIME_ZONE_KEY)
        if session_zone == zone or {session_zone, zone} <= _UTC_NAMES:
            yield False
            return
        was_set = spark.conf.get(_TIME_ZONE_KEY, None) is not None
        spark.conf.set(_TIME_ZONE_KEY, zone)
        try:
            yield True
        finally:
            if was_set:
                spark.conf.set(_TIME_ZONE_KEY, str(session_zone))
            else:
                spark.conf.unset(_TIME_ZONE_KEY)


def evaluate_in_time_zone(context: RunContext, zone: str, build_dataframe: Callable[[], DataFrame]) -> DataFrame:
    """Return the DataFrame from `build_dataframe`, with its expressions bound to `zone`.

    A classic session binds the zone when it analyzes an expression. Spark Connect binds it at each action,
    so there the rows are staged.
    """
    with use_time_zone(context.engine.spark, zone) as is_changed:
        dataframe = build_dataframe()
        return context.scratch.stage_dataframe(dataframe) if is_changed and context.engine.is_connect else dataframe
