"""Selects regression or classification, and converts predictions to the target's original units or labels."""

from dataclasses import dataclass
from typing import Any

from lakeprep.columns import NUMERIC, Value, convert_spark_type, format_level
from lakeprep.commands.evaluate.matching import LABEL_COLUMN, PREDICTION_COLUMN, PublishedRun
from lakeprep.commands.evaluate.metrics import Classification, Regression
from lakeprep.commands.evaluate.probabilities import Probabilities
from lakeprep.core.values import BOOLEANS
from lakeprep.engine.keys import build_key_text_sql
from lakeprep.engine.sql import collect_aggregates, format_literal, format_literals, quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.errors import DataError, RecipeError, suggest_name
from lakeprep.fitted.operations.numeric import Affine, Bucket, Clip, find_inverse_scaling

TASKS = ("regression", "classification")
_MAX_CLASSES, _MAX_INFERRED_CLASSES = 1_000, 20


@dataclass(frozen=True)
class EvaluationOptions:
    task: str | None
    decoded: bool
    positive: Any
    threshold: float

    def __post_init__(self) -> None:
        if self.task not in (None, *TASKS):
            raise RecipeError(f'There is no task "{self.task}". {suggest_name(str(self.task), TASKS)}')
        if not 0 < self.threshold <= 1:
            raise RecipeError(f"threshold is {self.threshold}, but must be a probability above 0 and at most 1.")


def select_task(published: PublishedRun, pairs: DataFrame, options: EvaluationOptions) -> Regression | Classification:
    target, state = published.target, published.fitted.state
    operations = state.select_outputs([target]).operations
    is_number = convert_spark_type(dict(pairs.dtypes)[PREDICTION_COLUMN]) in NUMERIC
    if target.type not in NUMERIC:
        if options.task == "regression":
            raise RecipeError(f'"{target.column}" is categorical, so it cannot be scored as a regression.')
        labels = published.fitted.labels
        if target.type == "code" and labels is None:  # binning is not invertible
            bucket = next(operation for operation in reversed(operations) if isinstance(operation, Bucket))
            labels = list(range(len(bucket.edges) + 1))
        if labels is not None:
            is_encoded = is_number and not options.decoded
            return _build_classification(pairs, labels, f"int({LABEL_COLUMN})", is_encoded, options)
    is_scaled = any(isinstance(operation, Affine) for operation in operations)
    if options.task != "regression" and not is_scaled:
        requires_classes = options.task or target.type not in NUMERIC
        labels = _collect_labels(published, _MAX_CLASSES if requires_classes else _MAX_INFERRED_CLASSES)
        if requires_classes and labels is None:
            raise DataError(f'"{target.column}" exceeds the limit of {_MAX_CLASSES:,} classes.')
        if labels and (requires_classes or _is_classification(labels, pairs, is_number)):
            is_encoded = is_number and (labels == [0, 1] or (target.type not in NUMERIC and not options.decoded))
            label_sql = _build_index_sql(LABEL_COLUMN, pairs, labels)
            return _build_classification(pairs, labels, label_sql, is_encoded, options)
    if options.task == "classification":
        raise RecipeError(f'"{target.column}" was scaled, so it can be scored only as a regression.')
    if not is_number:
        raise DataError(f'predictions: the values must be numeric, because "{target.column}" is numeric.')
    return _build_regression(pairs, operations, options.decoded)


def _collect_labels(published: PublishedRun, max_count: int) -> list[Value] | None:
    rows = published.table.select(quote_name(published.target.name)).distinct().take(max_count + 1)
    return sorted(row[0] for row in rows) if len(rows) <= max_count else None


def _is_classification(values: list[Any], pairs: DataFrame, is_number: bool) -> bool:
    """Whether `values` are integers and the predictions are labels, integers or, for 0 and 1, probabilities."""
    if any(value % 1 for value in values):
        return False
    condition = "BETWEEN 0 AND 1" if values == [0, 1] else f"= rint({PREDICTION_COLUMN})"
    return not is_number or bool(collect_aggregates(pairs, [f"bool_and({PREDICTION_COLUMN} {condition})"])[0])


