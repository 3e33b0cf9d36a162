import struct
import uuid
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
import xxhash

from lakeprep import DataError, LakeprepError, RecipeError, read_recipe
from lakeprep.columns import FOLD_COLUMN, REJECT_REASON_COLUMN, SPLIT_COLUMN
from lakeprep.engine.dataframes import add_columns
from lakeprep.engine.keys import build_key_hash_sql
from lakeprep.engine.sql import format_literals
from lakeprep.execution.context import create_context
from lakeprep.pipeline.split.splitter import Splitter
from lakeprep.storage.output import Store

TRAIN_TEST_FRACTIONS = {"train": 0.8, "test": 0.2}


@pytest.fixture
def run_splitter(spark, tmp_path):
    def run_splitter(rows, key=("id",), **split):
        recipe = read_recipe(
            {"sources": {"a": "/a"}, "key": list(key), "target": "y", "split": split, "output": tmp_path / "out"}
        )
        dataframe = spark.createDataFrame(rows) if isinstance(rows, pd.DataFrame) else rows
        scratch = create_context(spark, str(tmp_path / uuid.uuid4().hex)).scratch
        splitter = Splitter(recipe, Store(spark, recipe.output), scratch)
        return splitter.assign_splits(add_columns(dataframe, {REJECT_REASON_COLUMN: "string(NULL)"}), dataframe.columns)

    return run_splitter


@pytest.fixture
def split_rows(run_splitter):
    def split_rows(rows, commit=True, **options):
        result = run_splitter(rows, **options)
        for commit_ledger in result.ledger_commits if commit else []:
            commit_ledger(uuid.uuid4().hex)
        assigned = result.dataframe.toPandas().rename(columns={FOLD_COLUMN: "fold", REJECT_REASON_COLUMN: "reason"})
        assigned["split"] = assigned[SPLIT_COLUMN].map(dict(enumerate(result.names)))
        kept = assigned[assigned.reason.isna()]
        split_counts = np.array(list(result.counts.values())).sum(axis=0)
        assert split_counts.tolist() == [(kept.split == name).sum() for name in result.names]
        return assigned

    return split_rows


def index_by_id(assigned, column="split"):
    return dict(zip(assigned.id, assigned[column], strict=True))


def compute_reference_hash(*texts, salt=""):
    """Implement the algorithm in docs/splits.md."""
    unsigned = 42
    for text in (salt, *texts):
        unsigned = xxhash.xxh64_intdigest(text.encode(), seed=unsigned)
    return unsigned - 2**64 * (unsigned >= 2**63)


def test_key_hash_matches_documented_algorithm_and_fixed_values(spark):
    timestamp = datetime(2024, 7, 1, 0, 30, tzinfo=UTC)
    values = "7, 7L, '7', 7D, 7.00, 0.1D, DATE'2024-07-01', TIMESTAMP'2024-07-01 00:30:00Z', 'é,x', true"
    dataframe = spark.sql(f"SELECT {values}").toDF(*"abcdefghij")
    types = dict(dataframe.dtypes)
    column_hashes = (build_key_hash_sql([name], types, "") for name in types)
    hashes = dataframe.selectExpr(*column_hashes, build_key_hash_sql("ai", types, "s'")).first()
    bits = xxhash.xxh64_intdigest(struct.pack("<d", 0.1), seed=42)
    texts = [*"77777", f"x{bits - 2**64 * (bits >= 2**63)}", "2024-07-01", f"{timestamp.timestamp():.0f}000000"]
    assert list(hashes) == [
        *map(compute_reference_hash, [*texts, "é,x", "true"]),
        compute_reference_hash("7", "é,x", salt="s'"),
    ]
    assert (hashes[0], hashes[-1]) == (2580636954359284244, -3211378230831859440)
    midnight = spark.sql("SELECT TIMESTAMP'2024-07-01 09:00:00+09:00' AS t")
    (midnight_hash,) = midnight.selectExpr(build_key_hash_sql("t", {"t": "timestamp"}, "")).first()
    assert midnight_hash == compute_reference_hash("2024-07-01")
    assert compute_reference_hash("a,b", "c") != compute_reference_hash("a", "b,c")


