"""Splits, label codes and other state that a deployed model depends on are stable across runs."""

import shutil
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lakeprep
from helpers.commands import is_sail
from helpers.series import Series, build_orders
from lakeprep.steps.statistical_encoders import TargetEncode

engine_independent = pytest.mark.engine_independent


class RenamedTargetEncode(TargetEncode):
    name = "mean_label"


@engine_independent
def test_new_classes_are_appended_and_keep_their_codes_after_rollback(spark, tmp_path):
    series = Series(spark, tmp_path, split={"stratify": ["y"]})
    assert series.run(build_orders(100, labels=("m", "n"))).fitted.labels == ["m", "n"]
    assert series.run(build_orders(100, labels=("m", "n", "c"))).fitted.labels == ["m", "n", "c"]
    lakeprep.rollback(series.output, spark=spark)
    assert series.run(build_orders(100, labels=("m", "n"))).fitted.labels == ["m", "n"]
    orders = build_orders(100, labels=("m", "n", "c", "a"))
    fitted = series.run(orders, steps=[{"ordinal": {"columns": ["y"]}}]).fitted
    assert fitted.labels == ["m", "n", "c", "a"]
    assert list(fitted.decode_target(series.read_table().sort_values("id").y)) == list(orders.y)


def build_typed_rows(count_type, price_type, extra_column=False):
    numbers = np.arange(200)
    columns = {
        "n": numbers,
        "count": pa.array(numbers % 7, count_type, mask=numbers % 2 == 0),
        "price": pa.array((numbers / 10).round(1), pa.float64(), mask=numbers % 5 == 0).cast(price_type),
        "weight": numbers / 7,
        "y": numbers % 2,
    }
    return pa.table(columns | ({"extra": numbers} if extra_column else {}))


def read_splits(series):
    return series.read_table().set_index("n").split.sort_index()


@pytest.mark.parametrize("method", ["ledger", pytest.param("hash", marks=engine_independent)])
@pytest.mark.extended
def test_keyless_rows_keep_split_when_types_widen(spark, tmp_path, method):
    series = Series(spark, tmp_path, key=[], steps=[], split={"method": method})
    series.run(build_typed_rows(pa.int64(), pa.float32()))
    before = read_splits(series)
    result = series.run(build_typed_rows(pa.float64(), pa.float64(), extra_column=True))
    assert not result.summary["rows"]["new_to_ledger"]
    pd.testing.assert_series_equal(read_splits(series), before)


@engine_independent
def test_keyless_rows_keep_split_when_floats_become_integers(spark, tmp_path):
    series = Series(spark, tmp_path, key=[], steps=[])
    series.run(build_typed_rows(pa.float64(), pa.float64()))
    assert series.run(build_typed_rows(pa.int64(), pa.float64())).summary["rows"]["new_to_ledger"] == 0


@engine_independent
def test_reuse_is_rejected_after_ledger_is_deleted(spark, tmp_path):
    series = Series(spark, tmp_path)
    first = series.run(build_orders(100))
    series.run(reuse="published")
    shutil.rmtree(series.output / "splits")
    with pytest.raises(lakeprep.RecipeError, match=f"run {first.run_id} was not fitted with the current"):
        series.run(reuse="published")
    refitted = series.run()
    with pytest.raises(lakeprep.RecipeError, match="not fitted with the current ledger"):
        series.run(reuse=first.run_id)
    assert series.run(reuse="published").summary["reused"] == refitted.run_id


@engine_independent
def test_reuse_is_rejected_for_target_encode_subclass(spark, tmp_path):
    series = Series(spark, tmp_path, steps=[RenamedTargetEncode(columns=["shop"])])
    series.run(build_orders(100))
    with pytest.raises(lakeprep.RecipeError, match="made from their own labels"):
        series.run(reuse="published")


@engine_independent
def test_rollback_restores_the_run_that_the_published_one_replaced(spark, tmp_path):
    series = Series(spark, tmp_path)
    first = series.run(build_orders(100))
    series.run()
    assert lakeprep.rollback(series.output, spark=spark) == first.run_id
    series.run()
    assert lakeprep.rollback(series.output, spark=spark) == first.run_id
    assert set(series.read_table().run_id) == {first.run_id}


@engine_independent
def test_backfill_is_rejected_after_run_without_as_of(spark, tmp_path):
    series = Series(spark, tmp_path)
    series.run(build_orders(100), output={"path": series.output, "as_of": "2024-07-05"})
    series.run()
    with pytest.raises(lakeprep.RecipeError, match="is as of 2024-07-05"):
        series.run(output={"path": series.output, "as_of": "2024-07-01"})


@engine_independent
def test_environment_values_are_redacted_without_corrupting_state(spark, tmp_path, monkeypatch):
    def set_environment(day, fill):
        monkeypatch.setenv("DAY", day)
        monkeypatch.setenv("FILL", fill)

    steps = [{"impute": {"columns": ["y"], "value": "${env:FILL}"}}]
    output = {"path": str(tmp_path / "out"), "as_of": "${env:DAY}"}
    series = Series(spark, tmp_path, target=None, steps=steps, output=output)
    set_environment("2024-07-02", "first value")
    assert series.run(build_orders(100)).summary["as_of"].startswith("2024-07-02")
    assert "first value" not in series.read_table("runs").recipe[0]
    set_environment("2024-07-01", "first value")
    with pytest.raises(lakeprep.RecipeError, match="is as of 2024-07-02"):
        series.run()
    set_environment("2024-07-03", "first value")
    series.run(reuse="published")
    set_environment("2024-07-03", "second value")
    with pytest.raises(lakeprep.RecipeError, match='"steps" changed'):
        series.run(reuse="published")


