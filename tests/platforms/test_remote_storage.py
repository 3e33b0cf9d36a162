"""Outputs on S3 and in a catalog, over Spark Connect: equal tables, and killed and concurrent drivers."""

import json
import signal
import sys

import numpy as np
import pyarrow as pa
import pytest
import workload
from deltalake import DeltaTable, write_deltalake
from processes import LAKEPREP_ENVIRONMENT, PLATFORMS_DIRECTORY, TIMEOUT_SECONDS, start_process

import lakeprep
from lakeprep.fitted.model import from_json

RECIPE = {
    "sources": {"rows": "s3a://lake/delta/${rows}"},
    "key": "id",
    "target": "y",
    "split": {"stratify": ["y"]},
    "steps": [{"scale": {"columns": ["x"]}}],
    "report": False,
}


@pytest.fixture(scope="module", autouse=True)
def delta_sources(s3):
    for row_count in (100, 120, 140, 160):
        ids = np.arange(row_count)
        rows = pa.table({"id": ids, "x": ids * 1.0, "a": ids % 7, "b": ids % 5, "y": ids % 2, "shop": ids % 3})
        write_deltalake(f"s3://lake/delta/{row_count}", rows, partition_by=["shop"])


class Output:
    """An output of `kind` "s3" or "catalog", and the drivers that write it."""

    def __init__(self, kind, name, directory, address, warehouse, s3):
        self.directory, self.files = directory, f"s3a://lake/{kind}/{name}"
        self._arguments, self._variables = ["run", "recipe.yaml", "--remote", address], s3 | LAKEPREP_ENVIRONMENT
        output = {"path": self.files}
        self.tables = {role: f"s3://lake/{kind}/{name}/{role}" for role in ("data", "splits", "runs")}
        if kind == "catalog":
            output = {"table": f"default.{name}", "files": self.files}
            self.tables = {role: f"{warehouse}/{name}_{role}".removesuffix("_data") for role in self.tables}
        directory.mkdir(exist_ok=True)
        (directory / "recipe.yaml").write_text(json.dumps(RECIPE | {"output": output}))

    def start_driver(self, row_count, fault="", **variables):
        command = [sys.executable, PLATFORMS_DIRECTORY / "fault_injection.py", fault, *self._arguments]
        log = self.directory / f"{row_count}.log"
        return start_process([*command, "--param", f"rows={row_count}"], log, **self._variables | variables)

    def run_driver(self, row_count, fault="", **variables):
        with self.start_driver(row_count, fault, **variables) as driver:
            exit_code = driver.wait(TIMEOUT_SECONDS)
        assert exit_code == (-signal.SIGKILL if fault else 0), (self.directory / f"{row_count}.log").read_text()

    def read_consistent_splits(self, row_count):
        """Assert that the table is whole and has its own fitted values. Return the split of each id."""
        data, ledger, runs = (DeltaTable(path).to_pandas(engine="datafusion") for path in self.tables.values())
        assert sorted(data.id) == list(range(row_count)) and ledger.key_hash.is_unique
        (fitted_json,) = runs.fitted[runs.run_id.isin(data.run_id) & (runs.status == "validated")]
        assert (from_json(fitted_json).transform(data.assign(x=data.id)).x - data.x).abs().max() < 1e-9
        shards = (lakeprep.iter_batches(self.tables["data"], "train", shard=(x, 2), shuffle_seed=1) for x in range(2))
        streamed_ids = [value for batches in shards for batch in batches for value in batch["id"].to_pylist()]
        assert sorted(streamed_ids) == sorted(data.id[data.split == "train"])
        return dict(zip(data.id, data.split, strict=True))


@pytest.fixture
def create_output(tmp_path, address, warehouse, s3):
    return lambda kind, name: Output(kind, name, tmp_path / name, address, warehouse, s3)


def test_every_io_path_gives_equal_tables(create_output):
    direct, connector, catalog = (
        create_output("s3", "direct"),
        create_output("s3", "spark"),
        create_output("catalog", "equal"),
    )
    direct.run_driver(100)
    connector.run_driver(100, LAKEPREP_DIRECT_IO="false")
    catalog.run_driver(100)
    for output, expected in ((direct, ["pyarrow"] * 2), (connector, ["Spark"] * 2), (catalog, ["pyarrow", "Spark"])):
        assert [io["by"] for io in workload.read_json(f"{output.files}/latest/summary.json")["io"].values()] == expected
        workload.assert_same_rows(output.tables["data"], direct.tables["data"], "id")
        workload.assert_same_rows(output.tables["splits"], direct.tables["splits"], "key_hash")
    connector.run_driver(120)  # delta-rs continues a table that Spark wrote
    assert direct.read_consistent_splits(100).items() <= connector.read_consistent_splits(120).items()


@pytest.mark.parametrize(
    ("kind", "faults"), [("s3", ["after commit splits", "before commit data"]), ("catalog", ["after commit runs"])]
)
@pytest.mark.extended
def test_output_is_consistent_after_killed_and_concurrent_drivers(create_output, kind, faults):
    output = create_output(kind, "contested")
    output.run_driver(100)
    splits = output.read_consistent_splits(100)
    for fault in faults:
        output.run_driver(120, fault)
        assert output.read_consistent_splits(100) == splits
    with output.start_driver(140, "barrier") as first, output.start_driver(160, "barrier") as second:
        row_count_by_exit_code = {first.wait(TIMEOUT_SECONDS): 140, second.wait(TIMEOUT_SECONDS): 160}
    assert row_count_by_exit_code.keys() == {0, 1}
    assert "Run this one again" in " ".join((output.directory / f"{row_count_by_exit_code[1]}.log").read_text().split())
    assert splits.items() <= output.read_consistent_splits(row_count_by_exit_code[0]).items()
