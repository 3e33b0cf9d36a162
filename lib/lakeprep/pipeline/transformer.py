"""The stages that transform and balance the rows. Their tables are lazy: validation runs the scan."""

from dataclasses import dataclass, replace

from lakeprep.columns import FOLD_COLUMN, SPLIT_COLUMN, Column
from lakeprep.engine.streams import Stream
from lakeprep.engine.types import DataFrame
from lakeprep.execution.input_counts import InputCounter
from lakeprep.execution.transform import LabelColumn, transform_batches
from lakeprep.fitted.model import Fitted
from lakeprep.fitted.state import State, infer_schema
from lakeprep.pipeline.balance.balancer import Balancer, BalanceResult, TransformFunction
from lakeprep.pipeline.fitter import FitResult
from lakeprep.recipe.balance import Balance


@dataclass(frozen=True)
class TransformResult:
    table: Stream
    columns: dict[str, Column]  # by published name
    input_rows: DataFrame
    rejected_rows: DataFrame | None  # by a step
    transform_dataframe: TransformFunction  # for other rows than `input_rows`


def transform_rows(fit: FitResult, split_names: list[str], counter: InputCounter) -> TransformResult:
    state, batches = fit.state, fit.batches
    input_rows, rejected_rows = batches.filter_rows(state.operations)
    folds = {"fold": FOLD_COLUMN} if FOLD_COLUMN in input_rows.columns else {}
    labels = {"split": LabelColumn(split_names, SPLIT_COLUMN), "run_id": LabelColumn([state.run_id])}

    def transform_dataframe(rows: DataFrame, extra_columns: dict[str, str], cached: Stream | None = None) -> Stream:
        return transform_batches(
            rows, state, folds | extra_columns, labels, batches.projection, batches.is_train_sql, cached, counter
        )

    cached = batches.get_cached_stream([*state.get_used_inputs(), *counter.inputs], state.operations)
    table = transform_dataframe(input_rows, {}, cached)
    return TransformResult(table, _infer_output_columns(state), input_rows, rejected_rows, transform_dataframe)


def _infer_output_columns(state: State) -> dict[str, Column]:
    """Rows without an identifier or a target were rejected, so those columns are complete."""
    schema, columns = infer_schema(state.inputs, state.operations), {}
    for output in state.outputs:
        column = Column(output.name, output.type) if output.is_identifier else schema[output.column]
        columns[output.name] = column if output.role == "feature" else replace(column, complete=True)
    return columns


def balance_classes(options: Balance | None, fit: FitResult, result: TransformResult) -> BalanceResult:
    if not options:
        return BalanceResult(result.table, result.columns)
    balancer = Balancer(options, Fitted(fit.state), result.columns, fit.output_statistics, fit.batches.context.scratch)
    return balancer.balance_rows(result.input_rows, result.transform_dataframe)
