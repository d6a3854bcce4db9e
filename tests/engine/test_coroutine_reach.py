"""A repository with a service of coroutines beside one of plain functions."""

import pytest

from deadline_lint import engine
from deadline_lint.run.selection import open_project
from deadline_lint.semantics.coroutine_reach import quiet_packages
from engine.projects import check, write

STORE = "import sqlite3\ndef load():\n    sqlite3.connect('a').execute('select 1')\n"
VIEW = "from {}.store import load\nasync def show():\n    load()\n"


@pytest.mark.parametrize(("imported", "quiet"), [("chat", ("shop/",)), ("shop", ())])
def test_blocking_calls_are_found_in_both_whichever_way_the_search_goes(tmp_path, imported, quiet):
    files = {f"shop/part{number}.py": "" for number in range(6)}
    for package, source in (("shop", "shop"), ("chat", imported)):
        files |= {
            f"{package}/__init__.py": "",
            f"{package}/store.py": STORE,
            f"{package}/views.py": VIEW.format(source),
        }
    write(tmp_path, files)
    assert quiet_packages(open_project(tmp_path, engine.Options())) == quiet
    found = [each.path for each in check(tmp_path) if each.code == "DL407"]
    assert found == [str(tmp_path / each / "views.py") for each in ("chat", "shop")]
