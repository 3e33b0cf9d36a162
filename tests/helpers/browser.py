"""Opens pages in headless Chromium. A console message, a dialog or any request fails the test.

PYTEST_DONT_REWRITE: tests import this module before they name it as a plugin.
"""

import shutil

import pytest

_OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=_OFFLINE_FLAGS)


@pytest.fixture
def open_page(browser, tmp_path):
    path, errors, context = tmp_path / "page.html", [], browser.new_context(offline=True)
    context.on("console", lambda message: errors.append(message.text))
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
    allowed_prefixes = path.as_uri(), "blob:", "data:"
    context.on("request", lambda request: request.url.startswith(allowed_prefixes) or errors.append(request.url))

    def load_html(html, width=1280):
        path.write_text(html, "utf-8")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        return page

    yield load_html
    context.close()
    assert not errors, errors


def draw_all_charts(page):
    """Render every chart on `page` and return the set of chart kinds."""
    page.evaluate("document.querySelectorAll('details').forEach(element => element.open = true)")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(".chart:not(:has(.main-svg))").count() == 0
    return set(page.locator(".chart").evaluate_all("charts => charts.map(chart => chart.dataset.chart)"))


def is_wider_than_screen(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
