"""Recipe generation. Step selection is tested without a JVM; complete recipes run on Spark."""

import numpy as np
import pandas as pd
import pytest
import yaml

import lakeprep
from helpers.commands import run_command
from helpers.recipes import get_step_columns, is_valid_recipe
from helpers.steps import build_numpy_statistics, convert_to_table, fit_steps, infer_formats
from lakeprep.commands.init.read_options import InferredOptions
from lakeprep.commands.init.recipe_writer import format_recipe
from lakeprep.commands.init.source_profile import SourceRows, profile_source
from lakeprep.commands.init.text_values import find_null_tokens, infer_text_types
from lakeprep.recipe.reader import parse_yaml
from lakeprep.recipe.secrets import Secrets
from lakeprep.recipe.sources import Source


def build_source_rows(dataframe):
    rows = convert_to_table(dataframe)
    inputs = infer_formats(rows)
    statistics = build_numpy_statistics(rows, inputs, 2)

    def count_distinct(names):
        return len(dataframe[names].drop_duplicates())

    return SourceRows(inputs, len(rows), statistics, count_distinct, lambda x: dataframe[x].is_unique, lambda *_: {})


def generate_recipe(dataframe, target=None, preset="numeric", source=None):
    rows, source = build_source_rows(dataframe), Source.model_validate(source or "/data/orders.csv")
    secrets = Secrets({}, filter(None, [source.jdbc]))
    inferred = InferredOptions(source)
    inferred.add_null_tokens(find_null_tokens(rows))
    for name, column_format in rows.inputs.items():
        inferred.add_type(name, column_format.type, "")
    return format_recipe(inferred, profile_source(rows, target, []), preset, secrets)


def build_orders(row_count=600):
    rng, ids = np.random.default_rng(0), np.arange(row_count)
    amount = rng.lognormal(size=row_count)
    return pd.DataFrame(
        {
            "email": [f"p{index}@example.org" for index in ids],
            "order_id": ids + 1000,
            "shop_id": rng.integers(0, 50, row_count),
            "amount": amount,
            "cents": amount * 100,
            "age": np.where(ids % 10, rng.integers(18, 90, row_count), -999),
            "currency": "EUR",
            "coupon": np.where(ids % 5, np.nan, rng.random(row_count)),
            "channel": rng.choice(["web", "app", "?"], row_count),
            "product": rng.integers(0, 80, row_count).astype(str).astype(object) + "x",
            "late": rng.choice(["never", "once"], row_count, p=[0.95, 0.05]),
        }
    )


def test_init_selects_steps_per_column_and_comments_reasons():
    text = generate_recipe(build_orders(), "late")
    recipe = yaml.safe_load(text)
    assert (recipe["key"], recipe["split"]["stratify"]) == (["order_id"], ["late"])
    assert recipe["sources"]["orders"]["null_values"] == ["?"]
    assert get_step_columns(text) == {
        "drop": ["email", "cents", "currency"],
        "valid_range": ["age"],
        "flag_missing": ["age"],
        "one_hot": ["channel"],
        "target_encode": ["shop_id", "product"],
    }
    for reason in ("email addresses", "correlation 1.000 with amount", "# constant", 'predicts the target: "coupon"'):
        assert reason in text
    assert (is_valid_recipe(text), "example.org" in text) == (True, False)
    assert "80.0% missing" in generate_recipe(build_orders())
    assert get_step_columns(generate_recipe(build_orders()))["frequency"] == ["shop_id", "product"]
    assert "product" in get_step_columns(generate_recipe(build_orders(), "late", "trees"))["ordinal"]


def test_init_infers_no_key_from_id_with_one_duplicate():
    dataframe = build_orders().assign(order_id=[1001, *range(1001, 1600)])
    assert "key" not in yaml.safe_load(generate_recipe(dataframe))


