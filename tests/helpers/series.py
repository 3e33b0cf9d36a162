"""Runs one recipe repeatedly against the same output, with changing data."""

import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

import lakeprep


def build_orders(row_count, start=0, labels=("no", "yes")):
    ids = np.arange(start, start + row_count)
    return pd.DataFrame(
        {
            "id": ids,
            "shop": ids % 20,
            "x": np.sin(ids).round(4),
            "z": np.cos(ids).round(4),
            "y": np.array(labels)[ids % len(labels)],
        }
    )


class Series:
    def __init__(self, spark, directory, **recipe):
        self.spark, self.directory, self.output = spark, directory, directory / "out"
        sources = {"orders": str(directory / "orders.parquet")}
        defaults = {"sources": sources, "key": "id", "target": "y", "steps": ["impute"], "report": False}
        self.recipe = defaults | {"output": str(self.output)} | recipe

    def write_source(self, rows, name="orders"):
        table = rows if isinstance(rows, pa.Table) else pa.Table.from_pandas(rows, preserve_index=False)
        pq.write_table(table, self.directory / f"{name}.parquet")

    def run(self, rows=None, params=None, accept_changes=False, **overrides):
        if rows is not None:
            self.write_source(rows)
        return lakeprep.run(self.recipe | overrides, self.spark, params, accept_changes=accept_changes)

    def read_table(self, name="data"):
        return DeltaTable(str(self.output / name)).to_pandas(engine="datafusion")

    def copy_to(self, directory):
        """Return a series that continues a copy of this one's sources and output."""
        shutil.copytree(self.directory, directory, dirs_exist_ok=True)
        sources = {name: str(directory / f"{name}.parquet") for name in self.recipe["sources"]}
        paths = {"sources": sources, "output": str(directory / "out")}
        return Series(self.spark, directory, **self.recipe | paths)
