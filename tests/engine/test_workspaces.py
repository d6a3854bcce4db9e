"""Projects of one repository that depend on each other are analysed together."""

import json

import pytest

from commands import findings, lint, places, run, write_project

LIBRARY = """
    import requests
    from celery import shared_task

    @shared_task
    def reindex(): ...

    def session():
        return requests.Session()

    def refresh():
        reindex.delay()

    def price(url):
        return requests.get(url, timeout=5)
"""
SERVICE = """
    import clients
    from flask import Flask

    app = Flask(__name__)

    @app.get("/stock")
    def stock():
        clients.refresh()
        clients.price("http://price.internal")
        return clients.session().get("http://stock.internal").text
"""
LIB, APP = "libs/clients/src/clients/__init__.py", "services/api/app.py"
APART = [(LIB, 14, "DL101")]
TOGETHER = [(LIB, 11, "DL302"), *APART, (APP, 10, "DL102")]
NEEDS_CLIENTS = '[project]\nname = "api"\ndependencies = ["Shop_Clients[http]>=1", "flask"]\n'


def repository(root, service=NEEDS_CLIENTS, library="", more=(), config=""):
    manifests = {
        "libs/clients/pyproject.toml": f'[project]\nname = "shop-clients"\n{library}',
        "services/api/pyproject.toml": service,
    }
    return write_project(root, {LIB: LIBRARY, APP: SERVICE, **manifests, **dict(more)}, config)


LINKS = {
    "name": NEEDS_CLIENTS,
    "extra": '[project.optional-dependencies]\nall = ["shop-clients"]',
    "uv": "[tool.uv.sources]\nshop-clients = { workspace = true }",
    "uv path": '[tool.uv.sources]\nother = { path = "../../libs/clients" }',
    "poetry": '[tool.poetry.dependencies]\nother = { path = "../../libs/clients" }',
    "pdm": '[project]\ndependencies = ["x @ file:///${PROJECT_ROOT}/../../libs/clients"]',
}


@pytest.mark.parametrize("manifest", LINKS.values(), ids=LINKS)
def test_a_dependency_links_both_ways(tmp_path, manifest):
    assert places(repository(tmp_path, manifest)) == TOGETHER


def test_a_requirements_file_links(tmp_path):
    more = {"services/api/requirements.txt": "flask\r\n-e ../../libs/clients  # ours\r\n"}
    assert places(repository(tmp_path, "", more=more)) == TOGETHER


def test_projects_that_declare_no_link_stay_apart_until_they_do(tmp_path):
    assert places(repository(tmp_path, '[project]\ndependencies = ["flask"]')) == APART
    assert places(repository(tmp_path)) == TOGETHER


def test_one_project_or_file_gets_the_same_findings_as_in_a_whole_run(tmp_path):
    root = repository(tmp_path)
    assert places(root, LIB) == TOGETHER[:2]
    assert places(root / "services/api") == [("app.py", 10, "DL102")]
    lines = run("flake8", "--isolated", "--select=DL", cwd=root).stdout.splitlines()
    assert [line.split()[1] for line in lines] == [code for *_, code in TOGETHER]


def test_each_keeps_its_own_settings(tmp_path):
    service = NEEDS_CLIENTS + '[tool.deadline-lint]\nbudget = 1\nignore = ["DL302"]'
    library = '[tool.deadline-lint]\nper-file-ignores = { "/src/clients/" = ["DL101"] }'
    root = repository(tmp_path, service, library, config='ignore = ["DL1"]')
    assert places(root) == [(LIB, 11, "DL302"), (APP, 7, "DL106"), (APP, 10, "DL102")]


def test_a_services_own_handlers_reach_the_library(tmp_path):
    service = NEEDS_CLIENTS + '[tool.deadline-lint]\nhandlers = ["app.stock"]'
    root = repository(tmp_path, service, more={APP: SERVICE.replace('@app.get("/stock")', "#")})
    assert places(root) == TOGETHER


def second_service(code):
    return {
        "services/admin/pyproject.toml": NEEDS_CLIENTS.replace("api", "admin"),
        "services/admin/app.py": code,
    }


def test_what_one_service_sets_for_its_process_is_nothing_to_another(tmp_path):
    call = "import urllib.request\ndef fetch(url):\n    urllib.request.urlopen(url)\n"
    setting = "import socket\nsocket.setdefaulttimeout(3)\n"
    root = repository(tmp_path, more={**second_service(setting + call), APP: call})
    assert places(root, "services") == [("services/admin/app.py", 5, "DL101"), (APP, 3, "DL102")]


def test_one_services_middleware_is_no_budget_for_another(tmp_path):
    settings = 'MIDDLEWARE = ["deadlines.django.DeadlineMiddleware"]\nDEADLINE_BUDGET = 2\n'
    root = repository(tmp_path, more=second_service(settings))
    assert places(root) == TOGETHER
    (root / "services/api/settings.py").write_text(settings)
    assert (APP, 7, "DL106") in places(root)


def test_the_budget_follows_calls_into_the_library(tmp_path):
    report = lint(repository(tmp_path), "budget", "--format=json", "services").stdout
    assert LIB in report
    assert len(json.loads(report)["handlers"]) == 1


def test_a_fix_edits_only_the_projects_given(tmp_path):
    root = repository(tmp_path)
    for given, edited in ("services", [APP]), (".", [LIB, APP]):
        run("deadline-fix", "--unsafe", given, cwd=root)
        assert [path for path in (LIB, APP) if "deadlines" in (root / path).read_text()] == edited


def test_one_baseline_at_the_root_serves_all(tmp_path):
    root = repository(tmp_path, config='baseline = "known.json"')
    lint(root, "check", "--write-baseline=known.json")
    written = (root / "known.json").read_text()
    assert len(json.loads(written)["findings"]) == len(TOGETHER)
    for folder in root, root / "services/api":
        result = lint(folder, "check")
        assert (result.returncode, result.stderr) == (0, "")
        lint(folder, "check", "--prune-baseline")
        assert (root / "known.json").read_text() == written
    assert run("flake8", "--isolated", "--select=DL", cwd=root).stdout == ""
    (root / APP).write_text((root / APP).read_text().replace("stock.internal", "other"))
    assert [each["code"] for each in findings(root)] == ["DL102"]
