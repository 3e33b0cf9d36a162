"""A run that violates `change_limits` keeps the published table; changes within the limits are published."""

import json

import numpy as np
import pandas as pd
import pytest

import lakeprep
from helpers.commands import read_delta, run_command
from helpers.series import Series, build_orders

pytestmark = pytest.mark.engine_independent

ORDERS = build_orders(300, labels=("a", "b", "c"))
SHOPS = pd.DataFrame({"shop": range(20), "area": np.arange(20) * 1.5})
JOIN = {"source": "shops", "by": "shop"}


@pytest.fixture(scope="module")
def published_series(spark, tmp_path_factory):
    directory = tmp_path_factory.mktemp("published_series")
    sources = {name: str(directory / f"{name}.parquet") for name in ("orders", "shops")}
    series = Series(spark, directory, sources=sources, joins=[JOIN], steps=["drop_sparse", "impute"])
    series.write_source(SHOPS, "shops")
    series.run(ORDERS)
    return series


@pytest.fixture
def series(published_series, tmp_path):
    return published_series.copy_to(tmp_path)


def set_missing(name, fraction):
    return ORDERS.assign(**{name: ORDERS[name].mask(ORDERS.id < fraction * len(ORDERS))})


@pytest.mark.parametrize(
    ("orders", "shops", "message"),
    [
        (ORDERS[:149], SHOPS, "row count fell from 300 to 149"),
        (set_missing("x", 1), SHOPS, 'missing fraction of "x" rose from 0.0% to 100.0%'),
        (set_missing("x", 0.51), SHOPS, 'missing fraction of "x" rose from 0.0% to 51.0%'),
        (ORDERS, SHOPS.assign(area=np.nan), 'missing fraction of "area" rose from 0.0% to 100.0%'),
        (ORDERS.drop(columns="x"), SHOPS, 'sources.orders has no column "x"'),
        (ORDERS.drop(columns="id"), SHOPS, 'sources.orders has no column "id"'),
        (ORDERS, SHOPS.drop(columns="area"), 'sources.shops has no column "area"'),
        (ORDERS[ORDERS.y != "b"], SHOPS, 'class "b" of "y" had 100 of 300 rows, and now has 0 of 200'),
        (ORDERS, SHOPS[:1], r"match rate of joins\[0\] \(shops\) fell from 100.0% to 5.0%"),
        (set_missing("y", 0.25), SHOPS, "rejected fraction rose from 0.0% to 25.0%"),
    ],
)
def test_run_keeps_published_table_when_source_violates_limit(series, orders, shops, message):
    before = series.read_table()
    series.write_source(shops, "shops")
    with pytest.raises(lakeprep.DataError, match=f"(?s){message}.*--accept-changes"):
        series.run(orders)
    pd.testing.assert_frame_equal(
        series.read_table().sort_values("id", ignore_index=True), before.sort_values("id", ignore_index=True)
    )
    assert len(series.read_table("splits")) == 300


@pytest.mark.parametrize(
    ("orders", "edits"),
    [
        (build_orders(900, labels=("a", "b", "c")), {}),
        (build_orders(150, start=1_000, labels=("a", "b", "c")), {}),
        (set_missing("x", 0.5), {}),
        (set_missing("y", 0.2), {}),
        (ORDERS, {"where": "id < 60"}),
        (ORDERS, {"where": "y != 'b'"}),
        (ORDERS, {"joins": []}),
        (ORDERS, {"target": "shop", "steps": []}),
        (ORDERS, {"steps": [{"valid_range": {"columns": ["x"], "min": 0.5}}, "drop_rows"]}),
        (set_missing("x", 1), {"steps": [{"drop": {"columns": ["x"]}}]}),
        (ORDERS[:100], {"change_limits": {"max_row_decrease": 0.7}}),
    ],
)
def test_run_publishes_change_within_limits_or_caused_by_recipe_edit(series, orders, edits):
    result = series.run(orders, **edits)
    assert set(series.read_table().run_id) == {result.run_id}
    assert result.summary["accepted_changes"] == []


def test_run_accepts_absent_column_that_recipe_excludes(series):
    orders = {"path": series.recipe["sources"]["orders"], "columns": ["id", "shop", "z", "y"]}
    result = series.run(ORDERS.drop(columns="x"), sources=series.recipe["sources"] | {"orders": orders})
    assert result.fitted.features == ["shop", "z", "area"]


def test_run_rejects_source_row_decrease_despite_recipe_edit(series):
    with pytest.raises(lakeprep.DataError, match="row count fell from 300 to 59"):
        series.run(ORDERS[:60], where="id > 0")


def test_reuse_is_checked_without_a_statistics_pass(series):
    assert series.run(reuse="published").summary["passes"] == 0
    with pytest.raises(lakeprep.DataError, match='missing fraction of "x"'):
        series.run(set_missing("x", 1), reuse="published")


def test_accept_changes_publishes_once_and_is_recorded(series, capsys):
    recipe = series.directory / "recipe.yaml"
    recipe.write_text(json.dumps(series.recipe))
    series.write_source(ORDERS[:120])
    assert run_command(capsys, "run", recipe)[0] == 3
    exit_code, output = run_command(capsys, "run", recipe, "--accept-changes")
    assert (exit_code, "The row count fell from 300 to 120" in output) == (0, True)
    record = series.read_table("runs").sort_values("started_at").iloc[-1]
    assert "from 300 to 120" in json.loads(record.summary)["accepted_changes"][0]
    assert series.run().summary["accepted_changes"] == []
    with pytest.raises(lakeprep.DataError, match="from 120 to 50"):
        series.run(ORDERS[:50])


def test_new_parameter_value_is_not_a_recipe_edit(spark, tmp_path):
    series = Series(spark, tmp_path, where="id >= ${start} AND id < ${start} + 100")
    series.run(build_orders(300), {"start": 100})
    series.run(build_orders(110, start=190), {"start": 200})  # the source dropped rows outside the window
    with pytest.raises(lakeprep.DataError, match="row count fell from 100 to 40"):
        series.run(params={"start": 260})


def test_run_accepts_absence_of_rare_class(spark, tmp_path):
    series, orders = Series(spark, tmp_path, split={"stratify": ["y"]}), build_orders(300)
    series.run(orders.assign(y=orders.y.mask(orders.id < 3, "rare")))
    assert series.run(orders).fitted.labels == ["no", "rare", "yes"]


def test_undersampling_does_not_count_as_row_decrease(spark, tmp_path):
    series = Series(spark, tmp_path)
    series.run(build_orders(400, labels=["no"] * 19 + ["yes"]))
    assert series.run(balance="undersample").summary["rows"]["published"] < 200


def test_apply_rejects_empty_input_and_keeps_output(published_series, spark, tmp_path):
    rows = ORDERS.merge(SHOPS)
    lakeprep.apply(published_series.output, rows, tmp_path, spark)
    with pytest.raises(lakeprep.DataError, match=r"would replace .* with an empty table"):
        lakeprep.apply(published_series.output, rows[:0], tmp_path, spark)
    assert len(read_delta(tmp_path)) == 300
