from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from lakeprep import DataError, RecipeError
from lakeprep.engine import broadcasts


def test_dedupe_selects_same_row_for_any_row_order_column_order_and_partitioning(spark, integrate_sources):
    rows = pd.DataFrame({"id": [1, 1, 1, 1, 2], "at": [1, 5, 5, np.nan, 3], "a.b": list("abcde")})
    tables = [
        integrate_sources(
            {"a": spark.createDataFrame(variant).repartition(partition_count)}, key="id", dedupe={"order_by": "at"}
        )
        for variant, partition_count in ((rows, 1), (rows[::-1], 3), (rows[["id", "a.b", "at"]], 7))
    ]
    assert {tuple(table["a.b"]) for table in tables} in ({("b", "e")}, {("c", "e")})
    first = integrate_sources({"a": rows}, key="id", dedupe={"keep": "first", "order_by": "at"})
    assert first["a.b"].tolist() == ["a", "e"]


def test_dedupe_merge_selects_latest_present_value_per_column(integrate_sources):
    rows = pd.DataFrame({"id": 1, "at": [1, 2, 3], "mail": ["old", "new", " "], "age": [30, np.nan, np.nan]})
    table = integrate_sources({"a": rows}, key="id", dedupe={"keep": "merge", "order_by": "at"})
    assert table[["id", "at", "mail", "age"]].to_numpy().tolist() == [[1, 3, "new", 30]]


def test_input_table_sets_reject_reason_for_missing_key_missing_target_and_filters(integrate_sources):
    rows = pd.DataFrame(
        [
            (0, None, "a", 1.0),
            (1, "a", None, 1.0),
            (2, "a,b", "c", 1.0),
            (3, "a", "b,c", 1.0),
            (4, "", "a", 1.0),
            (5, "x", "x", np.nan),
            (6, "y", "y", 1.0),
            (7, "y", "y", 1.0),
            (8, "z", "z", 1.0),
        ],
        columns=["n", "k", "l", "y"],
    )
    source = {"dataframe": rows, "where": "n != 7", "compute": {"twice": "n * 2"}}
    table = integrate_sources({"a": source}, key=["k", "l"], target="y", where="twice < 16 -- comment")
    missing_key_reason = 'the key "k", "l" is missing'
    assert table.reason.tolist() == [
        *(missing_key_reason, missing_key_reason, None, None, missing_key_reason, 'the target "y" is missing'),
        *(None, "left out by the source's where", "left out by where"),
    ]


@pytest.mark.parametrize(
    ("sql", "message"),
    [("rand() < 0.5", "rand can give another"), ("avg(id) OVER () > 1", "its own row"), ("idd > 1", "idd")],
)
def test_where_rejects_nondeterministic_windowed_or_invalid_sql(spark, integrate_sources, sql, message):
    with pytest.raises(RecipeError, match=f"where: .*{message}"):
        integrate_sources({"a": spark.range(3)}, where=sql)


def test_join_matches_keys_of_different_name_and_type_and_prefixes_colliding_columns(integrate_sources):
    orders = pd.DataFrame({"n": range(4), "who": [1, 2, 9, np.nan], "Name": list("abcd")})
    people = pd.DataFrame({"id": ["1", "2", "2", None], "name": list("xyzw"), "at": [0, 1, 2, 3]})
    sources = {"orders": orders, "people": {"dataframe": people, "key": "id", "dedupe": {"order_by": "at"}}}
    table = integrate_sources(
        sources, joins=[{"source": "people", "by": {"who": "id"}, "how": "inner", "columns": "name"}]
    )
    assert table.people_name.tolist() == ["x", "z", None, None]
    assert table.reason.tolist() == [None, None, "no match in people", "no match in people"]
    assert not {"id", "at"} & set(table.columns)


def test_join_rejects_duplicate_key_on_unique_side(integrate_sources):
    unique_rows, duplicate_rows = pd.DataFrame({"id": [1, 2]}), pd.DataFrame({"id": [1, 2, 2], "v": 0})
    with pytest.raises(DataError, match=r'joins\[0\] \(b\): the source holds 2 rows with id = "2"'):
        integrate_sources({"a": unique_rows, "b": duplicate_rows}, joins=[{"source": "b", "by": "id"}])
    with pytest.raises(DataError, match='the base rows hold 2 rows with id = "2"'):
        integrate_sources(
            {"a": duplicate_rows, "b": unique_rows}, joins=[{"source": "b", "by": "id", "cardinality": "one_to_one"}]
        )


