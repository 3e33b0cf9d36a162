"""Formats numbers for display."""

from typing import Any

NULL_TEXT = "\N{EN DASH}"


def format_number(value: Any) -> str:
    """Return 4 significant digits, or all integer digits. A non-numeric `value` is converted with `str`."""
    if value is None:
        return NULL_TEXT
    if isinstance(value, list):
        return ", ".join(map(format_number, value))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if 100 <= abs(value) < 1e15:
        return f"{value:,.1f}".removesuffix(".0") if abs(value) < 10_000 else f"{value:,.0f}"
    return f"{value:.4g}"


def format_percent(fraction: float | None) -> str:
    """Return `fraction` as a percentage, never rounded to 0% or 100%."""
    if fraction is None:
        return NULL_TEXT
    if fraction in (0, 1):
        return f"{fraction:.0%}"
    return "<0.1%" if fraction < 0.001 else f"{min(fraction, 0.999):.1%}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.2g}"


def format_coefficient(value: float | None) -> str:
    return NULL_TEXT if value is None else f"{value:.2f}"
