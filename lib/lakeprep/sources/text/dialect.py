"""Detects the delimiter and the escape character of a delimited file."""

import re

from lakeprep.sources.text.options import TextOptions
from lakeprep.sources.text.records import Dialect

_NO_DELIMITER = "\x1f"
_DELIMITERS = [",", ";", "\t", "|"]
_MAX_SAMPLE_LINES, _MAX_SAMPLE_CHARACTERS = 60, 20_000
_PLAIN_QUOTED_FIELD = re.compile(r'(?<![^,;\t|\n])"(?:[^"\\]|"")*(?:"(?![^,;\t|\n])|\Z)')


def find_dialect(lines: list[str], options: TextOptions) -> Dialect:
    if options.format == "excel":
        return Dialect()
    sep_line = re.fullmatch(r'"?sep=(.)"?\r?', lines[0]) if lines else None
    explicit = options.delimiter or (sep_line[1] if sep_line and sep_line[1].isascii() else None)
    delimiter, escape = _sniff_dialect(lines, [explicit] if explicit else _DELIMITERS)
    escape = escape if options.escape is None else options.escape
    return Dialect(explicit or delimiter or _NO_DELIMITER, options.quote, escape)


def _sniff_dialect(lines: list[str], delimiters: list[str]) -> tuple[str, str]:
    from clevercsv import Detector

    text = "\n".join(line.rstrip("\r").replace("\0", "") for line in lines if line.strip())
    # Mask quoted fields, whose punctuation could dominate the sample.
    sample = _PLAIN_QUOTED_FIELD.sub('"x"', text).split("\n")[:_MAX_SAMPLE_LINES]
    while len(sample) > 3 and sum(map(len, sample)) > _MAX_SAMPLE_CHARACTERS:
        sample.pop()
    dialect = Detector().detect("\n".join(sample), delimiters=delimiters)
    if dialect is None:
        return delimiters[0], ""
    return dialect.delimiter or "", "\\" if dialect.escapechar == "\\" else ""