def test_stratified_split_is_exact_and_moves_minimum_keys_for_any_partitioning(spark, split_rows):
    rows = pd.DataFrame({"id": range(1, 1001), "y": [0] * 950 + [1] * 45 + [2] * 5})
    results = [
        split_rows(
            spark.createDataFrame(rows.sample(frac=1, random_state=n)).repartition(n),
            False,
            fractions=TRAIN_TEST_FRACTIONS,
            stratify="y",
        )
        for n in (1, 3, 7)
    ]
    assert index_by_id(results[0]) == index_by_id(results[1]) == index_by_id(results[2])
    assigned = results[0]
    assert pd.crosstab(assigned.y, assigned.split).test.tolist() == [190, 9, 1]
    assigned["default"] = [("train" if compute_reference_hash(str(x)) < 0.6 * 2**63 else "test") for x in assigned.id]
    min_move_count = (
        (pd.crosstab(assigned.y, assigned.default).train - pd.crosstab(assigned.y, assigned.split).train).abs().sum()
    )
    assert (assigned.default != assigned.split).sum() == min_move_count


def test_stratified_split_is_within_one_row_with_multiple_columns_and_bins(split_rows):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(900), "y": rng.choice(["a", "b", None], 900), "x": rng.integers(0, 9, 900)})
    fractions = {"fit": 0.5, "tune": 0.3, "hold out": 0.2}
    assigned = split_rows(rows, False, fractions=fractions, stratify=["y", {"column": "x", "edges": [2, 7]}])
    table = pd.crosstab([assigned.y.fillna("-"), pd.cut(assigned.x, [-1, 2, 7, 9])], assigned.split)[list(fractions)]
    assert len(table) == 9
    assert np.abs(table.to_numpy() - np.outer(table.sum(axis=1), [0.5, 0.3, 0.2])).max() < 1


@pytest.mark.engine_independent
def test_ledger_keeps_split_and_fold_when_rows_types_and_fractions_change(spark, split_rows):
    rng = np.random.default_rng(1)
    recorded_splits, folds, fractions = {}, {}, TRAIN_TEST_FRACTIONS
    for run_index, id_type in enumerate(["int", "bigint", "string", "double"] * 3):
        ids = rng.permutation(40 * (run_index + 1))[: 30 * (run_index + 1)]  # keys are removed, restored and added
        rows = spark.createDataFrame(pd.DataFrame({"id": ids, "y": rng.integers(0, 3, len(ids))}))
        if run_index >= 3:
            fractions = dict(zip(["train", "test", "extra"], rng.dirichlet([3, 1, 1]).tolist(), strict=True))
        options = {"folds": 3} if run_index in (0, 5, 11) else {}
        assigned = split_rows(
            rows.selectExpr(f"{id_type}(id) AS id", "y"), fractions=fractions, stratify="y", **options
        )
        assigned["id"] = assigned.id.astype(float)
        assert all(recorded_splits.setdefault(key, name) == name for key, name in index_by_id(assigned).items())
        assert not options or all(
            folds.setdefault(key, fold) == fold for key, fold in index_by_id(assigned, "fold").items()
        )
    assert set(recorded_splits.values()) == {"train", "test", "extra"}


def test_ledger_allocates_new_keys_toward_fractions_and_rejects_changed_hash_spec(split_rows, run_splitter):
    rows = pd.DataFrame({"id": range(100), "other": range(100), "y": 0})
    split_rows(rows[:20], fractions={"train": 0.5, "test": 0.5})
    assert split_rows(rows, fractions=TRAIN_TEST_FRACTIONS).split.value_counts().to_dict() == {"train": 80, "test": 20}
    for change, cause in [
        ({"key": ["other"]}, 'key ["id"], but the recipe now has key ["other"]'),
        ({"salt": "x"}, 'salt "", but the recipe now has salt "x"'),
        ({"group": "other"}, 'now has group ["other"]'),
        ({"method": "hash"}, 'method "hash" ignores'),
        ({"fractions": {"train": 0.5, "holdout": 0.5}}, 'keys in "test"'),
    ]:
        with pytest.raises(RecipeError, match=r"reset the splits: use a new output, or delete .*splits") as raised:
            run_splitter(rows, **{"fractions": TRAIN_TEST_FRACTIONS} | change)
        assert cause in str(raised.value)


def test_ledger_rejects_second_commit_with_same_expected_version(run_splitter, spark, tmp_path):
    for size in (10, 20):
        first, second = (run_splitter(pd.DataFrame({"id": range(size + n), "y": 0})) for n in (0, 1))
        first.ledger_commits[0](f"first{size}")
        with pytest.raises(LakeprepError, match="Another run"):
            second.ledger_commits[0](f"second{size}")
    ledger = spark.read.format("delta").load(str(tmp_path / "out/splits")).toPandas()
    assert sorted(ledger.key_hash) == sorted(compute_reference_hash(str(key)) for key in range(20))


