"""Where the import goes, and what the runtime is called."""

import pytest

from commands import write_project

BODY = "\n\ndef fetch(url):\n    import requests\n\n    return requests.get(url, timeout={})\n"

# A line that starts with `+` is added.
HEADS = {
    "docstring": '"""Stock."""\n+\n+import deadlines\n',
    "future": "from __future__ import annotations\n+\n+import deadlines\n",
    "between-groups": "import os\n+\n+import deadlines\n\nfrom . import stock\n",
    "sorted": "import attrs\n+import deadlines\nimport yaml\nfrom attrs import field\n",
    "before-from": "import os\n\n+import deadlines\nfrom attrs import field\n",
    "by-module": "from attrs import field\n+import deadlines\nimport yaml\n",
    "only-own": "# Copyright\n\n+import deadlines\n+\nfrom . import stock\n",
    "licence-above": "# Copyright\n+import deadlines\nimport yaml\n",
    "comment-stays": "import os\n\n+import deadlines\n# It is slow.\nimport yaml\n",
    "multi-line": "import os\nfrom sys import (\n    argv,\n)  # last\n+\n+import deadlines\n",
    "patching-first": "from gevent import monkey\n\nmonkey.patch_all()\n+\n+import deadlines\n",
    "patching-between": "import eventlet\n\neventlet.monkey_patch()\n\n"
    "+import deadlines\nimport yaml\n",
    "patching-if": "import os\n\nif os.getenv('G'):\n    import gevent.monkey\n\n"
    "    gevent.monkey.patch_all()\n+\n+import deadlines\n",
    "patching-by-import": "from . import green\n\n+import deadlines\nimport yaml\n",
    "present": "import deadlines\n",
    "only-for-types": "from typing import TYPE_CHECKING\n+\n+import deadlines\n\n"
    "if TYPE_CHECKING:\n    from deadlines import Deadline\n",
}


def fixed(root, fix, text):
    files = {"__init__": "", "stock": "", "green": "import gevent.monkey as m; m.patch_all()\n"}
    write_project(
        root, {f"shop/{name}.py": code for name, code in {**files, "service": text}.items()}
    )
    fix()
    return (root / "shop/service.py").read_text()


@pytest.mark.parametrize("head", HEADS.values(), ids=HEADS)
def test_the_import_joins_its_group(head, root, fix):
    lines = head.splitlines(keepends=True)
    old = "".join(line for line in lines if not line.startswith("+"))
    new = "".join(line.removeprefix("+") for line in lines)
    assert fixed(root, fix, old + BODY.format(5)) == new + BODY.format("deadlines.remaining(cap=5)")


def test_a_file_with_no_imports_gets_two_blank_lines_before_its_function(root, fix):
    assert fixed(root, fix, BODY.format(5).lstrip()).startswith("import deadlines\n\n\ndef fetch")


@pytest.mark.parametrize(
    ("head", "added", "call"),
    [
        ("import deadlines as dl\n", "", "dl.remaining"),
        ("import deadlines\nfrom . import deadlines as dates\n", "", "deadlines.remaining"),
        ("from deadlines import remaining\n", "", "remaining"),
        (
            "deadlines = []\n",
            "import deadlines as request_deadlines\n\n",
            "request_deadlines.remaining",
        ),
    ],
)
def test_an_existing_name_is_used_and_a_taken_one_avoided(head, added, call, root, fix):
    assert fixed(root, fix, head + BODY.format(5)) == added + head + BODY.format(f"{call}(cap=5)")


def test_a_parameter_that_shadows_the_import_is_avoided(root, fix):
    text = "import deadlines\n" + BODY.format(5).replace("(url):", "(url, deadlines):")
    assert "timeout=request_deadlines.remaining(cap=5)" in fixed(root, fix, text)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"deadlines.py": ""}, "own `deadlines` module"),
        ({"src/deadlines/__init__.py": ""}, "own `deadlines` module"),
        ({"pyproject.toml": '[project]\nrequires-python = ">=3.9"'}, "requires-python"),
        ({"pyproject.toml": '[project]\nrequires-python = ">3.10"'}, "requires-python"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.10"'}, "requires-python"),
    ],
)
def test_a_project_that_could_not_import_the_runtime_is_refused(files, cause, root, fix):
    write_project(root, {"service.py": BODY.format(5), **files})
    [line] = fix(status=2).splitlines()
    assert cause in line
    assert "deadlines" not in (root / "service.py").read_text()


def test_a_project_that_needs_the_same_python_is_fixed(root, fix):
    files = {"pyproject.toml": '[project]\nrequires-python = ">=3.11,<4"'}
    write_project(root, {"service.py": BODY.format(5), **files})
    assert "Fixed 1 finding" in fix()
