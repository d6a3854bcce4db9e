"""Past a limit a file gets DL001, under caps on memory and time, and the others are checked."""

import json
import sys

import pytest

from commands import lint
from deadline_lint.syntax import isolated
from engine.projects import FETCH, FETCH_FINDING, check, positions, write

resource = pytest.importorskip("resource")

TOO_DEEP = {
    "sum": "1" + "+1" * 100_000,
    "calls": "url" + ".a()" * 20_000,
    "brackets": "[" * 20_000 + "]" * 20_000,
    "signs": "-" * 50_000 + "1",
    "lambdas": "lambda a, b: " * 20_000 + "1",
    "conditions": "1if url else " * 20_000 + "1",
    "chains_in_chains": "(" * 40 + "1" + ("+1" * 2_000 + ")") * 40,
    "in_an_f_string": 'f"{1' + "+1" * 100_000 + '}"',
    "branches": "1\n    if url: pass\n" + "    elif url: pass\n" * 10_000,
}


# Only a statement that a rule needs is parsed.
LONG_FETCH = FETCH.replace("get(url", f"get(url + {'data' * 60_000!r}")


def fetch_with(value):
    return FETCH.replace("    return", f"    x = {value}\n    return")


def cap_memory_and_time():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_each_limit_costs_one_file(tmp_path):
    files = {f"{name}.py": fetch_with(value) for name, value in TOO_DEEP.items()}
    files["long_statement.py"] = fetch_with("[" + "1," * 2_000_000 + "]")
    files["large.py"] = "# padding\n" * 1_000_001
    write(tmp_path, {**files, "sound.py": FETCH})
    result = lint(tmp_path, "check", "--format=json", "--jobs=1", preexec_fn=cap_memory_and_time)
    assert (result.returncode, result.stderr) == (1, "")
    found = {each["path"]: each for each in json.loads(result.stdout)["findings"]}
    assert found.pop("sound.py")["code"] == "DL102"
    assert found.keys() == files.keys()
    assert [path for path, each in found.items() if "the limit of" not in each["message"]] == []


@pytest.mark.parametrize("value", ["1" + "+1" * 2_400, "url" + ".a()" * 1_200, "-" * 2_400 + "1"])
def test_code_just_inside_the_limit_is_checked(tmp_path, value):
    assert positions(tmp_path, fetch_with(value)) == [(6, 12, "DL102")]


def test_the_line_of_deep_code_is_counted_through_long_strings(tmp_path):
    text = '"""\n\n\n"""\n' + fetch_with("requests.get(url)" + "+1" * 3_000)
    assert positions(tmp_path, text) == [(9, 1, "DL001")]


def test_a_long_file_is_checked_to_its_end(tmp_path):
    text = FETCH + f"x = '{'data' * 25_000}'\n" * 6
    assert positions(tmp_path, text) == [FETCH_FINDING]
    assert positions(tmp_path, text + "x = = 1\n") == [(12, 5, "DL001")]


def test_a_very_long_function_is_parsed_in_a_process_that_imports_no_checked_code(
    tmp_path, monkeypatch
):
    write(tmp_path, {"pickle.py": "raise SystemExit(3)\n"})
    monkeypatch.chdir(tmp_path)
    assert positions(tmp_path, LONG_FETCH) == [(5, 12, "DL102")]


def test_the_death_of_that_process_costs_one_file(tmp_path, monkeypatch):
    interpreter = tmp_path / "dying"
    interpreter.write_text("#!/bin/sh\nkill -KILL $$\n")
    interpreter.chmod(0o755)
    monkeypatch.setattr(isolated.sys, "executable", str(interpreter))
    long, sound = check(write(tmp_path, {"a.py": LONG_FETCH, "b.py": FETCH}))
    assert (long.code, sound.code) == ("DL001", "DL102")
    assert "the parser crashed" in long.message


def test_a_value_passed_through_many_steps_is_followed_once(tmp_path):
    steps = "    reply = clean(reply)\n" * 60
    source = FETCH.replace("    return", "    reply =") + steps
    write(tmp_path, {"app.py": source})
    assert [finding.code for finding in check(tmp_path)] == ["DL102"]
