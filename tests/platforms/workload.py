"""The commands that every platform runs, their input data, and assertions on their results."""

import json

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable
from processes import LAKEPREP_ENVIRONMENT, PLATFORMS_DIRECTORY, run_to_completion

from lakeprep.core import files

ROW_COUNT = 4_000
LATER_ROW_COUNT = 37_000  # train exceeds the 25,000 distinct values up to which quantiles are exact


def write_sources(directory):
    rng = np.random.default_rng(0)

    def sample_values(*values):
        return rng.choice(values, ROW_COUNT)

    def add_nulls(values, fraction=0.05):
        return pd.Series(values).mask(rng.random(ROW_COUNT) < fraction)

    x, y, z = rng.normal(size=(3, ROW_COUNT)) + rng.normal(size=ROW_COUNT)
    columns = {
        "id": range(ROW_COUNT),
        "shop": rng.integers(0, 21, ROW_COUNT),
        "x": add_nulls(x),
        "y": add_nulls(y),
        "z": z,
        "twice": 2 * z,
        "sparse": add_nulls(x, 0.9),
        "seven": 7,
        "email": [f"user{index}@example.com" for index in range(ROW_COUNT)],
        "count": add_nulls(rng.poisson(3, ROW_COUNT)).astype("Int64"),
        "event_time": pd.to_datetime(rng.integers(1_700_000_000, 1_730_000_000, ROW_COUNT), unit="s"),
        "size": add_nulls(sample_values("small", "medium", "large"), 0.01),
        "city": sample_values("Oslo", "São Paulo", "O'Hara"),
        "channel": add_nulls(sample_values("web", "shop", "by phone")),
        "member": sample_values(True, False),
        **{name: sample_values(*(f"{name}{i}" for i in range(9))) for name in ("product", "brand", "colour", "agent")},
        "label": add_nulls(np.where(x + rng.normal(size=ROW_COUNT) > 2.1, "yes", "no"), 0.002),
    }
    rows = pd.DataFrame(columns).assign(tags=sample_values("a,b", "b", "c,a"))
    rows["note"] = sample_values("arrived late", "arrived in time", "late again", "in a box")
    shops = pd.DataFrame({"shop": range(20), "area": rng.uniform(10, 99, 20), "position": list(rng.random((20, 2)))})
    outdated = rows[:50].assign(z=0.0, event_time=pd.Timestamp("2020-01-01 01:00"))
    pd.concat([rows, outdated]).to_csv(directory / "rows.csv", index=False)
    later = pd.DataFrame({"id": range(LATER_ROW_COUNT), "x": rng.normal(size=LATER_ROW_COUNT)})
    later.assign(label=later.x > 1).to_parquet(directory / "later.parquet")
    shops.to_parquet(directory / "shops.parquet")
    rows[["shop", "event_time", "z", "member"]].to_parquet(directory / "history.parquet")
    cities = pd.DataFrame({"name": ["Oslo", "São Paulo"], "people": [0.7, 11.9]})
    cities.to_json(directory / "cities.jsonl", orient="records", lines=True)
    rows[-1000:].merge(shops, "left").drop(columns=["label", "position"]).assign(recent=1.4).to_csv(
        directory / "new.csv", index=False
    )


def build_commands(data_directory, output_directory, recipe_directory=PLATFORMS_DIRECTORY, catalog_table=None):
    """The last two commands restore the first run's table and must leave it intact."""
    table = catalog_table or f"{output_directory}/table"
    params = ["--param", f"data={data_directory}", "--param", f"out={output_directory}/table"]
    return [
        ["run", f"{recipe_directory}/every_step.yaml", *params],
        ["apply", table, f"{data_directory}/new.csv", f"{output_directory}/applied"],
        ["profile", f"{data_directory}/new.csv", "-o", f"{output_directory}/profile.html"],
        ["validate", table, f"{PLATFORMS_DIRECTORY}/suite.json"],
        ["run", f"{recipe_directory}/later.yaml", *params],
        ["rollback", table],
        ["clean", table],
    ]


