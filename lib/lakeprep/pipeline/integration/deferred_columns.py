"""Keeps the base source's wide columns out of the shuffle of a large join.

Only the other columns are joined, put back in file order and staged. A left join on the row location then restores
the deferred columns. Its right side has unique keys, so Spark removes that join from every query that selects none
of them, and the executors' Python fetches them from their files.
"""

from dataclasses import dataclass

from lakeprep.columns import FILE_PATH_COLUMN, ROW_INDEX_COLUMN, ROW_LOCATION_COLUMNS
from lakeprep.engine.broadcasts import broadcast_if, is_broadcastable
from lakeprep.engine.dataframes import aggregate_rows
from lakeprep.engine.sql import quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.execution.parquet_reader import ParquetProjection
from lakeprep.execution.scratch import Scratch
from lakeprep.recipe.schema import ROW_RULES, Recipe
from lakeprep.recipe.tokens import find_words

_BLOCK_BITS = 21  # a task gets blocks of 2 million consecutive rows, so few row groups are decoded twice
_MIN_DEFERRED_COLUMNS = 4


@dataclass(frozen=True)
class DeferredColumns:
    names: frozenset[str]
    base: DataFrame  # the base source, with row locations

    def stage_rows(self, dataframe: DataFrame, scratch: Scratch) -> DataFrame:
        from pyspark.sql import functions as F

        block = F.expr(f"shiftright({ROW_INDEX_COLUMN}, {_BLOCK_BITS})")
        narrow = self._drop_columns(dataframe).repartition(FILE_PATH_COLUMN, block)
        staged = scratch.stage_dataframe(narrow.sortWithinPartitions(*ROW_LOCATION_COLUMNS), in_file_order=True)
        values = [f"first({quote_name(name)}) AS {quote_name(name)}" for name in sorted(self.names)]
        unique = aggregate_rows(self.base, list(ROW_LOCATION_COLUMNS), values)
        return staged.join(unique, list(ROW_LOCATION_COLUMNS), "left").select(*map(quote_name, dataframe.columns))

    def restore_subset(self, subset: DataFrame, row_count: int) -> DataFrame:
        """Return `subset`, a filter of the staged rows, by a join that does not aggregate the whole base source."""
        if ROW_INDEX_COLUMN not in subset.columns:  # a later stage has materialized every column
            return subset
        narrow = self._drop_columns(subset)
        wide = self.base.select(*ROW_LOCATION_COLUMNS, *map(quote_name, sorted(self.names)))
        joined = wide.join(broadcast_if(is_broadcastable(narrow, row_count), narrow), list(ROW_LOCATION_COLUMNS))
        return joined.select(*map(quote_name, subset.columns))

    def _drop_columns(self, dataframe: DataFrame) -> DataFrame:
        return dataframe.select(*(quote_name(name) for name in dataframe.columns if name not in self.names))


def find_deferred_columns(recipe: Recipe, base: DataFrame, projection: ParquetProjection) -> DeferredColumns | None:
    """Without a key, Spark hashes and stages whole rows anyway."""
    referenced = find_words(recipe.model_dump(mode="json", include=set(ROW_RULES), exclude_unset=True))
    names = frozenset(name for name in projection.columns if name.lower() not in referenced)
    return DeferredColumns(names, base) if recipe.key and len(names) >= _MIN_DEFERRED_COLUMNS else None
