"""Class balancing in end-to-end runs."""

import json

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable
from imblearn.over_sampling import SMOTE
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.class_weight import compute_sample_weight

import lakeprep
from lakeprep.columns import SAMPLE_HASH_COLUMN
from lakeprep.pipeline.balance import sampling, smote
from lakeprep.pipeline.validation import gx_runner

ALL_TRAIN = {"fractions": {"train": 1}}


def build_customers(class_counts):
    rng, row_count = np.random.default_rng(0), sum(class_counts.values())
    return pd.DataFrame(
        {
            "id": range(row_count),
            "x": rng.normal(size=row_count),
            "y": rng.normal(size=row_count) * 1000,
            "visits": rng.integers(0, 50, row_count),
            "member": rng.integers(0, 2, row_count),
            "city": rng.choice(["Oslo", "Lima", "Pune"], row_count),
            "size": rng.choice(["S", "M", "L"], row_count),
            "nullable": np.where(rng.random(row_count) < 0.3, np.nan, rng.random(row_count)),
            "label": np.repeat(list(class_counts), list(class_counts.values())),
        }
    )


def run_recipe(spark, output_directory, rows, partition_count=1, **recipe):
    dataframe = spark.createDataFrame(rows).repartition(partition_count)
    base = {"sources": {"rows": dataframe}, "key": ["id"], "target": "label", "split": ALL_TRAIN, "report": False}
    result = lakeprep.run(base | recipe | {"output": str(output_directory)}, spark=spark)
    row_counts = result.summary["rows"]
    assert len(rows) + row_counts["added"] == row_counts["published"] + sum(row_counts["set_aside"].values())
    return result, DeltaTable(str(output_directory / "data")).to_pandas(engine="datafusion").drop(columns="run_id")


def sort_rows(table):
    return table.sort_values(list(table.columns)).reset_index(drop=True)


@pytest.mark.parametrize("max_collected", [2000, 1])
def test_sample_predicate_selects_exact_count_per_class(spark, monkeypatch, max_collected):
    monkeypatch.setattr(sampling, "_MAX_COLLECTED_HASHES", max_collected)
    rows = spark.range(40_000).selectExpr(
        f"int(id % 4) AS {sampling.CLASS_INDEX_COLUMN}", f"xxhash64(id) AS {SAMPLE_HASH_COLUMN}"
    )
    sample = rows.where(sampling.build_sample_predicate(rows, [0, 1, 7_777, 10_000]))
    class_counts = sample.groupBy(sampling.CLASS_INDEX_COLUMN).count()
    assert dict(class_counts.collect()) == {1: 1, 2: 7_777, 3: 10_000}


@pytest.mark.engine_independent
def test_weights_match_scikit_learn(spark, tmp_path):
    split = {"fractions": {"train": 0.8, "test": 0.2}, "stratify": ["label"]}
    result, table = run_recipe(
        spark, tmp_path, build_customers({"a": 100, "b": 20, "c": 5}), balance="weights", split=split
    )
    train = table[table.split == "train"]
    np.testing.assert_allclose(train.sample_weight, compute_sample_weight("balanced", train.label))
    assert (table[table.split == "test"].sample_weight == 1).all()
    assert result.summary["balance"]["shares_before"] == {"a": 0.8, "b": 0.16, "c": 0.04}
    assert "sample_weight" not in result.fitted.features


def test_undersample_samples_identical_rows_individually_and_keeps_test_rows(spark, tmp_path):
    rows = pd.DataFrame({"kind": np.arange(1500) % 30, "label": [0] * 1400 + [1] * 100})
    balance, split = {"method": "undersample", "ratio": 0.5}, {"fractions": {"train": 0.8, "test": 0.2}}
    result, table = run_recipe(spark, tmp_path, rows, 3, key=[], balance=balance, split=split)
    train, before = table[table.split == "train"], result.summary["balance"]["before"]
    assert train.label.value_counts().to_dict() == {0: 2 * before["1"], 1: before["1"]}
    assert len(table) - len(train) == 1500 - sum(before.values())
    assert train[train.label == 0].kind.nunique() >= train.kind.nunique() - 2


@pytest.mark.extended
def test_oversample_copies_rows_evenly_and_passes_standalone_great_expectations(spark, tmp_path):
    rows = build_customers({"a": 100, "b": 30, "c": 90})
    split = {"fractions": {"train": 0.8, "test": 0.2}, "stratify": ["label"], "folds": 3}
    recipe = {"key": ["id", "city"], "balance": {"method": "oversample", "ratio": 0.75}, "split": split}
    result, table = run_recipe(spark, tmp_path / "out", rows[["id", "city", "visits", "label"]], **recipe)
    assert result.summary["balance"]["after"] == {"a": 80, "b": 60, "c": 72}
    added = table[table.is_synthetic]
    assert len(added) == 36 and added[["id", "city"]].isna().all(axis=None)
    assert set(added.parent_key.value_counts()) == {1, 2}
    parents = table[~table.is_synthetic].set_index("id").loc[[json.loads(x)["id"] for x in added.parent_key]]
    inherited_columns = ["visits", "label", "fold", "split"]
    assert (parents[inherited_columns].to_numpy() == added[inherited_columns].to_numpy()).all()
    (stored,) = json.loads((tmp_path / "out/latest/suites.json").read_text())
    (tmp_path / "suite.json").write_text(json.dumps(stored))
    with gx_runner.open_gx_context() as context:
        suites = gx_runner.read_suites([str(tmp_path / "suite.json")])
        (suite_result,) = gx_runner.validate_table(suites, result.table, context)
    assert suite_result.result.success


