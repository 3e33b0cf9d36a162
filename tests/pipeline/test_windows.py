"""As-of aggregates equal a brute-force reference, for any partitioning and any skew."""

import math
import statistics
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from helpers.events import FUNCTIONS, RECENCY_FUNCTIONS, build_events, compute_aggregate, select_window
from lakeprep import RecipeError
from lakeprep.pipeline.integration.windows import exact_sums, shuffle
from lakeprep.pipeline.integration.windows.ranges import Ranges
from lakeprep.pipeline.integration.windows.spec import Edge, Measure, Window

WINDOWS = [
    {},
    {"window": "7 days", "offset": "0 days"},
    {"window": "1 month"},
    {"window": "1 month", "offset": "1 month"},
    {"offset": "2 weeks"},
]
AS_OF = {"left": "at", "right": "placed"}


def build_join(aggregates, by="who", **as_of):
    return {"source": "events", "by": by, "as_of": AS_OF | as_of, "aggregate": aggregates}


def build_every_aggregate(prefix=""):
    return {
        f"{prefix}{function}{index}": {"function": function, "column": "amount", **window}
        for index, window in enumerate(WINDOWS)
        for function in FUNCTIONS + RECENCY_FUNCTIONS
    }


def compute_expected(rows, events, **as_of):
    selections = (
        (select_window(events[events.who == who], time, **window, **as_of), time)
        for who, time in zip(rows.who, rows["at"], strict=True)
        for window in WINDOWS
    )
    values = [compute_aggregate(name, *selection) for selection in selections for name in FUNCTIONS + RECENCY_FUNCTIONS]
    return np.reshape(values, (len(rows), -1))


@pytest.fixture
def jobs(monkeypatch):
    """The window jobs that ran."""
    jobs, stage_results = [], shuffle.WindowJob.stage_results
    monkeypatch.setattr(shuffle.WindowJob, "stage_results", lambda job, x: jobs.append(job) or stage_results(job, x))
    return jobs


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.engine_independent)])
def test_joins_on_one_source_share_one_shuffle_and_match_brute_force(integrate_sources, jobs, seed):
    rows, events = build_events(seed, row_count=70)
    variants = {
        "a": {"inclusive": bool(seed)},
        "b": {"delay": "1 week"},
        "c": {"available_at": "loaded", "inclusive": not seed},
    }
    joins = [build_join(build_every_aggregate(prefix), **as_of) for prefix, as_of in variants.items()]
    table = integrate_sources({"rows": rows, "events": events}, joins=joins)
    assert len(jobs) == 1
    for join, as_of in zip(joins, variants.values(), strict=True):
        np.testing.assert_allclose(table[list(join["aggregate"])], compute_expected(rows, events, **as_of), rtol=1e-14)


def test_hot_keys_and_partitioning_change_no_bit(spark, integrate_sources, jobs, monkeypatch):
    rows, events = build_events(2, row_count=400, event_count=1500)
    events["placed"] += pd.to_timedelta(np.arange(len(events)) % 3 * np.arange(len(events)), "s")
    rows.loc[:9, "at"] = pd.NaT
    joins = [
        build_join(build_every_aggregate("a")),
        build_join(build_every_aggregate("b"), available_at="loaded", inclusive=True),
    ]
    expected = integrate_sources({"rows": rows, "events": events}, joins=joins)
    monkeypatch.setattr(shuffle, "ROWS_PER_SLOT", 400)
    sources = {
        "rows": spark.createDataFrame(rows).repartition(3),
        "events": spark.createDataFrame(events[::-1]).repartition(2),
    }
    pd.testing.assert_frame_equal(integrate_sources(sources, joins=joins), expected, check_exact=True)
    assert not jobs[0].hot_keys
    assert max(len(hot_key.chunks) for hot_key in jobs[1].hot_keys.values()) > 3


@pytest.mark.engine_independent
@pytest.mark.parametrize("seed", range(3))
def test_events_at_or_after_a_time_change_no_earlier_feature(integrate_sources, seed):
    rows, events = build_events(seed)
    cutoff, join = pd.Timestamp("2024-03-29", tz="UTC"), build_join(build_every_aggregate())
    changed = events.assign(amount=events.amount.mask(events.placed >= cutoff, 1e17))
    before, after = (integrate_sources({"rows": rows, "events": x}, joins=[join]) for x in (events, changed))
    is_earlier = rows["at"] <= cutoff
    pd.testing.assert_frame_equal(before[is_earlier], after[is_earlier], check_exact=True)
    assert not before[~is_earlier].equals(after[~is_earlier])


