import json

import pytest

from commands import EXAMPLE, lint, write_project


def budget(*arguments, root=EXAMPLE):
    result = lint(root, "budget", "--no-cache", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_json_puts_the_worst_first_and_names_the_costliest_call():
    handlers = json.loads(budget("--format=json"))["handlers"]
    assert [handler["worst_case_s"] for handler in handlers] == [None, None, 5.5, 0.8, 0]
    checkout = {"name": "POST /checkout", "path": "shop/app.py", "line": 11, "budget_s": 2}
    charge = {"path": "shop/payments.py", "line": 14, "attempts": 3, "worst_case_s": 4.5}
    assert handlers[2].items() >= {**checkout, "max_attempts": 3, "status": "over budget"}.items()
    assert handlers[2]["calls"][0].items() >= charge.items()


def test_text_has_a_ranking_and_a_tree():
    lines = [" ".join(line.split()) for line in budget("--budget=5").splitlines()]
    assert "5.5 s 5 s 3 POST /checkout shop/app.py:11 requests.post at shop/payments.py:14" in lines
    assert "1.5 s | `- requests.post: timeout 1.5 s shop/payments.py:14" in lines
    assert lines[-1] == "5 handlers: 2 unbounded, 1 over budget, 1 within budget, 1 with no waits."


def test_top_says_that_it_left_some_out():
    output = budget("--top=1")
    assert "POST /checkout" not in output
    assert "Showing the worst 1;" in output


def test_the_output_files_suffix_picks_the_format(tmp_path):
    assert budget(f"--output={tmp_path / 'waits.json'}") == ""
    assert len(json.loads((tmp_path / "waits.json").read_text())["handlers"]) == 5


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    write_project(tmp_path, {}).joinpath("app.py").write_bytes(b"import flask\n\xff")
    assert "Not analysed: app.py" in budget(root=tmp_path)
    assert json.loads(budget("--format=json", root=tmp_path))["unanalysed"] == ["app.py"]


def test_a_very_deep_chain_of_calls_keeps_its_time(tmp_path):
    source = "import requests, flask\napp = flask.Flask('a')\n@app.get('/')\n"
    source += "".join(f"def level{n}():\n    level{n + 1}()\n" for n in range(400))
    source += "def level400():\n    requests.get('x', timeout=7)\n"
    write_project(tmp_path, {"app.py": source, "other.py": ""})
    assert "GET /: 7 s+" in budget("--jobs=2", root=tmp_path)


def test_a_large_tree_opens_along_the_way_to_its_costliest_call(tmp_path):
    source = "import requests, flask\napp = flask.Flask('a')\n"
    source += "def many():\n" + "    requests.get('x', timeout=1)\n" * 50
    source += "def slow():\n    requests.post('x', timeout=9)\n"
    source += "@app.get('/')\ndef view():\n    many()\n    slow()\n"
    output = budget(root=write_project(tmp_path, {"app.py": source}))
    assert "50 s  |- many()" in output
    assert "requests.post: timeout 9 s" in output
    assert "requests.get" not in output


@pytest.mark.parametrize("name", ["page.htm", "PAGE.HTML"])
def test_any_spelling_of_the_suffix_gives_a_page(tmp_path, name):
    budget("--output", tmp_path / name)
    assert (tmp_path / name).read_text("utf-8").lower().startswith("<!doctype html>")


def test_a_dash_is_stdout(tmp_path):
    assert budget(EXAMPLE, "--output", "-", root=tmp_path) == budget(EXAMPLE, root=tmp_path)
    assert not (tmp_path / "-").exists()
