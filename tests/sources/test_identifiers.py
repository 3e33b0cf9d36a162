"""A key, join key, group or category keeps each value's identity from the source to serving."""

import random
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakeprep
from helpers.series import Series
from helpers.text_files import read_text_files

engine_independent = pytest.mark.engine_independent
ALL_TRAIN = {"fractions": {"train": 1}}
LARGE_ID = 1_500_000_000_000_000_000
NOTATIONS = [
    str,
    lambda n: str(LARGE_ID + n),
    lambda n: str(10**25 + n),
    lambda n: f"{n:05}",
    lambda n: f"4.{n}",
    lambda n: f"{n}E1",
    lambda n: f"+{n}",
    lambda n: f"({n})",
    lambda n: f"{n}%",
    lambda n: f"${n}",
    lambda n: f"A{n}",
    lambda n: f"0.1234567890123456789{n}",
]


@pytest.mark.parametrize("role", ["key", "category"])
@pytest.mark.parametrize("seed", range(40))
def test_distinct_ids_in_a_text_file_stay_distinct(role, seed):
    rng = random.Random(seed)
    ids = {
        notation(n)
        for notation in rng.sample(NOTATIONS, rng.randint(1, 3))
        for n in rng.sample(range(1, 120), rng.choice([1, 2, 60]))
    }
    prefix = [str(number) for number in range(1_000, 7_000)] if seed % 8 == 0 else []  # beyond the sample
    ids = [*prefix, *sorted(ids)]
    result = read_text_files("id,x\n" + "".join(f"{id_},1\n" for id_ in ids), identifiers={"id": role})
    assert (len(set(result.get_column("id"))), result.rejected) == (len(ids), [])
    if role == "key":
        assert list(map(str, result.get_column("id"))) == ids


@pytest.mark.parametrize(
    ("cells", "role", "expected"),
    [
        (["7.0", f"{LARGE_ID + 1}.0", "NA", "9"], "key", [7, LARGE_ID + 1, None, 9]),
        (["7,0", "8,0"], "key", [7, 8]),
        (['"1,234"', "56", '"1,234,567"'], "key", [1234, 56, 1234567]),
        (["1.234", "1.235"], "key", ["1.234", "1.235"]),
        (["1.50", "2.25"], "key", ["1.50", "2.25"]),
        (["1.50", "2.25"], "category", [1.5, 2.25]),
        (["1,5", "2,0"], "category", [1.5, 2.0]),
        (["1.5", "2", "2.0"], "category", ["1.5", "2", "2.0"]),
        (["2024-01-31"], "key", [pd.Timestamp("2024-01-31").date()]),
    ],
)
def test_identifier_type_follows_its_notation(cells, role, expected):
    result = read_text_files("id;x\n" + "".join(f"{cell};a\n" for cell in cells), identifiers={"id": role})
    assert [(type(value), value) for value in result.get_column("id")] == [(type(value), value) for value in expected]


@pytest.mark.parametrize("template", ['{{"id": {}.0}}\n{{"id": {}.0}}\n', '[{{"id": {}.0}}, {{"id": {}.0}}]'])
def test_long_json_key_written_as_a_float_is_exact(template):
    result = read_text_files(template.format(LARGE_ID + 1, LARGE_ID + 2), format="json", identifiers={"id": "key"})
    assert result.get_column("id") == [LARGE_ID + 1, LARGE_ID + 2]


@pytest.mark.extended
def test_codes_stay_distinct_in_join_group_encoding_and_serving(spark, tmp_path):
    codes = [f"7.{number}" for number in range(1, 13)]
    rows = pd.DataFrame({"id": [f"{LARGE_ID + n}.0" for n in range(12)], "item": codes, "kind": codes, "team": codes})
    rows.to_csv(tmp_path / "orders.csv", index=False)
    pd.DataFrame({"item": codes, "price": range(12)}).to_csv(tmp_path / "items.csv", index=False)
    sources = {name: str(tmp_path / f"{name}.csv") for name in ("orders", "items")}
    steps = [{"ordinal": {"columns": ["kind"]}}, {"drop": {"columns": ["item"]}}]
    options = {"joins": [{"source": "items", "by": "item"}], "split": ALL_TRAIN | {"group": "team"}}
    series = Series(spark, tmp_path, sources=sources, target=None, steps=steps, **options)
    fitted = series.run().fitted
    table = series.read_table().sort_values("id")
    assert (list(table.id), list(table.team)) == ([LARGE_ID + n for n in range(12)], codes)
    assert (list(table.price), sorted(table.kind)) == (list(range(12)), list(range(12)))
    assert [fitted.transform({"kind": code, "price": 0})["kind"] for code in codes] == list(table.kind)


