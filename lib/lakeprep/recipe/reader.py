"""Parses YAML into a Recipe. Scalars stay strings until the schema converts them, which preserves `no` and `010`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from lakeprep.core.options import Options
from lakeprep.core.paths import has_overlap, resolve_path
from lakeprep.errors import RecipeError, suggest_name
from lakeprep.recipe.schema import Recipe
from lakeprep.recipe.secrets import Secrets
from lakeprep.recipe.sources import Source

MAX_BYTES = 2_000_000
_MAX_VALUES = 500_000  # YAML aliases can expand a short file without bound
PLACEHOLDER = re.compile(r"\$\{(env:)?([\w.-]+)\}")
_SQL_OPTIONS = {"where", "query", "compute"}
_OUTPUT_SUBDIRECTORIES = ("data", "splits", "folds", "runs", "rejected", "latest", "failed")

ConfigPath = tuple[Any, ...]
RecipeLike = Recipe | Mapping[str, Any] | str | os.PathLike[str]


def read_recipe(recipe: RecipeLike, params: Mapping[str, Any] | None = None) -> Recipe:
    """Validate `recipe`, a YAML file path or a dict, and make its relative paths absolute."""
    if isinstance(recipe, Recipe):
        return _resolve_recipe_paths(recipe, Path.cwd())
    resolver = _PlaceholderResolver(params or {})
    if isinstance(recipe, Mapping):
        document, base_directory = dict(recipe), Path.cwd()
    else:
        document, base_directory = _read_yaml(Path(recipe)), Path(recipe).absolute().parent
    content = resolver.resolve_placeholders(document, ())
    with Secrets(resolver.environment).redact_errors():
        parsed = parse_options(Recipe, content, resolver.problems)
    parsed._environment.update(resolver.environment)
    parsed.templates.update(resolver.templates)
    return _resolve_recipe_paths(parsed, base_directory)


def parse_options[Parsed: Options](
    model: type[Parsed], content: Any, previous_problems: dict[ConfigPath, str] | None = None
) -> Parsed:
    problems = dict(previous_problems or {})
    try:
        parsed = model.model_validate(content)
    except ValidationError as error:
        for detail in error.errors():
            problems.setdefault(_strip_union_members(detail["loc"]), detail["msg"])
    if problems:
        raise RecipeError("\n".join(f"{_format_config_path(path, content)}: {text}" for path, text in problems.items()))
    return parsed


def resolve_environment(text: str, name: str) -> str:
    """Return `text` with its ${env:NAME} placeholders resolved. `name` prefixes the error message."""
    resolver = _PlaceholderResolver({})
    resolved = resolver.resolve_placeholders(text, (name,))
    if resolver.problems:
        raise RecipeError(f"{name}: {resolver.problems[name,]}")
    return str(resolved)


def parse_yaml(text: str | bytes, name: str) -> Any:
    try:
        node = yaml.compose(text, yaml.SafeLoader)
        return node and _convert_node(node, iter(range(_MAX_VALUES)))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        hint += ' Inside { } or [ ], put "${name}" in quotes.' if "got '{'" in str(error.problem) else ""
        has_no_break_space = "\N{NO-BREAK SPACE}".encode() in (text if isinstance(text, bytes) else b"")
        hint += " The file has a no-break space, which YAML does not take as a space." * has_no_break_space
        raise RecipeError(f"{name}{line}: {error.problem}.{hint}") from None
    except yaml.YAMLError:
        raise RecipeError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except (StopIteration, RecursionError):
        raise RecipeError(f"{name} is nested too deeply or has more than {_MAX_VALUES:,} values.") from None


def _read_yaml(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise RecipeError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a recipe. Is it a data file?")
        content = parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise RecipeError(f"Cannot read the recipe {path}: {error.strerror}.") from None
    if not isinstance(content, dict):
        raise RecipeError(f"{path} is not a recipe. A recipe is YAML with at least `sources` and `output`.")
    # Treating an empty value as unset would silently turn the intended column into a feature.
    if empty_options := [name for name in ("target", "key") if content.get(name, "") is None]:
        raise RecipeError(
            "\n".join(f"{name}: the value is empty. Name a column, or remove it." for name in empty_options)
        )
    return content


def _convert_node(node: yaml.Node, node_budget: Any) -> Any:
    next(node_budget)
    if isinstance(node, yaml.SequenceNode):
        return [_convert_node(item, node_budget) for item in node.value]
    if isinstance(node, yaml.ScalarNode):
        return node.value
    merged: dict[str, Any] = {}
    explicit: dict[str, Any] = {}
    for key, value in node.value:
        content = None if value.tag.endswith(":null") else _convert_node(value, node_budget)
        if key.tag.endswith(":merge") and isinstance(content, dict | list):
            for item in content if isinstance(content, list) else [content]:
                merged = item | merged
        elif not isinstance(key, yaml.ScalarNode) or key.value in explicit:
            problem = f'"{key.value}" is given twice' if isinstance(key.value, str) else "a name must be plain text"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        else:
            explicit[key.value] = content
    return merged | explicit


class _PlaceholderResolver:
    """Resolves placeholders after parsing, so that a parameter cannot change the recipe's structure."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        self.params = {name: str(value) for name, value in params.items()}
        self.environment: dict[str, str] = {}
        self.templates: dict[str, str] = {}
        self.problems: dict[ConfigPath, str] = {}

    def resolve_placeholders(self, value: Any, config_path: ConfigPath) -> Any:
        if isinstance(value, dict):
            # An empty top-level section, such as `steps:`, takes its default.
            entries = {name: item for name, item in value.items() if config_path or item is not None}
            return {name: self.resolve_placeholders(item, (*config_path, name)) for name, item in entries.items()}
        if isinstance(value, list):
            return [self.resolve_placeholders(item, (*config_path, index)) for index, item in enumerate(value)]
        if not isinstance(value, str) or not PLACEHOLDER.search(value):
            return value
        resolved = PLACEHOLDER.sub(lambda match: self._resolve_match(match, config_path), value)
        self.templates[resolved] = value
        return resolved

    def _resolve_match(self, match: re.Match[str], config_path: ConfigPath) -> str:
        is_environment, name = match.groups()
        value = (os.environ if is_environment else self.params).get(name)
        if value is None:
            hint = f"Pass --param {name}=VALUE. {suggest_name(name, self.params)}".strip()
            self.problems[config_path] = f"{match[0]} has no value. {f'Set {name}.' if is_environment else hint}"
            return match[0]
        if is_environment:
            self.environment[name] = value
        if _SQL_OPTIONS.intersection(config_path[-2:]):
            is_quoted = match.string.count("'", 0, match.start()) % 2
            if not re.fullmatch(r"[^'\"\\$]*" if is_quoted else r"(-(?=\d))?[\w.]+", value):
                self.problems[config_path] = (
                    f"{match[0]} goes into SQL, so it must be a number or an identifier, "
                    "or be enclosed in 'single quotes' and contain no quote, backslash or $."
                )
        return value


