"""Serving beside the equivalent scikit-learn pipeline: serving.py BENCH DATA.

BENCH holds the benchmark's recipe.yaml, and DATA was made by its make_data.py (20,000 rows are enough).
"""

import argparse
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from deltalake import DeltaTable
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import lakeprep


class Cap(TransformerMixin, BaseEstimator):
    def fit(self, values: np.ndarray, target: None = None) -> "Cap":
        self.limits_ = np.quantile(values, [0.05, 0.95], axis=0)
        return self

    def transform(self, values: np.ndarray) -> np.ndarray:
        return values.clip(*self.limits_)


def equivalent(numbers: list[str]) -> ColumnTransformer:
    def mode() -> SimpleImputer:
        return SimpleImputer(strategy="most_frequent", missing_values=None)

    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    dummies = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(strategy="median"), Cap(), StandardScaler()), numbers),
            ("codes", make_pipeline(mode(), codes), ["c4"]),
            ("dummies", make_pipeline(mode(), dummies), ["c0", "c1", "c2", "c3"]),
        ]
    )


def joined(data: Path) -> pd.DataFrame:
    orders = pd.read_parquet(data / "orders").sort_values("updated_at").drop_duplicates("order_id", keep="last")
    return orders.merge(pd.read_parquet(data / "customers"), how="left")


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    work()
    return float(np.median(timeit.repeat(work, number=1, repeat=repeats)))


def start_up(location: Path) -> float:
    command = [sys.executable, "-c", "import sys, lakeprep; lakeprep.load(sys.argv[1])", location]
    return median_seconds(lambda: subprocess.run(command, check=True), 5)


def main(bench: Path, data: Path, out: Path) -> None:
    params = ["--param", f"data={data.absolute()}", "--param", f"out={out}"]
    command = [sys.executable, "-m", "lakeprep", "run", bench / "recipe.yaml", *params]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    fitted, rows = lakeprep.load(out), joined(data)
    train = DeltaTable(out / "data").to_pyarrow_dataset().to_table().to_pandas().query("split == 'train'")
    numbers = [name for name in fitted.inputs if not name.startswith("c")]
    twin = equivalent(numbers).fit(rows[rows["order_id"].isin(train["order_id"])])
    rows = rows[fitted.inputs]
    names = [*numbers, "c4", *(name for name in fitted.features if "_" in name)]
    difference = np.abs(fitted.transform(rows)[names].to_numpy() - twin.transform(rows)).max()
    print(f"Largest difference between the two results: {difference:.1e}\n")

    frame = rows.iloc[:1]
    record, million = frame.to_dict("records")[0], rows.sample(1_000_000, replace=True, random_state=0)
    arrow = pa.Table.from_pandas(million)
    # scikit-learn gets its one row as a ready-made frame, so building that is not held against it.
    one, many = (median_seconds(lambda: twin.transform(frame), 200), median_seconds(lambda: twin.transform(million), 3))
    print("| work | lakeprep | scikit-learn | times as fast |\n|---|--:|--:|--:|")
    for work, ours, theirs in [
        ("one record", median_seconds(lambda: fitted.transform(record), 5000), one),
        ("a million rows, pandas", median_seconds(lambda: fitted.transform(million), 3), many),
        ("a million rows, Arrow", median_seconds(lambda: fitted.transform(arrow), 3), many),
    ]:
        print(f"| {work} | {ours * 1000:,.2f} ms | {theirs * 1000:,.2f} ms | {theirs / ours:.1f} |")
    for work, location in [("fitted.json", out / "latest" / "fitted.json"), ("an output", out)]:
        print(f"| start Python, import and load {work} | {start_up(location) * 1000:,.0f} ms | | |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(arguments.bench, arguments.data, Path(folder) / "out")
