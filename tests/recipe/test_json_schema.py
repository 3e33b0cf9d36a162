"""The recipe's JSON Schema, as an editor uses it."""

import pydantic
import pytest
from jsonschema import Draft202012Validator

import lakeprep
from helpers.paths import CONF
from helpers.recipes import RECIPE_SCHEMA, is_valid_recipe
from lakeprep.recipe.json_schema import build_json_schema
from lakeprep.recipe.reader import parse_yaml

RECIPE_PREFIX = "sources: {a: a.csv, b: [b.csv, c.csv]}\noutput: out\n"


def test_committed_schema_equals_generated_schema():
    Draft202012Validator.check_schema(RECIPE_SCHEMA)
    if f"pydantic=={pydantic.VERSION}" not in (CONF.parent / "constraints.txt").read_text():
        pytest.skip("the generated schema depends on the pydantic version, which differs from constraints.txt")
    assert build_json_schema() == RECIPE_SCHEMA, "Run: python -m lakeprep.recipe.json_schema > conf/recipe.schema.json"


@pytest.mark.parametrize("path", sorted(CONF.glob("*.yaml")), ids=lambda path: path.name)
def test_schema_accepts_example_recipes(path):
    assert is_valid_recipe(path.read_text())


@pytest.mark.parametrize(
    "section",
    [
        "steps:",
        "steps: [impute, {scale: }, {preset: trees}, {preset: {kind: numeric}}]",
        "steps: [{drop: {columns: zip}}, {one_hot: {columns: [2024, no], exclude: x}}]",
        "steps: [{impute: {value: 0}}, {cap: {lower: '${low}'}}, {scale: {method: '${how}'}}]",
        "key: id\ntarget: 2024\nexpectations: suite.json\nreport: false",
        "joins: [{source: b, by: id}, {source: b, by: [id, {left: right}]}, {source: b, by: {left: right}}]",
        "target: label\nbalance: smote\ndrift: {max_psi: 0.2, exclude: day}\nreport: {imputation: true}",
        "split: {stratify: label}",
        "split: {stratify: [label, {column: x, edges: [1, 2]}]}",
        "split: {method: time, column: day, cutoffs: {test: 2024-07-01}, gap: 7 days}",
    ],
)
def test_schema_and_reader_accept_shorthands(section):
    lakeprep.read_recipe(parse_yaml(RECIPE_PREFIX + section, "recipe"), {"low": 0.1, "how": "robust"})
    assert is_valid_recipe(RECIPE_PREFIX + section)


@pytest.mark.parametrize(
    "section",
    [
        "stpes: []",
        "drift: {max_spi: 0.2}",
        "report: {imputaton: true}",
        "steps: [imptue]",
        "steps: [drop]",
        "steps: [{scale: {metod: minmax}}]",
        "steps: [{scale: {method: minmx}}]",
        "steps: [{preset: tres}]",
        "steps: [{scale: {}, method: minmax}]",
        "steps: [{drop_sparse: {max_missing: 30}}]",
        "split: {stratify: [{colum: x}]}",
        "joins: [{source: b}]",
    ],
)
def test_schema_and_reader_reject_invalid_options(section):
    with pytest.raises(lakeprep.RecipeError):
        lakeprep.read_recipe(parse_yaml(RECIPE_PREFIX + section, "recipe"))
    assert not is_valid_recipe(RECIPE_PREFIX + section)
