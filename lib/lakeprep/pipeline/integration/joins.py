"""Adds a source's columns to the base rows. No join can multiply rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from lakeprep.columns import INTERNAL_COLUMN_PREFIX, ROW_INDEX_COLUMN, reserve_unique_name
from lakeprep.core.privacy import PrivateColumns
from lakeprep.engine.dataframes import IS_KEPT_SQL, add_columns, get_user_columns, reject_rows
from lakeprep.engine.keys import SparkTypes, build_any_missing_sql
from lakeprep.engine.sql import join_balanced, quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.errors import require_columns
from lakeprep.pipeline.integration.aggregates import (
    IS_MATCHED_COLUMN,
    ZERO_FUNCTIONS,
    add_filter_columns,
    aggregate_by_key,
    build_value_sql,
)
from lakeprep.pipeline.integration.dedupe import count_unique_keys
from lakeprep.pipeline.integration.deferred_columns import DeferredColumns, find_deferred_columns
from lakeprep.pipeline.integration.join_columns import (
    build_all_present_sql,
    build_join_keys,
    format_join_path,
    join_lookup,
    select_joined_names,
)
from lakeprep.pipeline.integration.source_set import Sources
from lakeprep.pipeline.integration.window_join import WindowColumns, add_window_columns
from lakeprep.recipe.joins import Join
from lakeprep.recipe.label import LabelJoin

_MAX_CARRIED_COLUMNS = 20  # with more that no rule reads, an as-of join leaves the base rows in their files


@dataclass(frozen=True)
class JoinResult:
    copied_columns: dict[str, str]  # maps each copied column's output name to its name in the source
    added_columns: list[str]
    matched_column: str  # name of the boolean column that is true for matched rows
    no_match_message: str
    notes: list[str]


class _JoinedRows(NamedTuple):
    dataframe: DataFrame
    kept_names: list[str]  # the columns to keep besides the added ones
    value_sqls: dict[str, str]  # by the name in the recipe or the source
    matched_sql: str
    is_shuffled: bool
    notes: list[str]


class Joiner:
    """Applies a recipe's joins, and then its label, in order. Tracks which columns can be fetched from files."""

    def __init__(self, sources: Sources, base_columns: list[str]) -> None:
        recipe, self.results = sources.recipe, list[JoinResult]()
        self._sources, self._specs = sources, recipe.all_joins
        # A joined column may have the name of one that the base source's `columns` excludes.
        self.projection = sources.read_results[recipe.base_source].projection.select_columns(base_columns)
        base = sources.get_dataframe(recipe.base_source)
        can_defer = sources.context.scratch.directory and not recipe.snapshots
        self._deferrable = find_deferred_columns(recipe, base, self.projection) if can_defer else None
        self.deferred: DeferredColumns | None = None  # if a large join left out columns
        self._pending: dict[int, WindowColumns] = {}  # by join index: results that an earlier join's shuffle computed

    def join_next_source(self, left: DataFrame) -> DataFrame:
        index = len(self.results)
        spec, private = self._specs[index], self._sources.recipe.private_columns
        config_path, matched = format_join_path(index, spec), f"{INTERNAL_COLUMN_PREFIX}matched{index}"
        right = self._sources.get_dataframe(spec.source)
        _require_named_columns(left, right, spec, config_path)
        private = replace(private, names=private.names | {x for name, x in spec.by.items() if name in private.names})
        if spec.cardinality == "one_to_one":
            _require_unique_base_keys(left, right, spec, config_path, private)
        join = self._join_as_of if spec.as_of else self._join_by_key
        joined, names = join(left, right, index, private), select_joined_names(spec, right)
        reserved = {name.lower() for name in left.columns}
        new_names = {
            x: reserve_unique_name(f"{spec.source}_{x}" if x.lower() in reserved else x, reserved) for x in names
        }
        added = [f"{joined.value_sqls[name]} AS {quote_name(new_names[name])}" for name in names]
        pending = [name for x in self._pending.values() for name in (*x.values.values(), *x.flags)]
        kept = dict.fromkeys([*joined.kept_names, *pending])
        dataframe = joined.dataframe.selectExpr(
            *map(quote_name, kept), *added, f"({joined.matched_sql}) <=> true AS {matched}"
        )
        if spec.how == "inner":
            dataframe = reject_rows(dataframe, {f"no match in {spec.source}": f"NOT {matched}"})
        copied = {} if spec.aggregate else {new_names[name]: name for name in names}
        message = _format_no_match_message(spec, dict(left.dtypes), dict(right.dtypes), config_path)
        self.results.append(JoinResult(copied, list(new_names.values()), matched, message, joined.notes))
        self.projection = self.projection.rename_columns({new_names[x]: joined.value_sqls[x] for x in names})
        return self._stage_rows(dataframe) if joined.is_shuffled else dataframe

    def _stage_rows(self, dataframe: DataFrame) -> DataFrame:
        """Without staging, every later pass would repeat the shuffle."""
        scratch = self._sources.context.scratch
        self.deferred = self._deferrable if ROW_INDEX_COLUMN in dataframe.columns else None
        return self.deferred.stage_rows(dataframe, scratch) if self.deferred else scratch.stage_dataframe(dataframe)

    def _join_by_key(self, left: DataFrame, right: DataFrame, index: int, private: PrivateColumns) -> _JoinedRows:
        spec, right_types = self._specs[index], dict(right.dtypes)
        config_path, names = format_join_path(index, spec), select_joined_names(spec, right)
        left_keys, right_keys = build_join_keys(spec, dict(left.dtypes), right_types)
        events, filter_sqls = add_filter_columns(self._sources, right, spec, INTERNAL_COLUMN_PREFIX, config_path)
        events = add_columns(events.where(IS_KEPT_SQL), right_keys).where(build_all_present_sql(right_keys))
        keys, aliases = list(left_keys), {name: f"{INTERNAL_COLUMN_PREFIX}v{x}" for x, name in enumerate(names)}
        if spec.aggregate:
            aggregates = {
                aliases[name]: (x, build_value_sql(x, right_types, filter_sqls.get(name), config_path))
                for name, x in spec.aggregate.items()
            }
            lookup = self._sources.context.scratch.stage_dataframe(aggregate_by_key(events, keys, aggregates))
            lookup_row_count = lookup.count()
        else:
            remedy = "Set key and dedupe on that source, or join it with aggregate or as_of."
            subject = f"{config_path}: the source holds"
            lookup_row_count = count_unique_keys(events, keys, list(spec.by.values()), subject, remedy, private)
            values = (f"{quote_name(name)} AS {alias}" for name, alias in aliases.items())
            lookup = events.selectExpr(*keys, *values, f"true AS {IS_MATCHED_COLUMN}")
        dataframe, is_shuffled = join_lookup(left, left_keys, lookup, lookup_row_count)
        for name in (name for name, x in spec.aggregate.items() if x.function in ZERO_FUNCTIONS):
            aliases[name] = f"IF({build_all_present_sql(left_keys.values())}, coalesce({aliases[name]}, 0), NULL)"
        return _JoinedRows(dataframe, left.columns, aliases, IS_MATCHED_COLUMN, is_shuffled, [])

    def _join_as_of(self, left: DataFrame, right: DataFrame, index: int, private: PrivateColumns) -> _JoinedRows:
        is_shuffled = False
        if index not in self._pending:
            shared = {x: spec for x, spec in enumerate(self._specs) if x >= index and self._shares_shuffle(index, x)}
            for other_index, spec in shared.items():
                _require_named_columns(left, right, spec, format_join_path(other_index, spec))
            is_wide = bool(self._deferrable and len(self._deferrable.names) > _MAX_CARRIED_COLUMNS)
            rows, columns_by_index = add_window_columns(self._sources, left, shared, private, is_wide)
            left, is_shuffled, self._pending = rows.dataframe, rows.is_shuffled, self._pending | columns_by_index
            if rows.projection is not None:
                self.projection, self._deferrable, self.deferred = rows.projection, None, None
        columns = self._pending.pop(index)
        consumed = {*columns.values.values(), *columns.flags}
        kept_names = [name for name in left.columns if name not in consumed]
        return _JoinedRows(
            left, kept_names, columns.values, join_balanced(columns.flags, "OR"), is_shuffled, columns.notes
        )

    def _shares_shuffle(self, index: int, other_index: int) -> bool:
        spec, other = self._specs[index], self._specs[other_index]
        if not spec.as_of or not other.as_of:
            return False
        computed = {name.lower() for name in self._sources.recipe.compute}  # between the joins and the label
        if isinstance(other, LabelJoin) and computed & {name.lower() for name in (*other.by, other.as_of.left or "")}:
            return index == other_index
        times, other_times = ((x.left, x.at, x.right) for x in (spec.as_of, other.as_of))
        return (spec.source, spec.by, times) == (other.source, other.by, other_times)


