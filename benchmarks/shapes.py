"""Inputs of many shapes for the main job. Each is made once, by the benchmark's make_data.py or from tall."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq
import yaml

TALL = 5_000_000


@dataclass(frozen=True)
class Shape:
    rows: int = TALL
    columns: int = 20
    change: Callable[[pa.Table], pa.Table] | None = None  # of each of tall's files
    recipe: dict[str, Any] = field(default_factory=dict)  # options to replace
    first_steps: list[Any] = field(default_factory=list)
    as_csv: bool = False


def _with_key(table: pa.Table, keys: Any) -> pa.Table:
    return table.set_column(0, "order_id", keys)


def _text_keys(table: pa.Table) -> pa.Table:
    scattered = pa.array(table["order_id"].to_numpy().astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15))
    return _with_key(table, pc.binary_join_element_wise("order", scattered.cast(pa.string()), "-"))


def _drawn(table: pa.Table, count: int) -> pa.Array:
    return pa.array(np.random.default_rng(table["updated_at"][0].as_py()).integers(count, size=len(table)))


def _with_new_keys(table: pa.Table) -> pa.Table:
    is_new = pc.equal(_drawn(table, 20), 0)
    return pa.concat_tables([table, _with_key(table, pc.add(table["order_id"], 10**12)).filter(is_new)])


SHAPES = {
    "small": Shape(20_000),
    "tall": Shape(),
    "wide": Shape(100_000, 500),
    "ten-times-tall": Shape(10 * TALL),
    "2000-columns": Shape(100_000, 2_000),
    "half-duplicates": Shape(change=lambda x: _with_key(x, pa.array(x["updated_at"].to_numpy() % (TALL // 2)))),
    "text-keys": Shape(change=_text_keys),
    "10000-strata": Shape(
        change=lambda x: x.append_column("shop", _drawn(x, 5_000)),
        recipe={"split": {"stratify": ["label", "shop"]}},
        first_steps=[{"drop": {"columns": ["shop"]}}],
    ),
    "million-categories": Shape(
        change=lambda x: x.append_column("product", _drawn(x, 10**6).cast(pa.string())),
        first_steps=[{"hash": {"columns": ["product"]}}],
    ),
    "csv": Shape(change=lambda x: x, as_csv=True),
    "grown": Shape(change=_with_new_keys),
}


def made(name: str, bench: Path, root: Path) -> Path:
    """The folder with the shape's sources and its recipe.yaml."""
    shape, folder = SHAPES[name], root / name
    if (folder / "recipe.yaml").exists():
        return folder
    shutil.rmtree(folder, ignore_errors=True)
    if shape.change:
        tall = made("tall", bench, root)
        shutil.copytree(tall / "customers", folder / "customers")
        (folder / "orders").mkdir()
        for path in (tall / "orders").iterdir():
            write, suffix = (csv.write_csv, ".csv") if shape.as_csv else (pq.write_table, ".parquet")
            write(shape.change(pq.read_table(path)), folder / "orders" / f"{path.stem}{suffix}")
    else:
        sizes = map(str, (shape.rows, shape.columns))
        subprocess.run([sys.executable, bench / "make_data.py", folder, *sizes], check=True)
    recipe = yaml.safe_load((bench / "recipe.yaml").read_text()) | shape.recipe
    recipe["steps"] = [*shape.first_steps, *recipe["steps"]]
    recipe["sources"]["orders"]["format"] = "csv" if shape.as_csv else "parquet"
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    return folder
