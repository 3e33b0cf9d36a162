"""The recipe's `sources`: table locations and read options."""

from __future__ import annotations

import codecs
from typing import Any, Literal

from pydantic import Field, SecretStr, field_validator, model_validator

from lakeprep.columns import Type
from lakeprep.core.dates import DateOrder
from lakeprep.core.options import Name, Names, Options, Text, Texts

Format = Literal["parquet", "delta", "orc", "csv", "jsonl", "json", "excel"]
SourceType = Literal["integer", "number", "text", "boolean", "date", "timestamp", "time"]
_LOCATION_OPTIONS = ("path", "table", "query", "jdbc", "dataframe", "stack")
READ_OPTIONS = frozenset(
    {"format", "null_values", "types", "max_misfits", "decimal", "date_order"}
    | {"delimiter", "quote", "escape", "encoding", "header", "names", "skip_rows", "sheet"}
)


class Dedupe(Options):
    keep: Literal["first", "last", "merge"] = "last"  # merge takes the newest non-null value per column
    order_by: Names = []


class Jdbc(Options):
    url: str
    table: str | None = None
    query: str | None = None
    user: Text | None = None
    password: SecretStr | None = None
    driver: str | None = None
    partition_column: Text | None = None
    partitions: int = Field(8, ge=1, le=1000)
    options: dict[str, Text] = {}

    @model_validator(mode="after")
    def _check_table_or_query(self) -> Jdbc:
        if bool(self.table) == bool(self.query):
            raise ValueError("give table or query")
        return self


class Source(Options):
    path: Texts | None = Field(None, min_length=1)
    table: str | None = None
    query: str | None = None
    jdbc: Jdbc | None = None
    dataframe: Any = Field(None, exclude=True, repr=False)
    stack: list[Source] | None = Field(None, min_length=1)

    format: Format | None = None
    version: int | None = Field(None, ge=0)
    null_values: Texts = []
    types: dict[Name, SourceType] = {}
    max_misfits: float = Field(0.01, ge=0, le=1)  # maximum fraction of rows with a parse error

    # Text files and workbooks. Unset options, except `encoding`, are inferred from the file.
    delimiter: str | None = None
    quote: Literal['"', "'", ""] = '"'
    escape: Literal["\\", ""] | None = None  # escapes a quote in a quoted field; "" if quotes are doubled
    encoding: str | None = None
    header: bool | None = None
    names: Names | None = Field(None, min_length=1)
    skip_rows: int | None = Field(None, ge=0)
    sheet: Text | None = None
    decimal: Literal[".", ","] | None = None
    date_order: DateOrder | None = None

    compute: dict[Text, str] = {}
    where: str | None = None
    columns: Names | None = Field(None, min_length=1)
    key: Names = []
    dedupe: Dedupe | None = None

    @property
    def column_types(self) -> dict[str, Type]:
        """`types`, with "time" mapped to "number" (hours since midnight)."""
        return {name: "number" if type_ == "time" else type_ for name, type_ in self.types.items()}

    @property
    def time_columns(self) -> frozenset[str]:
        return frozenset(name for name, type_ in self.types.items() if type_ == "time")

    @field_validator("delimiter")
    @classmethod
    def _parse_delimiter(cls, delimiter: str | None) -> str | None:
        delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
        if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n'):
            raise ValueError('expected one character, such as ";", or the word tab')
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _normalize_encoding(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name.removesuffix("-sig")
        except LookupError:
            raise ValueError("expected an encoding such as utf-8, cp1252 or shift_jis") from None

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        if isinstance(data, str | list) or hasattr(data, "__fspath__"):
            return {"path": data}
        return {"dataframe": data} if hasattr(type(data), "columns") else data

    @model_validator(mode="after")
    def _check_source_options(self) -> Source:
        if sum(getattr(self, name) is not None for name in _LOCATION_OPTIONS) != 1:
            raise ValueError("give exactly one of path, table, query, jdbc and stack")
        if self.dedupe and not self.key:
            raise ValueError("dedupe needs a key")
        if any(part.where or part.key for part in self.stack or []):
            raise ValueError("where, key and dedupe go on the stack, not on its parts")
        return self
