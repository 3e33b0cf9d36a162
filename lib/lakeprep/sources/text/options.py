"""The options of a text source, from the recipe and previous runs. None means inferred from the files."""

from dataclasses import dataclass, field
from typing import Literal

from lakeprep.columns import Type
from lakeprep.core.dates import DateOrder
from lakeprep.core.privacy import NO_PRIVATE_COLUMNS, PrivateColumns
from lakeprep.core.values import ColumnFormat, DecimalSeparator, IdentifierRole

TextFormat = Literal["csv", "jsonl", "json", "excel"]


@dataclass(frozen=True)
class TextOptions:
    config_path: str
    format: TextFormat = "csv"
    encoding: str | None = None
    delimiter: str | None = None
    quote: str = '"'
    escape: str | None = None
    header: bool | None = None
    names: list[str] | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    decimal: DecimalSeparator | None = None
    date_order: DateOrder | None = None
    null_values: tuple[str, ...] = ()
    max_misfits: float = 0.01
    types: dict[str, Type] = field(default_factory=dict)
    previous_formats: dict[str, ColumnFormat] = field(default_factory=dict)
    expected_names: tuple[str, ...] = ()  # header names take the letter case of these
    used_columns: frozenset[str] | None = None  # other columns stay text, so they cannot reject a row
    partition_columns: frozenset[str] = frozenset()  # written as name=value in the files' paths
    identifiers: dict[str, IdentifierRole] = field(default_factory=dict)  # excluding those in `types`
    unused_columns: frozenset[str] = frozenset()  # their invalid values become null and reject no row
    time_columns: frozenset[str] = frozenset()  # numbers that are written as a time of day
    private_columns: PrivateColumns = NO_PRIVATE_COLUMNS

    @property
    def is_json(self) -> bool:
        return self.format in ("json", "jsonl")
