"""Recipe generation for files with sentinels, ambiguous null tokens, times of day and invalid values."""

from datetime import time

import numpy as np
import pandas as pd
import pytest
import yaml

import lakeprep
from helpers.recipes import get_step_columns
from lakeprep.commands.init.sentinels import find_sentinels
from lakeprep.stats.distribution import Distribution

pytestmark = pytest.mark.engine_independent
RNG = np.random.default_rng(0)


@pytest.fixture
def init_and_run(spark, tmp_path):
    """A function that returns the generated recipe's text and the result of running it unedited."""

    def run_generated_recipe(rows, preset="numeric"):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        text = lakeprep.init(tmp_path / "rows.csv", "y", spark, preset=preset)
        (tmp_path / "recipe.yaml").write_text(text + "report: false\n")
        return text, lakeprep.run(tmp_path / "recipe.yaml", spark)

    return run_generated_recipe


@pytest.mark.parametrize(
    ("values", "extra", "expected"),
    [
        (RNG.normal(1000, 200, 500).round(), [-200] * 9, (-200,)),
        (RNG.normal(5, 8, 500).round(1), [-777] * 4, (-777,)),
        (RNG.integers(18, 90, 500), [998, 999, 999], (998, 999)),
        (RNG.integers(18, 90, 500), [-999, 9999], (-999, 9999)),
        (RNG.integers(0, 900, 500), [-1] * 40, (-1,)),
        (RNG.normal(20, 5, 500), [999.9] * 3, (999.9,)),
        (RNG.integers(0, 2, 500), [-99] * 3, (-99,)),
        (RNG.integers(-1, 9, 500), [], None),
        (RNG.integers(0, 100, 500), [], None),
        (RNG.lognormal(3, 2, 5_000).round(), [], None),
        (RNG.integers(100, 200, 500), [0] * 100, None),
        (RNG.normal(200, 80, 500).clip(max=300).round(), [], None),
        (RNG.choice([12, 24, 360], 500), [], None),
    ],
)
def test_find_sentinels_detects_codes_from_distribution(values, extra, expected):
    sentinels = find_sentinels(Distribution.from_values(np.array([*values, *extra], float), 25_000))
    assert (sentinels and sentinels.values) == expected


def test_sentinel_is_missing_in_features_and_target_before_correlations(init_and_run):
    rows = pd.DataFrame(np.random.default_rng(1).uniform(5, 25, (60, 3)).round(1), columns=["a", "b", "y"])
    rows[:8] = -450
    text, result = init_and_run(rows)
    assert get_step_columns(text)["valid_range"] == ["a", "b"]
    assert {"a", "b"} <= set(result.fitted.features)
    assert result.summary["rows"]["set_aside"] == {'the target "y" is missing': 8}


@pytest.mark.parametrize(
    ("grade_token", "number_token", "expected"), [("", "1", None), ("Good", "", None), ("Good", "NA", ["NA"])]
)
def test_na_is_category_if_file_has_another_null_token(init_and_run, grade_token, number_token, expected):
    grades = [grade_token, *["NA", "Fair", "Good", "Good"] * 10]
    areas = [number_token, *map(str, range(40))]
    text, _ = init_and_run(pd.DataFrame({"grade": grades, "area": areas, "y": np.sin(np.arange(41))}))
    assert yaml.safe_load(text)["sources"]["rows"].get("null_values") == expected


@pytest.mark.parametrize("has_classes", [False, True])
@pytest.mark.parametrize(("preset", "expected"), [("categorical", ["exact"]), ("trees", ["noisy", "exact"])])
def test_only_categorical_preset_drops_weaker_correlated_column(init_and_run, has_classes, preset, expected):
    rng = np.random.default_rng(2)
    signal = rng.normal(size=600)
    target = signal + rng.normal(0, 0.7, 600)
    rows = pd.DataFrame({"noisy": signal + rng.normal(0, 0.28, 600), "exact": signal})
    _, result = init_and_run(rows.assign(y=pd.cut(target, 3, labels=list("bac")) if has_classes else target), preset)
    assert result.fitted.features == expected


def test_features_are_kept_if_every_one_looks_like_a_leak(init_and_run):
    noise = np.random.default_rng(3).normal(size=(3, 40))
    target = 10 * noise[0]
    text, result = init_and_run(pd.DataFrame({"a": target + 1.5 * noise[1], "b": target + noise[2] / 3, "y": target}))
    assert ("may leak it" in text, result.fitted.features) == (True, ["a", "b"])


def test_strong_predictor_of_numeric_target_is_kept_and_its_copy_is_dropped(init_and_run):
    rng = np.random.default_rng(4)
    size, other = rng.normal(size=(2, 500))
    target = size + rng.normal(0, 0.25, 500)
    text, _ = init_and_run(pd.DataFrame({"size": size, "other": other, "tax": np.exp(target), "y": target}))
    assert (get_step_columns(text)["drop"], 'may leak it: "size"' in text) == (["tax"], True)


def test_dropped_column_rejects_no_row(init_and_run):
    doors = ["14B", "7A", *["-"] * 20, *map(str, range(18))]
    text, result = init_and_run(pd.DataFrame({"door": doors, "x": np.cos(np.arange(40)), "y": np.arange(40) % 7}))
    assert (get_step_columns(text)["drop"], result.summary["rows"]["published"]) == (["door"], 40)
    assert "max_misfits" not in text


def test_time_of_day_becomes_numeric_feature_in_serving(init_and_run):
    times = [f"{number % 24}:{number:02}" for number in range(59)] + ["2:30 PM"]
    _, result = init_and_run(pd.DataFrame({"clock": times, "y": np.sin(np.arange(60))}))
    low, middle, high = (result.fitted.transform({"clock": x})["clock"] for x in ("6:00", time(9), "12:00 pm"))
    assert low < middle == pytest.approx((low + high) / 2)


def test_dotted_codes_named_like_an_id_are_text(init_and_run):
    text, _ = init_and_run(pd.DataFrame({"item_code": [f"4.{n}" for n in range(1, 41)], "y": np.arange(40) % 7}))
    assert yaml.safe_load(text)["key"] == ["item_code"]
