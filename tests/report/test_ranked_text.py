"""What `check` puts first, and what it folds."""

import re
import textwrap

import pytest

from commands import lint, write_project

APP = "import requests\nfrom flask import Flask\n\napp = Flask(__name__)\n"


def service(root, fixed=40, hanging=1, config=""):
    def views(name, number, arguments):
        view = "@app.get('/{0}{1}')\ndef {0}{1}():\n    requests.get('x'{2})\n"
        return APP + "".join(view.format(name, n, arguments) for n in range(number))

    files = {"a.py": views("a", fixed, ", timeout=3"), "z.py": views("z", hanging, "")}
    return write_project(root, files, config)


def check(root, *arguments):
    result = lint(root, "check", "--no-cache", *arguments)
    assert result.returncode == 1, result.stderr
    return result.stdout


def test_a_hang_leads_and_the_migration_is_folded(tmp_path):
    output = check(service(tmp_path))
    assert output.startswith("z.py:7:5: error DL102")
    assert "40  DL101 hardcoded-timeout" in output
    assert "40 from a.py" in output
    assert "deadline-fix --budget" in output
    assert "Found 1 error and 40 warnings" in output
    assert len(output.splitlines()) < 30


@pytest.mark.parametrize("arguments", [["--all"], ["--select=DL1"], ["a.py"], ["--format=concise"]])
def test_asking_for_something_shows_all_of_it(tmp_path, arguments):
    output = check(service(tmp_path), *arguments)
    assert all(f"a.py:{7 + 3 * n}:5" in output for n in range(40))
    assert output.count("The call waits its full timeout") <= 1


@pytest.mark.parametrize(("fixed", "config"), [(40, "budget = 9"), (3, "")])
def test_with_a_budget_or_few_findings_nothing_is_folded(tmp_path, fixed, config):
    output = check(service(tmp_path, fixed, config=config))
    assert output.startswith("z.py:7:5: error DL102")
    assert output.count("DL101 hardcoded-timeout") == fixed
    assert output.count("  Trace  a.py") == output.count("Safe, by `deadline-fix`") - 1 == fixed
    assert output.count("  Why ") == 2


def test_a_hang_in_a_test_comes_after_the_services_own_findings(tmp_path):
    write_project(tmp_path, {"tests/test_a.py": APP + "def test_a():\n    requests.get('x')\n"})
    output = check(service(tmp_path, fixed=1))
    assert output.index("z.py:") < output.index("a.py:7:5") < output.index("tests/test_a.py:")


def test_a_long_list_is_cut_to_300_lines_and_says_so(tmp_path):
    lines = check(service(tmp_path, hanging=500)).splitlines()
    shown = sum("z.py:" in line and ":5: " in line for line in lines)
    assert 250 < len(lines) <= 300
    assert f"  and {500 - shown} more" in lines


def test_the_count_of_endpoints_goes_through_any_number_of_helpers(tmp_path):
    view = "def h{0}():\n    hub()\n@app.get('/{0}')\ndef v{0}():\n    h{0}()\n"
    hub = "def hub():\n    requests.get('x')\n"
    root = write_project(tmp_path, {"a.py": APP + hub + "".join(map(view.format, range(90)))})
    assert "Reach  90 endpoints" in check(root)


RANKED = {
    "app.py": """
        import sqlite3, subprocess
        import psycopg, requests
        from flask import Flask

        from third_party import copied

        app = Flask(__name__)

        def streams():
            requests.get("chosen", timeout=None)

        def forgotten():
            requests.get("unreached")

        @app.get("/local")
        def local():
            sqlite3.connect("local.db").execute("select 1")
            subprocess.run(["git", "describe"])
            requests.get("http://localhost:9/")
            copied.fetch()

        @app.get("/remote")
        def remote():
            psycopg.connect("postgresql://remote/shop").execute("select 1")
            requests.get("reached")
    """,
    "third_party/copied.py": "import requests\ndef fetch():\n    requests.get('copied')\n",
}