@pytest.fixture(scope="module")
def rows_and_orders():
    """Customer 0 is a hot key. Timestamps have few distinct values, so many equal a window boundary."""
    rng = np.random.default_rng(3)

    def sample_timestamps(count):
        days = pd.to_datetime([f"2024-{month:02}-{day}" for month in range(1, 9) for day in (1, 8, 15, 29)])
        days = days.append(pd.to_datetime(["2024-03-31", "2024-05-31", "2024-04-30", "1969-12-31"]))
        return pd.Series(rng.choice(days, count)).dt.tz_localize("UTC") + pd.to_timedelta(
            rng.choice([0, 9], count), "h"
        )

    rows = pd.DataFrame({"n": range(150), "who": rng.integers(-5, 12, 150).clip(0), "at": sample_timestamps(150)})
    orders = pd.DataFrame({"who": rng.integers(-5, 10, 600).clip(0), "placed": sample_timestamps(600)})
    orders["amount"] = np.where(rng.random(600) < 0.1, np.nan, rng.normal(size=600))
    return rows, orders


def compute_expected_aggregates(orders):
    latest = orders.dropna().sort_values(["placed", "amount"]).amount
    amount = orders.amount
    return [
        len(orders),
        amount.sum(),
        amount.mean(),
        amount.min(),
        amount.max(),
        latest.iloc[-1] if len(latest) else np.nan,
    ]


FUNCTIONS = ["count", "sum", "mean", "min", "max", "latest"]


def build_aggregate(function, **options):
    return {"function": function, **({} if function == "count" else {"column": "amount"}), **options}


def test_aggregates_match_pandas(integrate_sources, rows_and_orders):
    rows, orders = rows_and_orders
    aggregates = {name: build_aggregate(name, order_by="placed" if name == "latest" else None) for name in FUNCTIONS}
    table = integrate_sources({"a": rows, "b": orders}, joins=[{"source": "b", "by": "who", "aggregate": aggregates}])
    np.testing.assert_allclose(
        table[FUNCTIONS], [compute_expected_aggregates(orders[orders.who == who]) for who in rows.who]
    )
    assert table.matched.tolist() == rows.who.isin(orders.who).tolist()


@pytest.mark.parametrize("inclusive", [False, True])
def test_trailing_windows_match_pandas(integrate_sources, rows_and_orders, inclusive):
    rows, orders = rows_and_orders
    windows = {None: pd.DateOffset(years=99), "7 days": pd.DateOffset(days=7)}
    windows |= {f"{months} months": pd.DateOffset(months=months) for months in (1, 3)}
    aggregates = {f"{name} {window}": build_aggregate(name, window=window) for window in windows for name in FUNCTIONS}
    as_of = {"left": "at", "right": "placed", "inclusive": inclusive}
    table = integrate_sources(
        {"a": rows, "b": orders}, joins=[{"source": "b", "by": "who", "as_of": as_of, "aggregate": aggregates}]
    )
    side = "right" if inclusive else "left"
    expected = [
        [
            value
            for length in windows.values()
            for value in compute_expected_aggregates(
                orders[(orders.who == who) & orders.placed.between(at - length, at, side)]
            )
        ]
        for _, who, at in rows.itertuples(index=False)
    ]
    np.testing.assert_allclose(table[list(aggregates)], expected, atol=1e-12)


def test_as_of_join_matches_pandas(integrate_sources, rows_and_orders):
    rows, orders = rows_and_orders
    orders = orders.drop_duplicates(["who", "placed"]).sort_values("placed")
    for as_of, left in (
        ({"left": "at"}, rows),
        ({"at": "2024-03-08"}, rows.assign(at=pd.Timestamp("2024-03-08", tz="UTC"))),
    ):
        join = {"source": "b", "by": "who", "as_of": {**as_of, "right": "placed"}}
        table = integrate_sources({"a": rows, "b": orders}, joins=[join])
        left = left.astype({"at": orders.placed.dtype}).sort_values("at")
        expected = pd.merge_asof(left, orders, left_on="at", right_on="placed", by="who", allow_exact_matches=False)
        np.testing.assert_array_equal(table.amount, expected.sort_values("n").amount)
        assert table.matched.tolist() == expected.sort_values("n").placed.notna().tolist()


