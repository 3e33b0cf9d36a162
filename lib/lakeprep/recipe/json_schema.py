"""The recipe's JSON Schema, for editors. `python -m lakeprep.recipe.json_schema` prints it.

pydantic describes validator output. An editor validates input, so the shorthand forms are added.
"""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from lakeprep.recipe.schema import Recipe
from lakeprep.recipe.steps import Preset
from lakeprep.steps import STEPS

Schema = dict[str, Any]

# An editor's YAML parser converts 010 and no to a number and a boolean; `parse_yaml` keeps them as strings.
_TEXT: Schema = {"type": ["string", "number", "boolean"]}
_PLACEHOLDER: Schema = {"type": "string", "pattern": r"\$\{(env:)?[\w.-]+\}"}
_TEXTS: Schema = {"anyOf": [{"items": _TEXT, "type": "array"}, _TEXT]}
_SHARED_DEFINITIONS = {"Text": _TEXT, "Texts": _TEXTS, "Placeholder": _PLACEHOLDER}
_CUSTOM_STEP_PATTERN = r"^[\w.]+:\w+$"


def _is_shorthand(validator: Any, value: Any) -> bool:
    """Return whether `validator` converts `value` to another type."""
    try:
        return type(validator(value)) is not type(value)
    except (ValueError, TypeError):
        return False


class _InputSchemaGenerator(GenerateJsonSchema):
    def function_before_schema(self, schema: Any) -> Schema:
        inner = super().function_before_schema(schema)
        match schema["schema"]["type"]:
            case "str":
                return dict(_TEXT)
            case "list":  # a scalar is coerced to a list
                return {"anyOf": [inner, _TEXT]}
            case "dict":  # a join's `by`
                return {"anyOf": [inner, _TEXT, {"type": "array", "items": {"anyOf": [inner, _TEXT]}}]}
            case "datetime":
                return {"type": "string"}
        return inner

    def model_schema(self, schema: Any) -> Schema:
        result, model = super().model_schema(schema), schema["cls"]
        for name in (name for name, field in model.model_fields.items() if field.exclude):
            del result["properties"][name]  # settable only from Python
        validators = model.__pydantic_decorators__.model_validators.values()
        converters = [validator.func for validator in validators if validator.info.mode == "before"]
        examples = {"string": "7 days", "array": ["a"], "boolean": True}
        if shorthand_types := [
            kind for kind, value in examples.items() if any(_is_shorthand(x, value) for x in converters)
        ]:
            result["type"] = ["object", *shorthand_types]  # object keywords do not constrain other types
        return result

    def bool_schema(self, schema: Any) -> Schema:
        return {"anyOf": [super().bool_schema(schema), _PLACEHOLDER]}

    def int_schema(self, schema: Any) -> Schema:
        return {"anyOf": [super().int_schema(schema), _PLACEHOLDER]}

    def float_schema(self, schema: Any) -> Schema:
        return {"anyOf": [super().float_schema(schema), _PLACEHOLDER]}

    def literal_schema(self, schema: Any) -> Schema:
        return {"anyOf": [{"enum": schema["expected"]}, _PLACEHOLDER]}

    def default_schema(self, schema: Any) -> Schema:
        result = super().default_schema(schema)
        if isinstance(result.get("default"), dict | list | None):
            result.pop("default", None)
        return result

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def build_json_schema() -> Schema:
    steps: dict[str, Any] = {**STEPS, "preset": Preset}
    models: list[Any] = [(model, "validation") for model in (Recipe, *steps.values())]
    references, combined = models_json_schema(models, schema_generator=_InputSchemaGenerator)
    definitions = combined["$defs"]
    options = {name: references[step, "validation"] for name, step in steps.items()}
    bare_names = [name for name, step in steps.items() if not any(x.is_required() for x in step.model_fields.values())]
    options |= {name: {"anyOf": [options[name], {"type": "null"}]} for name in bare_names}
    preset = definitions.pop("Preset")
    options["preset"] = {"anyOf": [preset["properties"]["kind"], preset | {"type": "object"}]}
    with_options = {
        "type": "object",
        "properties": options,
        "patternProperties": {_CUSTOM_STEP_PATTERN: {"type": ["object", "null"]}},
        "additionalProperties": False,
        "minProperties": 1,
        "maxProperties": 1,
    }
    definitions["Aggregate"]["properties"]["window"]["anyOf"].append({"type": "array", "items": {"type": "string"}})
    recipe = definitions.pop("Recipe")
    properties = recipe["properties"]
    custom_name = {"type": "string", "pattern": _CUSTOM_STEP_PATTERN}
    properties["steps"]["items"] = {"anyOf": [{"enum": bare_names}, custom_name, with_options]}
    for name in properties.keys() - {*recipe["required"], "target", "key"}:
        properties[name] = {"anyOf": [properties[name], {"type": "null"}]}  # an empty section
    root = {"$schema": _InputSchemaGenerator.schema_dialect, **recipe, "title": "lakeprep recipe"}
    return _insert_references(root) | {"$defs": _insert_references(definitions) | _SHARED_DEFINITIONS}


def _insert_references(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_insert_references, node))
    if not isinstance(node, dict):
        return node
    references = ({"$ref": f"#/$defs/{name}"} for name, value in _SHARED_DEFINITIONS.items() if value == node)
    return next(references, None) or {name: _insert_references(value) for name, value in node.items()}


if __name__ == "__main__":
    print(json.dumps(build_json_schema(), indent=1))