@pytest.mark.engine_independent
def test_group_split_assigns_one_split_and_fold_per_group(split_rows):
    rng = np.random.default_rng(2)
    rows = pd.DataFrame({"id": range(2000), "patient": rng.integers(0, 300, 2000), "y": rng.random(2000) < 0.1})
    rows.loc[:4, "patient"] = np.nan
    options = {"group": "patient", "stratify": "y", "folds": 4}
    first, later = split_rows(rows[:1000], **options), split_rows(rows, **options)
    assert later.reason.value_counts().to_dict() == {'the group "patient" is missing': 5}
    combined = pd.concat([first, later]).dropna(subset="patient")
    assert (combined.groupby("patient")[["split", "fold"]].nunique() == 1).all(axis=None)
    first = first[first.reason.isna()]
    fractions = pd.crosstab(first.y, first.split, normalize="index")[["train", "validation", "test"]]
    assert np.abs(fractions - [0.8, 0.1, 0.1]).max(axis=None) < 0.01
    assert set(first.fold[first.split != "train"]) == {-1}
    by_fold = pd.crosstab(first.y[first.fold >= 0], first.fold[first.fold >= 0], normalize="index")
    assert np.abs(by_fold - 0.25).max(axis=None) < 0.02


@pytest.mark.extended
def test_keyless_split_groups_equal_rows_and_ignores_new_labels_and_columns(split_rows, run_splitter):
    rows = pd.DataFrame({"id": [*range(80), *range(20)], "text": [None, "a"] * 50, "y": [0] * 100})
    first = split_rows(rows, key=[], fractions=TRAIN_TEST_FRACTIONS)
    assert first.split.value_counts().to_dict() == {"train": 80, "test": 20}
    assert first.groupby("id").split.nunique().max() == 1
    assert index_by_id(
        split_rows(rows.assign(y=1, added=range(100)), key=[], fractions=TRAIN_TEST_FRACTIONS)
    ) == index_by_id(first)
    with pytest.raises(RecipeError, match='"text" is missing'):
        run_splitter(rows.drop(columns="text"), key=[], fractions=TRAIN_TEST_FRACTIONS)


def test_hash_method_writes_no_ledger_and_ignores_order_of_fractions(split_rows, tmp_path):
    rows = pd.DataFrame({"id": range(200), "y": 0})
    assigned = split_rows(rows, method="hash", salt="v2", fractions={"validation": 0.25, "train": 0.5, "test": 0.25})
    names = ["train", "train", "test", "validation"]
    assert index_by_id(assigned) == {
        x: names[(compute_reference_hash(str(x), salt="v2") + 2**63) >> 62] for x in range(200)
    }
    assert not (tmp_path / "out").exists()


def test_time_method_splits_at_cutoffs_and_rejects_rows_in_gap(split_rows, run_splitter):
    days = [date(2024, 1, 28), date(2024, 1, 29), date(2024, 2, 1), date(2024, 2, 29), date(2024, 3, 1), None]
    rows = pd.DataFrame({"id": range(6), "day": days, "y": 0})
    cutoffs = {"test": "2024-03-01", "validation": "2024-02-01"}
    assigned = split_rows(rows, method="time", column="day", cutoffs=cutoffs, gap="3 days").sort_values("id")
    assert assigned.reason.fillna(assigned.split).tolist() == [
        *("train", "in the gap before validation", "validation", "in the gap before test", "test"),
        'the time "day" is missing',
    ]
    with pytest.raises(DataError, match='"train" has no rows'):
        run_splitter(rows, method="time", column="day", cutoffs={"test": "2020-01-01"})


def test_stratify_rejects_more_than_max_strata(spark, run_splitter):
    with pytest.raises(DataError, match="more than 50,000 strata"):
        run_splitter(spark.range(50_001).selectExpr("id", "id / 7 AS y"), stratify="y")


@pytest.mark.parametrize(
    ("spark_type", "names"),
    [
        ("float", ["1.6777216E7", "1.6777218E7", "1.0E-4", "0.5", "-2.5E-9", "1.0E30"]),
        (
            "double",
            ["1.000000000000001E15", "1.000000000000002E15", "3.0000000000000004E7", "3.0E7", "-1.05E-4", "1.0E300"],
        ),
    ],
)
def test_stratify_assigns_distinct_strata_to_close_floats(spark, run_splitter, spark_type, names):
    value = f"CAST(get(array({format_literals(names)}), int(id % 6)) AS {spark_type}) AS y"
    assert set(run_splitter(spark.range(40).selectExpr("id", value), stratify="y").counts) == set(names)
