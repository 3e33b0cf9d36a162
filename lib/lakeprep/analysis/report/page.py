"""Renders report data as a self-contained HTML page."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cache
from html import escape
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lakeprep.analysis.report import formatting


@dataclass(frozen=True, repr=False)
class Report:
    figures: dict[str, Any]
    html: str
    path: str | None  # of the saved page

    @classmethod
    def from_data(cls, figures: dict[str, Any], path: str | None = None) -> Report:
        # Only this script of the plotly package is used: the page renders each chart when it becomes visible.
        plotly = (files("plotly") / "package_data/plotly.min.js").read_text("utf-8")
        template = _create_environment().get_template("page.html")
        return cls(figures, template.render(figures, report_data=figures, plotly=plotly), path)

    @property
    def json(self) -> str:
        return json.dumps(self.figures, allow_nan=False, ensure_ascii=False)

    def _repr_html_(self) -> str:
        """Return an iframe, so that the page and the notebook cannot restyle or script each other."""
        return (
            '<iframe title="lakeprep report" sandbox="allow-scripts" '
            f'style="width:100%;height:800px;border:0" srcdoc="{escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"Report(title={self.figures['title']!r}, rows={self.figures['rows']})"


@cache
def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("lakeprep.analysis.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in ("number", "percent", "count", "coefficient", "p_value"):
        environment.filters[f"format_{name}"] = getattr(formatting, f"format_{name}")
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