def test_broadcast_limit_counts_string_bytes(spark, monkeypatch):
    monkeypatch.setattr(broadcasts, "_MAX_BROADCAST_BYTES", 20_000 * 100)
    for length, expected in ((40, True), (60, False)):
        rows = spark.range(20_000).selectExpr("id", f"repeat('x', {length}) AS `a text`")
        assert broadcasts.is_broadcastable(rows, 20_000) == expected
    assert not broadcasts.is_broadcastable(spark.range(60_000), 60_000)


@pytest.mark.parametrize(
    ("settings", "megabytes"),
    [
        ({"spark.master": "local[2]", "spark.driver.memory": "2G"}, 128),
        ({"spark.master": "local[2]", "spark.driver.memory": "64g"}, 256),
        ({"spark.master": "yarn", "spark.driver.memory": "4g", "spark.executor.memory": "512mb"}, 32),
        ({"spark.master": "yarn", "spark.driver.memory": "4096"}, 64),
    ],
)
def test_broadcast_limit_is_one_sixteenth_of_smallest_heap(settings, megabytes):
    session = type("Session", (), {"conf": settings})()
    dataframe = SimpleNamespace(sparkSession=session, columns=[], dtypes=[])
    limit_row_count = (megabytes << 20) // 32  # a row without columns costs 32 bytes
    assert broadcasts.is_broadcastable(dataframe, limit_row_count - 1)
    assert not broadcasts.is_broadcastable(dataframe, limit_row_count)


def test_join_to_integer_key_ignores_missing_float_keys(integrate_sources):
    lookup = pd.DataFrame({"id": [1.0, np.nan, np.nan], "name": list("abc")})
    table = integrate_sources({"a": pd.DataFrame({"id": [1, 2]}), "b": lookup}, joins=[{"source": "b", "by": "id"}])
    assert table.name.tolist() == ["a", None]


@pytest.mark.extended
def test_key_without_dedupe_collapses_identical_rows_and_rejects_differing_rows(integrate_sources):
    rows = pd.DataFrame({"id": [1, 1, 2, 2, 3, 3, 3], "x": [5, 5, np.nan, np.nan, 7, 8, 8]})
    assert integrate_sources({"a": rows[:4]}, key="id").id.tolist() == [1, 2]
    with pytest.raises(DataError, match=r'key: 3 rows share 1 key but differ .* id = "3".* dedupe: \{keep'):
        integrate_sources({"a": rows}, key="id")
    assert integrate_sources({"a": rows}, key="id", dedupe={}).id.tolist() == [1, 2, 3]
    sources = {"a": rows[:1], "b": {"dataframe": rows, "key": "id"}}
    with pytest.raises(DataError, match=r"sources\.b\.key: 3 rows"):
        integrate_sources(sources, joins=[{"source": "b", "by": "id"}])


def test_as_of_join_matches_date_to_timestamp_only_after_end_of_day(integrate_sources):
    times = pd.to_datetime(["2024-03-05 08:00", "2024-03-06 00:00", "2024-03-06 23:00"], utc=True)
    days = pd.DataFrame({"shop": 1, "day": pd.date_range("2024-03-03", periods=4).date, "total": [1, 2, 4, 8]})
    sources = {"rows": pd.DataFrame({"n": range(3), "shop": 1, "at": times}), "days": days}
    join = {"source": "days", "by": "shop", "as_of": {"left": "at", "right": "day"}}
    window = {"aggregate": {"recent": {"function": "sum", "column": "total", "window": "2 days"}}}
    table = integrate_sources(sources, joins=[join, join | window])
    assert (table.total.tolist(), table.recent.tolist()) == ([2, 4, 4], [3, 6, 6])


@pytest.mark.extended
def test_as_of_join_applies_correction_from_its_arrival_time(integrate_sources):
    def build_dates(*numbers):
        return [pd.Timestamp(2024, 3, number).date() for number in numbers]

    def join_rates(arrival_name, **as_of):
        rates = {"shop": 1, "day": build_dates(1, 1, 10), arrival_name: build_dates(3, 7, 14), "rate": [7, 70, 8]}
        rows = pd.DataFrame({"at": build_dates(2, 5, 8, 12, 20), "shop": 1})
        join = {"source": "rates", "by": "shop", "as_of": {"left": "at", "right": "day", **as_of}}
        return integrate_sources({"rows": rows, "rates": pd.DataFrame(rates)}, joins=[join]).rate.fillna(0).tolist()

    assert join_rates("loaded_at") == [7, 7, 70, 8, 8]
    assert join_rates("stamp", available_at="stamp") == [0, 7, 70, 70, 8]
    with pytest.raises(DataError, match=r"holds 2 rows .* set as_of\.available_at"):
        join_rates("stamp")