@pytest.mark.parametrize("seed", range(20))
def test_sums_and_deviations_are_exact_for_any_magnitudes(seed):
    rng = np.random.default_rng(seed)
    values = [rng.normal(size=60) * 10.0 ** rng.integers(-100, 100, 60), 1e9 + rng.normal(size=60), np.full(60, -0.1)]
    values = np.concatenate([values[seed % 3], -values[seed % 3][: 30 * (seed % 2)]])
    starts, ends = np.sort(rng.integers(0, 13, (2, len(values))), axis=0)
    ranges = Ranges.from_bounds(starts, ends, 12)
    sums, squares = (
        {exponent: ranges.compute_sums(digit) for exponent, digit in split(values).items()}
        for split in (exact_sums.split_digits, exact_sums.split_square_digits)
    )
    windows = [values[(starts <= index) & (index < ends)].tolist() for index in range(12)]
    np.testing.assert_allclose(exact_sums.join_float_digits(sums, 12), list(map(math.fsum, windows)), rtol=3e-16)
    deviations = exact_sums.compute_deviations(np.array(list(map(len, windows))), sums, squares)
    np.testing.assert_allclose(deviations, [statistics.stdev(x) if x[1:] else 0 for x in windows], rtol=1e-12)


@pytest.mark.engine_independent
def test_row_matches_if_any_window_has_an_event(integrate_sources):
    rows, events = build_events(6, event_count=40)
    windows = [
        {"window": "7 days"},
        {"window": "30 days"},
        {"window": "1 month"},
        {"window": "1 week", "offset": "9 weeks"},
    ]
    aggregates = {f"n{index}": {"function": "count", **window} for index, window in enumerate(windows)}
    table = integrate_sources({"rows": rows, "events": events}, joins=[build_join(aggregates)])
    assert table.matched.tolist() == table[list(aggregates)].any(axis=1).tolist()


def test_integer_sum_is_exact_and_raises_on_overflow():
    def add_integers(*values):
        digits = exact_sums.split_digits(np.array(values))
        return exact_sums.join_integer_digits({x: digit.sum(keepdims=True) for x, digit in digits.items()})[0]

    assert add_integers(2**63 - 1, 2**62, -(2**62), -3) == 2**63 - 4
    with pytest.raises(OverflowError, match="exceeds 64-bit"):
        add_integers(2**62, 2**62)


def test_window_list_and_where_name_and_filter_aggregates(integrate_sources):
    rows, events = build_events(3)
    aggregates = {"refunds": {"function": "count", "where": "amount < 0 -- comment", "window": ["7 days", "1Month"]}}
    table = integrate_sources({"rows": rows, "events": events}, joins=[build_join(aggregates)])
    refunds = events[events.amount < 0]
    for name, window in (("refunds_7_days", "7 days"), ("refunds_1_month", "1 month")):
        expected = [len(select_window(refunds[refunds.who == x.who], x.at, window)) for x in rows.itertuples()]
        assert table[name].tolist() == expected


@pytest.mark.parametrize("max_carried_columns", [-1, 99])
def test_any_value_type_and_composite_key_with_missing_parts(
    spark, integrate_sources, tmp_path, monkeypatch, max_carried_columns
):
    monkeypatch.setattr("lakeprep.pipeline.integration.joins._MAX_CARRIED_COLUMNS", max_carried_columns)
    days = pd.date_range("2024-01-01", periods=4).date
    rows = pd.DataFrame(
        {"n": range(5), "who": ["a", "a", "b", None, "a"], "shop": [1, 2, 1, 1, 1], "at": [*[days[3]] * 4, None]}
    )
    events = pd.DataFrame({"who": list("aaab"), "shop": [1.0, 1.0, 1.0, 2.0], "placed": [*days[:3], days[0]]})
    events = events.assign(
        text=["é", "z", " ", "q"],
        large=2**63 - 1,
        price=[Decimal("1.10"), Decimal("0.25"), None, None],
        flag=[True, False, True, True],
    )
    rows.assign(**dict.fromkeys("pqrs", 0.5)).to_parquet(tmp_path / "rows.parquet")
    pairs = [
        ("max", "text"),
        ("latest", "text"),
        ("count_distinct", "text"),
        ("min", "large"),
        ("min", "price"),
        ("sum", "flag"),
        ("max", "placed"),
    ]
    aggregates = {f"{function}_{column}": {"function": function, "column": column} for function, column in pairs}
    aggregates["age"] = {"function": "days_since_first"}
    sources = {"rows": str(tmp_path / "rows.parquet"), "events": events}
    table = integrate_sources(sources, joins=[build_join(aggregates, ["who", "shop"])], key="n")
    assert table.loc[0, list(aggregates)].tolist() == [
        "é",
        "z",
        2,
        pytest.approx(2**63 - 1),
        Decimal("0.25"),
        2,
        days[2],
        3,
    ]
    np.testing.assert_array_equal(table.sum_flag, [2, 0, 0, np.nan, np.nan])
    assert table.matched.tolist() == [True, False, False, False, False]


