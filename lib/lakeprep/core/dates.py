"""Parses common date and time formats. A time without a zone is UTC."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import Literal

DateOrder = Literal["dmy", "mdy"]

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for length in (None, 3, 4)}
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)  # 43845 days later is 2020-01-15
_TIMESTAMP = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?
    (?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<separator>[-/.\s]+|(?<=\d)(?=[a-z]))
    (?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/.,\s]+|(?<=[a-z]))
    (?P<c>\d{1,4})
    (?:(?:t|,?\s+(?:at\s+)?)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?
       \s*(?P<meridiem>[ap]m)?\s*(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?""",
    re.VERBOSE,
)
_TIME_OF_DAY = re.compile(
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?\s*(?:(?P<meridiem>[ap])\.?m\.?)?"
)


def read_timestamp(text: str, order: DateOrder | None) -> datetime:
    if re.fullmatch(r"[1-6]\d{4}(\.\d+)?", text):
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text) * 86400))
    match = _TIMESTAMP.fullmatch(re.sub(r"^([12]\d{3})(\d\d)(\d\d)$", r"\1-\2-\3", text.lower()))
    if not match:
        raise ValueError(text)
    hour = int(match["hour"] or 0)
    if match["meridiem"]:
        hour = hour % 12 + 12 * (match["meridiem"] == "pm")
    microsecond = int((match["fraction"] or "").ljust(6, "0")[:6])
    time_of_day = time(hour, int(match["minute"] or 0), int(match["second"] or 0), microsecond)
    offset = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
    zone = timezone(-offset if match["sign"] == "-" else offset)
    day = _build_date(match["a"], match["b"], match["c"], match["separator"], order)
    return datetime.combine(day, time_of_day, zone)


def read_date(text: str, order: DateOrder | None) -> date:
    timestamp = read_timestamp(text, order)
    if timestamp.time() != time() or timestamp.utcoffset():
        raise ValueError(text)
    return timestamp.date()


def read_hours(text: str) -> float:
    """Return a time of day, such as 14:30 or 2:30:00 PM, as hours since midnight."""
    match = _TIME_OF_DAY.fullmatch(text.lower())
    if not match or int(match["hour"]) > (12 if match["meridiem"] else 24):
        raise ValueError(text)
    hour = int(match["hour"]) % 12 + 12 * (match["meridiem"] == "p") if match["meridiem"] else int(match["hour"])
    return hour + int(match["minute"]) / 60 + float((match["second"] or "0").replace(",", ".")) / 3600


def _build_date(first: str, second: str, third: str, separator: str, order: DateOrder | None) -> date:
    if first.isdigit() and len(first) == 4:
        year, month, day = first, second, third
    elif first.isalpha():
        month, day, year = first, second, third
    elif second.isalpha():
        day, month, year = first, second, third
    elif separator.isspace() or (separator == "." and len(first + second + third) < 6):  # 1.2.10 is a version
        raise ValueError(first)
    elif order == "dmy" or (order is None and separator == "."):  # dotted dates are day-first in every locale
        day, month, year = first, second, third
    elif order == "mdy":
        month, day, year = first, second, third
    else:
        raise ValueError(first)
    if len(year) not in (2, 4):
        raise ValueError(year)
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as POSIX reads two digits
    return date(century + int(year), _MONTHS.get(month) or int(month), int(day))
