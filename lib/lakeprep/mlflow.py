"""Stores a fitted recipe and a model as one MLflow pyfunc model."""

import io
import os
import pickle
import re
import tempfile
from collections.abc import Callable
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

import pandas as pd

from lakeprep.columns import ARITHMETIC, format_level
from lakeprep.core.paths import resolve_path
from lakeprep.errors import RecipeError, format_list, require_extra
from lakeprep.fitted.model import Fitted, from_json

_SERVING_PACKAGES = ("mlflow-skinny", "cloudpickle", "numpy", "pandas", "pyarrow", "pydantic", "scipy")
_SIGNATURE_TYPES = {str: "string", bool: "boolean", int: "long", float: "double"}


def log_model(
    result: Any, model: Any, name: str = "model", probabilities: bool = False, run_id: str | None = None, **options: Any
) -> Any:
    """Log `model` with its preprocessing, and return MLflow's `ModelInfo`.

    `result` is the run that `model` was trained on: its `Result`, its `Fitted`, or an output path with `run_id`. The
    logged model takes raw rows. It returns the original labels or units or, with `probabilities`, a column per class.
    `options`, such as `registered_model_name`, are passed to `mlflow.pyfunc.log_model`.
    """
    require_extra("mlflow")
    import mlflow.pyfunc

    if isinstance(result, str | os.PathLike) != (run_id is not None):  # a later run may have been published
        raise RecipeError("Give run_id with an output path, and only then. It is fitted.run_id of the training run.")
    fitted, lineage = _read_lineage(result, run_id)
    options = options | {"name": name, "tags": lineage | options.get("tags", {})}
    return _store_model(mlflow.pyfunc.log_model, PreparedModel(fitted, model, probabilities), lineage, options)


def save_transformer(location: str, path: str, run_id: str | None = None) -> None:
    """Save the fitted values at `location` in the directory `path`, as a model that returns the features."""
    require_extra("mlflow")
    import mlflow.pyfunc

    fitted, lineage = _read_lineage(location, run_id)
    _store_model(mlflow.pyfunc.save_model, PreparedModel(fitted, None, False), lineage, {"path": path})


def _read_lineage(result: Any, run_id: str | None) -> tuple[Fitted, dict[str, str]]:
    from lakeprep.commands.load import load, open_run_snapshot
    from lakeprep.core import files

    lineage = {}
    if isinstance(result, Fitted):
        fitted = result
    elif not isinstance(result, str | os.PathLike):
        fitted, lineage = result.fitted, {"table": result.summary["output"]["data"], "version": result.version}
    else:
        fitted = load(result, run_id=run_id)
        if not files.is_file(resolve_path(os.fspath(result), Path.cwd())):
            snapshot = open_run_snapshot(result, fitted.run_id)
            # A URI may contain credentials.
            lineage = {"table": re.sub(r"//[^/@]*:[^/@]*@", "//", snapshot.path), "version": snapshot.version}
    return fitted, {f"lakeprep.{key}": str(value) for key, value in {"run_id": fitted.run_id, **lineage}.items()}


