"""Tests the report page in headless Chromium."""

import numpy as np
import pandas as pd
import pytest

from helpers.browser import draw_all_charts, is_wider_than_screen
from helpers.reports import LINK, MARKUP, build_edge_case_rows, build_report_data, build_rows_with_nulls
from lakeprep.analysis.report.page import Report

pytest_plugins = ["helpers.browser"]
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def report():
    rng = np.random.default_rng(0)
    amount = rng.lognormal(size=500)
    rows = {
        "amount": build_rows_with_nulls(rng, amount),
        MARKUP: build_rows_with_nulls(rng, amount * 2),
        "kind": rng.choice([MARKUP, LINK, "<b>x</b>", "{{ 7 * 7 }}", "w" * 900], 500),
        "<i>late</i>": np.where(amount > 2, "yes", "no"),
    }
    return Report.from_data(build_report_data(rows, "<i>late</i>", imputation=True))


@pytest.mark.parametrize("width", [1280, 375])
def test_page_renders_every_chart_and_escapes_markup(open_page, report, width):
    page = open_page(report.html, width)
    expected_kinds = {"histogram", "levels", "pie", "matrix", "scatter", "missingPerRow", "pattern", "imputation"}
    assert draw_all_charts(page) == expected_kinds
    assert not is_wider_than_screen(page)
    assert page.locator("main img, main a:not([href^='#'])").count() == 0
    assert page.locator(".column .name b").all_text_contents()[1::2] == [MARKUP, "<i>late</i>"]
    ticks = page.locator("[data-name=kind] .ytick").all_text_contents()
    assert {"<b>x</b>", "{{ 7 * 7 }}", LINK[:19] + "…"} < set(ticks)


def test_page_renders_charts_of_edge_case_columns(open_page):
    report = Report.from_data(build_report_data(build_edge_case_rows(30)))
    assert "histogram" in draw_all_charts(open_page(report.html))


def test_repr_html_isolates_page_in_iframe(open_page, report):
    page = open_page(f"<link rel=icon href=data:,><h1>notebook</h1>{report._repr_html_()}")
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="Relations", exact=True).click()
    frame.locator("[data-chart=matrix] .main-svg").first.wait_for()
    assert page.locator("h1").all_text_contents() == ["notebook"]


def test_page_paginates_and_renders_lazily_with_1000_columns(open_page):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({f"x{index}": build_rows_with_nulls(rng, rng.normal(size=100)) for index in range(1_000)})
    rows["x777"] = rows.x333 * 2
    report = Report.from_data(build_report_data(rows, partition_count=1))
    assert len(report.html) < 12_000_000
    page = open_page(report.html)
    assert "x777 (correlation 1.000 with x333)" in page.locator(".alerts").inner_text()
    assert page.locator(".column:visible").count() == 50
    page.get_by_role("button", name="Open all").click()
    page.get_by_label("Find a column").fill("X777")
    page.locator(".column:visible").scroll_into_view_if_needed()
    page.locator("[data-name=x777] .main-svg").first.wait_for()
    assert page.locator(".js-plotly-plot").count() < 20
