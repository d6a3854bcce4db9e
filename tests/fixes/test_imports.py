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
    "patching-first": "from gevent import monkey\n+import deadlines\n\nmonkey.patch_all()\n",
    "present": "import deadlines\n",
    "only-for-types": "from typing import TYPE_CHECKING\n+\n+import deadlines\n\n"
    "if TYPE_CHECKING:\n    from deadlines import Deadline\n",
}


def fixed(root, fix, text):
    write_project(root, {"shop/__init__.py": "", "shop/stock.py": "", "shop/service.py": text})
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


def test_a_module_of_the_project_that_hides_the_runtime_stops_the_fix(root, fix):
    write_project(root, {"deadlines.py": "", "service.py": BODY.format(5)})
    assert "own `deadlines` module would hide the runtime" in fix()
    assert "deadlines" not in (root / "service.py").read_text()


def test_a_setting_that_limits_a_shared_session_is_imported(root, fix):
    files = {
        "shop/__init__.py": "",
        "shop/settings.py": "TIMEOUT = 3\n",
        "shop/http.py": """
            import functools

            import requests

            from . import settings


            def session():
                made = requests.Session()
                made.request = functools.partial(made.request, timeout=settings.TIMEOUT)
                return made
        """,
        "shop/stock.py": "from shop.http import session\n\n\n"
        "def get(url):\n    session().get(url)\n",
    }
    write_project(root, files)
    fix()
    assert (root / "shop/stock.py").read_text() == (
        "import deadlines\n\nfrom shop import settings\nfrom shop.http import session\n\n\n"
        "def get(url):\n    session().get(url, timeout=deadlines.remaining(cap=settings.TIMEOUT))\n"
    )
