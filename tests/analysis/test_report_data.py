"""Compares report data with pandas and SciPy. Statistics are computed per partition, as on executors."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from helpers.reports import (
    build_edge_case_rows,
    build_report_data,
    build_rows_with_nulls,
    convert_to_pandas,
    index_alerts,
    index_columns,
)
from helpers.steps import compute_request
from lakeprep.analysis.report import formatting
from lakeprep.analysis.report.page import Report
from lakeprep.columns import SAMPLE_HASH_COLUMN
from lakeprep.stats.request import Chunk
from lakeprep.stats.samples import Sample


def build_numeric_rows(count):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "normal": build_rows_with_nulls(rng, rng.normal(50, 15, count)),
            "skewed": rng.lognormal(3, 1, count).round(1),
            "counts": rng.poisson(6, count),
            "heavy": build_rows_with_nulls(rng, rng.standard_t(3, count)),
            "flat": 1e9 + rng.random(count),
            "tenths": rng.integers(0, 30, count) / 10,
        }
    )


def find_outliers(values):
    low, high = values.quantile([0.25, 0.75])
    is_inlier = values.between(low - 1.5 * (high - low), high + 1.5 * (high - low))
    return {"sigma": (abs(values - values.mean()) > 3 * values.std()).sum(), "iqr": (~is_inlier).sum()}, is_inlier


@pytest.mark.parametrize("count", [3_000, 120_000])
def test_numeric_statistics_match_pandas(count):
    rows = build_numeric_rows(count)
    for name, column in index_columns(build_report_data(rows)).items():
        values, summary = rows[name].dropna(), column["numbers"]
        tolerance = 0 if summary["is_exact"] else 0.0005 * count
        assert summary["is_exact"] == (values.nunique() <= 25_000)
        assert (column["count"], column["missing"]) == (len(values), count - len(values))
        assert column["distinct"] == pytest.approx(values.nunique(), rel=0 if summary["is_exact"] else 0.04)
        shifted = values - values.iloc[0]  # pandas loses digits near 1e9
        expected = [values.mean(), shifted.std(), values.min(), values.max()]
        assert [summary[x] for x in ("mean", "deviation", "min", "max")] == pytest.approx(expected, rel=1e-6)
        assert [summary["skew"], summary["kurtosis"]] == pytest.approx([shifted.skew(), shifted.kurt()], abs=1e-5)
        for key, fraction in {"p5": 0.05, "q1": 0.25, "median": 0.5, "q3": 0.75, "p99": 0.99}.items():
            if summary["is_exact"]:
                assert summary[key] == pytest.approx(values.quantile(fraction), rel=1e-12)
            else:
                assert (values < summary[key]).mean() == pytest.approx(fraction, abs=0.001)
        counts, is_inlier = find_outliers(values)
        assert summary["outliers"] == pytest.approx(counts, abs=tolerance)
        edges = summary["histogram"]["edges"]
        expected_counts = np.bincount(np.searchsorted(edges, values, "right"), minlength=len(edges) + 1)
        bin_counts = [summary["histogram"]["below"], *summary["histogram"]["counts"], summary["histogram"]["above"]]
        assert bin_counts == pytest.approx(expected_counts, abs=tolerance) and sum(bin_counts) == len(values)
        assert 8 <= len(edges) <= 43 and bin_counts[0] + bin_counts[-1] <= 0.011 * count
        if summary["is_exact"]:
            assert summary["whiskers"] == [values[is_inlier].min(), values[is_inlier].max()]
            mode = {"value": values.mode()[0], "rows": values.value_counts().max()}
            assert summary["mode"] == (mode if mode["rows"] > 1 else None)


def test_report_interprets_skew_and_kurtosis():
    rows = build_numeric_rows(3_000).assign(mirrored=lambda rows: -rows.skewed)
    summaries = {name: column["numbers"] for name, column in index_columns(build_report_data(rows)).items()}
    interpretations = {name: (x["skew_reading"], x["kurtosis_reading"]) for name, x in summaries.items()}
    assert interpretations["normal"] == ("symmetric", "mesokurtic")
    assert interpretations["flat"] == ("symmetric", "platykurtic")
    assert interpretations["skewed"] == ("skewed to the right", "leptokurtic")
    assert interpretations["mirrored"] == ("skewed to the left", "leptokurtic")


def test_level_counts_match_pandas():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"city": rng.zipf(1.5, 40_000) % 40, "word": rng.integers(0, 15_000, 40_000)})
    rows = rows.astype(str).mask(rng.random(rows.shape) < 0.1)
    city, word = build_report_data(rows)["columns"]
    counts = rows.city.value_counts()
    assert [x["rows"] for x in city["levels"]["top"]] == counts[:15].tolist()
    assert all(counts[x["value"]] == x["rows"] for x in city["levels"]["top"])
    assert (city["levels"]["other_rows"], city["distinct"]) == (counts[15:].sum(), 40)
    assert not word["levels"]["is_exact"] and word["missing"] == rows.word.isna().sum()
    assert word["distinct"] == pytest.approx(rows.word.nunique(), rel=0.04)


def test_relations_match_pandas_and_scipy():
    rng, rows = np.random.default_rng(1), build_numeric_rows(3_000)
    rows["curved"] = build_rows_with_nulls(rng, np.exp(rows.normal / 8))
    rows["double"] = rows.skewed * 2 + rng.normal(size=3_000)
    rows["is_high"] = (rows.counts > 6).astype(int)
    text = pd.DataFrame({"a": rng.choice(list("pqrs"), 3_000), "b": rng.choice(["x", "y", None], 3_000)})
    text["c"] = text.a.where(rng.random(3_000) < 0.5, "t")
    text["a_name"] = text.a.str.upper()
    relations = build_report_data(rows.join(text))["relations"]
    for method in ("pearson", "spearman"):
        np.testing.assert_allclose(convert_to_pandas(relations[method]), rows.corr(method), atol=1e-6)
    for other in ("b", "c", "a_name"):
        expected = stats.contingency.association(pd.crosstab(text.a, text[other]).to_numpy())
        assert convert_to_pandas(relations["cramers_v"]).a[other] == pytest.approx(expected)
    assert [(x["x"], x["y"]) for x in relations["pairs"][:2]] == [("normal", "curved"), ("skewed", "double")]
    assert set(zip(*relations["pairs"][0]["points"], strict=True)) < set(zip(rows.normal, rows.curved, strict=True))
    groups = {group["column"]: [x["column"] for x in group["repeats"]] for group in relations["redundant"]}
    assert groups == {"skewed": ["double"], "counts": ["is_high"], "a": ["a_name"]}


def test_report_flags_target_leaks_but_not_valid_features():
    rng = np.random.default_rng(0)
    delay = rng.exponential(20, 2_000)
    rows = pd.DataFrame({"delay": delay, "valid": delay + rng.normal(0, 30, 2_000), "late": delay > 45})
    rows["status"] = np.where(rows.late, rng.choice(["held", "lost"], 2_000), "fine")
    rows["note"] = [f"n{x}" for x in rng.integers(0, 1_500, 2_000)]
    rows["noise"] = rng.integers(0, 300, 2_000).astype(str)
    assert rows.delay.corr(rows.late) < 0.8
    data = build_report_data(rows, "late")
    relations = {x["column"]: x for x in data["relations"]["target"]}
    assert {name for name, relation in relations.items() if relation["looks_like_leak"]} == {"delay", "status"}
    assert relations["valid"]["strength"] == pytest.approx(2 * roc_auc_score(rows.late, rows.valid) - 1)
    assert relations["noise"]["strength"] < 0.2
    assert data["attention"][0]["level"] == "problem" and "status" in data["attention"][0]["text"]

    data = build_report_data(rows.assign(log=np.log(delay)), "delay")
    relations = {x["column"]: x for x in data["relations"]["target"]}
    assert {name for name, relation in relations.items() if relation["looks_like_leak"]} == {"log"}
    ratio = stats.f_oneway(*(group for _, group in rows.delay.groupby(rows.status))).statistic * 2 / 1_997
    assert relations["status"]["strength"] ** 2 == pytest.approx(1 - 1_999 / 1_997 / (1 + ratio))


def test_report_counts_missing_values_per_row_and_names_predictor():
    rows = build_numeric_rows(3_000).assign(kind=lambda rows: np.where(rows.counts > 8, None, "a"))
    data = build_report_data(rows, imputation=True)
    assert data["missing"]["by_row"] == np.bincount(rows.isna().sum(axis=1)).tolist()
    assert index_alerts(data)["Not missing completely at random"] == "missing values in kind depend on counts"
    assert {x["column"] for x in data["imputation"]["columns"]} == {"normal", "heavy"}
    assert build_report_data(rows)["imputation"] is None


def test_report_alerts_on_class_imbalance():
    assert "y is 1 in 5.0% of rows" in index_alerts(build_report_data({"y": [1] * 5 + [0] * 95}, "y")).values()
    assert not index_alerts(build_report_data({"y": ["a"] * 40 + ["b"] * 60}, "y"))


@pytest.mark.parametrize("count", [6, 300])
def test_report_omits_values_of_identifier_columns(count):
    indices = np.arange(count)
    rows = pd.DataFrame(
        {
            "contact": [f"zq{x % 5}@example.org" if x % 2 else "none" for x in indices],
            "surname": [f"Zq{x}" for x in indices],
            "salary": 7_654_321.0 + indices,
            "age": np.where(indices % 2, np.nan, indices),  # missingness depends on contact
        }
    )
    if count > 10:
        rows["phone"], rows["CustomerID"] = 5_551_230_000 + indices // 2, 7_654_321 + indices % 20
    data = build_report_data(rows, hide=["salary"], imputation=True)
    assert [x["name"] for x in data["columns"] if not x["hidden"]] == ["age"]
    assert not any(x in json.dumps(data).lower() for x in ("zq", "765432", "555123", "7.654", "5.551"))


@pytest.mark.parametrize(
    ("count", "target"), [(1, "constant"), (2, None), (5, "empty"), (90, "huge"), (90, "flag"), (90, "constant")]
)
def test_report_is_strict_json_and_renders_for_edge_case_columns(count, target):
    data = build_report_data(build_edge_case_rows(count), target, imputation=True)
    assert json.loads(Report.from_data(data).json) == data
    for column in data["columns"]:
        assert column["count"] + column["missing"] == count
        if histogram := column.get("numbers", {}).get("histogram"):
            assert histogram["below"] + sum(histogram["counts"]) + histogram["above"] == column["count"]
    constant = index_columns(data)["constant"]["numbers"]
    assert (constant["mean"], constant["skew"], constant["outliers"]) == (7, None, {"sigma": 0, "iqr": 0})


@pytest.mark.parametrize("distinct_count", [1, 30, 20_000])
def test_sample_with_row_count_hint_equals_full_sample_with_smaller_partials(distinct_count):
    sample_hashes = np.resize(np.random.default_rng(0).uniform(-(2.0**63), 2.0**63, distinct_count), 20_000)
    chunks = [Chunk({SAMPLE_HASH_COLUMN: hashes, "x": -hashes}, {}) for hashes in np.split(sample_hashes, 100)]
    request = Sample(100, ("x",), of_rows=20_000)
    assert sum(len(request.compute_partial(chunk)) for chunk in chunks) < 1_000
    sample = compute_request(request, chunks)
    if follow_up := request.get_follow_up(sample):
        sample = request.refine_result(sample, compute_request(follow_up, chunks))
    assert bool(follow_up) == (distinct_count < 100) and request.get_follow_up(sample) is None
    assert sample.numbers["x"].tolist() == compute_request(Sample(100, ("x",)), chunks).numbers["x"].tolist()


def test_formatting_rounds_numbers_and_keeps_percentages_off_0_and_100():
    values = [0.1234567, 1425.4767, 206855.8, 0.0, 1e300, None]
    assert formatting.format_number(values) == f"0.1235, 1,425.5, 206,856, 0, 1e+300, {formatting.NULL_TEXT}"
    assert list(map(formatting.format_percent, [0, 1e-6, 0.99999, 1])) == ["0%", "<0.1%", "99.9%", "100%"]
