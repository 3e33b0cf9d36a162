"""Redacts passwords and environment values from messages and stored records."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from lakeprep.errors import LakeprepError
from lakeprep.recipe.sources import Jdbc

_SECRET_WORDS = r"password|passwd|pwd|secret|token|credential|api_?key|access_?key|private_?key"
_URL_SECRET = re.compile(rf"(?i)(?:{_SECRET_WORDS}|sig)\w*=([^&;\s]+)|://[^/:@\s]+:([^/@\s]+)@|:thin:\w+/([^@\s]+)@")
_MIN_REDACTED_LENGTH = 6  # redacting a short value such as "1" would corrupt every message


class Secrets:
    def __init__(self, environment: dict[str, str], connections: Iterable[Jdbc] = ()) -> None:
        self._masks = {
            value: f"${{env:{name}}}"
            for name, value in environment.items()
            if len(value) >= _MIN_REDACTED_LENGTH or re.search(_SECRET_WORDS, name.lower())
        }
        for connection in connections:
            values = [connection.password.get_secret_value()] if connection.password else []
            values += [value for name, value in connection.options.items() if re.search(_SECRET_WORDS, name.lower())]
            values += ["".join(groups) for groups in _URL_SECRET.findall(connection.url)]
            self._masks |= dict.fromkeys(values, "***")
        self._masks.pop("", None)

    def select_credentials(self) -> "Secrets":
        """Return a copy without the environment values whose names do not match `_SECRET_WORDS`."""
        credentials = Secrets({})
        credentials._masks = {
            value: mask
            for value, mask in self._masks.items()
            if mask == "***" or re.search(_SECRET_WORDS, mask.lower())
        }
        return credentials

    def redact_value(self, value: Any) -> Any:
        """Return `value`, a string or JSON-like data, with secrets masked."""
        if isinstance(value, dict):
            return {name: self.redact_value(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.redact_value(item) for item in value]
        if not isinstance(value, str):
            return value
        for secret in sorted(self._masks, key=len, reverse=True):
            value = value.replace(secret, self._masks[secret])
        return _URL_SECRET.sub(lambda match: match[0].replace(match[match.lastindex or 0], "***"), value)

    @contextmanager
    def redact_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._masks and self.redact_value(str(error)) == str(error):
                raise
            error_type = type(error) if isinstance(error, LakeprepError) else LakeprepError
            # Suppress the exception chain, whose unredacted messages a traceback would print.
            raise error_type(self.redact_value(str(error))).with_traceback(error.__traceback__) from None
