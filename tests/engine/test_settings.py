"""The config, the choice of rules, and comments that silence findings."""

import pytest

from deadline_lint.errors import UsageError
from engine.projects import FETCH, check, places, positions, write

VIEW = (
    "import flask, requests\napp = flask.Flask('a')\n@app.get('/')\ndef view(url):\n"
    "    requests.get(url)\n    requests.get(url, timeout=5)\n"
)


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ("selct = []", "unknown key `selct`; did you mean `select`?"),
        ("per_file_ignores = {}", "did you mean `per-file-ignores`?"),
        ('select = "DL1"', "`select` must be a list, in square brackets, not 'DL1'"),
        ('ignore = ["DL1O1"]', "unknown rule `DL1O1`; did you mean `DL101`?"),
        ('per-file-ignores = {"a.py" = [""]}', "unknown rule ``"),
        ("budget = 0", "`budget` must be a number of seconds above zero, not 0"),
        ("budget = nan", "`budget` must be a number of seconds"),
        ('default-timeout = "2s"', "must be a number of seconds above zero, not '2s'"),
        ('time-left-function = "left"', "`time-left-function` must be a dotted name"),
        ("baseline = true", "`baseline` must be a string"),
        ("per-file-ignores = []", "`per-file-ignores` must be a table"),
        ('per-file-ignores = {"a.py" = "DL1"}', "`per-file-ignores`: `a.py` must be a list"),
        (r"per-file-ignores = {'shop\a.py' = []}", "each key must be a path pattern with forward"),
        (r"exclude = ['shop\legacy']", "`exclude`: each entry must be a path pattern"),
        ('offline-paths = ["!"]', "must be a path pattern"),
        ('handlers = ["shop.app:index"]', "must be a dotted name or pattern"),
        ('idempotency-headers = [""]', "`idempotency-headers`: each entry must be a name"),
        ("budget = ", "line 2"),
    ],
)
def test_a_wrong_setting_is_named_with_its_file(tmp_path, config, complaint):
    with pytest.raises(UsageError) as caught:
        check(write(tmp_path, {}, config))
    assert str(caught.value).startswith(str(tmp_path / "pyproject.toml"))
    assert complaint in str(caught.value)


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_wrong_rule_pack_is_an_error_and_not_a_finding(tmp_path, jobs):
    write(tmp_path, {"a.py": FETCH, "b.py": FETCH, "pack.toml": ""}, 'rule-packs = ["pack.toml"]')
    with pytest.raises(UsageError, match="missing required field `library`"):
        check(tmp_path, jobs=jobs)


def test_a_config_as_other_editors_save_it(tmp_path):
    config = '[tool.deadline-lint]\r\nignore = ["DL102"] # é'
    assert (
        check(write(tmp_path, {"a.py": FETCH, "pyproject.toml": config.encode("utf-8-sig")})) == []
    )
    with pytest.raises(UsageError, match="must be saved as UTF-8"):
        check(write(tmp_path, {"pyproject.toml": config.encode("utf-16")}))


@pytest.mark.parametrize(
    ("config", "options", "codes"),
    [
        ("", {}, {"DL101", "DL102"}),
        ("", {"ignore": ("hardcoded-timeout",)}, {"DL102"}),
        ('select = ["dl101"]', {}, {"DL101"}),
        ('select = ["DL101"]', {"select": ("DL102",)}, {"DL102"}),
        ('ignore = ["DL101"]', {"ignore": ("DL102",)}, set()),
        ('ignore = ["DL101"]', {"select": ("DL1",)}, {"DL102"}),
        ('ignore = ["DL1"]', {"select": ("hardcoded-timeout",)}, {"DL101"}),
        ('per-file-ignores = {"app/**" = ["DL101"], "b.py" = ["DL"]}', {}, {"DL102"}),
    ],
)
def test_the_choice_of_rules(tmp_path, config, options, codes):
    findings = check(write(tmp_path, {"app/a.py": VIEW}, config), **options)
    assert {each.code for each in findings} & {"DL101", "DL102"} == codes


def test_dl001_is_left_out_only_by_its_code_or_name(tmp_path):
    write(tmp_path, {"a.py": "def (\n"})
    assert places(tmp_path, select=("DL102",), ignore=("DL0",)) == [("a.py", 1, "DL001")]
    assert (
        places(tmp_path, ignore=("DL001",)) == places(tmp_path, ignore=("unanalysed-file",)) == []
    )


@pytest.mark.parametrize(
    ("call", "silenced"),
    [
        ("requests.get(url)  # noqa", True),
        ("requests.get(url)  # type: ignore # NOQA:E501, DL1", True),
        ("requests.get(url)  # noqa: DL101", False),
        ("requests.get(url)  # noqa: DL101\n    DL102 = 1", False),
        ("requests.get(\n        url)  # noqa: DL102", False),
        ('requests.get("""\n    """)  # noqa: DL102', True),
        ("requests.get(url) \\\n    .json()  # noqa: DL102", True),
        ("requests.get(url)  # a\\\n    pass  # noqa", False),
        ("requests.get(url)\n# flake8: noqa", True),
        ("requests.get(url)\n# flake8: noqa: DL102", True),
        ("requests.get(url)\n# flake8: noqa: E501", False),
        ("requests.get(url)  # deadline: ignore[DL102] it is local", True),
        ("requests.get(\n        url)  # deadline: ignore[DL102] it is local", True),
        ("# deadline: ignore[DL1] it is local\n\n    requests.get(url)", True),
        ("requests.get('# deadline: ignore[DL102] it is local')", False),
        ('requests.get(f"{url["#"]}")  # deadline: ignore[DL102] it is local', True),
    ],
)
def test_comments_that_silence(tmp_path, call, silenced):
    found = positions(tmp_path, FETCH.replace("return requests.get(url)", call))
    assert [code for _, _, code in found] == ([] if silenced else ["DL102"])
