"""Redacts the values of dropped and hidden columns in messages."""

import re
from dataclasses import dataclass

PERSONAL_PATTERNS = {
    "email addresses": r"^[^@\s]+@[^@\s]+\.[^@\s]+$",
    "phone numbers": r"^(\+\d{1,3}[ .-]?\(?\d{1,4}\)?|\(\d{2,4}\)|\d{3}[ .-])[ .-]?\d{3,5}[ .-]?\d{3,5}$",
    "document numbers": r"^(\d{3}-\d\d-\d{4}|\d{3}\.\d{3}\.\d{3}-\d\d|[A-Z]\d{8})$",
}
PERSONAL_VALUE = re.compile("|".join(PERSONAL_PATTERNS.values()))


@dataclass(frozen=True)
class PrivateColumns:
    """The columns that a recipe drops or hides, as far as it determines them before fitting."""

    names: frozenset[str] = frozenset()
    has_selector: bool = False  # a `drop` step selects by type, so any column may be private
    has_unnamed: bool = False  # a step or a `columns` list excludes further columns

    def __bool__(self) -> bool:
        return bool(self.names) or self.has_selector or self.has_unnamed

    def redact_value(self, column: str, value: object) -> str:
        text = str(value)
        is_private = self.has_selector or column in self.names or PERSONAL_VALUE.match(text)
        return mask_characters(text) if is_private else text

    def redact_line(self, line: str) -> str:
        """Mask raw text, which may contain the values of any column."""
        return mask_characters(line) if self else line


NO_PRIVATE_COLUMNS = PrivateColumns()


def mask_characters(text: str) -> str:
    """Keep only spaces and ASCII punctuation, which show the format: 31/02/1980 becomes **/**/****."""
    return re.sub(r"[^\s!-/:-@\[-`{-~]", "*", text)