def _build_index_sql(column: str, pairs: DataFrame, labels: list[Value]) -> str:
    """Return SQL for the index of `column` in `labels`, or -1. A reader may have parsed "yes" as true, or "7" as 7."""
    types = dict(pairs.dtypes)
    if convert_spark_type(types[column]) in NUMERIC and not isinstance(labels[0], str):
        names, value = format_literals(map(float, labels)), f"double({column})"
    elif types[column] == "boolean":
        booleans = {"0": False, "1": True, **BOOLEANS}
        parsed = (booleans.get(format_level(label).lower()) for label in labels)
        names, value = format_literals(str(boolean).lower() for boolean in parsed), f"string({column})"
    else:
        names, value = format_literals(map(format_level, labels)), build_key_text_sql(column, types)
    return f"(int(array_position(array({names}), {value})) - 1)"


def _build_classification(
    pairs: DataFrame, labels: list[Value], label_sql: str, is_encoded: bool, options: EvaluationOptions
) -> Classification:
    names, max_code = list(map(format_level, labels)), len(labels) - 1
    if len(labels) > _MAX_CLASSES:
        raise DataError(f"The target has {len(labels):,} classes, and the limit is {_MAX_CLASSES:,}.")
    if not is_encoded:
        prediction_sql, expected = _build_index_sql(PREDICTION_COLUMN, pairs, labels), "a label of the target"
    elif len(labels) == 2:
        threshold = format_literal(float(options.threshold))
        prediction_sql = f"IF({PREDICTION_COLUMN} BETWEEN 0 AND 1, int({PREDICTION_COLUMN} >= {threshold}), -1)"
        expected = "0, 1 or a probability between them (for labels, pass --decoded)"
    else:
        is_code = f"{PREDICTION_COLUMN} = rint({PREDICTION_COLUMN}) AND {PREDICTION_COLUMN} BETWEEN 0 AND {max_code}"
        prediction_sql = f"IF({is_code}, int({PREDICTION_COLUMN}), -1)"
        expected = f"a code from 0 to {max_code} (for labels, pass --decoded)"
    aggregates = [f"count_if({prediction_sql} < 0)", f"min(IF({prediction_sql} < 0, {PREDICTION_COLUMN}, NULL))"]
    aggregates.append(f"count_if({PREDICTION_COLUMN} NOT IN (0, 1))" if is_encoded and len(labels) == 2 else "max(0)")
    invalid_count, example, fraction_count = collect_aggregates(pairs, aggregates)
    if invalid_count:
        raise DataError(f'predictions: {invalid_count:,} values, such as "{example}", are not {expected}.')
    positive = 1 if len(labels) == 2 else None
    if options.positive is not None:
        if (name := format_level(options.positive)) not in names:
            raise RecipeError(f'positive: there is no class "{name}". {suggest_name(name, names)}')
        positive = names.index(name)
    if not fraction_count:
        return Classification(label_sql, prediction_sql, names, positive)
    notes = [f'The predictions were read as probabilities of "{names[1]}".']
    return Probabilities(label_sql, prediction_sql, names, positive, notes)


def _build_regression(pairs: DataFrame, operations: list[Any], decoded: bool) -> Regression:
    scale, center = find_inverse_scaling(operations)

    def build_unscaled_sql(value: str) -> str:
        return value if (scale, center) == (1, 0) else f"({value} * {format_literal(scale)} + {format_literal(center)})"

    label_sql, raw_sql = build_unscaled_sql(f"double({LABEL_COLUMN})"), f"double({PREDICTION_COLUMN})"
    unscaled_sql = build_unscaled_sql(raw_sql)
    prediction_sql, other_sql = (raw_sql, unscaled_sql) if decoded else (unscaled_sql, raw_sql)
    notes = []
    if any(isinstance(operation, Clip) for operation in operations):
        notes.append("The recipe caps the target, so errors are measured against the capped values.")
    if prediction_sql != other_sql:
        aggregates = [f"avg(abs({sql} - {label_sql}))" for sql in (prediction_sql, other_sql)]
        error, other_error = collect_aggregates(pairs, aggregates)
        if other_error < error / 2:
            units, remedy = ("scaled", "Leave out") if decoded else ("in the original units", "Pass")
            raise DataError(
                f"predictions: they appear to be {units}: their mean absolute error is {error:.4g} as given, "
                f"and {other_error:.4g} in the other unit. {remedy} --decoded (decoded={not decoded})."
            )
    return Regression(label_sql, prediction_sql, notes)
