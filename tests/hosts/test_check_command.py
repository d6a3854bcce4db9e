import json
import re

import pytest

from commands import fetching, findings, lint, places, write_project
from deadline_lint.checks import RULES

MISSING = fetching("requests.get(url)")
FIXED = fetching("requests.get(url, timeout=5)")


def test_the_example_has_a_fault_of_each_family(example):
    assert {code[:3] for _, _, code in places(example)} == {"DL1", "DL2", "DL3", "DL4"}


def test_a_clean_project_exits_with_zero(tmp_path):
    result = lint(write_project(tmp_path, {"a.py": "x = 1\n"}), "check")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == "No findings in 1 file with 0 handlers.\n"


def test_json_counts_from_one_and_names_paths_from_the_working_directory(tmp_path):
    write_project(tmp_path, {"shop/a.py": MISSING})
    result = lint(tmp_path / "shop", "check", "..", "--format=json")
    document = json.loads(result.stdout)
    expected = {"path": "a.py", "line": 5, "column": 5, "end_line": 5, "end_column": 22}
    expected |= {"code": "DL102", "name": "missing-timeout", "severity": "error"}
    assert result.returncode == 1
    assert document["findings"][0].items() >= expected.items()
    assert document["summary"] == {"files": 1, "handlers": 0, "unanalysed": 0, "baselined": 0}


def test_concise_output_holds_nothing_but_findings(tmp_path):
    result = lint(write_project(tmp_path, {"a.py": MISSING}), "check", "--format=concise")
    assert re.fullmatch(r"a\.py:5:5: DL102 .+\n", result.stdout)
    assert "Found 1 error" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "codes"),
    [
        ([], ["DL102", "DL101"]),
        (["--select=DL101"], ["DL101"]),
        (["--select=DL101", "--select=DL2, DL102"], ["DL102", "DL101"]),
        (["--select=DL1", "--ignore=DL101"], ["DL102"]),
        (["--min-severity=error"], ["DL102"]),
    ],
)
def test_selection(tmp_path, arguments, codes):
    write_project(tmp_path, {"a.py": MISSING, "b.py": FIXED})
    assert [code for _, _, code in places(tmp_path, *arguments)] == codes


def test_request_paths_only_keeps_what_handlers_reach_and_what_could_not_be_read(example):
    (example / "unused.py").write_text(MISSING)
    (example / "broken.py").write_text(fetching("requests.get(url"))
    paths = {path for path, _, _ in places(example, "--request-paths-only")}
    assert {"shop/shipping.py", "broken.py"} <= paths
    assert "unused.py" not in paths


def test_statistics_count_by_rule_and_name_the_files_not_analysed(example):
    (example / "broken.py").write_text(fetching("requests.get(url"))
    output = lint(example, "check", "--statistics").stdout
    assert re.search(r"DL102 +missing-timeout +error +1 +1 +\d\n", output)
    assert "5 handlers found\n  0 functions judged on an incomplete search\n" in output
    assert "  1 file not analysed\n    broken.py\n" in output


@pytest.mark.parametrize("form", ["json", "sarif"])
def test_statistics_do_not_spoil_a_document(example, form):
    result = lint(example, "check", "--statistics", f"--format={form}")
    document = json.loads(result.stdout)
    assert ("statistics" in document) == (form == "json")
    assert ("Coverage" in result.stderr) == (form == "sarif")


def test_stdin_replaces_the_file_within_its_project(example):
    arguments = "--stdin-filename=shop/shipping.py", "--select=DL102"
    text = "\n\n" + (example / "shop/shipping.py").read_text()
    [on_disk] = findings(example, "--select=DL102")
    [piped] = findings(example, *arguments, input=text)
    assert (piped["line"], piped["on_request_path"]) == (on_disk["line"] + 2, True)


def test_stdin_needs_no_name(tmp_path):
    assert places(tmp_path, "-", input=MISSING) == [("stdin.py", 5, "DL102")]


