"""The recipe's `steps`: built-in steps, presets and custom steps."""

from collections.abc import Iterator
from importlib import import_module
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, PlainSerializer, model_validator

from lakeprep.core.options import Options
from lakeprep.errors import suggest_name
from lakeprep.steps import STEPS, Step
from lakeprep.steps.presets import PRESETS


class Preset(Options):
    kind: Literal["numeric", "categorical", "trees"]

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        return {"kind": data} if isinstance(data, str) else data


def _resolve_step_class(name: str) -> type[Step] | type[Preset]:
    if ":" not in name:
        built_ins: dict[str, type[Step] | type[Preset]] = {**STEPS, "preset": Preset}
        if name not in built_ins:
            raise ValueError(f'there is no step "{name}". {suggest_name(name, built_ins)}')
        return built_ins[name]
    module, _, attribute = name.partition(":")
    try:
        step_class = getattr(import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise ValueError(f'"{name}" cannot be imported ({error}). Add its directory to PYTHONPATH') from None
    if not (isinstance(step_class, type) and issubclass(step_class, Step)):
        raise ValueError(f'"{name}" is not a subclass of lakeprep.steps.Step')
    return step_class


def parse_step(entry: Any) -> Step | Preset:
    if isinstance(entry, Step | Preset):
        return entry
    if isinstance(entry, str):
        entry = {entry: None}
    if not isinstance(entry, dict) or len(entry) != 1:
        raise ValueError("a step is one name with its options, as in `- scale: {method: minmax}`. Check the indents")
    ((name, options),) = entry.items()
    return _resolve_step_class(name).model_validate({} if options is None else options)


def _serialize_step(step: Step | Preset) -> dict[str, Any]:
    if isinstance(step, Preset):
        return {"preset": step.kind}
    step_class = type(step)
    name = step.name if STEPS.get(step.name) is step_class else f"{step_class.__module__}:{step_class.__name__}"
    return {name: step.model_dump(mode="json", by_alias=True, exclude_unset=True)}


StepEntry = Annotated[Any, BeforeValidator(parse_step), PlainSerializer(_serialize_step)]


def expand_steps(entries: list[Step | Preset]) -> Iterator[tuple[str, Step]]:
    """Yield (label, step) pairs with presets expanded. The label is the step's path in the recipe."""
    for index, entry in enumerate(entries):
        if isinstance(entry, Preset):
            for ((name, options),) in (preset_step.items() for preset_step in PRESETS[entry.kind]):
                yield f"steps[{index}] (preset {entry.kind}: {name})", STEPS[name](**options)
        else:
            yield f"steps[{index}] ({entry.name})", entry
