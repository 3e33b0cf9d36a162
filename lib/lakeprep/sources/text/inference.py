"""Infers each column's `ColumnFormat` from the label counts of its values."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from lakeprep.columns import DATETIME, NUMERIC, Type
from lakeprep.core.dates import DateOrder
from lakeprep.core.values import ColumnFormat, DecimalSeparator
from lakeprep.errors import format_list
from lakeprep.sources.text.identifiers import Notations, choose_identifier_type
from lakeprep.sources.text.options import TextOptions
from lakeprep.sources.text.type_counts import DATES, NUMBERS, WORDS, LabelCounts

_INVALID_COUNT_THRESHOLD = 3
_MAX_INVALID_FRACTION = 0.1
_OTHER_MARK: dict[DecimalSeparator, DecimalSeparator] = {".": ",", ",": "."}


@dataclass
class Inference:
    """Infers formats across a whole source: 31/01/2020 in one column disambiguates 03/04/2020 in another."""

    options: TextOptions
    label_counts: dict[str, LabelCounts]
    has_semicolons: bool = False
    is_sample: bool = False

    def __post_init__(self) -> None:
        columns = self.label_counts.values()
        self._decimal = _get_single_value(_detect_decimal_mark(x) for x in columns if _has_dominant_type(x, NUMBERS))
        self._date_order = _get_single_value(_detect_date_order(x) for x in columns if _has_dominant_type(x, DATES))

    def infer_column_format(self, name: str) -> ColumnFormat | None:
        """Return the format of column `name`, or None if its values so far are ambiguous."""
        type_, previous = self._infer_type(name), self._get_previous_format(name)
        if name in self.options.time_columns or (previous and previous.time_of_day and name not in self.options.types):
            return self._build_format(name, "number", time_of_day=True)
        if type_ in NUMERIC:
            return self._infer_numeric_format(name, type_)
        if type_ in DATETIME:
            return self._infer_datetime_format(name, type_)
        return self._build_format(name, type_) if type_ else None

    def infer_identifier_format(
        self, name: str, column_format: ColumnFormat | None, notations: dict[str, Notations]
    ) -> ColumnFormat | None:
        """Return the format of an identifier with `notations`, or None if it is not numeric."""
        if (column_format.type if column_format else self._infer_type(name)) not in NUMERIC:
            return None
        # With an ambiguous decimal mark, the key 1,234 is an integer and 1.234 is a code.
        mark = column_format.decimal if column_format else "."
        if mark not in notations:  # the next pass reads the column with this mark
            return None
        type_ = choose_identifier_type(notations[mark], self.options.identifiers[name])
        if type_ == "text":
            return self._build_format(name, "text")
        return self._build_format(name, "integer", decimal=mark) if type_ == "integer" else column_format

    def get_fallback_format(self, name: str) -> ColumnFormat:
        type_ = self._infer_type(name)
        return self._build_format(name, type_ or "text", empty=type_ is None and not self._count_values(name))

    def redact_counts(self, name: str) -> LabelCounts:
        """Return the label counts of column `name`, with private examples redacted."""
        counts, private = self.label_counts[name], self.options.private_columns
        examples = {
            label: text if label == "null token" else private.redact_value(name, text)
            for label, text in counts.examples.items()
        }
        return LabelCounts(by_label=counts.by_label, examples=examples)

    def describe_ambiguity(self, name: str) -> str | None:
        """Return the error message for a column whose values are all ambiguous."""
        counts, type_ = self.redact_counts(name), self._infer_type(name)
        if type_ in NUMERIC:
            example = counts.get_example("ambiguous ,", "ambiguous .")
            cause = 'the mark may be a thousands separator or a decimal mark. Set decimal: "." or decimal: ",".'
            return f'"{name}" contains numbers such as "{example}", where {cause}'
        if type_ in DATETIME:
            example = counts.get_example("ambiguous date", "ambiguous timestamp")
            cause = "the day or the month may come first. Set date_order: dmy or date_order: mdy."
            return f'"{name}" contains dates such as "{example}", where {cause}'
        return None

    def _count_values(self, name: str) -> int:
        return self.label_counts[name].total - self.label_counts[name].get_count("null token")

    def _get_previous_format(self, name: str) -> ColumnFormat | None:
        previous = self.options.previous_formats.get(name)
        return None if previous is None or previous.empty or previous.type == "other" else previous

    def _infer_type(self, name: str) -> Type | None:
        counts = self.label_counts[name]
        if name in self.options.types:
            return self.options.types[name]
        if previous := self._get_previous_format(name):
            return previous.type
        if self.options.used_columns is not None and name.lower() not in self.options.used_columns:
            return "text"
        if not self._count_values(name):
            return None
        if _has_dominant_type(counts, NUMBERS):
            is_code = counts.get_count("padded") or (counts.get_count("long") and not counts.get_count("fraction ."))
            return "text" if is_code else "integer"
        if _has_dominant_type(counts, DATES):
            return "timestamp" if any(label.endswith("timestamp") for label in counts.by_label) else "date"
        if counts.get_count("true", "false") < self._count_values(name):
            return "text"
        # Without the opposite value, N may mean north and NO may mean Norway.
        words = [counts.examples[label].lower() for label in ("true", "false") if label in counts.examples]
        return None if words in (["y"], ["n"], ["no"]) else "boolean"

    def _infer_numeric_format(self, name: str, type_: Type) -> ColumnFormat | None:
        counts, previous = self.label_counts[name], self._get_previous_format(name)
        if not (mark := self.options.decimal or self._choose_decimal_mark(counts, previous)):
            return None
        # A previous integer type widens only if a full pass finds parse errors, since 12.0 parses as an integer.
        may_widen = name not in self.options.types and not (previous and self.is_sample)
        if may_widen and counts.get_count("number", f"fraction {mark}", f"ambiguous {mark}"):
            type_ = "number"
        return self._build_format(name, type_, decimal=mark)

    def _choose_decimal_mark(self, counts: LabelCounts, previous: ColumnFormat | None) -> DecimalSeparator | None:
        # 1.000 is likely to mean one thousand only in semicolon-delimited files.
        default: DecimalSeparator | None = "." if counts.get_count("ambiguous .") and not self.has_semicolons else None
        default = previous.decimal if previous else default
        if _detect_decimal_mark(counts):
            return _detect_decimal_mark(counts, default)
        if counts.get_count("ambiguous .", "ambiguous ,"):
            return _get_single_value([default, self._decimal])
        return default or self._decimal or "."

    def _infer_datetime_format(self, name: str, type_: Type) -> ColumnFormat | None:
        counts, previous = self.label_counts[name], self._get_previous_format(name)
        order = self.options.date_order or (previous and previous.date_order) or _detect_date_order(counts)
        if not order and counts.get_count("ambiguous date", "ambiguous timestamp"):
            if not self._date_order:
                return None
            order = self._date_order
        return self._build_format(name, type_, date_order=order)

    def _build_format(self, name: str, type_: Type, **details: Any) -> ColumnFormat:
        previous = self._get_previous_format(name)
        return ColumnFormat(
            type=type_,
            null_values=self.options.null_values or (previous.null_values if previous else ()),
            padded=name in self.options.types or bool(previous and previous.padded),
            trimmed=True,
            **details,
        )


def get_type_label(column_format: ColumnFormat) -> str:
    """Return the label of values that are valid in `column_format`."""
    if column_format.type in DATETIME:
        return f"{column_format.date_order or 'plain'} {column_format.type}"
    if column_format.type == "integer":
        return "integer" if column_format.decimal == "." else "grouped ."
    return {"number": f"fraction {column_format.decimal}", "boolean": "true"}.get(column_format.type, "word")


def describe_text_columns(label_counts: dict[str, LabelCounts]) -> list[str]:
    """Return notes on the columns whose inferred type is unexpectedly text."""
    notes = []
    for name, counts in label_counts.items():
        if counts.get_count("quantity") > 0.9 * counts.total:
            cause = f'its numbers have units, as in "{counts.get_example("quantity")}".'
        elif counts.get_count(*WORDS) and counts.get_count(*NUMBERS, *DATES) > counts.total / 2:
            cause = f'it contains "{counts.get_example(*WORDS)}". If such words mean missing, list them in null_values.'
        elif 0 < counts.get_count("padded", "long") < 0.02 * counts.get_count(*NUMBERS):
            cause = f'"{counts.get_example("padded", "long")}" would change as a number. Set types to convert it.'
        else:
            continue
        notes.append(f'"{name}" is read as text: {cause}')
    if tokens := {name: x.get_example("null token") for name, x in label_counts.items() if x.get_count("null token")}:
        notes.append(
            f"{format_list(dict.fromkeys(tokens.values()))} is kept as text in {format_list(tokens)}. "
            "If it means missing, list it in null_values."
        )
    return notes


def _has_dominant_type(counts: LabelCounts, labels: tuple[str, ...]) -> bool:
    valid_count = counts.get_count(*labels)
    invalid_count = counts.total - valid_count - counts.get_count("null token")
    max_invalid_count = max(_INVALID_COUNT_THRESHOLD, _MAX_INVALID_FRACTION * (valid_count + invalid_count))
    return invalid_count < valid_count and invalid_count <= max_invalid_count


def _detect_decimal_mark(counts: LabelCounts, default: DecimalSeparator | None = None) -> DecimalSeparator | None:
    votes = {mark: counts.get_count(f"fraction {mark}", f"grouped {other}") for mark, other in _OTHER_MARK.items()}
    if default:
        votes[default] += counts.get_count(f"ambiguous {default}")
    return _get_majority_vote(votes)


def _detect_date_order(counts: LabelCounts) -> DateOrder | None:
    orders: tuple[DateOrder, ...] = ("dmy", "mdy")
    return _get_majority_vote({order: counts.get_count(f"{order} date", f"{order} timestamp") for order in orders})


def _get_majority_vote[Choice](votes: dict[Choice, int]) -> Choice | None:
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def _get_single_value[Choice](choices: Iterable[Choice | None]) -> Choice | None:
    distinct = set(choices) - {None}
    return distinct.pop() if len(distinct) == 1 else None