@pytest.mark.parametrize(
    ("arguments", "config", "complaint"),
    [
        (["check", "nowhere"], "", "nowhere"),
        (["check", "--select=DL999"], "", "DL999"),
        (["check", "--select="], "", "expected codes"),
        (["check", "--jobs=0"], "", "above zero"),
        (["check", "--format=xml"], "", "invalid choice"),
        (["check", "-", "a.py"], "", "stdin"),
        (["check", "--stdin-filename=."], "", "is a folder"),
        (["check", "--cache-dir=a.py"], "", "`a.py` is not a folder"),
        (["check", "a.py", "--al", "a.py"], "", "unrecognized arguments: --al ("),
        (["rule", "DL101", "DL102"], "", "unrecognized arguments: DL102"),
        (["check"], "selct = []", "did you mean `select`"),
        (["budget", "--budget=nan"], "", "above zero"),
        (["budget", "--output=nowhere/page.html"], "", "nowhere/page.html"),
        (["rule", "missing-timeot"], "", "did you mean DL102"),
        ([], "", "required"),
    ],
)
def test_bad_input_gets_one_line_and_status_two(tmp_path, arguments, config, complaint):
    result = lint(write_project(tmp_path, {"a.py": MISSING}, config), *arguments)
    [line] = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (2, "")
    assert line.startswith("deadline-lint: error: ")
    assert complaint in line


def test_rule_lists_every_rule(tmp_path):
    assert [line.split()[0] for line in lint(tmp_path, "rule").stdout.splitlines()] == sorted(RULES)


@pytest.mark.parametrize("name", ["DL102", "dl102", "missing-timeout"])
def test_rule_explains_one(tmp_path, name):
    words = " ".join(lint(tmp_path, "rule", name).stdout.split())
    rule = RULES["DL102"]
    for part in rule.why, rule.advice, rule.bad, rule.good:
        assert " ".join(part.split()) in words


def test_version(tmp_path):
    assert re.fullmatch(r"deadline-lint \d+\.\d+\S*\n", lint(tmp_path, "--version").stdout)


def test_a_warm_run_imports_nothing_heavy(example):
    lint(example, "check")
    imports = lint(example, "check", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "deadline_lint.engine" in imports
    assert not re.findall(r"\| +(libcst|rich|importlib\.metadata)$", imports, re.MULTILINE)


def test_paths_may_stand_on_both_sides_of_an_option(tmp_path):
    write_project(tmp_path, dict.fromkeys(("a.py", "b.py", "c.py"), MISSING))
    assert [path for path, *_ in places(tmp_path, "a.py", "--jobs=1", "c.py")] == ["a.py", "c.py"]


def test_a_path_pattern_may_start_at_the_root_with_a_dot(tmp_path):
    files = dict.fromkeys(("old/a.py", "shop/old/a.py"), MISSING)
    write_project(tmp_path, files, 'exclude = ["./old"]')
    assert [path for path, *_ in places(tmp_path)] == ["shop/old/a.py"]


@pytest.mark.parametrize("variable", ["HOME", "TMPDIR"])
def test_a_loose_file_does_not_make_a_project_of_all_that_lies_around_it(tmp_path, variable):
    client = "import httpx\nclient = httpx.Client(timeout=None)\n"
    user = "from {} import client\ndef fetch():\n    client.get('a')\n"
    users = {"a.py": user.format("own"), "b.py": user.format("downloads.other")}
    write_project(tmp_path, users | {"own/__init__.py": client, "downloads/other.py": client})
    (tmp_path / "pyproject.toml").unlink()
    env = {variable: str(tmp_path)}
    assert places(tmp_path, "a.py", "b.py", env=env) == [("a.py", 3, "DL102")]
    assert [path for path, *_ in places(tmp_path, env=env)] == ["a.py", "b.py"]


def test_rule_lists_those_of_a_prefix(tmp_path):
    listed = [line.split()[0] for line in lint(tmp_path, "rule", "dl0").stdout.splitlines()]
    assert listed == ["DL001", "DL002"]
