"""Drives the HTML report in headless Chromium."""

import os
import re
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
    page.on("request", lambda each: each.url == file.as_uri() or problems.append(each.url))

    def open_for(root, view="#list=endpoints"):
        assert lint(root, "budget", "--no-cache", f"--output={file}").returncode == 0
        page.goto("about:blank")
        page.goto(file.as_uri() + view)
        return page

    yield open_for
    page.close()
    assert problems == []


def names(page):
    return page.locator("#rows a").all_text_contents()


def select(page, name):
    page.locator("#rows").get_by_role("link", name=name, exact=True).click()
    page.get_by_role("heading", name=name, exact=True).wait_for()


def heading(page):
    return page.locator("h2").text_content()


def focused(page):
    return page.evaluate("document.activeElement.id || document.activeElement.textContent")


def many_views(folder, number=60, padding=""):
    """Each view calls `stock`, and every other one `price` as well."""
    source = f"{padding}{APP}def stock():\n    requests.get('s')\n"
    source += "def price():\n    requests.post('p')\n"
    for n in range(number):
        source += f"@app.get('/v{n:02}')\ndef view{n}():\n    stock()\n" + "    price()\n" * (n % 2)
    return write_project(folder / "app", {"a/rather/long/way/down/to/the_views_of_it.py": source})


def test_it_opens_on_the_call_that_hurts_most(open_report, tmp_path):
    page = open_report(many_views(tmp_path), "")
    assert names(page) == ["requests.get: no timeout", "requests.post: no timeout"]
    details = page.locator("#detail").text_content()
    for part in "Hurts60 endpoints", "Cures30 endpoints", "Give it a timeout", "requests.get('s')":
        assert part in details
    page.get_by_role("button", name="Show 48 more").click()
    page.get_by_role("link", name="GET /v59").click()
    page.get_by_role("heading", name="GET /v59").wait_for()
    page.go_back()
    page.get_by_role("heading", name="requests.get: no timeout").wait_for()


def test_the_address_holds_the_view_and_outlives_a_moved_line(open_report, tmp_path):
    page = open_report(many_views(tmp_path))
    page.get_by_role("button", name="60 unbounded").click()
    page.get_by_role("searchbox").fill("v1")
    page.get_by_role("button", name="Endpoint", exact=True).dblclick()
    select(page, "GET /v13")
    listed, view = names(page), page.url[page.url.index("#") :]
    assert listed == [f"GET /v{n}" for n in range(19, 9, -1)]

    page = open_report(many_views(tmp_path, padding="\n# Moved.\n" * 3), view)
    assert (names(page), heading(page)) == (listed, "GET /v13")
    assert page.get_by_role("searchbox").input_value() == "v1"
    assert page.get_by_role("button", name="60 unbounded", pressed=True).is_visible()

    for stale in view, "#app.py%3A11%20GET%20%2Fv01":
        page = open_report(many_views(tmp_path, number=12), stale)
        assert "This report has no such" in page.get_by_role("alert").text_content()
        assert page.locator("h2").count() == 0


def test_the_keyboard_reaches_the_details_and_comes_back(open_report, tmp_path):
    page = open_report(many_views(tmp_path))
    page.keyboard.press("/")
    page.keyboard.type("v2")
    order = names(page)
    for key, index in ("ArrowDown", 0), ("ArrowDown", 1), ("End", 9), ("ArrowUp", 8):
        page.keyboard.press(key)
        assert focused(page) == heading(page) == order[index]
    page.keyboard.press("Tab")
    assert focused(page) == "requests.get: no timeout"
    page.keyboard.press("Escape")
    assert focused(page) == order[8]
    page.keyboard.press("Enter")
    assert focused(page) == "detail"
    page.get_by_role("link", name=order[2]).focus()
    page.keyboard.press("ArrowDown")
    assert heading(page) == order[3]


