"""Time the neighbour methods against peers, process start included: neighbors.py [CASE ...] [--cap TIMES].

Both sides read the same Parquet files and write their result. `accuracy` needs no Spark.
"""

import argparse
import json
import math
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from main_job import time_command

COLUMNS = [f"x{index}" for index in range(20)]
# Row count and recipe options per case.
CASES: dict[str, tuple[int, dict[str, Any]]] = {
    "lof": (1_000_000, {"steps": [{"outliers": {"method": "lof"}}]}),
    "impute": (200_000, {"steps": [{"impute": {"strategy": "knn"}}]}),
    "smote": (5_000_000, {"balance": "smote"}),
}


def write_rows(directory: Path, row_count: int, missing_fraction: float) -> None:
    random = np.random.default_rng(0)
    directory.mkdir()
    for ids in np.array_split(np.arange(row_count), 10):
        label = (random.random(len(ids)) < 0.05).astype("int32")
        values = random.normal(size=(len(ids), len(COLUMNS))) + label[:, None] / 2
        values[random.random(values.shape) < missing_fraction] = np.nan
        pd.DataFrame(values, columns=COLUMNS).assign(id=ids, label=label).to_parquet(directory / f"{ids[0]}.parquet")


def run_peer(case: str, data: str, output_path: str) -> None:
    from imblearn.over_sampling import SMOTE
    from sklearn.impute import KNNImputer
    from sklearn.neighbors import LocalOutlierFactor

    rows = pd.read_parquet(data)
    if case == "lof":
        rows["score"] = -LocalOutlierFactor(n_jobs=-1).fit(rows[COLUMNS]).negative_outlier_factor_
    elif case == "impute":
        rows[COLUMNS] = KNNImputer().fit_transform(rows[COLUMNS])
    else:
        features, label = SMOTE(random_state=0).fit_resample(rows[COLUMNS], rows.label)
        rows = features.assign(label=label, id=rows.id)
    rows.to_parquet(output_path)


def time_lakeprep(case: str, row_count: int, directory: Path) -> float:
    write_rows(directory / str(row_count), row_count, 0.05 * (case == "impute"))
    recipe = {"sources": {"rows": str(row_count)}, "key": "id", "target": "label", "output": f"out{row_count}"}
    recipe |= {"split": {"fractions": {"train": 1}}, "report": False} | CASES[case][1]
    (directory / "recipe.yaml").write_text(json.dumps(recipe))
    return time_command([sys.executable, "-m", "lakeprep", "run", directory / "recipe.yaml"])


def compare_times(case: str, timeout_factor: float) -> None:
    row_count = CASES[case][0]
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        tenth_seconds = time_lakeprep(case, row_count // 10, directory)
        full_seconds = time_lakeprep(case, row_count, directory)
        print(f"{case}, {row_count:,} rows: lakeprep {full_seconds:.0f} s ({tenth_seconds:.0f} s for 10%)", flush=True)
        command = [sys.executable, __file__, "--peer", case, directory / str(row_count), directory / "peer"]
        timeout = timeout_factor * full_seconds
        peer_seconds = time_command(command, timeout)
        prefix, elapsed = ("over ", timeout) if peer_seconds == math.inf else ("", peer_seconds)
        print(f"  peer: {prefix}{elapsed:.0f} s, {prefix}{elapsed / full_seconds:.1f}x", flush=True)


def generate_outliers(row_count: int, column_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return points in clusters of different variance, and their kind: 0 inlier, 1 global, 2 local outlier."""
    random = np.random.default_rng(1)
    centers, scales = random.uniform(-10, 10, (12, column_count)), np.geomspace(0.1, 1.5, 12)
    cluster, kind = random.integers(12, size=row_count), random.choice(3, row_count, p=[0.996, 0.002, 0.002])
    offsets = random.normal(size=(row_count, column_count))
    local = offsets[kind == 2]
    offsets[kind == 2] = local / np.linalg.norm(local, axis=1, keepdims=True) * (column_count**0.5 + 2.5)
    points = centers[cluster] + offsets * scales[cluster, None]
    points[kind == 1] = random.uniform(-14, 14, (np.count_nonzero(kind == 1), column_count))
    return (points - points.mean(axis=0)) / points.std(axis=0), kind


def measure_accuracy() -> None:
    """Exact LOF on 20 columns is too slow, so that case has only the sampled AUC."""
    from sklearn.metrics import roc_auc_score
    from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

    from lakeprep.fitted.neighbors.scores import SCORERS
    from lakeprep.steps.neighbors import REFERENCE_ROWS, TREE_REFERENCE_ROWS

    for column_count, reference_count in ((5, TREE_REFERENCE_ROWS), (20, REFERENCE_ROWS)):
        points, kind = generate_outliers(500_000, column_count)  # in random order
        is_scored = (kind > 0) | (np.arange(len(kind)) % 50 == 0)
        exact = {"knn": NearestNeighbors(n_neighbors=6).fit(points).kneighbors(points[is_scored])[0].sum(axis=1)}
        if column_count == 5:
            exact["lof"] = -LocalOutlierFactor(n_jobs=-1).fit(points).negative_outlier_factor_[is_scored]
        for method, k in (("knn", 5), ("lof", 20)):
            scores = {"sampled": SCORERS[method](points[:reference_count], k).compute_scores(points[is_scored])}
            scores |= {"exact": exact[method]} if method in exact else {}
            for name, excluded_kind in (("all", -1), ("global", 2), ("local", 1)):
                is_included = kind[is_scored] != excluded_kind
                is_outlier = kind[is_scored][is_included] > 0
                aucs = (f"{x} {roc_auc_score(is_outlier, y[is_included]):.3f}" for x, y in scores.items())
                print(f"{column_count} columns, {method}, {name} outliers: AUC {', '.join(aucs)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*CASES, "accuracy"])
    parser.add_argument("--cap", type=float, default=5.2, help="timeout of a peer, as a multiple of lakeprep's time")
    parser.add_argument("--peer", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer:
        return run_peer(*options.peer)
    for case in options.cases:
        measure_accuracy() if case == "accuracy" else compare_times(case, options.cap)


if __name__ == "__main__":
    main()
