"""The statistics that a recipe is generated from. The drop steps are fitted to find the columns to drop."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from lakeprep.analysis.report import table_profile as report
from lakeprep.columns import CATEGORICAL, NUMERIC, Column, Type, Value
from lakeprep.commands.init.content import Content, DropUselessColumns, classify_content
from lakeprep.commands.init.leakage import DropLeaks
from lakeprep.commands.init.sentinels import NullifySentinels, Sentinels
from lakeprep.core.values import ColumnFormat
from lakeprep.errors import DataError, RecipeError
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.structural import Drop
from lakeprep.fitted.state import infer_schema
from lakeprep.stats.columns import Cardinality, Levels, Numbers, request_summary
from lakeprep.stats.request import Request
from lakeprep.stats.shapes import Structure
from lakeprep.steps import Step, Table, planner
from lakeprep.steps.feature_selection import DropCorrelated
from lakeprep.steps.identifiers import detect_identifier, is_named_like_identifier, is_personal

MIN_ROWS_TO_SPLIT = 30
_MAX_TEXT_CLASSES, _MAX_NUMERIC_CLASSES = 1_000, 20
_MAX_KEY_CANDIDATES = 3
_MIN_ENTITY_COUNT, _MAX_ROWS_PER_SMALL_ENTITY, _MAX_ROWS_PER_UNNAMED_ENTITY = 10, 50, 1_000
_MIN_SMALL_ENTITY_AGREEMENT, _MIN_LARGE_ENTITY_AGREEMENT = 0.6, 0.9
_MAX_GROUP_MISSING_FRACTION = 0.05
_DUPLICATE_CORRELATION = 0.9995
_STEP_LABEL = "input[{}]"


@dataclass(frozen=True)
class SourceRows:
    inputs: dict[str, ColumnFormat]
    row_count: int
    compute_statistics: planner.StatisticsFunction
    count_distinct: Callable[[list[str]], int]  # counts the distinct value combinations of the named columns
    is_unique: Callable[[str], bool]  # whether no value of the named column repeats
    # `leakage.measure_label_agreement`, with `dataframe` and `inputs` bound
    measure_label_agreement: Callable[[str, bool, dict[str, int]], dict[str, float]]

    def fit_steps(self, steps: Iterable[Step], target: str | None = None, key: Iterable[str] = ()) -> list[Operation]:
        table = Table(infer_schema(self.inputs, ()), target, frozenset(key))
        labeled = [(_STEP_LABEL.format(index), step) for index, step in enumerate(steps)]
        return list(planner.fit_operations(labeled, table, self.compute_statistics, self.row_count).operations)

    def collect_statistics(self, requests: Iterable[Request[Any]]) -> dict[Any, Any]:
        collector = planner.StatisticsCollector(request_statistics=lambda table: requests)
        self.fit_steps([collector])
        return collector.results


@dataclass(frozen=True)
class ColumnProfile:
    name: str
    type: Type
    missing_fraction: float
    distinct_count: int  # a lower bound
    sentinels: Sentinels | None
    content: Content | None


@dataclass(frozen=True)
class SourceProfile:
    row_count: int
    distinct_row_count: int  # exact if below MIN_ROWS_TO_SPLIT
    columns: dict[str, ColumnProfile]
    target: str | None
    classes: dict[Value, int] | None  # row count per class; None for regression
    key: list[str]
    dropped: dict[str, str]  # column name to drop reason
    group: list[str]  # the id of the entity that the target describes, if there is one
    correlated: dict[str, str]  # what drop_correlated would drop on all rows, with the reason
    kept_leaks: list[str]

    @property
    def features(self) -> list[ColumnProfile]:
        excluded = {self.target, *self.key, *self.group, *self.dropped}
        return [column for name, column in self.columns.items() if name not in excluded]


def profile_source(
    rows: SourceRows, target: str | None, key: list[str], invalid_columns: Collection[str] = ()
) -> SourceProfile:
    """`invalid_columns` have parse errors, which reject rows unless the recipe drops the column."""
    schema = infer_schema(rows.inputs, ())
    columns = schema.values()
    if target and rows.inputs[target].type not in NUMERIC | CATEGORICAL:
        raise RecipeError(f'target: "{target}" is neither numeric nor categorical. Choose another column.')
    profile_request = report.ProfileRequest(schema, target, expected_row_count=rows.row_count)
    requests = [request for column in columns for request in _build_requests(column)]
    requests += [profile_request.sample_request] if target else []
    collector = planner.StatisticsCollector(request_statistics=lambda table: requests)
    nullifier = NullifySentinels()
    undecided = [name for name in schema if target and name not in invalid_columns]
    steps: list[Step] = [nullifier, collector, DropUselessColumns(collector=collector, undecided=undecided)]
    leaks = DropLeaks(profile_request=profile_request, collector=collector)
    if target:  # before drop_correlated, which could keep a leak instead of a feature
        steps.append(leaks)
    steps += [DropCorrelated(threshold=_DUPLICATE_CORRELATION), DropCorrelated()]
    drops = [operation for operation in rows.fit_steps(steps, target, key) if isinstance(operation, Drop)]
    # The run decides on its training rows which of two correlated columns predicts the target better.
    correlated = {
        drop.column: drop.reason
        for drop in drops
        if target and drop.step == _STEP_LABEL.format(len(steps) - 1)
        if rows.inputs[drop.column].type in NUMERIC and not is_named_like_identifier(drop.column)
    }
    dropped = {drop.column: drop.reason for drop in drops if drop.column not in correlated}
    profiles = {x.name: _build_column_profile(x, collector.results, nullifier.sentinels.get(x.name)) for x in columns}
    for name in (x.name for x in columns if x.type == "other" and x.name not in key and not profiles[x.name].content):
        dropped[name] = "a binary value, which no step supports"
    matches = {x.name: detect_identifier(x, collector.results) for x in columns if x.name in dropped}
    key = key or _infer_key(rows, [profiles[x] for x, match in matches.items() if match and match.is_surrogate_key])
    # Without a key, equal rows share a split.
    content_names = [name for name in profiles if name != target]
    distinct_count = max((profiles[name].distinct_count for name in content_names), default=1)
    if content_names and distinct_count < 10 * MIN_ROWS_TO_SPLIT:
        distinct_count = rows.count_distinct(content_names)
    classes = _count_classes(profiles[target], collector.results, rows.row_count) if target else None
    group = []
    if target:
        candidates = [
            x
            for x in profiles.values()
            if x.name not in (target, *key) and x.content != "free text" and _is_entity(x, rows.row_count)
        ]
        entities = _find_labelled_entities(rows, candidates, target, classes is not None)
        # A group is published, so it must not be personal data. Rows that lack it are rejected.
        personal = {x.name for x in entities if is_personal(x.name, collector.results[Cardinality(x.name)])}
        usable = [x for x in entities if x.missing_fraction <= _MAX_GROUP_MISSING_FRACTION and x.name not in personal]
        group = [min(usable, key=lambda entity: entity.distinct_count).name] if usable else []
        for entity in entities:
            dropped.setdefault(entity.name, "rows that share it share their label, which a model would memorize")
    dropped = {name: dropped[name] for name in profiles if name in dropped and name not in (*key, *group)}
    kept_leaks = list(leaks.kept_leaks)
    return SourceProfile(
        rows.row_count, distinct_count, profiles, target, classes, key, dropped, group, correlated, kept_leaks
    )


def _is_entity(column: ColumnProfile, row_count: int) -> bool:
    """Whether a column's repeated values could identify something, such as an account."""
    if not _MIN_ENTITY_COUNT <= column.distinct_count < row_count or column.type not in ("text", "integer"):
        return False
    has_many_small_groups = column.distinct_count > max(MIN_ROWS_TO_SPLIT, row_count / _MAX_ROWS_PER_UNNAMED_ENTITY)
    return is_named_like_identifier(column.name) or (column.type == "text" and has_many_small_groups)


