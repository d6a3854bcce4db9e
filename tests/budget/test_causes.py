"""Which places are blamed for which endpoints."""

import json
import textwrap

import pytest

from commands import lint, write_project

PRELUDE = """\
import time
import deadlines, httpx, requests, tenacity
from flask import Flask

app = Flask(__name__)
"""


def view(name, *lines):
    return f"@app.get('/{name}')\ndef {name}():\n" + "".join(f"    {line}\n" for line in lines)


@pytest.fixture
def causes(tmp_path):
    """Each cause as the text of its line, how many it hurts and how many it cures."""

    def of(*parts, budget="2"):
        source = PRELUDE + "".join(map(textwrap.dedent, parts))
        write_project(tmp_path, {"app.py": source})
        options = ["--format=json", "--no-cache", *([f"--budget={budget}"] if budget else [])]
        of.document = json.loads(lint(tmp_path, "budget", *options).stdout)
        return [
            (source.splitlines()[each["line"] - 1].strip(), each["handlers"], each["cures"])
            for each in of.document["causes"]
        ]

    return of


def test_a_shared_call_comes_first_and_cures_only_those_with_no_other(causes):
    assert causes(
        "def stock():\n    requests.get('s')\n",
        view("a", "requests.post('p')", "stock()"),
        view("b", "stock()"),
        view("c", "stock()", "requests.get('fine', timeout=60)"),
        budget=None,
    ) == [("requests.get('s')", 3, 2), ("requests.post('p')", 1, 0)]


def test_the_hangs_of_one_function_are_one_cause(causes):
    found = causes(view("a", "requests.post('p')", "requests.get('g')"), budget=None)
    assert found == [("requests.post('p')", 1, 1)]
    assert len(causes.document["causes"][0]["calls"]) == 2


def test_a_wait_that_is_handed_to_a_timeout_is_no_cause(causes):
    body = "    await asyncio.wait_for(asyncio.Condition().wait(), 1)\n"
    assert causes(f"import asyncio\n@app.get('/')\nasync def a():\n{body}") == []


def test_calls_that_have_their_limit_from_one_client_are_one_cause(causes):
    assert causes(
        "client = httpx.Client(timeout=None)\n",
        view("a", "client.get('a')", "client.post('a')"),
        view("b", "client.put('b')"),
        view("c", "client.put('c', timeout=1)"),
    ) == [("client = httpx.Client(timeout=None)", 2, 2)]


def test_the_queries_of_a_database_are_one_cause(causes):
    engine = "engine = sqlalchemy.create_engine('postgresql://db/shop')"
    query = "engine.connect().execute(sqlalchemy.text('select 1'))"
    found = causes(
        f"import sqlalchemy\n{engine}\n", view("a", query), view("b", query), budget=None
    )
    assert found == [(engine, 2, 2)]
    assert "statement timeout" in causes.document["causes"][0]["advice"]


def test_one_file_that_opens_a_database_twice_has_one_cause(causes):
    query = "sqlite3.connect(app.name).execute('select {}')"
    views = view("a", query.format(1)), view("b", query.format(2))
    assert causes("import sqlite3\n", *views, budget=None) == [(query.format(1), 2, 2)]


def test_a_query_is_not_laid_to_a_database_that_no_request_uses(tmp_path):
    engine = "import sqlalchemy\nengine = sqlalchemy.create_engine('postgresql://db/shop')\n"
    query = "def count(session: Session):\n    session.execute('select 1')\n"
    imports = "from sqlalchemy.orm import Session\nfrom store import engine\n"
    app = PRELUDE + imports + query + view("a", "count(Session(engine))")
    write_project(tmp_path, {"app.py": app, "env.py": engine, "store.py": engine})
    causes = json.loads(lint(tmp_path, "budget", "--format=json").stdout)["causes"]
    assert [each["path"] for each in causes] == ["store.py"]


def test_the_fixed_wait_that_overruns_is_blamed_and_not_the_call_that_obeys(causes):
    obeys = "requests.get('b', timeout=deadlines.remaining(cap=30))"
    found = causes(view("a", "requests.get('a', timeout=1)", obeys, "time.sleep(0.3)"))
    assert found == [("time.sleep(0.3)", 1, 1)]
    assert causes.document["handlers"][0]["calls"][0]["name"] == "time.sleep"


def test_a_short_wait_beside_a_long_one_is_not_blamed(causes):
    found = causes(view("a", "time.sleep(0.1)", "requests.get('a', timeout=30)"))
    assert found == [("requests.get('a', timeout=30)", 1, 1)]


def test_each_branch_that_overruns_is_blamed(causes):
    branches = "if app.debug: return time.sleep(3)", "if app.testing: return time.sleep(1)"
    found = causes(view("a", *branches, "time.sleep(4)"))
    assert found == [(branches[0], 1, 0), ("time.sleep(4)", 1, 0)]


def test_an_endless_retry_is_the_cause_and_not_its_call(causes):
    retried = "@tenacity.retry\ndef stock():\n    requests.get('s', timeout=1)\n"
    assert causes(retried, view("a", "stock()"), budget=None) == [("@tenacity.retry", 1, 1)]


