"""The base model of recipe options, with validation errors worded for recipe authors."""

import re
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from lakeprep.errors import suggest_name


def coerce_to_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _coerce_to_text(value: Any) -> Any:
    return str(value) if isinstance(value, bool | int | float) or hasattr(value, "__fspath__") else value


class ColumnName(str):
    """A recipe string that names a column, so that a source can adopt its letter case."""

    __slots__ = ()


def _require_time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f'"{name}" is not a time zone. Use a name such as Europe/London') from None
    return name


TimeZone = Annotated[str, AfterValidator(_require_time_zone)]
Text = Annotated[str, BeforeValidator(_coerce_to_text)]
Texts = Annotated[list[Text], BeforeValidator(lambda value: coerce_to_list(_coerce_to_text(value)))]
Name = Annotated[Text, AfterValidator(lambda name: ColumnName(name))]
Names = Annotated[list[Name], BeforeValidator(coerce_to_list), AfterValidator(lambda x: list(dict.fromkeys(x)))]


class Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, arbitrary_types_allowed=True, hide_input_in_errors=True
    )

    @model_validator(mode="wrap")
    @classmethod
    def _explain_errors(cls, data: Any, handler: Any) -> Any:
        try:
            return handler(data)
        except ValidationError as error:
            option_names = [field.alias or name for name, field in cls.model_fields.items()]
            errors = [(details["loc"], _format_error(details, option_names)) for details in error.errors()]
            raise build_validation_error(errors) from None


def build_validation_error(errors: list[tuple[tuple[Any, ...], str]]) -> ValidationError:
    """Combine `errors`, which are pairs of a location within the validated value and a message."""
    details = [
        InitErrorDetails(type=PydanticCustomError("explained", "{text}", {"text": text}), loc=location, input=None)
        for location, text in errors
    ]
    return ValidationError.from_exception_data("recipe", details)


def _format_error(error: ErrorDetails, option_names: list[str]) -> str:
    match error["type"]:
        case "explained":
            return error["msg"]
        case "extra_forbidden":
            return f"there is no such option. {suggest_name(str(error['loc'][-1]), option_names)}"
        case "missing":
            return "this is required."
        case "literal_error":
            choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
            return f'"{error["input"]}" is not a choice. {suggest_name(str(error["input"]), choices)}'
        case "model_type" | "dict_type":
            return "expected names with values, such as {name: value}."
        case "string_type" if error["input"] is None:
            return "this is empty. Give it a value, or remove it."
    text = re.sub(r"^Value error, ", "", error["msg"]).replace("Input should be", "expected")
    return text if text.endswith(("?", ".")) else text + "."
