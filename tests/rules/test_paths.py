"""Which path a finding shows, and what a match by name is worth."""

import pytest

from deadline_lint import engine

SERVICE = """
from concurrent.futures import ThreadPoolExecutor
from flask import Flask

app, pool = Flask(__name__), ThreadPoolExecutor()


class Reports:
    def build_report(self):
        return pool.submit(print).result()


@app.get("/guess")
def guess(anything):
    return anything.build_report()
"""
REPORTS = SERVICE.partition("@app")[0]
CERTAIN = """

def build():
    return Reports().build_report()


@app.get("/known")
def known():
    return build()
"""


def unbounded_wait(folder, source):
    (folder / "pyproject.toml").touch()
    (folder / "service.py").write_text(source)
    findings = engine.check([folder], engine.Options(use_cache=False, jobs=1)).findings
    [found] = (each for each in findings if each.code == "DL303")
    return found.severity, [step.note for step in found.trace]


def test_a_match_by_name_is_marked_and_gives_no_error(tmp_path):
    severity, notes = unbounded_wait(tmp_path, SERVICE)
    assert severity == "warning"
    assert notes[:2] == ["GET /guess", "calls Reports.build_report (matched by name)"]


def test_a_longer_certain_path_comes_before_a_match_by_name(tmp_path):
    severity, notes = unbounded_wait(tmp_path, SERVICE + CERTAIN)
    assert severity == "error"
    assert notes[:3] == ["GET /known", "calls build", "calls Reports.build_report"]


RARE_WAYS = {
    "fall-back": "try:\n        print()\n    except OSError:\n        Reports().build_report()",
    "stored": "return Reports().build_report",
    "enrolled": "def enrol(job):\n        app.jobs.append(job)\n    enrol(Reports().build_report)",
    "conditional": "if a:\n        if b:\n            Reports().build_report()",
}


@pytest.mark.parametrize("way", RARE_WAYS)
def test_a_longer_plain_path_comes_before_a_rare_one(tmp_path, way):
    rare = f'\n\n@app.get("/rare")\ndef rare(a, b):\n    {RARE_WAYS[way]}\n'
    _, notes = unbounded_wait(tmp_path, SERVICE + rare + CERTAIN)
    assert notes[0] == "GET /known"


OPTIONS = """

def render(a, b=None, c=None, d=None, e=None, f=None):
    if a.is_large:
        Reports().build_report()


@app.post("/sparse")
def sparse(a):
    render(a)


@app.post("/full")
def full(a, options):
    render(a, **options)
"""
TOOLS = """

def tools():
    return [Reports().build_report]


@app.get("/list")
def listing():
    return len(tools())


@app.post("/run")
def run(agent):
    return agent(tools())
"""


@pytest.mark.parametrize(("source", "route"), [(OPTIONS, "POST /full"), (TOOLS, "POST /run")])
def test_of_two_paths_the_one_that_does_more_is_shown(tmp_path, source, route):
    assert unbounded_wait(tmp_path, REPORTS + source)[1][0] == route


DOUBTFUL = {
    "which other code may run": """

@app.post("/")
def index():
    return Reports().build_report
""",
    "with arguments that seem to rule the rest out": """

def render(full=False):
    if full:
        Reports().build_report()


@app.post("/")
def index():
    render(**app.config)
""",
}


@pytest.mark.parametrize("caveat", DOUBTFUL)
def test_a_doubtful_path_says_why_and_gives_no_error(tmp_path, caveat):
    severity, notes = unbounded_wait(tmp_path, REPORTS + DOUBTFUL[caveat])
    assert severity == "warning"
    assert notes[1].endswith(f"({caveat})")


VIEWS = """
from concurrent.futures import ThreadPoolExecutor
from django.urls import path
from django.views.generic import FormView

pool = ThreadPoolExecutor()


class Action(FormView):
    def form_valid(self, form):
        self.act()

    def act(self): ...


class Rename(Action): ...


class Export(Action):
    def act(self):
        pool.submit(print).result()


urlpatterns = [path("rename/", Rename.as_view()), path("export/", Export.as_view())]
"""


def test_a_trace_through_a_base_view_starts_at_the_route_of_its_subclass(tmp_path):
    assert unbounded_wait(tmp_path, VIEWS)[1][0] == "POST /export/"


DECORATED = """

class Plain: ...


class Full: ...


@app.timed
def render(style):
    if isinstance(style, Full):
        Reports().build_report()


@app.post("/")
def index():
    style = Plain()
    render(style)
"""


def test_a_variable_that_a_decorator_would_have_to_replace_is_a_doubt(tmp_path):
    severity, notes = unbounded_wait(tmp_path, REPORTS + DECORATED)
    assert severity == "warning"
    assert notes[1].endswith("(with arguments that seem to rule the rest out)")


def test_a_database_of_models_is_shown_with_the_nearest_handler(tmp_path):
    files = {
        "pyproject.toml": "",
        "relay/app.py": "from aiohttp import web\nasync def f(request: web.Request): return 1\n",
        "shop/db.py": "from flask_sqlalchemy import SQLAlchemy\ndb = SQLAlchemy()\n",
        "shop/views.py": "import flask\napp = flask.Flask('')\n@app.get('/cart')\ndef f(): pass\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    [found] = engine.check([tmp_path], engine.Options(use_cache=False, jobs=1)).findings
    assert (found.code, found.trace[0].note) == ("DL110", "GET /cart")
