"""The values of a dropped or hidden column are neither stored nor shown."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import lakeprep
from helpers.series import Series, build_orders

engine_independent = pytest.mark.engine_independent
SENTINEL = "zq9private"


def find_files_with_sentinel(directory):

    def read_text(path):
        if path.suffix == ".parquet":
            return repr(pq.read_table(path, partitioning=None).to_pylist())
        return path.read_bytes().decode(errors="ignore")

    return [path.name for path in directory.rglob("*") if path.is_file() and SENTINEL in read_text(path)]


def build_private_orders(row_count=400):
    orders = build_orders(row_count)
    return orders.assign(
        y=orders.y.mask(orders.id == 5),
        diagnosis=[f"{SENTINEL}-{number % 3}" for number in orders.id],
        email=[f"{SENTINEL}{number}@example.org" for number in orders.id],
        salary=[f"{SENTINEL}-salary" if number == 7 else str(number % 50) for number in orders.id],
    )


def test_output_contains_no_value_of_a_dropped_column(spark, tmp_path):
    text = build_private_orders().to_csv(index=False) + f"999,{SENTINEL}-line\n"
    (tmp_path / "orders.csv").write_text(text)
    shops = pd.DataFrame({"shop": [*range(20), None], "area": 1.5, "owner": SENTINEL, "agent": SENTINEL})
    sources = {"orders": str(tmp_path / "orders.csv"), "shops": {"dataframe": shops, "key": "shop"}}
    series = Series(
        spark,
        tmp_path,
        sources=sources,
        joins=[{"source": "shops", "by": "shop", "columns": ["area", "owner"]}],
        split={"stratify": ["diagnosis"]},
        steps=["impute", "drop_identifiers", {"drop": {"columns": ["diagnosis", "owner"]}}],
        report={"hide": ["salary"]},
    )
    result = series.run()
    assert find_files_with_sentinel(series.output) == []
    rejected = series.read_table("rejected")
    rows = {reason: json.loads(row) for reason, row in zip(rejected.reason, rejected.row, strict=True)}
    assert len(rows) == 4
    assert rows['"salary" is not a whole number'] == {**build_orders(8).iloc[7].to_dict(), "y": True, "area": 1.5}
    assert {name for name, value in rows['the key "shop" is missing'].items() if value} == {"area"}
    diagnosis = next(column for column in result.report.figures["columns"] if column["name"] == "diagnosis")
    assert (diagnosis["distinct"], diagnosis["hidden"]) == (3, "dropped by the recipe")


@engine_independent
def test_rejected_row_keeps_the_raw_value_of_a_kept_column(spark, tmp_path):
    build_private_orders().to_csv(tmp_path / "orders.csv", index=False)
    sources = {"orders": str(tmp_path / "orders.csv")}
    series = Series(spark, tmp_path, sources=sources, steps=[{"drop": {"columns": ["email"]}}])
    series.run()
    assert list(series.read_table("rejected").detail.dropna()) == [f"{SENTINEL}-salary"]


@engine_independent
@pytest.mark.parametrize(
    "private",
    [
        {"steps": [{"drop": {"columns": ["salary", "diagnosis"]}}], "where": "salary != 99"},
        {"report": {"hide": ["salary", "diagnosis"]}},
    ],
)
@pytest.mark.parametrize(
    ("source", "recipe", "message"),
    [
        ({"max_misfits": 0}, {}, r'"salary" is not a whole number in 1 row, such as "\*+-\*+"'),
        ({}, {"joins": [{"source": "other", "by": {"diagnosis": "code"}}]}, "a key may occur only once"),
        ({"compute": {"number": "CAST(diagnosis AS int)"}}, {}, "(?i)cast"),
    ],
)
def test_run_record_contains_no_private_value_from_an_error(spark, tmp_path, private, source, recipe, message):
    build_private_orders().to_csv(tmp_path / "orders.csv", index=False)
    other = pd.DataFrame({"code": [f"{SENTINEL}-0"] * 2})
    sources = {"orders": {"path": str(tmp_path / "orders.csv"), **source}, "other": other}
    series = Series(spark, tmp_path, sources=sources, **recipe, **private)
    with pytest.raises(Exception, match=message):
        series.run()
    assert list(series.read_table("runs").status) == ["failed"]
    assert find_files_with_sentinel(series.output) == []


@engine_independent
def test_evaluate_by_all_shows_no_personal_or_hidden_value(spark, tmp_path):
    orders = build_private_orders().drop(columns="salary").assign(region=lambda rows: np.where(rows.x > 0, "n", "s"))
    steps = [{"hash": {"columns": ["email"]}}, {"ordinal": {"columns": ["diagnosis", "region"]}}]
    series = Series(spark, tmp_path, steps=steps)
    predictions = orders[["id"]].assign(prediction="no")
    series.run(orders)
    scores = lakeprep.evaluate(series.output, predictions, spark, by=["all"])
    assert list(scores["slices"]) == ["shop", "x", "z", "diagnosis", "region"]
    series.run(report={"hide": ["diagnosis"]})
    assert SENTINEL not in json.dumps(lakeprep.evaluate(series.output, predictions, spark, by=["all"]))