def test_sorting_and_filtering_start_from_the_top_and_say_why(open_report, tmp_path):
    page = open_report(many_views(tmp_path))
    for change in (
        page.get_by_role("button", name="Endpoint", exact=True).click,
        lambda: page.get_by_role("searchbox").fill("requests.post"),
    ):
        select(page, names(page)[-1])
        assert page.locator("#list").evaluate("list => list.scrollTop") > 0
        change()
        assert page.locator("#list").evaluate("list => list.scrollTop") == 0
        assert heading(page) == names(page)[0]
    assert page.locator(".why").count() == len(names(page)) == 30
    assert page.locator(".why").first.text_content().startswith("matches requests.post at a/")


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("view", ["#list=causes", "#list=endpoints"])
def test_nothing_is_cut_off(open_report, tmp_path, width, view):
    cut = """[...document.querySelectorAll("body, body :not(pre, pre *, .axis *, .track)")]
        .filter((each) => each.clientWidth && each.scrollWidth > each.clientWidth + 1)
        .map((each) => each.outerHTML.slice(0, 80))"""
    page = open_report(many_views(tmp_path), view)
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate(cut) == []
    second = names(page)[1]
    select(page, second)
    assert page.evaluate(cut) == []
    assert page.locator("#list").is_visible() == (width > 390)
    if width == 390:
        page.locator(".back").click()
        assert (focused(page), page.locator("#detail").is_visible()) == (second, False)


def test_it_names_its_project_and_has_a_key(open_report):
    page = open_report(EXAMPLE)
    assert page.locator("h1").text_content() == "example"
    assert re.search(r"\d{4}-\d\d-\d\d", page.locator("#date").text_content())
    page.get_by_role("button", name="Key").click()
    terms = page.locator("#key dt:visible").all_text_contents()
    assert {"?", "3 s+", "unbounded", "no waits"} <= set(terms)


def test_the_list_sorts_and_filters(open_report):
    page = open_report(EXAMPLE)
    assert names(page)[2:] == ["POST /checkout", "GET /products/{sku}", "GET /health"]
    page.get_by_role("button", name="Attempts", exact=True).click()
    assert names(page)[0] == "POST /checkout"
    page.get_by_role("button", name="Endpoint", exact=True).click()
    assert names(page) == sorted(names(page))
    page.get_by_role("button", name="Endpoint", exact=True).click()
    assert names(page) == sorted(names(page), reverse=True)
    page.get_by_role("button", name="2 unbounded").click()
    assert len(names(page)) == 2
    page.get_by_role("searchbox").fill("SHIPPING.py")
    assert names(page) == ["GET /orders/{order_id}/tracking"]


def test_the_waterfall_is_to_scale_and_leads_to_the_source(open_report):
    page = open_report(EXAMPLE)
    select(page, "POST /checkout")
    price, charge = (bar.bounding_box() for bar in page.locator("#detail .bar.call").all())
    line = page.locator(".budget-label").bounding_box()
    second = price["width"] / 0.5
    assert charge["x"] == pytest.approx(price["x"] + price["width"], abs=1)
    assert charge["width"] == pytest.approx(1.5 * second, abs=1)
    assert line["x"] + line["width"] / 2 == pytest.approx(price["x"] + 2 * second, abs=1)

    page.get_by_role("button", name="requests.get").click()
    assert "timeout=settings.STOCK_TIMEOUT" in page.locator("mark").first.text_content()
    page.get_by_role("button", name="Waits within price()").click()
    assert page.locator("#detail .bar.call").count() == 1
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
    assert page.get_by_role("status").text_content() == "11 of 1,000 endpoints."


def test_no_handlers(open_report, tmp_path):
    page = open_report(write_project(tmp_path / "app", {"app.py": "x = 1\n"}))
    assert page.get_by_role("alert").text_content() == "No handlers were found."


def test_a_cause_that_is_in_doubt_says_so_in_its_row_and_at_the_endpoint(open_report, tmp_path):
    stock = "def stock(fresh):\n    if fresh:\n        requests.get('s')\n"
    view = "@app.get('/a')\ndef a():\n    stock(False)\n"
    page = open_report(write_project(tmp_path, {"app.py": APP + stock + view}), "#list=causes")
    assert "Hurts perhaps 1 endpoint" in page.locator("#rows").inner_text()
    page.locator("#detail").get_by_role("link", name="GET /a").click()
    page.get_by_role("heading", name="GET /a").wait_for()
    assert page.locator("#detail .badge").all_text_contents() == ["perhaps"]
