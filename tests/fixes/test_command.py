"""The command line, the summary, and the ingress that `--budget` installs."""

import json
import re
import shutil
import subprocess
import sys
import types

import pytest

from commands import EXAMPLE, fetching, findings, run, write_project
from deadline_lint.report import fix_install


def test_the_example_is_migrated_in_one_command(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "shop", ignore=shutil.ignore_patterns(".*"))
    promised = {(f["path"], f["code"]) for f in findings(folder) if f["fix"] == "safe"}
    flags = "--budget", "2", "--propagate-to", "*.internal"

    pending = run("deadline-fix", "--check", *flags, cwd=folder)
    assert (pending.returncode, pending.stdout.count("Would fix")) == (1, 1)
    result = run("deadline-fix", *flags, cwd=folder)
    assert result.returncode == 0, result.stderr
    assert "pip install" in result.stdout and "pip install deadlines" not in result.stdout
    assert "deadline-fix --unsafe --diff" in result.stdout
    assert promised and not promised & {(f["path"], f["code"]) for f in findings(folder)}
    assert run("deadline-fix", "--diff", *flags, cwd=folder).stdout == ""


@pytest.mark.parametrize(
    "arguments",
    [
        ["absent.py"],
        ["--select", "DL999"],
        ["--budget", "0"],
        ["--default-timeout", "nan"],
        ["--propagate-to", 'stock"); evil("'],
        ["--propagate-to", "stock:99999"],
    ],
)
def test_a_wrong_command_gets_one_line(arguments, fix):
    [line] = fix(*arguments, status=2).splitlines()
    assert line.startswith("deadline-fix: error: ")


def test_select_and_ignore_choose_the_fixes(root, fix):
    write_project(
        root, {"service.py": fetching("requests.get(url)", "requests.get(url, timeout=1)")}
    )
    assert "DL102" not in fix("--check", "--select", "DL101", status=1)
    assert "DL101" not in fix("--check", "--ignore", "DL101", status=1)


def test_the_formatters_line_length_is_kept(root, fix):
    call = 'reply = requests.get(url, headers={"Accept": "text/plain"}, timeout=5)'
    write_project(root, {"service.py": fetching(call)}, "[tool.ruff]")
    fix()
    assert "    reply = requests.get(\n" in (root / "service.py").read_text()
    assert run("ruff", "format", "--check", "--no-cache", cwd=root).returncode == 0


def test_a_file_name_cannot_steer_the_terminal(root, fix):
    write_project(root, {"\x1b[2Jx.py": "import requests\n\nrequests.get('url')\n"})
    assert "\\x1b[2Jx.py:3" in fix()


def test_a_budget_with_no_app_says_so(root, fix):
    write_project(root, {"service.py": fetching("requests.get(url)")})
    assert "No app or server is built in these paths" in fix("--budget", "2")


VIEW = 'requests.get("{url}/stall", timeout=60).text'
APPS = {
    "flask": (
        {
            "app.py": "import requests\nfrom flask import Flask\n\napp = Flask(__name__)\n\n\n"
            f'@app.get("/")\ndef index():\n    return {VIEW}\n'
        },
        "from app import app; print(app.test_client().get('/').status_code)",
    ),
    "fastapi": (
        {
            "app.py": "import requests\nfrom fastapi import FastAPI\n\n\ndef create():\n"
            f'    app = FastAPI()\n\n    @app.get("/")\n    def index():\n        return {VIEW}\n\n'
            "    return app\n"
        },
        "from app import create; from starlette.testclient import TestClient\n"
        "print(TestClient(create()).get('/').status_code)",
    ),
    "django": (
        {
            "settings.py": 'ROOT_URLCONF = "urls"\nALLOWED_HOSTS = ["*"]\n'
            'MIDDLEWARE = ["django.middleware.common.CommonMiddleware"]\n',
            "urls.py": "import requests\nfrom django.urls import path\n\n\n"
            f'def index(request):\n    return {VIEW}\n\n\nurlpatterns = [path("", index)]\n',
        },
        "import django, django.test; django.setup()\n"
        "print(django.test.Client().get('/').status_code)",
    ),
    "aiohttp": (
        {
            "app.py": "import requests\nfrom aiohttp import web\n\n\n"
            f"async def index(request):\n    return {VIEW}\n\n\n"
            'app = web.Application()\napp.router.add_get("/", index)\n'
        },
        "import asyncio; from app import app\n"
        "from aiohttp.test_utils import TestClient, TestServer\n"
        "async def get():\n"
        "    async with TestClient(TestServer(app)) as client:\n"
        "        print((await client.get('/')).status)\n"
        "asyncio.run(get())",
    ),
}