def _find_labelled_entities(
    rows: SourceRows, candidates: list[ColumnProfile], target: str, has_classes: bool
) -> list[ColumnProfile]:
    """Return the ids that determine the label. An id with many rows per value, such as a shop, needs more agreement."""
    distinct_counts = {column.name: column.distinct_count for column in candidates}
    agreement = rows.measure_label_agreement(target, has_classes, distinct_counts) if candidates else {}

    def get_threshold(column: ColumnProfile) -> float:
        is_small = rows.row_count <= _MAX_ROWS_PER_SMALL_ENTITY * column.distinct_count
        return _MIN_SMALL_ENTITY_AGREEMENT if is_small else _MIN_LARGE_ENTITY_AGREEMENT

    return [column for column in candidates if agreement.get(column.name, 0) >= get_threshold(column)]


def _build_requests(column: Column) -> Iterator[Request[Any]]:
    yield Numbers(column.name) if column.type in NUMERIC else request_summary(column)
    if column.type in ("text", "integer"):
        yield Cardinality(column.name)
    elif column.type == "other":
        yield Structure(column.name)


def _build_column_profile(column: Column, results: dict[Any, Any], sentinels: Sentinels | None) -> ColumnProfile:
    summary = results[next(_build_requests(column))]
    distinct_count = len(summary.counts) if summary.counts is not None else 0  # levels, or bins of numbers
    if Cardinality(column.name) in results:
        distinct_count = results[Cardinality(column.name)].distinct
    missing_fraction = summary.missing / (summary.missing + summary.count)
    return ColumnProfile(
        column.name, column.type, missing_fraction, distinct_count, sentinels, classify_content(column, results)
    )


def _infer_key(rows: SourceRows, identifiers: list[ColumnProfile]) -> list[str]:
    """A key is published and duplicates lose rows, so it must be unique and not personal data."""
    names = [x.name for x in identifiers if not x.missing_fraction and x.distinct_count >= 0.95 * rows.row_count]
    return next(([x] for x in names[:_MAX_KEY_CANDIDATES] if rows.is_unique(x)), [])


def _count_classes(target: ColumnProfile, results: dict[Any, Any], row_count: int) -> dict[Value, int] | None:
    if target.type in CATEGORICAL:
        if target.distinct_count > _MAX_TEXT_CLASSES:
            raise DataError(
                f'target: "{target.name}" is text with {target.distinct_count:,} distinct values, and the limit is '
                f"{_MAX_TEXT_CLASSES:,} classes. Choose another column, or set its type with the option types."
            )
        return dict(results[Levels(target.name)].counts)
    distribution = results[Numbers(target.name)]
    if target.distinct_count > min(_MAX_NUMERIC_CLASSES, row_count / 10) or (distribution.lows % 1).any():
        return None
    return dict(zip(map(int, distribution.lows), distribution.counts.tolist(), strict=True))