def _require_unique_base_keys(
    left: DataFrame, right: DataFrame, spec: Join, config_path: str, private: PrivateColumns
) -> None:
    keys, _ = build_join_keys(spec, dict(left.dtypes), dict(right.dtypes))
    base_rows = left.where(f"{IS_KEPT_SQL} AND NOT {build_any_missing_sql(spec.by, dict(left.dtypes))}")
    subject, remedy = f"{config_path}: the base rows hold", "Set cardinality to many_to_one."
    count_unique_keys(add_columns(base_rows, keys), list(keys), list(spec.by), subject, remedy, private)


def _require_named_columns(left: DataFrame, right: DataFrame, spec: Join, config_path: str) -> None:
    left_names, right_names = [*spec.by], [*spec.by.values(), *(spec.columns or [])]
    for aggregate in spec.aggregate.values():
        right_names += filter(None, [aggregate.column, aggregate.order_by])
    if spec.as_of:
        left_names += filter(None, [spec.as_of.left])
        right_names += filter(None, [spec.as_of.right, spec.as_of.available_at])
    require_columns(f"{config_path}, in the base rows", left_names, get_user_columns(left))
    require_columns(f"{config_path}, in the source", right_names, get_user_columns(right))


def _format_no_match_message(spec: Join, left_types: SparkTypes, right_types: SparkTypes, config_path: str) -> str:
    pairs = " and ".join(f'"{a}" ({left_types[a]}) with "{b}" ({right_types[b]})' for a, b in spec.by.items())
    remedy = "Check that they hold the same values (7 is not 007), and set `types` on the sources."
    period = " within the horizon" if isinstance(spec, LabelJoin) else " before its time" if spec.as_of else ""
    return f"{config_path}: no row matched, comparing {pairs}{period}. {remedy}"
