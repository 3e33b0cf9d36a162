"""Inspects and validates recipe text."""

import json

import yaml
from jsonschema import Draft202012Validator

from helpers.paths import CONF

RECIPE_SCHEMA = json.loads((CONF / "recipe.schema.json").read_text())


def get_step_columns(text):
    steps = (next(iter(step.items())) for step in yaml.safe_load(text)["steps"])
    return {name: options["columns"] for name, options in steps if name != "preset"}


def is_valid_recipe(text):
    editor_document = json.loads(json.dumps(yaml.safe_load(text), default=str))
    return Draft202012Validator(RECIPE_SCHEMA).is_valid(editor_document)
