"""The recipe's `report`: true, false, or options."""

from typing import Annotated, Any

from pydantic import BeforeValidator, TypeAdapter

from lakeprep.core.options import Names, Options


class ReportOptions(Options):
    imputation: bool = False  # mask observed values, and compare how well the strategies impute them
    hide: Names = []  # columns to redact, in addition to those detected as personal data


def _parse_report_setting(value: Any) -> bool | ReportOptions:
    """Select the union member explicitly; otherwise pydantic reports an error once per member."""
    if isinstance(value, dict | ReportOptions):
        return ReportOptions.model_validate(value)
    return TypeAdapter(bool).validate_python(value)


ReportSetting = Annotated[bool | ReportOptions, BeforeValidator(_parse_report_setting)]
