"""Shared command-line arguments and their parsers."""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from typing import Annotated, Any

import typer

from lakeprep.errors import RecipeError
from lakeprep.session import get_session, sail


def _build_pair_option(name: str, help_text: str) -> Any:
    return typer.Option(name, metavar="NAME=VALUE", help=help_text, show_default=False)


def _build_limit_option(help_text: str) -> Any:
    return typer.Option(help=f"Stop before writing if {help_text}", show_default=False)


Input = Annotated[str, typer.Argument(metavar="INPUT", help="A path, or a source such as '{table: a.b}'.")]
Target = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column to predict.")]
MaxPsi = Annotated[float | None, _build_limit_option("an input's PSI against train is above this.")]
MaxUnseen = Annotated[float | None, _build_limit_option("more than this fraction of an input is new categories.")]
MaxMissingChange = Annotated[float | None, _build_limit_option("an input's null rate changes by more than this.")]
DriftExclude = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="An input to exempt from the drift limits.")
]
NoDrift = Annotated[bool, typer.Option("--no-drift", help="Skip the pass that measures drift.")]
Append = Annotated[bool, typer.Option("--append", help="Add to the table instead of replacing it.")]
RecipePath = Annotated[str, typer.Argument(metavar="RECIPE", help="A YAML recipe.")]
Params = Annotated[list[str] | None, _build_pair_option("--param", "Fills ${NAME} in the recipe.")]
SourceOptions = Annotated[list[str] | None, _build_pair_option("--option", "A source's option, as in a recipe.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
SummaryFile = Annotated[str | None, typer.Option("--summary", help="Also save that JSON to this file.")]
RetainedRun = Annotated[str | None, typer.Option(help="A retained run, instead of the published one.")]
SessionStarter = Callable[..., Any]


def start_session(
    engine: Annotated[str, typer.Option(help="spark, or sail for one machine without Java.")] = "spark",
    conf: Annotated[list[str] | None, _build_pair_option("--conf", "A Spark setting.")] = None,
    remote: Annotated[str | None, typer.Option(help="A Spark Connect address, such as sc://host:15002.")] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show Spark's log and full tracebacks.")] = False,
    *,
    background_imports: Sequence[str] = (),
) -> Any:
    if engine == "spark":
        return get_session(remote, parse_pairs(conf), verbose, background_imports)
    if engine != "sail":
        raise RecipeError(f'--engine takes spark or sail, not "{engine}".')
    if conf or remote:
        raise RecipeError("--conf and --remote are for Spark. Sail takes SAIL_* environment variables.")
    return sail(background_imports)


def add_session_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the first parameter of `command`, a SessionStarter, by the options of `start_session`."""
    _, *command_parameters = inspect.signature(command).parameters.values()
    *options, _ = inspect.signature(start_session).parameters.values()

    def run_command(**arguments: Any) -> None:
        command(partial(start_session, **{x.name: arguments.pop(x.name) for x in options}), **arguments)

    wrapper: Any = update_wrapper(run_command, command)
    wrapper.__signature__ = inspect.Signature([*command_parameters, *options])
    wrapper.__annotations__ = {x.name: x.annotation for x in wrapper.__signature__.parameters.values()}
    return wrapper


def parse_pairs(pairs: list[str] | None) -> dict[str, str]:
    if any("=" not in pair for pair in pairs or []):
        raise RecipeError("--param, --conf and --option each take NAME=VALUE.")
    return {name: value for name, _, value in (pair.partition("=") for pair in pairs or [])}


def parse_drift_options(
    max_psi: float | None,
    max_unseen: float | None,
    max_missing_change: float | None,
    exclude: list[str] | None,
    no_drift: bool,
) -> dict[str, Any] | bool:
    limits = {"max_psi": max_psi, "max_unseen": max_unseen, "max_missing_change": max_missing_change}
    if no_drift and (limit_names := [name for name, limit in limits.items() if limit is not None]):
        flag = "--" + limit_names[0].replace("_", "-")
        raise RecipeError(f"--no-drift cannot be combined with {flag}, which requires drift measurement. Remove one.")
    return False if no_drift else {**limits, "exclude": exclude or []}


def parse_source_options(pairs: list[str] | None) -> dict[str, Any]:
    options = parse_pairs(pairs).items()
    return {name: _parse_yaml(text, name) if text.startswith(("[", "{")) else text for name, text in options}


def parse_source_argument(text: str) -> Any:
    """Return `text` as a path, or parsed if it is a source in YAML flow style, such as {table: shop.orders}."""
    return _parse_yaml(text, "INPUT") if re.match(r"\{\s*\w+: ", text) else text


def _parse_yaml(text: str, name: str) -> Any:
    from lakeprep.recipe.reader import parse_yaml

    return parse_yaml(text, name)
