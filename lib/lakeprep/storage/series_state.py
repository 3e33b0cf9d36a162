"""The state that a run passes to the next run with the same output."""

from pydantic import BaseModel


class SeriesState(BaseModel):
    """Stored as `series` in a run's summary, and never redacted. Older records lack some or all of it."""

    latest_as_of: str | None = None  # of this run, or else of the last one that had an `as_of`
    hash_types: dict[str, str] = {}  # the hashed columns, with the types of their first run
    label_codes: dict[str, int] = {}
    recipe_digests: dict[str, str] = {}  # of the unredacted sections that `reuse` compares
    missing_fractions: dict[str, float] = {}  # of each used input
    class_counts: dict[str, int] = {}
