"""Formats names, values and comments as YAML that round-trips."""

import re
import textwrap
from collections.abc import Iterable
from typing import Any

import yaml

_MAX_LINE_WIDTH = 110
_PLAIN_SCALAR_PATTERN = re.compile(r"[A-Za-z_/][\w./-]*", re.ASCII)
_RESERVED_WORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}


def format_flow_value(value: Any) -> str:
    """Format `value` on one line, quoting each string that any YAML parser might read as another type."""
    if isinstance(value, dict):
        entries = (f"{format_flow_value(key)}: {format_flow_value(item)}" for key, item in value.items())
        return f"{{{', '.join(entries)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(format_flow_value, value))}]"
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    if _PLAIN_SCALAR_PATTERN.fullmatch(value) and value.lower() not in _RESERVED_WORDS:
        return value
    return yaml.safe_dump(str(value), default_style='"', allow_unicode=True, width=2**30).strip()


def format_comment(text: str, indent: int = 0) -> list[str]:
    prefix = " " * indent + "# "
    width = _MAX_LINE_WIDTH - len(prefix)
    lines = textwrap.wrap(_replace_unprintable(text), width, break_long_words=False, break_on_hyphens=False)
    return [prefix + line for line in lines]


def append_comment(lines: Iterable[tuple[str, str]]) -> list[str]:
    """Join each pair of line and comment, with the comments aligned."""
    lines = list(lines)
    width = min(max((len(line) for line, comment in lines if comment), default=0), 48)
    return [f"{line:{width}}  # {_replace_unprintable(comment)}" if comment else line for line, comment in lines]


def _replace_unprintable(text: str) -> str:
    """A line break in a column name would end the comment and inject the remainder into the recipe."""
    return "".join(character if character.isprintable() else " " for character in text)
