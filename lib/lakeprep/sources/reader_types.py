"""The request and result types of all readers."""

from dataclasses import dataclass, field
from typing import Any

from lakeprep.core.privacy import NO_PRIVATE_COLUMNS, PrivateColumns
from lakeprep.core.values import ColumnFormat, IdentifierRole
from lakeprep.engine.base import Engine
from lakeprep.engine.direct_io import find_read_blocker
from lakeprep.engine.types import DataFrame
from lakeprep.execution.context import RunContext
from lakeprep.execution.parquet_reader import EMPTY_PROJECTION, ParquetProjection
from lakeprep.recipe.sources import Source
from lakeprep.recipe.tokens import find_words


@dataclass(frozen=True)
class ReadRequest:
    config_path: str  # how messages name the source, such as "sources.orders"
    source: Source  # with absolute paths
    context: RunContext
    previous_formats: dict[str, ColumnFormat] = field(default_factory=dict)  # from the last published run
    referenced_columns: frozenset[str] = frozenset()  # named in the recipe; the source takes their letter case
    only_previous_columns: bool = False  # for `apply`: other columns are not parsed, so they cannot reject a row
    with_row_location: bool = False  # Parquet and text sources then add ROW_LOCATION_SQL, to fetch columns directly
    time_zone: str = "UTC"  # for the source's SQL
    identifiers: dict[str, IdentifierRole] = field(default_factory=dict)  # values that must stay distinct
    unused: frozenset[str] = frozenset()  # dropped columns, which cannot reject a row
    private_columns: PrivateColumns = NO_PRIVATE_COLUMNS

    @property
    def engine(self) -> Engine:
        return self.context.engine

    def find_fetch_blocker(self, parquet_path: str) -> str | None:
        """Return why the executors' Python is not to fetch columns from files like `parquet_path`, if so."""
        if not self.with_row_location:
            return "it is not the base source"
        if not self.engine.has_feature("jvm_rows"):
            return "the engine reads into Arrow itself"
        return find_read_blocker(self.engine, parquet_path)

    def is_selected(self, name: str) -> bool:
        """Whether the source's options need the column `name`."""
        source = self.source
        return not source.columns or name.lower() in find_words([source.columns, source.compute, source.where])


@dataclass
class ReadResult:
    """`dataframe` has the source's columns, the reject reason and the raw value. Every action sees the same rows."""

    dataframe: DataFrame
    column_formats: dict[str, ColumnFormat]  # for each of the source's columns, in order
    version: dict[str, Any] = field(default_factory=dict)  # identifies the input in the run record
    notes: list[str] = field(default_factory=list)  # for the run summary
    projection: ParquetProjection = EMPTY_PROJECTION
    fetch_blocker: str | None = "the source is not one set of Delta, Parquet or text files at a path"
