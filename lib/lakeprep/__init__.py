"""Raw tables to a validated, leak-free, ML-ready Delta table from one YAML recipe."""

from importlib import import_module
from typing import Any

# Imported lazily, so that serving and Spark's workers import only what they need.
_EXPORT_MODULES = {
    "run": "commands.run",
    "Result": "commands.run",
    "plan": "commands.plan",
    "apply": "commands.apply",
    "featurize": "commands.featurize",
    "profile": "commands.profile",
    "init": "commands.init",
    "evaluate": "commands.evaluate",
    "history": "commands.maintenance",
    "read": "commands.maintenance",
    "rollback": "commands.maintenance",
    "validate": "commands.maintenance",
    "clean": "commands.maintenance",
    "sail": "session",
    "load": "commands.load",
    "iter_batches": "commands.batches",
    "Fitted": "fitted.model",
    "Recipe": "recipe.schema",
    "read_recipe": "recipe.reader",
    "LakeprepError": "errors",
    "RecipeError": "errors",
    "DataError": "errors",
    "ValidationFailed": "errors",
}
__all__ = list(_EXPORT_MODULES)
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name == "mlflow":
        return import_module("lakeprep.mlflow")
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'lakeprep' has no attribute {name!r}")
    return getattr(import_module(f"lakeprep.{_EXPORT_MODULES[name]}"), name)
