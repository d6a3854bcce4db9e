"""The routes that `deadline-fix` suggests a budget for."""

from commands import run, write_project

APP = "import time\nfrom flask import Flask\n\napp = Flask(__name__)\n"
VIEW = "@app.post('{}')\ndef view{}(**given):\n    time.sleep({})\n"


def summary(root, *views):
    source = "".join(VIEW.format(route, n, seconds) for n, (route, seconds) in enumerate(views))
    write_project(root, {"app.py": APP + source})
    return run("deadline-fix", "--budget=1", "--check", "--no-cache", cwd=root).stdout


def test_endpoints_with_one_pattern_get_one_entry_that_fits_the_slower(tmp_path):
    output = summary(tmp_path, ("/a/<int:number>", 5), ("/a/<name>", 9))
    assert output.count('"POST /a/*"') == output.count('"POST /a/*": 10,') == 1


def test_too_many_routes_are_counted_and_not_listed(tmp_path):
    output = summary(tmp_path, *((f"/a{n}", 5) for n in range(31)))
    assert "There are 31" in output
    assert "routes={" not in output