class PreparedModel:
    """The pyfunc model. Without `model`, it returns the features."""

    def __init__(self, fitted: Fitted, model: Any, probabilities: bool) -> None:
        self.fitted, self.model, self.probabilities = fitted, model, probabilities
        self._feature_names = list(getattr(model, "feature_names_in_", []))

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> Any:
        features = self.fitted.transform(model_input)
        if self.model is None:
            return features
        # scikit-learn warns about names that it did not see in training.
        features = features[self._feature_names] if self._feature_names else features.to_numpy()
        if self.probabilities:
            return pd.DataFrame(self.model.predict_proba(features), model_input.index, self._list_class_names())
        return self.fitted.decode_target(self.model.predict(features))

    def _list_class_names(self) -> list[str]:
        return list(map(format_level, self.fitted.decode_target(self.model.classes_).tolist()))

    def check_model(self) -> None:
        """Raise RecipeError unless the model fits the published features and target."""
        features, labels = self.fitted.features, self.fitted.labels
        if not hasattr(self.model, method := "predict_proba" if self.probabilities else "predict"):
            raise RecipeError(f"model has no method {method}. Pass a model with scikit-learn's interface.")
        remedy = f"Train it on the table of run {self.fitted.run_id}, with fitted.features and fitted.target."
        if unknown := [name for name in self._feature_names if name not in features]:
            raise RecipeError(f"model was trained on {format_list(unknown)}, which are not features. {remedy}")
        if not self._feature_names and (count := getattr(self.model, "n_features_in_", len(features))) != len(features):
            raise RecipeError(f"model has {count} features, but the recipe has {len(features)}. {remedy}")
        if labels and not set(getattr(self.model, "classes_", [])) <= set(range(len(labels))):
            raise RecipeError(f"model predicts {format_list(self.model.classes_)}, not the target's codes. {remedy}")

    def build_signature(self) -> Any:
        """Inputs have the type `any`: MLflow's `long` refuses missing values, and its `double` refuses int64."""
        from mlflow.models import ModelSignature
        from mlflow.types.schema import AnyType, ColSpec, Schema

        outputs: list[Any]
        if self.model is None:
            types = {x.name: x.type for x in self.fitted.state.outputs if x.role == "feature"}
            names = {"text": "string", "boolean": "boolean"} | dict.fromkeys(ARITHMETIC - {"boolean"}, "double")
            outputs = [ColSpec(names.get(type_) or AnyType(), name) for name, type_ in types.items()]
        elif self.probabilities:
            outputs = [ColSpec("double", name) for name in self._list_class_names()]
        else:
            classes = self.fitted.labels or self.fitted.decode_target(getattr(self.model, "classes_", [0.0])).tolist()
            outputs = [ColSpec(_SIGNATURE_TYPES[type(classes[0])], self.fitted.target)]
        return ModelSignature(Schema([ColSpec(AnyType(), name) for name in self.fitted.inputs]), Schema(outputs))


def _store_model(
    store: Callable[..., Any], prepared: PreparedModel, lineage: dict[str, str], options: dict[str, Any]
) -> Any:
    if prepared.model is not None:
        prepared.check_model()
    content, packages = _pickle_model((prepared.model, prepared.probabilities))
    requirements = [f"{name}=={version(name)}" for name in sorted({*_SERVING_PACKAGES, *packages} - {"lakeprep"})]
    requirements += options.pop("extra_pip_requirements", [])
    with tempfile.TemporaryDirectory() as directory:
        (data_directory := Path(directory, "lakeprep")).mkdir()
        (data_directory / "fitted.json").write_text(prepared.fitted.to_json(), "utf-8")
        (data_directory / "model.pkl").write_bytes(content)
        defaults = {"signature": prepared.build_signature(), "pip_requirements": requirements}
        # The model carries this package's code, so that it serves with the version that it was tested with.
        code_paths = [str(Path(__file__).parent), *options.get("code_paths", [])]
        merged = {"code_paths": code_paths, "metadata": lineage | options.get("metadata", {})}
        return store(loader_module=__name__, data_path=str(data_directory), **defaults | options | merged)


def _pickle_model(model: Any) -> tuple[bytes, set[str]]:
    """Return the pickle of `model`, and the distributions that define its objects."""
    import cloudpickle

    modules, stream = set[str](), io.BytesIO()

    class RecordingPickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> None:
            definitions = (value, *getattr(value, "__mro__", ())) if callable(value) else ()  # classes and functions
            modules.update(str(getattr(x, "__module__", "")).partition(".")[0] for x in definitions)

    RecordingPickler(stream).dump(model)
    distributions = packages_distributions()
    return stream.getvalue(), {name for module in modules for name in distributions.get(module, [])}


def _load_pyfunc(data_path: str) -> PreparedModel:
    """MLflow calls this by name. As in its scikit-learn flavour, the model is a pickle, so load only trusted ones."""
    fitted = from_json(Path(data_path, "fitted.json").read_bytes())
    return PreparedModel(fitted, *pickle.loads(Path(data_path, "model.pkl").read_bytes()))
