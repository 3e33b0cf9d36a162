"""Detects target leakage: columns that predict the target, or that identify the labelled entity."""

from collections.abc import Iterator

from lakeprep.analysis.report.relations import measure_target_relations
from lakeprep.analysis.report.report_data import ignore_float_errors
from lakeprep.analysis.report.table_profile import ProfileRequest, convert_sample_to_pandas
from lakeprep.columns import ANY, NUMERIC
from lakeprep.core.values import ColumnFormat
from lakeprep.engine.dataframes import aggregate_rows
from lakeprep.engine.types import DataFrame
from lakeprep.fitted.backends.spark_sql import build_query
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.structural import Drop
from lakeprep.steps import Answers, Step, Table
from lakeprep.steps.planner import StatisticsCollector

_MAX_ENTITIES = 50_000  # of more, a sample is measured, with all the rows of each
# A size can predict a price with a rank correlation of 0.96. A copy of a numeric target has a higher one.
_MIN_NUMERIC_LEAK_STRENGTH = 0.98
_MIN_REPEATED_ROWS = 20  # with fewer, equal labels may be due to chance


class DropLeaks(Step):
    """Drops the report's target leaks, except weak ones of a numeric target, unless no feature would be left."""

    name = "drop_leaks"

    profile_request: ProfileRequest
    collector: StatisticsCollector  # an earlier step, which requests the sample before any column is dropped
    kept_leaks: list[str] = []

    def fit(self, table: Table, answers: Answers) -> Iterator[Operation]:
        columns = self.profile_request.columns
        sample = convert_sample_to_pandas(self.collector.results[self.profile_request.sample_request], columns)
        with ignore_float_errors():
            relations = measure_target_relations(sample, columns, table.target)
        features = {column.name for column in table.select_features(ANY)}
        leaks = {x["column"]: x for x in relations if x["looks_like_leak"] and x["column"] in features}
        is_numeric = columns[table.target or ""].type in NUMERIC and sample[table.target].nunique() > 2
        for name, leak in leaks.items():
            if leaks.keys() == features or (is_numeric and leak["strength"] < _MIN_NUMERIC_LEAK_STRENGTH):
                self.kept_leaks.append(name)
            else:
                yield Drop(column=name, reason=f"may leak the target: {leak['measure']} {leak['strength']:.2f}")


def measure_label_agreement(
    dataframe: DataFrame,
    inputs: dict[str, ColumnFormat],
    target: str,
    has_classes: bool,
    distinct_counts: dict[str, int],
) -> dict[str, float]:
    """Return, for each column in `distinct_counts`, how well rows that share its value agree on the target.

    This is the adjusted R² of the target by the column's values: 0 for chance, and 1 if every value has
    one label. For classes, Gini impurity replaces variance. All columns share one job.
    """
    query = build_query(dataframe, inputs, is_train_sql="true")
    names = list(distinct_counts)

    def build_entity_sql(name: str) -> str:
        value, stride = query.get_final_sql(name), distinct_counts[name] // _MAX_ENTITIES + 1
        return f"IF(pmod(xxhash64({value}), {stride}) = 0, string({value}), NULL)"

    entries = ", ".join(f"{index}, {build_entity_sql(name)}" for index, name in enumerate(names))
    label = query.get_final_sql(target) if has_classes else f"double({query.get_final_sql(target)})"
    rows = dataframe.selectExpr(f"{label} AS label", f"stack({len(names)}, {entries}) AS (source, entity)")
    # Each row counts for its entity, and for the null entity that represents the whole column.
    entity_sql = "explode(array(entity, string(NULL))) AS entity"
    rows = rows.where("entity IS NOT NULL").selectExpr("source", "label", entity_sql)
    keys = ["source", "entity"]
    if has_classes:
        label_counts = aggregate_rows(rows, [*keys, "label"], ["double(count(*)) AS n"])
        entities = aggregate_rows(label_counts, keys, ["sum(n) AS size", "sum(n) - sum(n * n) / sum(n) AS squares"])
    else:
        entities = aggregate_rows(rows, keys, ["count(*) AS size", "var_pop(label) * count(*) AS squares"])
    entities = entities.selectExpr("source", "entity IS NULL AS is_total", "size", "squares")
    totals = aggregate_rows(entities, ["source", "is_total"], ["sum(squares)", "sum(size - 1)"]).collect()
    variances = {
        (names[index], is_total): squares / degrees_of_freedom
        for index, is_total, squares, degrees_of_freedom in totals
        if degrees_of_freedom >= _MIN_REPEATED_ROWS
    }
    return {
        name: 1 - variances[name, False] / variances[name, True]
        for name in names
        if (name, False) in variances and variances[name, True] > 0
    }
