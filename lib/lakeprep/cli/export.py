"""The `export` command, which needs no Spark."""

from pathlib import Path
from typing import Annotated

import typer

import lakeprep
from lakeprep.cli.arguments import RetainedRun
from lakeprep.core import files
from lakeprep.core.paths import is_inside, resolve_path
from lakeprep.errors import RecipeError, suggest_name

_FORMATS = ("onnx", "sql", "mlflow")


def export_fitted(
    fitted: Annotated[str, typer.Argument(help="A recipe's output path, or a fitted.json.")],
    destination: Annotated[str, typer.Argument(help="The file to write or, for mlflow, a new local directory.")],
    format_: Annotated[str, typer.Option("--format", metavar="onnx|sql|mlflow", help="The form to write.")],
    table: Annotated[str | None, typer.Option(metavar="NAME", help="For sql: the table to read.")] = None,
    keep: Annotated[bool, typer.Option(help="For sql: also select the key and group columns.")] = True,
    run: RetainedRun = None,
) -> None:
    """Write the fitted steps as an ONNX model, a SQL query or an MLflow model."""
    if format_ not in _FORMATS:
        raise RecipeError(f'There is no format "{format_}". {suggest_name(format_, _FORMATS)}')
    if (format_ == "sql") != (table is not None):
        raise RecipeError("--format sql needs --table NAME, and the other formats take none.")
    source, path = (resolve_path(name, Path.cwd()) for name in (fitted, destination))
    if is_inside(path, source):
        raise RecipeError(f"{destination} would overwrite or join {fitted}. Choose another destination.")
    if format_ == "mlflow":
        if not path.startswith("/") or files.is_file(path) or files.list_directory(path):
            raise RecipeError(f"{destination} must be a local directory that is absent or empty.")
        lakeprep.mlflow.save_transformer(source, path, run)
    else:
        loaded = lakeprep.load(source, run_id=run)
        files.write_file(
            path, loaded.to_onnx().SerializeToString() if table is None else loaded.to_sql(table, keep) + "\n"
        )
    typer.echo(f"Wrote {destination}")
