"""User-facing errors and their exit codes."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from importlib.util import find_spec


class LakeprepError(Exception):
    """A failure that neither the recipe nor the data caused, so a retry may succeed."""

    exit_code = 1


class RecipeError(LakeprepError):
    """The recipe or the command is invalid."""

    exit_code = 2


class DataError(LakeprepError):
    """The input data is invalid."""

    exit_code = 3


class ValidationFailed(DataError):
    """The prepared table failed an expectation."""


def suggest_name(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `choices` or, if none is similar, lists them."""
    choices_by_key = {choice.lower(): choice for choice in choices}
    if matches := get_close_matches(name.lower(), choices_by_key, n=1):
        return f'Did you mean "{choices_by_key[matches[0]]}"?'
    return f"Choose from {format_list(choices_by_key.values(), 30)}." if choices_by_key else ""


def truncate_list(texts: Sequence[str], max_count: int = 4, separator: str = ", ") -> str:
    omitted_count = len(texts) - max_count
    return separator.join(texts[:max_count]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")


def format_list(values: Iterable[object], max_count: int = 5) -> str:
    return truncate_list([f'"{value}"' for value in values], max_count)


def require_columns(config_path: str, required: Iterable[str], available: Iterable[str]) -> None:
    columns = dict.fromkeys(available)
    missing_names = [name for name in required if name not in columns]
    errors = [f'{config_path}: there is no column "{name}". {suggest_name(name, columns)}' for name in missing_names]
    if errors:
        raise RecipeError("\n".join(errors))


def require_extra(name: str) -> None:
    """`name` is both an extra of this package and the module that it installs."""
    if not find_spec(name):
        raise RecipeError(f"This needs the package {name}. Run: pip install 'lakeprep[{name}]'")
