"""Extracts the names that a stored recipe may refer to."""

import re
from collections.abc import Iterator
from typing import Any


def find_words(section: Any) -> set[str]:
    """Return every string in `section`, and the words and backquoted names in them, in lower case."""
    texts = {text.lower() for text in _iterate_texts(section)}
    return texts | {"".join(match) for text in texts for match in re.findall(r"`([^`]+)`|(\w+)", text)}


def _iterate_texts(section: Any) -> Iterator[str]:
    if isinstance(section, str):
        yield section
    elif isinstance(section, dict):
        for name, value in section.items():
            if name not in ("path", "output"):
                yield from (name, *_iterate_texts(value))
    elif isinstance(section, list):
        for value in section:
            yield from _iterate_texts(value)
