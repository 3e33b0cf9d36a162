"""Tests drift baselines and the comparison of rows with them."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable
from scipy.stats import entropy

import lakeprep
from helpers.commands import run_command
from helpers.steps import build_numpy_statistics, convert_to_table, fit_steps, infer_formats
from lakeprep.analysis.drift import DriftMonitor
from lakeprep.columns import Column
from lakeprep.fitted.state import State
from lakeprep.recipe.drift import DriftLimits


def build_people(seed, row_count=2000, shift=0.0, cities=("Oslo", "Lima", "O'Hara"), missing_fraction=0.05):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": np.where(rng.random(row_count) < missing_fraction, np.nan, rng.normal(shift, size=row_count)),
            "city": rng.choice(cities, row_count),
            "member": rng.random(row_count) < 0.3,
        }
    )


def compute_results(monitor, rows, partition_count):
    results = build_numpy_statistics(rows, infer_formats(rows), partition_count)([], monitor.requests)
    return dict(zip(monitor.requests, results, strict=True))


def measure_drift(rows, previous=None, steps="[]", partition_count=3, **limits):
    """Return the state with a baseline of `rows`, and the drift from the `previous` state."""
    rows, state = convert_to_table(rows), fit_steps(rows, steps).fitted.state
    columns = [Column(name, column_format.type) for name, column_format in state.inputs.items()]
    monitor = DriftMonitor(columns, previous, DriftLimits(**limits))
    results = compute_results(monitor, rows, partition_count)
    fitted_json = lakeprep.Fitted(monitor.add_baseline(state, results)).to_json()
    return State.from_json(fitted_json), monitor.measure_drift(state, results)


def index_drift_columns(drift):
    return {column.column: column for column in drift.columns}


def compute_psi(baseline, current):
    return entropy(baseline, current) + entropy(current, baseline)


def test_psi_equals_symmetric_kl_divergence_over_deciles_and_missing_bin():
    old, new = build_people(0), build_people(1, shift=0.6, missing_fraction=0.2)
    columns = index_drift_columns(measure_drift(new, measure_drift(old)[0])[1])
    edges = [-np.inf, *np.nanquantile(old.income, np.arange(1, 10) / 10, method="inverted_cdf"), np.inf]
    counts = [pd.cut(x.income, edges).value_counts(dropna=False, sort=False) for x in (old, new)]
    assert (columns["income"].psi, columns["income"].reading) == (pytest.approx(compute_psi(*counts)), "large")
    assert columns["income"].missing_now == new.income.isna().mean()
    counts = [rows.city.value_counts().sort_index() for rows in (old, new)]
    assert (columns["city"].psi, columns["city"].reading) == (pytest.approx(compute_psi(*counts)), "stable")


@pytest.mark.parametrize("seed", range(4))
def test_psi_is_zero_for_identical_rows(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"many": rng.lognormal(size=60_000), "few": rng.poisson(seed / 2, 60_000)})
    rows = rows.assign(tag=rng.integers(0, 700, 60_000).astype(str), mostly=rows.many * (rows.few > 2))
    _, drift = measure_drift(rows, measure_drift(rows, partition_count=1)[0], partition_count=5)
    assert [column.psi for column in drift.columns] == [0, 0, 0, 0]
    assert index_drift_columns(drift)["tag"].unseen is None  # too many levels to list


@pytest.mark.parametrize("new_value", [-1.0, 1.0])
def test_drift_detects_constant_shifted_in_either_direction(new_value):
    _, drift = measure_drift({"x": [new_value] * 50}, measure_drift({"x": [0.0] * 50})[0])
    assert [(x.label, x.now) for x in drift.columns[0].bins if x.now] == [("over 0" if new_value > 0 else "under 0", 1)]


def test_limit_error_names_every_column_that_exceeds_a_limit():
    previous, _ = measure_drift(build_people(0))
    new = build_people(1, cities=("Oslo", "Lima", "O'Hara", "Bonn"), missing_fraction=0.3)
    _, drift = measure_drift(new, previous, max_unseen=0.1, max_missing_change=0.1)
    city = index_drift_columns(drift)["city"]
    assert (city.unseen, city.unseen_values) == ((new.city == "Bonn").mean(), ["Bonn"])
    with pytest.raises(lakeprep.DataError, match=r'(?s)"city" has unseen.*"Bonn".*"income" went from 5'):
        drift.require_within_limits()
    assert measure_drift(new, previous, max_psi=0.2, exclude=["city", "income"])[1].breaches == []
    with pytest.raises(lakeprep.RecipeError, match='Did you mean "city"'):
        measure_drift(new, previous, exclude=["cty"])
    json.dumps(asdict(drift), allow_nan=False)


def test_high_psi_is_inconclusive_for_small_sample():
    income = index_drift_columns(measure_drift(build_people(1, 15), measure_drift(build_people(0))[0])[1])["income"]
    assert (income.psi > 0.25, income.reading) == (True, "too few rows to tell")


def test_drift_lists_new_and_retyped_inputs_and_omits_dropped_inputs():
    previous = measure_drift(build_people(0))[0]
    state, drift = measure_drift(build_people(1).assign(city=1.5, age=3), previous, "[drop: {columns: [member]}]")
    assert (list(index_drift_columns(drift)), drift.not_compared) == (["income"], ["city", "age"])
    assert list(state.baseline) == ["income", "city", "age"]


def test_baseline_omits_personal_values_and_limits_level_count():
    ids = np.arange(3000)
    rows = {
        "contact": [f"ann{x % 3}@example.org" for x in ids],
        "surname": [f"Name{x % 40}" for x in ids],
        "phone": 4_790_000_000 + ids % 50,
        **{f"tag{i}": [f"t{x % 900}" for x in ids] for i in range(60)},
    }
    baseline = measure_drift(rows)[0].baseline
    assert [(x.edges, x.levels) for x in list(baseline.values())[:3]] == [(None, None)] * 3
    assert 15_000 < sum(len(histogram.levels or ()) for histogram in baseline.values()) <= 20_000


def test_drift_compares_missing_fraction_for_text_without_levels():
    rows = pd.DataFrame({"email": [f"p{index}@example.com" for index in range(100)]})
    previous, _ = measure_drift(rows)
    (column,) = measure_drift(rows.mask(rows < "p2"), previous)[1].columns
    assert (column.missing_now, column.unseen_values) == (0.12, [])


def test_baseline_omits_values_of_hidden_column():
    rows, state = convert_to_table(build_people(0)), fit_steps(build_people(0), "[]").fitted.state
    monitor = DriftMonitor([Column("city", "text")], None)
    results = compute_results(monitor, rows, 1)
    assert "Oslo" not in monitor.add_baseline(state, results, frozenset({"city"})).model_dump_json()


def test_drift_is_none_for_state_without_baseline():
    fitted_json = fit_steps(build_people(0), "[impute]").fitted.to_json()
    assert "baseline" not in fitted_json
    assert measure_drift(build_people(1), State.from_json(fitted_json))[1] is None


@pytest.mark.extended
def test_apply_fails_before_writing_when_drift_exceeds_limit(spark, tmp_path, capsys):
    previous, _ = measure_drift(build_people(0), steps="[impute]")
    new = build_people(1, shift=1, cities=("Oslo", "Bonn"))
    (tmp_path / "fitted.json").write_text(lakeprep.Fitted(previous).to_json())
    new.to_parquet(tmp_path / "new.parquet")
    arguments = ["apply", tmp_path / "fitted.json", tmp_path / "new.parquet", tmp_path / "out", "--max-psi", 0.2]
    exit_code, output = run_command(capsys, *arguments)
    assert (exit_code, '"income" has a PSI' in output) == (3, True)
    assert not DeltaTable.is_deltatable(str(tmp_path / "out"))
    exit_code, output = run_command(capsys, *arguments, "--drift-exclude=city", "--drift-exclude=income", "--json")
    assert (exit_code, json.loads(output)["drift"]) == (0, asdict(measure_drift(new, previous)[1]))
    with pytest.raises(lakeprep.RecipeError, match="no baseline"):
        lakeprep.apply(fit_steps(new, "[]").fitted, new, tmp_path / "out", spark, drift={"max_psi": 0.2})