def test_a_way_that_the_arguments_rule_out_is_only_perhaps(causes):
    stock = "def stock(fresh):\n    if fresh:\n        requests.get('s')\n"
    found = causes(stock, view("a", "stock(True)"), view("b", "stock(False)"), budget=None)
    assert found == [("requests.get('s')", 1, 1)]
    assert causes.document["causes"][0]["perhaps"] == ["GET /b"]


def test_a_loop_that_looks_for_a_free_name_is_no_endless_retry(causes):
    loop = "while True:", "    try:", "        return requests.put('a', timeout=1)"
    assert (
        causes(view("a", *loop, "    except FileExistsError:", "        pass"), budget=None) == []
    )


def test_a_slow_write_is_told_what_helps_since_no_deadline_cuts_it(causes):
    causes(view("a", "requests.post('a', timeout=30)"))
    assert "shorten its timeout" in causes.document["causes"][0]["advice"]


def test_time_left_with_no_budget_is_told_to_set_one(causes):
    causes(view("a", "requests.get('a', timeout=deadlines.remaining())"), budget=None)
    assert "--budget" in causes.document["causes"][0]["advice"]


def test_alternatives_get_a_word_and_no_row(tmp_path):
    body = "if app.debug:", "    time.sleep(1)", "    time.sleep(2)", "else:", "    time.sleep(4)"
    write_project(tmp_path, {"app.py": PRELUDE + view("a", *body)})
    rows = [line.split("- ")[-1] for line in lint(tmp_path, "budget").stdout.splitlines()]
    assert [row.partition("time.sleep")[0].strip() for row in rows[4:7]] == ["either", "then", "or"]


VIEWS = """
    from functools import cached_property
    from flask.views import MethodView

    class Base(MethodView):
        @{decorator}
        def item(self):
            return self.loaded

        @{decorator}
        def loaded(self):
            return self.load()

        def load(self):
            return None

    class Stock(Base):
        def load(self):
            return requests.get("stock")

        def get(self):
            return self.item

    class Price(Base):
        @{decorator}
        def loaded(self):
            return requests.get("price")

        def get(self):
            return self.item

    class Plain(Base):
        def get(self):
            return self.item
"""


@pytest.mark.parametrize("decorator", ["property", "cached_property"])
def test_a_property_of_a_base_class_does_not_lead_into_other_views(causes, decorator):
    causes(VIEWS.format(decorator=decorator), budget=None)
    waits = {
        each["function"]: [call["line"] for call in each["calls"]]
        for each in causes.document["handlers"]
    }
    assert waits == {"app.Stock.get": [24], "app.Price.get": [32], "app.Plain.get": []}
    assert [(e["handlers"], e["perhaps"]) for e in causes.document["causes"]] == [(1, [])] * 2


def layers(count, has_rivals):
    """A request goes through one implementation of each of some interfaces, and then hangs."""
    source = "import abc\n"
    for n in reversed(range(count)):
        last = n == count - 1
        given, body = f", below: Layer{n + 1}", f"self.below.run{n + 1}()"
        source += f"class Layer{n}(abc.ABC):\n    @abc.abstractmethod\n    def run{n}(self): ...\n"
        source += f"class Real{n}(Layer{n}):\n"
        source += "" if last else f"    def __init__(self{given}):\n        self.below = below\n"
        source += f"    def run{n}(self):\n        {'requests.get(app.name)' if last else body}\n"
        source += f"class Idle{n}(Layer{n}):\n    def run{n}(self):\n        pass\n" * has_rivals
    return source + "def top() -> Layer0:\n    return app.config['TOP']\n"


@pytest.mark.parametrize(
    ("count", "has_rivals", "is_sure"), [(2, True, True), (3, True, False), (4, False, True)]
)
def test_a_way_that_needs_three_choices_of_plugin_is_only_perhaps(
    causes, count, has_rivals, is_sure
):
    causes(layers(count, has_rivals), view("a", "top().run0()"), budget=None)
    [cause] = causes.document["causes"]
    assert cause["endpoints" if is_sure else "perhaps"] == ["GET /a"]


def test_a_method_of_what_a_call_returns_is_named_with_that_call(causes):
    causes(view("a", "requests.Session().get('a')"), budget=None)
    assert causes.document["handlers"][0]["calls"][0]["name"] == "Session().get"


EVENTS = """
    from flask import Response

    def events():
        yield requests.get("events")

    def subscribe():
        return events()

    def framed(items):
        yield from items
"""


@pytest.mark.parametrize(
    ("lines", "is_waited_for"),
    [
        (["body = events()", "return Response(body)"], False),
        (["return Response(framed(events()))"], False),
        (["body = subscribe()", "return Response(framed(items=body))"], False),
        (["return Response(list(subscribe()))"], True),
        (["body = events()", "next(body)", "return Response(body)"], True),
    ],
)
def test_a_generator_is_no_cause_if_it_only_becomes_the_body(causes, lines, is_waited_for):
    assert bool(causes(EVENTS, view("a", *lines), budget=None)) == is_waited_for
