"""Builds report data for small tables, without a JVM."""

import numpy as np
import pandas as pd

from helpers.steps import build_numpy_statistics, convert_to_table, infer_formats
from lakeprep.analysis.report import report_data
from lakeprep.analysis.report.table_profile import ProfileRequest
from lakeprep.columns import Column
from lakeprep.recipe.report import ReportOptions
from lakeprep.recipe.secrets import Secrets
from lakeprep.steps import Table, planner

MARKUP = "</script><img src=x onerror=alert(1)>"
LINK = '<a href="https://a.example">b</a>'


def build_report_data(rows, target=None, partition_count=3, **options):
    rows = convert_to_table(rows)
    inputs = infer_formats(rows)
    columns = {name: Column(name, column_format.type) for name, column_format in inputs.items()}
    request = ProfileRequest(columns, target, options=ReportOptions(**options))
    collector = planner.StatisticsCollector(request_statistics=lambda _: request.request_statistics())
    with report_data.ignore_float_errors():
        compute_statistics = build_numpy_statistics(rows, inputs, min(partition_count, len(rows)))
        planner.fit_operations([("input", collector)], Table(columns), compute_statistics, len(rows))
        data = report_data.summarize_table(request.attach_results(collector.results), "t", [])
        return report_data.serialize_report(data, Secrets({}))


def index_columns(data):
    return {column["name"]: column for column in data["columns"]}


def index_alerts(data):
    return {alert["title"]: alert["text"] for alert in data["attention"]}


def convert_to_pandas(matrix):
    return pd.DataFrame(matrix["values"], matrix["columns"], matrix["columns"], dtype=float)


def build_rows_with_nulls(rng, values, fraction=0.1):
    return np.where(rng.random(len(values)) < fraction, np.nan, values)


def build_edge_case_rows(row_count):
    """Return columns that cause a division by zero, an overflow or an empty range wherever one is possible."""
    indices = np.arange(row_count)
    return {
        "constant": np.full(row_count, 7.0),
        "zero": np.zeros(row_count, int),
        "empty": np.full(row_count, np.nan),
        "huge": np.where(indices % 2, 1.7e308, -1.7e308),
        "sentinel": np.where(indices == 0, -1.7e308, indices),
        "tiny": indices * 5e-324,
        "near_constant": 1e9 + indices % 3 * 1.2e-7,
        "long": 2**62 + indices % 4 * 7,
        "single_value": np.where(indices == 0, 1.5, np.nan),
        "spike": np.where(indices == 0, 1e12, 0.0),
        "constant_text": ["a"] * row_count,
        "blank": [" "] * row_count,
        "flag": [None if index % 3 == 2 else index % 3 == 0 for index in indices.tolist()],
    }