def _strip_union_members(config_path: ConfigPath) -> ConfigPath:
    """Remove the union member names that pydantic inserts into an error location."""
    return tuple(part for part in config_path if not re.search(r"\[|^bool$", str(part)))


def _format_config_path(config_path: ConfigPath, content: Any) -> str:
    parts = [f"[{part}]" if isinstance(part, int) else f".{part}" for part in config_path]
    is_step = len(config_path) > 1 and config_path[0] == "steps"
    if is_step and isinstance(entry := content["steps"][config_path[1]], dict) and entry:
        parts[1] += f" ({next(iter(entry))})"
    return "".join(parts).lstrip(".") or "recipe"


def resolve_source_paths(source: Source, base_directory: Path) -> Source:
    paths = source.path and [resolve_path(path, base_directory) for path in source.path]
    stack = source.stack and [resolve_source_paths(part, base_directory) for part in source.stack]
    return source.model_copy(update={name: value for name, value in (("path", paths), ("stack", stack)) if value})


def _resolve_recipe_paths(recipe: Recipe, base_directory: Path) -> Recipe:
    paths = {"path": recipe.output.path, "files": recipe.output.files}
    sources = {name: resolve_source_paths(source, base_directory) for name, source in recipe.sources.items()}
    expectations = [resolve_path(path, base_directory) for path in recipe.expectations]
    output_paths = {name: resolve_path(path, base_directory) for name, path in paths.items() if path}
    output = recipe.output.model_copy(update=output_paths)
    resolved = recipe.model_copy(update={"sources": sources, "expectations": expectations, "output": output})
    _reject_output_overlap(resolved)
    return resolved


def list_output_paths(recipe: Recipe) -> list[str]:
    return [f"{recipe.output.path or recipe.output.files}/{name}" for name in _OUTPUT_SUBDIRECTORIES]


def _reject_output_overlap(recipe: Recipe) -> None:
    """Raise RecipeError if the run would overwrite a source or read its output as input."""
    output_paths, table = list_output_paths(recipe), (recipe.output.table or "").lower()
    for name, source in recipe.sources.items():
        for part in source.stack or [source]:
            reads_output = any(has_overlap(path, output) for path in part.path or [] for output in output_paths)
            if reads_output or (table and (part.table or "").lower() == table):
                raise RecipeError(
                    f"output: it overlaps the source {name}. Set output to a different directory or table."
                )
