"""Timestamp and duration options."""

import re
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from lakeprep.core.dates import read_timestamp
from lakeprep.core.options import Options

_SECONDS_PER_UNIT = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_MONTHS_PER_UNIT = {"month": 1, "year": 12}


def parse_timestamp(value: Any) -> datetime:
    try:
        return read_timestamp(value.isoformat() if isinstance(value, date) else str(value), None)
    except ValueError:
        raise ValueError(f'"{value}" is not a timestamp. Write it as 2024-07-01 or 2024-07-01T12:00Z') from None


Timestamp = Annotated[datetime, BeforeValidator(parse_timestamp)]


class Duration(Options):
    """Either calendar months or a fixed number of seconds."""

    months: int = Field(0, ge=0, le=1_200_000)
    seconds: int = Field(0, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _parse_duration(cls, data: Any) -> Any:
        if isinstance(data, dict | cls):
            return data
        match = re.fullmatch(r"([1-9]\d{0,5})\s*([a-z]+?)s?", str(data).strip().lower())
        if not match or match[2] not in _SECONDS_PER_UNIT | _MONTHS_PER_UNIT:
            raise ValueError(f'"{data}" is not a duration. Write it as 12 hours, 7 days or 3 months')
        count, unit = int(match[1]), match[2]
        return {"months": count * _MONTHS_PER_UNIT.get(unit, 0), "seconds": count * _SECONDS_PER_UNIT.get(unit, 0)}


def _parse_zero_duration(value: Any) -> Any:
    return None if re.fullmatch(r"0+\s*[a-z]*", str(value).strip().lower()) else value


OptionalDuration = Annotated[Duration | None, BeforeValidator(_parse_zero_duration)]  # "0 days" is none
