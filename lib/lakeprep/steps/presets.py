"""Predefined step lists per model type."""

from typing import Any


def _build_cleaning_steps(date_options: dict[str, Any], *other_steps: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"multi_hot": {"min_frequency": 0.005}},
        {"flatten": {}},
        *other_steps,
        {"drop_identifiers": {}},
        {"flag_missing": {"select": True}},
        {"drop_sparse": {"keep_informative": True}},
        {"date_parts": date_options},
        {"impute": {}},
        {"drop_constant": {}},
    ]


PRESETS: dict[str, list[dict[str, Any]]] = {
    "numeric": [
        *_build_cleaning_steps({"cyclical": True}, {"text": {}}),
        {"cap": {"method": "quantile", "lower": 0.01, "upper": 0.99}},
        {"power": {"min_skew": 2}},
        {"scale": {"method": "standard"}},
        {"one_hot": {"drop": "if_binary", "max_categories": 30}},
        {"spline": {"method": "quantile", "select": True, "keep": True}},
        {"interact": {"columns": "all", "select": True}},
    ],
    "categorical": [*_build_cleaning_steps({}), {"discretize": {"method": "quantile", "bins": 5, "labels": True}}],
    "trees": [*_build_cleaning_steps({}, {"text": {}}), {"ordinal": {}}],
}