@pytest.mark.parametrize(("files", "request_code"), APPS.values(), ids=APPS)
def test_a_migrated_app_answers_504_and_passes_time_on(files, request_code, root, fix, upstream):
    write_project(root, {name: text.format(url=upstream.url) for name, text in files.items()})
    fix("--budget", "1.5", "--propagate-to", upstream.host)

    settings = {"DJANGO_SETTINGS_MODULE": "settings"}
    result = run(sys.executable, "-c", request_code, cwd=root, env=settings)
    assert result.stdout == "504\n", result.stderr
    assert all(0 < int(each["X-Deadline-Ms"]) <= 1500 for each in upstream.headers)


def test_an_app_that_has_another_budget_says_so(root, fix):
    write_project(root, APPS["flask"][0])
    fix("--budget", "2")
    assert "app.py:5 --budget: it already has a budget of 2 s" in fix("--budget", "3")
    assert "budget=2.0)" in (root / "app.py").read_text()


@pytest.mark.parametrize(("files", "request_code"), APPS.values(), ids=APPS)
def test_a_migrated_app_can_be_made_to_trust_its_callers(files, request_code, root, fix, upstream):
    write_project(root, {name: text.format(url=upstream.url) for name, text in files.items()})
    fix("--budget", "60")
    fix("--trust-callers")
    fix("--trust-callers", "--check")

    hurried = request_code.replace("get('/')", "get('/', headers={'X-Deadline-Ms': '300'})")
    result = run(
        sys.executable, "-c", hurried, cwd=root, env={"DJANGO_SETTINGS_MODULE": "settings"}
    )
    assert result.stdout == "504\n", result.stderr


TYPED = """
import sqlite3

import httpx
from fastapi import FastAPI
from flask import Flask

api = FastAPI()
site = Flask(__name__)
db = sqlite3.connect("shop.db")
client = httpx.AsyncClient()


@site.get("/")
def read(limit: httpx.Timeout | None = None) -> str:
    httpx.get("url", timeout=httpx.Timeout(5))
    httpx.get("url", timeout=limit)
    return httpx.get("url", timeout=5).text + str(db.total_changes)


@api.post("/")
async def write() -> int:
    try:
        return (await client.post("url")).status_code + (await client.get("url")).status_code
    except httpx.TimeoutException:
        return 0
"""


def test_code_that_passed_mypy_still_does(root, fix):
    write_project(root, {"service.py": TYPED})
    fix("--budget", "2", "--trust-callers")
    result = run("mypy", "--strict", "service.py", cwd=root)
    assert result.returncode == 0, result.stdout


SLOW = """
import time

import requests
from flask import Flask

app = Flask(__name__)


@app.post("/reports/<int:year>/export")
def export(year):
    time.sleep(0.6)
    return requests.get("{url}", timeout=60).text


@app.get("/stock")
def stock():
    return requests.get("{url}", timeout=60).text
"""


def test_the_suggested_routes_let_a_slow_endpoint_finish(root, fix, upstream):
    write_project(root, {"app.py": SLOW.format(url=upstream.url)})
    suggested = re.search(r"routes=\{.*?\n  \}", fix("--budget", "0.5"), re.DOTALL)[0]
    assert "/stock" not in suggested

    request = "import app; print(app.app.test_client().post('/reports/2020/export').status_code)"
    assert run(sys.executable, "-Bc", request, cwd=root).stdout == "504\n"
    file = root / "app.py"
    file.write_text(file.read_text().replace("budget=0.5", f"budget=0.5, {suggested}"))
    assert run(sys.executable, "-Bc", request, cwd=root).stdout == "200\n"
    assert "routes=" not in fix("--budget", "0.5")


@pytest.mark.parametrize(
    ("remote", "url"),
    [
        ("https://me:token@git.example.test/lint", "https://git.example.test/lint"),
        ("git@git.example.test:team/lint.git", "ssh://git@git.example.test/team/lint.git"),
        ("/srv/lint", "file:///srv/lint"),
    ],
)
def test_under_pre_commit_the_runtime_comes_from_the_hooks_repository(
    remote, url, tmp_path, monkeypatch
):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.test"
    for step in ["init"], ["remote", "add", "origin", remote], ["commit", "--allow-empty", "-m."]:
        subprocess.run(["git", *identity, *step], cwd=tmp_path, check=True, capture_output=True)
    origin = types.SimpleNamespace(read_text=lambda _: json.dumps({"url": tmp_path.as_uri()}))
    monkeypatch.setattr(fix_install, "distribution", lambda _: origin)
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "py_env-python3"))

    expected = rf"git\+{re.escape(url)}@[0-9a-f]{{40}}#subdirectory=runtime"
    assert re.fullmatch(expected, fix_install.runtime_source())