@pytest.mark.spark_only
def test_as_of_join_keeps_nested_columns_of_both_sides(spark, integrate_sources):
    rows = spark.sql("SELECT id AS n, 1 AS who, id AS at, map('k', id) AS tags FROM range(3)")
    events = spark.sql("SELECT 1 AS who, id AS placed, array(id, 7) AS items FROM range(2)")
    joins = [
        {"source": "events", "by": "who", "as_of": AS_OF},
        build_join({"last": {"function": "latest", "column": "items"}}),
    ]
    table = integrate_sources({"rows": rows, "events": events}, joins=joins)
    for name in ("items", "last"):
        assert [x if x is None else list(x) for x in table[name]] == [None, [0, 7], [1, 7]]
    assert [dict(x) for x in table.tags] == [{"k": index} for index in range(3)]


@pytest.mark.engine_independent
def test_rows_that_share_key_and_time_are_shuffled_once(integrate_sources, jobs, monkeypatch):
    monkeypatch.setattr(shuffle, "ROWS_PER_SLOT", 200)
    rows, events = build_events(4, row_count=1000)
    join = {
        "source": "events",
        "by": "who",
        "as_of": {"at": "2024-04-01", "right": "placed"},
        "aggregate": {"total": {"function": "count"}},
    }
    table = integrate_sources({"rows": rows.assign(who=0), "events": events}, joins=[join])
    assert set(table.total) == {((events.who == 0) & (events.placed < "2024-04-01")).sum()}
    assert [job.queries.count() for job in jobs] == [1]


def test_aggregates_without_as_of_support_where_stddev_and_count_distinct(integrate_sources):
    rows, events = build_events(5, row_count=30)
    aggregates = {name: {"function": name, "column": "amount", "where": "amount > 0"} for name in FUNCTIONS[:-1]}
    table = integrate_sources(
        {"rows": rows, "events": events}, joins=[{"source": "events", "by": "who", "aggregate": aggregates}]
    )
    selections = (events[(events.who == who) & (events.amount > 0)] for who in rows.who)
    np.testing.assert_allclose(
        table[list(aggregates)], [[compute_aggregate(x, y, None) for x in aggregates] for y in selections]
    )


@pytest.mark.engine_independent
@pytest.mark.parametrize(
    ("aggregates", "message"),
    [
        ({"x": {"function": "count", "where": "amont > 0"}}, r"joins\[0\] \(events\).aggregate.x.where: .*amont"),
        ({"x": {"function": "count", "where": "rand() > 0"}}, "rand can give another value"),
        ({"x": {"function": "stddev", "column": "placed"}}, "stddev needs numbers"),
        ({"x": {"function": "count", "window": ["1 day", "1day"]}}, 'two aggregates are called "x_1_day"'),
        ({"x": {"function": "count", "window": []}}, "is not a duration"),
    ],
)
def test_invalid_aggregate_names_its_cause(integrate_sources, aggregates, message):
    rows, events = build_events(0, 5, 5)
    with pytest.raises(RecipeError, match=message):
        integrate_sources({"rows": rows, "events": events}, joins=[build_join(aggregates)])


@pytest.mark.engine_independent
def test_slot_count_grows_with_text_length(spark):
    measures = {"n": Measure("count", Window(None, (Edge("time", ()),)))}
    events = spark.range(10).selectExpr("id AS hash", "id AS time")
    queries = (
        spark.range(400_000).selectExpr("id AS hash", "id AS time", f"repeat('x', {x}) AS c0") for x in (1, 1000)
    )
    assert [shuffle.plan_window_job(x, events, 10, measures).slot_count for x in queries] == [1, 4]
