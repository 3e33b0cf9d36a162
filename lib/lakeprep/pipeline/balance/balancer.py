"""Balances classes by weighting, undersampling, oversampling or SMOTE."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from lakeprep.columns import CATEGORICAL, INTERNAL_COLUMN_PREFIX, NUMERIC, SAMPLE_HASH_COLUMN, SQL_TYPES, Column, Value
from lakeprep.engine.dataframes import add_columns, add_sample_hashes, aggregate_rows
from lakeprep.engine.sql import build_choice_sql, format_literal, format_literals, quote_name
from lakeprep.engine.streams import Stream
from lakeprep.engine.types import DataFrame
from lakeprep.errors import DataError
from lakeprep.execution.scratch import Scratch
from lakeprep.fitted.backends.spark_sql import build_query
from lakeprep.fitted.model import Fitted
from lakeprep.pipeline.balance import smote
from lakeprep.pipeline.balance.sampling import CLASS_INDEX_COLUMN, build_class_value_sql, build_sample_predicate
from lakeprep.pipeline.split.splitter import IS_TRAIN_SQL
from lakeprep.recipe.balance import Balance
from lakeprep.stats.columns import Levels, Moments
from lakeprep.stats.distribution import Distribution
from lakeprep.stats.request import Request
from lakeprep.steps import Table

MAX_CLASSES = 1_000
_BLOCK_COLUMN, _COPY_COUNT_COLUMN = INTERNAL_COLUMN_PREFIX + "block", INTERNAL_COLUMN_PREFIX + "copies"

# Applies the fitted steps to rows, and adds columns given as {name: SQL expression}.
TransformFunction = Callable[[DataFrame, dict[str, str]], Stream]


@dataclass(frozen=True)
class BalanceResult:
    table: Stream
    columns: dict[str, Column]  # by published name
    class_counts: dict[Value, int] = field(default_factory=dict)  # after balancing, by published target value
    summary: dict[str, Any] = field(default_factory=dict)
    added_count: int = 0
    removed_count: int = 0


def request_balance_statistics(options: Balance, table: Table) -> Iterator[Request[Any]]:
    yield Levels(table.target or "", MAX_CLASSES)
    if options.method == "smote":
        yield from (Moments(column.name) for column in table.columns.values() if column.type in NUMERIC)


class Balancer:
    def __init__(
        self, options: Balance, fitted: Fitted, columns: dict[str, Column], statistics: dict[Any, Any], scratch: Scratch
    ) -> None:
        self._options, self._columns, self._statistics, self._scratch = options, columns, statistics, scratch
        self._state, self._outputs = fitted.state, fitted.state.outputs
        self._key = [output for output in self._outputs if output.role == "key"]
        (self._target,) = (output for output in self._outputs if output.role == "target")
        class_counts = statistics[Levels(self._target.column, MAX_CLASSES)].counts
        if class_counts is None or any(isinstance(value, float) and value % 1 for value in class_counts):
            raise DataError(
                f'balance: the target "{self._target.column}" has non-integer values or more than {MAX_CLASSES:,} '
                "distinct values, so it is not a class label. Bin it with discretize, or remove balance."
            )
        if len(class_counts) < 2:
            raise DataError("balance: the training rows contain only one class. Stratify by the target.")
        self._classes = sorted(class_counts)
        self._counts = [class_counts[value] for value in self._classes]
        self._target_counts = options.compute_target_counts(self._counts)
        labels = fitted.labels
        self._class_names = [str(labels[value] if labels and value >= 0 else value) for value in self._classes]

    def balance_rows(self, rows: DataFrame, transform: TransformFunction) -> BalanceResult:
        """Transform `rows`, the input rows of all splits, and balance the training split."""
        method, counts, target_counts = self._options.method, self._counts, self._target_counts
        rows, final_counts = self._add_class_index(rows), counts if method == "weights" else target_counts
        summary = {
            "method": method,
            "before": self._key_by_class(counts),
            "after": self._key_by_class(final_counts),
            "shares_before": self._key_by_class([round(count / sum(counts), 6) for count in counts]),
            "shares_after": self._key_by_class([round(count / sum(target_counts), 6) for count in target_counts]),
        }
        columns = dict(self._columns)
        if method == "weights":
            scale = sum(counts) / sum(target_counts)  # so that the weights average 1
            weights = [scale * target / count for target, count in zip(target_counts, counts, strict=True)]
            summary["weights"] = self._key_by_class(weights)
            table = transform(rows, {"sample_weight": f"IF({IS_TRAIN_SQL}, {build_class_value_sql(weights)}, 1D)"})
            columns["sample_weight"] = Column("sample_weight", "number", True, (min(*weights, 1), max(*weights, 1)))
        elif method == "undersample":
            rows = self._add_unique_hashes(rows)
            is_sampled_sql = build_sample_predicate(rows.where(IS_TRAIN_SQL), target_counts)
            table = transform(rows.where(f"NOT {IS_TRAIN_SQL} OR {is_sampled_sql}"), {})
        else:
            table = self._oversample_rows(self._add_unique_hashes(rows), transform)
            columns["is_synthetic"] = Column("is_synthetic", "boolean", True)
        change, class_counts = sum(final_counts) - sum(counts), dict(zip(self._classes, final_counts, strict=True))
        return BalanceResult(table, columns, class_counts, summary, max(change, 0), max(-change, 0))

    def _key_by_class(self, values: list[Any]) -> dict[str, Any]:
        return dict(zip(self._class_names, values, strict=True))

    def _add_class_index(self, rows: DataFrame) -> DataFrame:
        target_state = self._state.select_outputs([self._target])
        query = build_query(rows, target_state.inputs, target_state.operations, IS_TRAIN_SQL)
        classes_sql = f"CAST(array({format_literals(self._classes)}) AS array<{SQL_TYPES[self._target.type]}>)"
        index_sql = f"nullif(int(array_position({classes_sql}, {query.get_final_sql(self._target.column)})), 0) - 1"
        return query.apply_to(rows).selectExpr(*map(quote_name, rows.columns), f"{index_sql} AS {CLASS_INDEX_COLUMN}")

    def _add_unique_hashes(self, rows: DataFrame) -> DataFrame:
        """Rehash `rows`. Without a key, identical rows have one sample hash and would be sampled all or none."""
        if self._key:
            hash_sql = f"xxhash64({SAMPLE_HASH_COLUMN}, 'balance')"
            return add_columns(add_sample_hashes(rows), {SAMPLE_HASH_COLUMN: hash_sql})
        rank_sql = f"row_number() OVER (PARTITION BY {SAMPLE_HASH_COLUMN} ORDER BY {SAMPLE_HASH_COLUMN})"
        hash_sql = f"xxhash64({SAMPLE_HASH_COLUMN}, {rank_sql})"
        return self._scratch.stage_dataframe(add_columns(rows, {SAMPLE_HASH_COLUMN: hash_sql}))

    def _oversample_rows(self, rows: DataFrame, transform: TransformFunction) -> Stream:
        """Add equally many synthetic rows per row of a class, and the remainder for a sample of its rows."""
        fields_sql = ", ".join(f"{format_literal(key.name)}, {quote_name(key.column)}" for key in self._key)
        parent_key_sql = f"to_json(named_struct({fields_sql}))" if self._key else SAMPLE_HASH_COLUMN
        if len(self._key) == 1:
            parent_key_sql = quote_name(self._key[0].column)
        needs_key_sql = "false" if self._key else IS_TRAIN_SQL  # without a key, parent_key identifies real rows too
        real = transform(rows, {"is_synthetic": "false", "parent_key": f"IF({needs_key_sql}, {parent_key_sql}, NULL)"})
        if self._target_counts == self._counts:
            return real
        quotas = [divmod(total - count, count) for total, count in zip(self._target_counts, self._counts, strict=True)]
        rows = rows.where(f"{IS_TRAIN_SQL} AND {build_class_value_sql(list(map(any, quotas)))}")
        extra_columns = {"is_synthetic": "true", "parent_key": parent_key_sql}
        extra_columns |= {name: name for name in (CLASS_INDEX_COLUMN, SAMPLE_HASH_COLUMN)}
        null_keys = {key.name: f"IF(false, {quote_name(key.name)}, NULL)" for key in self._key}
        parents = self._scratch.stage_dataframe(add_columns(transform(rows, extra_columns).to_dataframe(), null_keys))
        quotients, remainders = map(list, zip(*quotas, strict=True))
        count_sql = f"{build_class_value_sql(quotients)} + int({build_sample_predicate(parents, remainders)})"
        names = list(map(quote_name, real.schema.names))
        if self._options.method == "smote":
            return real.concat_stream(self._run_smote(parents, names, count_sql))
        explode_sql = f"explode(sequence(1, {count_sql})) AS {_COPY_COUNT_COLUMN}"
        copies = parents.where(f"{count_sql} > 0").selectExpr(*names, explode_sql).drop(_COPY_COUNT_COLUMN)
        return real.concat_stream(Stream.from_dataframe(copies))

    def _run_smote(self, parents: DataFrame, names: list[str], count_sql: str) -> Stream:
        """Search for neighbors in the parent's fold only, or cross-validation would train on rows that it scores."""
        k, fold_sql = self._options.k, "fold" if "fold" in parents.columns else "0"
        groups = parents.selectExpr(CLASS_INDEX_COLUMN, f"{fold_sql} AS fold")
        group_counts = aggregate_rows(groups, groups.columns, ["count(*)"]).collect()
        if undersized := [(count, index, fold) for index, fold, count in group_counts if count <= k]:
            count, index, fold = min(undersized)
            k_remedy = f"Set k to {count - 1}, use" if count > 1 else "Use"
            location, fold_remedy = (f" in fold {fold}", " or fewer folds") if fold_sql == "fold" else ("", "")
            raise DataError(
                f'balance: the class "{self._class_names[index]}" has {count} training rows{location}, and SMOTE with '
                f'k = {k} needs {k + 1}. {k_remedy} method "oversample"{fold_remedy}, or merge it with another class.'
            )
        fold_count = 1 + max(fold for _, fold, _ in group_counts)
        block_counts = [0] * (len(self._classes) * fold_count)
        for index, fold, count in group_counts:
            is_exact = count <= smote.MAX_EXACT_ROWS
            block_counts[index * fold_count + fold] = 1 if is_exact else math.ceil(count / smote.BLOCK_ROWS)
        group_sql = f"({CLASS_INDEX_COLUMN} * {fold_count} + {fold_sql})"
        offset_sql = f"pmod({SAMPLE_HASH_COLUMN}, {build_choice_sql(block_counts, group_sql)})"
        block_sql = f"{group_sql} * {max(block_counts)} + {offset_sql} AS {_BLOCK_COLUMN}"
        parents = parents.selectExpr(*names, block_sql, SAMPLE_HASH_COLUMN, f"{count_sql} AS {_COPY_COUNT_COLUMN}")
        return smote.synthesize_rows(parents, self._assign_column_roles(parents.columns), k, sum(block_counts))

    def _assign_column_roles(self, names: list[str]) -> smote.ColumnRoles:
        features = {names.index(output.name): output for output in self._outputs if output.role == "feature"}
        distributions = {
            index: self._statistics[Moments(feature.column)]
            for index, feature in features.items()
            if feature.type in NUMERIC and not self._columns[feature.name].levels
        }
        varying = {index: moments for index, moments in distributions.items() if not moments.is_constant}
        discrete_types = CATEGORICAL | NUMERIC | {"flag", "code"}
        return smote.ColumnRoles(
            scales={index: moments.deviation for index, moments in varying.items()},
            interpolated=frozenset(index for index, moments in varying.items() if not _has_two_values(moments)),
            categorical=frozenset(x for x in features if features[x].type in discrete_types) - set(distributions),
            inherited=frozenset(range(len(names))) - set(features),
        )


def _has_two_values(moments: Distribution) -> bool:
    """Detect a binary column, even after scaling: only its variance reaches the bound (max - mean) * (mean - min)."""
    return moments.deviation**2 >= (moments.max - moments.mean) * (moments.mean - moments.min) * (1 - 1e-9)