def build_batch_arguments(commands):
    return [PLATFORMS_DIRECTORY / "commands.py", json.dumps(commands)]


def run_locally(python, data_directory, output_directory, **variables):
    command = [python, *build_batch_arguments(build_commands(data_directory, output_directory))]
    run_to_completion(command, output_directory / "commands.log", **LAKEPREP_ENVIRONMENT, **variables)


def read_table(path, *order):
    rows = DeltaTable(files.normalize_uri(str(path))).to_pandas(engine="datafusion").drop(columns="run_id")
    return rows.sort_values(list(order), ignore_index=True)


def read_json(path):
    return json.loads(files.read_bytes(str(path)))


def flatten_json(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, child in children for key, leaf in flatten_json(child, f"{path}/{name}").items()}


def assert_close(actual, expected):
    actual, expected = flatten_json(actual), flatten_json(expected)
    assert list(actual) == list(expected)
    for path, value in expected.items():
        approximation = pytest.approx(value, rel=1e-9, abs=1e-9) if isinstance(value, float) else value
        assert actual[path] == approximation, path


def read_later_operations(output_directory):
    """Return the fitted operations of the second run, whose quantiles are approximate."""
    runs = read_table(f"{output_directory}/table/runs", "started_at")
    return json.loads(runs.fitted[1])["operations"]


def assert_same_results(output_directory, expected_directory):
    """Compare the outputs of all commands of `build_commands`."""
    for name, order in (
        ("table/splits", ["key_hash"]),
        ("table/folds", ["key_hash"]),
        ("table/rejected", ["reason", "row"]),
    ):
        assert_same_rows(f"{output_directory}/{name}", f"{expected_directory}/{name}", *order)
    assert read_later_operations(output_directory) == read_later_operations(expected_directory)
    assert_same_published_results(output_directory, expected_directory)


def assert_same_published_results(output_directory, expected_directory):
    """Compare the outputs that the second run does not affect after its rollback."""
    # Rows added by balancing have a null id, so y and z break ties.
    assert_same_rows(f"{output_directory}/table/data", f"{expected_directory}/table/data", "id", "y", "z")
    assert_same_rows(f"{output_directory}/applied", f"{expected_directory}/applied", "id")
    assert_same_fit(f"{output_directory}/table/latest", f"{expected_directory}/table/latest")
    assert_close(*(read_json(f"{root}/profile.json")["columns"] for root in (output_directory, expected_directory)))
    assert not files.list_tree(f"{output_directory}/table/_scratch")  # SeaweedFS lists emptied directories for a while


def assert_same_rows(path, expected_path, *order):
    actual, expected = read_table(path, *order), read_table(expected_path, *order)
    assert len(expected)
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-9, atol=1e-9)


def assert_same_fit(latest, expected_latest):
    """Sums may differ in their last bits. Quantiles may not."""
    actual, expected = (read_json(f"{path}/fitted.json") | {"run_id": ""} for path in (latest, expected_latest))
    assert_close(actual, expected)
    assert actual["baseline"] == expected["baseline"]  # its edges are the quantiles of each input
    actual, expected = (read_json(f"{path}/summary.json") for path in (latest, expected_latest))
    for key in ("rows", "splits", "strata", "features", "dropped", "changes", "checks"):
        assert actual[key] == expected[key]


def build_orders():
    """Input for the recipes in conf/scheduled: 100 orders on each of the first three days of July 2024."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "order_id": range(300),
            "ordered_at": pd.date_range("2024-07-01", periods=300, freq="864s", tz="UTC"),
            "amount": rng.uniform(5, 100, 300).round(2),
            "channel": rng.choice(["web", "shop"], 300),
            "returned": rng.random(300) < 0.2,
        }
    )
