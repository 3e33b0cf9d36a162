"""Logs models to a SQLite tracking store, and uses them as MLflow's clients do."""

import json
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from uv import find_uv_bin
from xgboost import XGBClassifier

import lakeprep
from helpers.commands import read_delta
from platforms.processes import find_free_port, is_listening, run_server

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "id": range(300),
        "visit count": RNG.integers(0, 9, 300),
        "amount": np.where(RNG.random(300) < 0.1, np.nan, RNG.normal(50, 9, 300)),
        "city": RNG.choice(["Oslo", "Lima", None], 300),
        "member": RNG.random(300) < 0.5,
        "day": pd.date_range("2024-01-01", periods=300).date,
    }
)
ROWS["price"] = 1000 + 100 * ROWS["visit count"] + RNG.normal(0, 50, 300)
ROWS["grade"] = np.where(ROWS.price > 1400, "high", "low")
RECORDS = [
    {"visit count": 8, "amount": 3, "city": "Rome", "member": True, "day": "2025-02-03"},
    dict.fromkeys(["visit count", "amount", "city", "member", "day"]),
    {"visit count": 0, "amount": 1.5, "city": "Oslo", "member": False, "day": "2025-02-04"},
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("mlflow")
    mlflow.set_tracking_uri(f"sqlite:///{directory}/mlflow.db")
    mlflow.set_experiment(experiment_id=mlflow.create_experiment("orders", (directory / "artifacts").as_uri()))
    yield directory
    mlflow.end_run()


def publish_rows(spark, directory, target, *steps):
    steps = [
        {"drop": {"columns": list({"price", "grade"} - {target})}},
        "date_parts",
        "impute",
        "scale",
        "one_hot",
        *steps,
    ]
    recipe = {"sources": {"rows": ROWS}, "key": ["id"], "target": target, "steps": steps, "report": False}
    result = lakeprep.run(recipe | {"output": directory / target}, spark)
    table = read_delta(directory / target / "data")
    return result, table[result.fitted.features], table[target]


@pytest.fixture(scope="module")
def classifier(spark, directory):
    result, features, labels = publish_rows(spark, directory, "grade")
    model = LogisticRegression().fit(features[features.columns[::-1]], labels)
    info = lakeprep.mlflow.log_model(result, model, name="grade", registered_model_name="grade")

    def predict_labels(rows):
        return np.array(["high", "low"])[model.predict(result.fitted.transform(rows)[model.feature_names_in_])].tolist()

    return result, info, predict_labels


@pytest.mark.engine_independent
def test_registered_model_returns_labels_and_has_lineage(directory, classifier):
    result, info, predict_labels = classifier
    model = mlflow.pyfunc.load_model("models:/grade/1")
    for rows in (ROWS, pd.DataFrame(RECORDS), pd.DataFrame(RECORDS[:1]), pd.DataFrame(RECORDS[1:2])):
        assert model.predict(rows).tolist() == predict_labels(rows)
    lineage = {"lakeprep.run_id": result.run_id, "lakeprep.table": f"{directory}/grade/data", "lakeprep.version": "0"}
    assert model.metadata.metadata == lineage
    assert lineage.items() <= mlflow.get_logged_model(info.model_id).tags.items()
    with pytest.raises(mlflow.MlflowException, match="amount"):
        model.predict(ROWS.drop(columns="amount"))


@pytest.mark.engine_independent
def test_regression_returns_original_units_of_its_own_run(spark, directory):
    result, features, prices = publish_rows(spark, directory, "price", {"scale": {"columns": ["price"]}})
    model = Ridge().fit(features.to_numpy(), prices)
    publish_rows(spark, directory, "price")  # the target is no longer scaled
    with pytest.raises(lakeprep.RecipeError, match="Give run_id"):
        lakeprep.mlflow.log_model(directory / "price", model)
    with pytest.raises(lakeprep.RecipeError, match=f"not {result.run_id}"):
        lakeprep.mlflow.log_model(directory / "price/latest/fitted.json", model, run_id=result.run_id)
    info = lakeprep.mlflow.log_model(directory / "price", model, run_id=result.run_id)
    assert np.abs(mlflow.pyfunc.load_model(info.model_uri).predict(ROWS) - ROWS.price).mean() < 50
    assert info.metadata["lakeprep.version"] == "0"


@pytest.mark.engine_independent
def test_probabilities_are_named_by_label_and_requirements_have_the_models_library(directory, classifier):
    fitted, table = classifier[0].fitted, read_delta(directory / "grade/data")
    model = XGBClassifier(n_estimators=3).fit(table[fitted.features], table.grade)
    uri = lakeprep.mlflow.log_model(classifier[0], model, probabilities=True).model_uri
    actual = mlflow.pyfunc.load_model(uri).predict(ROWS)
    np.testing.assert_allclose(actual[["high", "low"]], model.predict_proba(fitted.transform(ROWS)))
    requirements = Path(mlflow.pyfunc.get_model_dependencies(uri)).read_text()
    assert ("xgboost" in requirements, "scikit-learn" in requirements, "spark" in requirements) == (True, True, False)


@pytest.mark.engine_independent
def test_model_of_other_features_or_labels_is_refused(classifier):
    result = classifier[0]
    features = result.fitted.transform(ROWS)
    for model, message in [
        (Ridge().fit(ROWS[["id"]], ROWS.price), '"id", which are not features'),
        (Ridge().fit(np.ones((2, 2)), [0, 1]), "has 2 features"),
        (LogisticRegression().fit(features, ROWS.grade), "not the target's codes"),
        (object(), "no method predict"),
    ]:
        with pytest.raises(lakeprep.RecipeError, match=message):
            lakeprep.mlflow.log_model(result, model)


@pytest.mark.spark_only
@pytest.mark.extended
def test_spark_udf_matches_predict(spark, classifier):
    _, info, predict_labels = classifier
    dataframe = spark.createDataFrame(pa.Table.from_pandas(ROWS)).coalesce(1)
    scored = dataframe.select("id", mlflow.pyfunc.spark_udf(spark, info.model_uri)().alias("prediction"))
    assert [row.prediction for row in scored.orderBy("id").collect()] == predict_labels(ROWS)


@pytest.mark.slow
@pytest.mark.engine_independent
def test_model_serves_in_a_fresh_environment_with_only_its_requirements(tmp_path, classifier):
    _, info, predict_labels = classifier
    path, bin_directory = (
        mlflow.artifacts.download_artifacts(info.model_uri, dst_path=str(tmp_path / "model")),
        tmp_path / "venv/bin",
    )
    subprocess.run([find_uv_bin(), "venv", "--python", sys.executable, tmp_path / "venv"], check=True)
    install = [find_uv_bin(), "pip", "install", "--python", bin_directory / "python", "-r", f"{path}/requirements.txt"]
    subprocess.run(install, check=True)
    assert not list(tmp_path.glob("venv/lib/*/site-packages/*spark*"))
    port, environment = find_free_port(), {"PATH": f"{bin_directory}:/usr/bin:/bin"}
    command = [
        bin_directory / "mlflow",
        "models",
        "serve",
        "-m",
        path,
        "--env-manager",
        "local",
        "--host",
        "127.0.0.1",
        "--port",
        port,
    ]
    with run_server(command, tmp_path / "server.log", lambda: is_listening(port), **environment):
        connection = HTTPConnection("127.0.0.1", port)
        connection.request(
            "POST", "/invocations", json.dumps({"dataframe_records": RECORDS}), {"Content-Type": "application/json"}
        )
        assert json.load(connection.getresponse()) == {"predictions": predict_labels(pd.DataFrame(RECORDS))}