def test_remote_peers_come_before_local_ones_and_those_before_vendored_code(tmp_path):
    excerpts = re.findall(r"\d \| .*?[\"'](\w+)", check(write_project(tmp_path, RANKED)))
    assert excerpts[:4] == ["reached", "postgresql", "unreached", "chosen"]
    assert sorted(excerpts[4:7]) == ["git", "http", "local"]
    assert excerpts[7:] == ["copied"]


def test_a_child_process_that_calls_another_machine_is_no_local_peer(tmp_path):
    source = RANKED["app.py"].replace('["git", "describe"]', '["curl", "-s", "remote"]')
    output = check(write_project(tmp_path, RANKED | {"app.py": source}))
    assert output.index('"curl"') < min(output.index('"local.db"'), output.index("localhost"))


@pytest.mark.parametrize(
    "waived", ['requests.get("reached")  # nosec B113', 'requests.get("reached", follow=True)']
)
def test_a_call_that_is_meant_to_have_no_timeout_comes_after_the_others(tmp_path, waived):
    source = RANKED["app.py"].replace('requests.get("reached")', waived)
    output = check(write_project(tmp_path, RANKED | {"app.py": source}))
    assert output.index('"unreached"') < output.index('"reached"')


@pytest.mark.parametrize(("argument", "is_mild"), [('"describe"', True), ("branch", False)])
def test_a_local_command_with_no_variable_part_is_only_counted(tmp_path, argument, is_mild):
    source = RANKED["app.py"].replace('"describe"', argument)
    write_project(tmp_path, {"b.py": source})
    assert ('["git"' not in check(service(tmp_path))) == is_mild


def test_in_a_folded_text_only_the_projects_own_hangs_are_in_full(tmp_path):
    write_project(tmp_path, RANKED)
    output = check(service(tmp_path))
    assert output.index("less pressing") < output.index("third_party/copied.py:3:5")
    assert "| requests.get('copied')" not in output


MILD = """
    import asyncio, sqlite3, time
    import backoff, requests
    from fastapi import FastAPI, HTTPException

    app = FastAPI()

    @app.post("/rows")
    @backoff.on_exception(backoff.expo, {error}, max_tries=3)
    def add_row():
        requests.post("https://rows.internal/", timeout=3)

    @app.get("/jobs")
    async def jobs(job):
        try:
            await job.run()
        except asyncio.CancelledError:
            {reaction}

    {route}
    def report():
        while True:
            try:
                return requests.get("https://reports.internal/", timeout=3)
            except requests.Timeout:
                time.sleep(1)
"""


@pytest.mark.parametrize(
    ("error", "reaction", "route", "is_mild"),
    [
        ("sqlite3.OperationalError", "raise HTTPException(499)", "", True),
        ("requests.Timeout", "pass", "@app.get('/report')", False),
    ],
)
def test_what_seldom_does_harm_is_only_counted(tmp_path, error, reaction, route, is_mild):
    write_project(tmp_path, {"b.py": MILD.format(error=error, reaction=reaction, route=route)})
    pressing, _, lesser = check(service(tmp_path)).partition("less pressing")
    for code in ("DL201", "DL202", "DL401"):
        assert (code in lesser, code in pressing) == (is_mild, not is_mild)


def test_a_hang_that_no_request_waits_for_comes_after_one_that_a_request_does(tmp_path):
    later = """
        def notify():
            requests.get("later")

        @app.get("/later")
        def later():
            app.config["LOOP"].run_some_time(notify)
    """
    waited = "import time\n@app.get('/')\nasync def a():\n    time.sleep(app.config['PAUSE'])\n"
    files = {"a.py": APP + textwrap.dedent(later), "z.py": APP.replace("flask", "quart") + waited}
    files["z.py"] = files["z.py"].replace("Flask", "Quart")
    output = check(write_project(tmp_path, files), "--select=DL102,DL407")
    assert "uses notify" in output
    assert output.index("DL407") < output.index("DL102")