@pytest.mark.extended
def test_smote_keeps_mixed_types_valid_for_any_partitioning(spark, tmp_path):
    rows = build_customers({"a": 100, "b": 10, "c": 3})
    steps = [{"scale": {"columns": ["member"]}}, {"one_hot": {"columns": ["city"]}}]
    with pytest.raises(lakeprep.DataError, match=r'class "c" has 3 training rows.*Set k to 2'):
        run_recipe(spark, tmp_path / "few", rows, balance="smote")
    recipe = {"steps": steps, "balance": {"method": "smote", "k": 2}}
    _, table = run_recipe(spark, tmp_path / "one", rows, **recipe)
    real, added = table[~table.is_synthetic], table[table.is_synthetic]
    assert table.label.value_counts().tolist() == [100] * 3
    assert sorted(real.id) == list(range(113)) and added.id.isna().all()
    assert (table.filter(like="city_").sum(axis=1) == 1).all()
    assert set(added["size"]) <= {"S", "M", "L"} and set(added.member) <= set(real.member)
    assert table.visits.dtype == np.int64 and not added.x.isin(real.x).any()
    assert 0 < added.nullable.isna().mean() < 1
    _, repartitioned = run_recipe(spark, tmp_path / "seven", rows[::-1], 7, **recipe)
    pd.testing.assert_frame_equal(sort_rows(repartitioned), sort_rows(table))


@pytest.mark.parametrize(("block_rows", "neighbor_count"), [(10_000, 5), (40, 60)])
@pytest.mark.engine_independent
def test_smote_interpolates_between_parent_and_near_neighbor(spark, tmp_path, monkeypatch, block_rows, neighbor_count):
    monkeypatch.setattr(smote, "MAX_EXACT_ROWS", block_rows)
    monkeypatch.setattr(smote, "BLOCK_ROWS", block_rows)
    rows = build_customers({"a": 1000, "b": 240})[["id", "x", "y", "label"]]
    _, table = run_recipe(spark, tmp_path, rows, 3, balance="smote", split=ALL_TRAIN | {"folds": 2})
    real, added = table[~table.is_synthetic].set_index("id"), table[table.is_synthetic]
    assert len(added) == 760
    deviations = real[["x", "y"]].std(ddof=0)
    for fold, synthetic in added.groupby("fold"):
        candidates = real[(real.label == 1) & (real.fold == fold)][["x", "y"]] / deviations
        parents, children = (
            candidates.loc[synthetic.parent_key].to_numpy(),
            (synthetic[["x", "y"]] / deviations).to_numpy(),
        )
        neighbors = NearestNeighbors().fit(candidates.to_numpy()).kneighbors(parents, neighbor_count + 1)[1][:, 1:]
        weights = (children - parents)[:, None] / (candidates.to_numpy()[neighbors] - parents[:, None])
        is_on_segment = np.isclose(weights[..., 0], weights[..., 1]) & (weights[..., 0] >= 0) & (weights[..., 0] <= 1)
        assert is_on_segment.any(axis=1).all()


@pytest.mark.engine_independent
def test_smote_matches_imbalanced_learn_auc_on_bank_data(spark, shared_data, tmp_path):
    recipe = {
        "sources": {"calls": str(shared_data / "bank.csv")},
        "target": "y",
        "split": {"fractions": {"train": 0.7, "test": 0.3}, "stratify": ["y"]},
        "steps": [{"preset": "numeric"}],
        "balance": "smote",
        "report": False,
        "output": str(tmp_path),
    }
    result = lakeprep.run(recipe, spark=spark)
    table, features = (DeltaTable(str(tmp_path / "data")).to_pandas(engine="datafusion"), result.fitted.features)
    train, test = table[table.split == "train"], table[table.split == "test"]
    real = train[~train.is_synthetic]
    assert train[train.is_synthetic].parent_key.isin(real[real.y == 1].parent_key).all()

    def compute_auc(rows, labels):
        model = LogisticRegression(max_iter=1000).fit(rows, labels)
        return roc_auc_score(test.y, model.decision_function(test[features]))

    reference = SMOTE(random_state=0).fit_resample(real[features].astype(float), real.y)
    assert compute_auc(train[features], train.y) == pytest.approx(compute_auc(*reference), abs=0.01)


@pytest.mark.engine_independent
def test_undersample_after_neighbor_steps_matches_serving_and_excludes_outliers(spark, tmp_path):
    rows = build_customers({"a": 300, "b": 100})
    steps = [
        {"impute": {"strategy": "knn"}},
        {"outliers": {"method": "lof", "action": "exclude", "share": 0.05}},
        "scale",
    ]
    split = {"fractions": {"train": 0.8, "test": 0.2}}
    result, table = run_recipe(spark, tmp_path, rows, 3, steps=steps, balance="undersample", split=split)
    assert result.summary["rows"]["set_aside"]["outlier in lof_score"] == 16
    assert table[table.split == "train"].label.value_counts().nunique() == 1
    served = lakeprep.load(tmp_path).transform(rows.loc[table.id]).reset_index(drop=True)
    pd.testing.assert_frame_equal(served, table[served.columns], rtol=1e-9, atol=1e-9)


def test_balance_rejects_continuous_or_absent_target(spark, tmp_path):
    with pytest.raises(lakeprep.DataError, match="not a class"):
        run_recipe(spark, tmp_path, build_customers({"a": 20}), balance="weights", target="x")
    with pytest.raises(lakeprep.RecipeError, match="balance needs a target"):
        run_recipe(spark, tmp_path, build_customers({"a": 20}), balance="weights", target=None)