@pytest.mark.parametrize("preset", ["numeric", "trees", "categorical"])
@pytest.mark.parametrize("seed", range(3))
def test_recipe_round_trips_and_fits_with_special_column_names(seed, preset):
    names = ["no", "010", "null", "a: b", "#x", "it's", '"q"', "a\nkey: [x]", "- x", "numeric", "<<", "1e3"]
    names += ["~", "*a", "é\u2028ü", "a\\b", "[x]", " pad", "2024-01-01", "split", "\x07", "\U0001f600"]
    dataframe = build_orders()
    dataframe.columns = np.random.default_rng(seed).permutation(names)[: dataframe.shape[1]].tolist()
    text = generate_recipe(dataframe, dataframe.columns[-1], preset)
    for recipe in (yaml.safe_load(text), parse_yaml(text.encode(), "generated")):
        assert (list(recipe["sources"]["orders"]["types"]), recipe["target"]) == (
            list(dataframe),
            dataframe.columns[-1],
        )
    steps = text[text.index("\nsteps:") + 7 : text.index("\noutput:")]
    fitted_steps = fit_steps(dataframe, steps, dataframe.columns[-1], recipe.get("key", ()))
    assert not fitted_steps.transform(dataframe).isna().any(axis=None)


def test_find_null_tokens_reports_possible_categories_as_ambiguous():
    rows = pd.DataFrame({"region": ["NA", "EU", "APAC"], "sign": ["-", "+", "N/A"], "garage": ["None", "NA", "big"]})
    tokens = find_null_tokens(build_source_rows(rows))
    assert (tokens.missing, sorted(tokens.ambiguous)) == ({"N/A": ["sign"]}, ["-", "NA", "None"])
    rows = pd.DataFrame({"garage": ["NA", "big"]})
    assert find_null_tokens(build_source_rows(rows)).missing == {"NA": ["garage"]}


def test_infer_text_types_requires_type_to_parse_every_value():
    columns = {
        "count": ["1", "?", None],
        "price": ["1.5", "2", "3"],
        "day": ["2024-01-31", "2024-02-01", ""],
        "zip": ["01234", "99999", "12345"],
        "mixed": ["1", "2", "three"],
        "european": ["31/01/2024", "01/02/2024", None],
    }
    assert infer_text_types(columns) == {"count": "integer", "price": "number", "day": "date"}


def test_init_omits_holdout_splits_with_few_distinct_rows():
    dataframe = pd.DataFrame({"flag": [True, False] * 200, "y": np.arange(400.0)})
    assert yaml.safe_load(generate_recipe(dataframe, "y"))["split"] == {"fractions": {"train": 1}}


def test_init_redacts_jdbc_passwords():
    jdbc = {"url": "jdbc:postgresql://db/shop?password=first-secret", "table": "t", "password": "second-secret"}
    text = generate_recipe(build_orders(), source={"jdbc": jdbc})
    assert ("-secret" in text, "${env:DATABASE_PASSWORD}" in text) == (False, True)


@pytest.mark.spark_only
def test_init_infers_types_of_text_table_and_recipe_runs_unedited(spark, tmp_path, capsys):
    dataframe = build_orders().assign(day=pd.date_range("2024-01-01", periods=600).date).astype(str)
    dataframe.assign(tags=[[1]] * 600).to_parquet(tmp_path / "my orders.parquet")
    exit_code, text = run_command(capsys, "init", tmp_path / "my orders.parquet", "--target", "late")
    (tmp_path / "recipe.yaml").write_text(text)
    assert (exit_code, yaml.safe_load(text)["sources"]["my_orders"]["types"]["day"]) == (0, "date")
    result = lakeprep.run(tmp_path / "recipe.yaml", spark)
    assert result.summary["rows"]["published"] == 600
    assert {"amount", "age_missing", "day_month_sin", "channel_web"} <= set(result.fitted.features)


@pytest.mark.engine_independent
def test_recipe_runs_on_table_too_small_to_split(spark, shared_data, tmp_path):
    text = lakeprep.init(shared_data / "csv-spectrum/csvs/newlines.csv", spark=spark)
    (tmp_path / "recipe.yaml").write_text(text + "report: false\n")
    assert lakeprep.run(tmp_path / "recipe.yaml", spark).summary["splits"]["train"]["rows"] == 3


@pytest.mark.extended
def test_init_sets_null_values_and_max_misfits_for_invalid_values(spark, tmp_path):
    ages = ["unknown"] * 8 + ["about 40"] * 5 + [str(number % 60) for number in range(187)]
    pd.DataFrame({"age": ages, "x": np.arange(200) % 7}).to_csv(tmp_path / "a.csv", index=False)
    source = yaml.safe_load(lakeprep.init(tmp_path / "a.csv", spark=spark))["sources"]["a"]
    assert (source["null_values"], source["max_misfits"], source["types"]["age"]) == (["unknown"], 0.03, "integer")