@pytest.mark.spark_only
@pytest.mark.extended
def test_catalog_output_publishes_one_concurrent_run_and_rolls_back_files(spark, tmp_path, monkeypatch):
    from lakeprep.storage.publication import PublicationGuard

    def publish_concurrent_run_after_check(guard):
        expected_version = prepare_to_publish(guard)
        monkeypatch.setattr(PublicationGuard, "prepare_to_publish", prepare_to_publish)
        concurrent_runs.append(series.run())
        return expected_version

    monkeypatch.setenv("FILES", str(tmp_path / "files"))
    output = {"table": "default.contested", "files": "${env:FILES}"}
    series = Series(spark, tmp_path, steps=[], split={"method": "hash"}, output=output)
    first, concurrent_runs, prepare_to_publish = series.run(build_orders(100)), [], PublicationGuard.prepare_to_publish
    monkeypatch.setattr(PublicationGuard, "prepare_to_publish", publish_concurrent_run_after_check)
    with pytest.raises(lakeprep.LakeprepError, match="was published while this one ran"):
        series.run()
    assert spark.table("contested").first().run_id == concurrent_runs[0].run_id
    assert lakeprep.rollback("default.contested", spark=spark) == first.run_id
    assert lakeprep.load(tmp_path / "files/latest/fitted.json").run_id == first.run_id


@pytest.fixture
def tokyo_session(spark):
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    yield spark
    spark.conf.set("spark.sql.session.timeZone", "UTC")


@pytest.mark.parametrize(
    ("recipe", "first_hour"), [({}, 0), pytest.param({"timezone": "America/New_York"}, 4, marks=engine_independent)]
)
def test_sql_ignores_the_session_time_zone(tokyo_session, tmp_path, recipe, first_hour):
    times = pd.date_range(datetime(2024, 7, 1, tzinfo=UTC), periods=72, freq="h", unit="us")
    source = {
        "path": str(tmp_path / "orders.parquet"),
        "compute": {"hour": "hour(at)", "day": "string(to_date(at))"},
        "where": "at >= '2024-07-02'",
    }
    options = {"where": "at < TIMESTAMP '2024-07-03 00:00'", "split": {"fractions": {"train": 1}}, **recipe}
    series = Series(tokyo_session, tmp_path, sources={"orders": source}, steps=[], **options)
    series.run(build_orders(72).assign(at=times))
    table = series.read_table().sort_values("id")
    assert list(table.id) == list(range(24 + first_hour, 48 + first_hour))
    assert (list(table.hour), set(table.day)) == (list(range(24)), {"2024-07-02"})
    assert tokyo_session.conf.get("spark.sql.session.timeZone") == "Asia/Tokyo"


def build_random_rows(rng, start, row_count, labels):
    """Values are a function of the row number. The types of `count` and `price` are random."""
    numbers = np.arange(start, start + row_count)
    is_wide = start > 0 and rng.random() < 0.5
    return pa.table(
        {
            "n": numbers,
            "count": pa.array(numbers % 7, rng.choice([pa.int64(), pa.float64()]), mask=numbers % 4 == 0),
            "price": pa.array((numbers / 10).round(1)).cast(pa.float64() if is_wide else pa.float32()),
            "y": np.array(labels)[numbers % len(labels)],
        }
    )


def corrupt_rows(rng, rows):
    variants = [
        rows[: len(rows) // 5],
        rows.set_column(2, "price", pa.nulls(len(rows), pa.float64())),
        rows.drop_columns("count"),
        rows.filter(pa.array(rows["y"].to_numpy() != "m")),
        rows.set_column(3, "y", pa.array(rows["y"].to_numpy(), mask=np.arange(len(rows)) % 5 < 2)),
    ]
    return variants[rng.integers(len(variants))]


@engine_independent
@pytest.mark.parametrize("seed", range(4))
def test_random_series_preserves_splits_label_codes_and_published_table(spark, tmp_path, seed):
    rng, key = np.random.default_rng(seed), ["n"] if seed % 2 else []
    series = Series(spark, tmp_path, key=key, split={"stratify": ["y"]})
    start, row_count, labels, new_labels = 0, 300, ["m", "n"], list("dcba")
    splits, codes, sources, replaced, published = {}, {}, {}, {}, None
    for run_index in range(12 if is_sail(spark) else 5):
        action = rng.choice(["grow", "new class", "damage", "rollback", "reuse"]) if run_index else "grow"
        if action == "new class" and new_labels:
            labels = [*labels, new_labels.pop(0)]
        rows = build_random_rows(rng, start, row_count, labels)
        if action == "rollback" and replaced[published]:
            published = replaced[published]
            assert lakeprep.rollback(series.output, spark=spark) == published
        elif action == "damage":
            with pytest.raises(lakeprep.DataError, match="change_limits"):
                series.run(corrupt_rows(rng, rows))
        else:
            can_reuse = action == "reuse" and set(labels) <= set(lakeprep.load(series.output).labels)
            run_id = series.run(rows, **({"reuse": "published"} if can_reuse else {})).run_id
            replaced[run_id], sources[run_id], published = published, rows.to_pandas(), run_id
            start, row_count = start + int(rng.integers(1, 20)), row_count + int(rng.integers(30))

        table, fitted = series.read_table().sort_values("n"), lakeprep.load(series.output)
        assert set(table.run_id) == {published} == {fitted.run_id}
        assert list(table.n) == list(sources[published].n)
        assert list(fitted.decode_target(table.y)) == list(sources[published].y)
        np.testing.assert_allclose(table.price, sources[published].price, rtol=1e-6)
        assert all(splits.setdefault(n, split) == split for n, split in zip(table.n, table.split, strict=True))
        assert all(codes.setdefault(label, code) == code for code, label in enumerate(fitted.labels))