@pytest.mark.parametrize("start", [pytest.param(10**17, marks=engine_independent), 10**30])
@pytest.mark.extended
def test_decimal_categories_and_unsigned_keys_are_exact(spark, tmp_path, start):
    accounts = [Decimal(start + number) for number in range(4)]
    rows = pa.table(
        {
            "id": pa.array([2**63 + n for n in range(4)], pa.uint64()),
            "account": pa.array(accounts, pa.decimal128(38, 0)),
        }
    )
    series = Series(spark, tmp_path, target=None, steps=[{"ordinal": {"columns": ["account"]}}], split=ALL_TRAIN)
    fitted = series.run(rows).fitted
    table = series.read_table().sort_values("id")
    assert (list(table.id), list(table.account)) == (rows["id"].to_pylist(), [0, 1, 2, 3])
    assert fitted.transform(rows)["account"].to_pylist() == [0, 1, 2, 3]
    assert [fitted.transform({"account": account})["account"] for account in accounts] == [0, 1, 2, 3]
    assert fitted.transform({"account": start + 2}) == {"account": 2}
    lakeprep.apply(fitted, tmp_path / "orders.parquet", tmp_path / "out/applied", spark)
    assert list(series.read_table("applied").sort_values("id").account) == [0, 1, 2, 3]


@engine_independent
def test_unsigned_key_in_pandas_dataframe_does_not_overflow(spark, tmp_path):
    rows = pd.DataFrame({"id": pd.array([2**63, 2**64 - 1], "uint64"), "x": [1, 2]})
    series = Series(spark, tmp_path, sources={"orders": rows}, target=None, split=ALL_TRAIN)
    series.run()
    assert sorted(series.read_table().id) == [2**63, 2**64 - 1]


@engine_independent
def test_keys_of_different_types_join_by_value(spark, tmp_path):
    orders = pd.DataFrame({"id": range(4), "shop": ["7.0", "1.5", "007", "8"]})
    sources = {"orders": orders, "shops": pd.DataFrame({"shop": [7, 1.5, 8], "area": [1, 2, 3]})}
    series = Series(spark, tmp_path, sources=sources, target=None, steps=[], split=ALL_TRAIN)
    series.run(joins=[{"source": "shops", "by": "shop"}])
    assert list(series.read_table().sort_values("id").area.fillna(0)) == [1, 2, 0, 3]


@engine_independent
def test_long_keys_in_integer_and_double_files_are_not_rounded(spark, tmp_path):
    (tmp_path / "in").mkdir()
    pq.write_table(pa.table({"id": [LARGE_ID + 1, LARGE_ID + 2], "x": [1, 2]}), tmp_path / "in/a.parquet")
    pq.write_table(pa.table({"id": [7.0], "x": [3]}), tmp_path / "in/b.parquet")
    series = Series(spark, tmp_path, sources={"orders": str(tmp_path / "in")}, target=None, split=ALL_TRAIN)
    series.run()
    assert sorted(series.read_table().id) == [str(LARGE_ID + 1), str(LARGE_ID + 2), "7"]


@pytest.mark.parametrize(
    ("first_type", "old_ids", "new_id"),
    [
        ("number", [f"{number}.1" for number in range(100)], "5.10"),
        pytest.param("integer", [f"{number}.0" for number in range(100)], "A5", marks=engine_independent),
    ],
)
@pytest.mark.extended
def test_key_that_becomes_text_keeps_its_split(spark, tmp_path, first_type, old_ids, new_id):
    def run_recipe(ids, **options):
        pd.DataFrame({"id": ids, "n": range(len(ids))}).to_csv(tmp_path / "orders.csv", index=False)
        result = series.run(sources={"orders": {"path": str(tmp_path / "orders.csv"), **options}})
        return result, series.read_table().set_index("n").sort_index()

    series = Series(spark, tmp_path, target=None, steps=[])
    _, before = run_recipe(old_ids, types={"id": first_type})
    result, after = run_recipe([*old_ids, new_id])
    assert list(after.id) == [*old_ids, new_id]
    assert list(after.split[:100]) == list(before.split)
    assert result.summary["rows"]["new_to_ledger"] <= 1


@engine_independent
def test_numeric_key_becomes_text_on_collision_and_keeps_split_assignments(spark, tmp_path):
    def run_recipe(codes, **options):
        pd.DataFrame({"n": range(len(codes)), "code": codes}).to_csv(tmp_path / "orders.csv", index=False)
        return series.run(**options)

    codes = ["NA", *(f"{number}.1" for number in range(59))]
    sources = {"orders": str(tmp_path / "orders.csv"), "codes": pd.DataFrame({"code": [5.1], "x": [1]})}
    series = Series(spark, tmp_path, sources=sources, key=[], target=None, steps=[])
    run_recipe(codes)
    joins = [{"source": "codes", "by": "code"}]
    assert run_recipe(codes, joins=joins).fitted.state.inputs["code"].type == "number"
    result = run_recipe([*codes, "5.10"], joins=joins)
    assert (result.fitted.state.inputs["code"].type, result.summary["rows"]["new_to_ledger"]) == ("text", 1)
