"""Drives the HTML report in headless Chromium."""

import os
import shutil

import pytest

from commands import EXAMPLE, lint, write_project

CHROMIUM = (
    os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
)
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
APP = "import requests\nfrom flask import Flask\n\napp = Flask(__name__)\n"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def open_report(browser, tmp_path):
    """Any script error, policy violation or request for another file fails the test."""
    file, page, problems = tmp_path / "report.html", browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.url == file.as_uri() or problems.append(request.url))

    def open_for(root):
        assert lint(root, "budget", "--no-cache", f"--output={file}").returncode == 0
        page.goto(file.as_uri())
        return page

    yield open_for
    page.close()
    assert problems == []


def names(page):
    return page.locator("#handlers a").all_text_contents()


def select(page, name):
    page.get_by_role("link", name=name, exact=True).click()
    page.get_by_role("heading", name=name, exact=True).wait_for()


def test_the_list_sorts_and_filters(open_report):
    page = open_report(EXAMPLE)
    assert names(page)[2:] == ["POST /checkout", "GET /products/{sku}", "GET /health"]
    page.get_by_role("button", name="Attempts", exact=True).click()
    assert names(page)[0] == "POST /checkout"
    page.get_by_role("button", name="Handler").click()
    assert names(page) == sorted(names(page))
    page.get_by_role("button", name="Handler").click()
    assert names(page) == sorted(names(page), reverse=True)
    page.get_by_role("button", name="2 unbounded").click()
    assert len(names(page)) == 2
    page.get_by_role("searchbox").fill("SHIPPING.py")
    assert names(page) == ["GET /orders/{order_id}/tracking"]


def test_the_waterfall_is_to_scale_and_leads_to_the_source(open_report):
    page = open_report(EXAMPLE)
    select(page, "POST /checkout")
    price, charge = (bar.bounding_box() for bar in page.locator(".bar.call").all())
    line = page.locator(".budget-label").bounding_box()
    second = price["width"] / 0.5
    assert charge["x"] == pytest.approx(price["x"] + price["width"], abs=1)
    assert charge["width"] == pytest.approx(1.5 * second, abs=1)
    assert line["x"] + line["width"] / 2 == pytest.approx(price["x"] + 2 * second, abs=1)

    page.get_by_role("button", name="requests.get").click()
    assert "timeout=settings.STOCK_TIMEOUT" in page.locator("mark").first.text_content()
    page.get_by_role("button", name="Waits within price()").click()
    assert page.locator(".bar.call").count() == 1
    page.reload()
    assert page.locator("h2").text_content() == "POST /checkout"


def test_source_text_stays_text(open_report, tmp_path):
    markup = "</script><!--<img src=x onerror=console.log(1)>$data"
    view = f'@app.get("/{markup}")\ndef view():\n    requests.get("{markup}")\n'
    page = open_report(write_project(tmp_path / "app", {"app.py": APP + view}))
    assert names(page) == [f"GET /{markup}"]
    assert markup in page.locator("mark").text_content()
    assert page.locator("img").count() == 0


def test_a_thousand_handlers(open_report, tmp_path):
    view = '@app.get("/{0}")\ndef view{0}():\n    requests.get("x", timeout={0})\n'
    source = APP + "".join(view.format(number) for number in range(1, 1001))
    page = open_report(write_project(tmp_path / "app", {"app.py": source}))
    assert (len(names(page)), names(page)[0]) == (1000, "GET /1000")
    page.get_by_role("searchbox").fill("view77")
    select(page, "GET /770")
    page.keyboard.press("ArrowDown")
    page.get_by_role("heading", name="GET /77", exact=True).wait_for()
    assert page.get_by_role("status").text_content() == "11 of 1000 handlers."


def test_no_handlers(open_report, tmp_path):
    page = open_report(write_project(tmp_path / "app", {"app.py": "x = 1\n"}))
    assert page.locator("#detail").text_content() == "No handlers were found."
