"""Small projects for one test, checked in this process."""

import shutil
from pathlib import Path

from deadline_lint import engine
from marks import FIXTURES

FETCH = "import requests\n\n\ndef fetch(url):\n    return requests.get(url)\n"
FETCH_FINDING = (5, 12, "DL102")


def write(root, files, config=""):
    """Each file is given as text or as bytes, and is written exactly so."""
    for name, content in {"pyproject.toml": f"[tool.deadline-lint]\n{config}\n", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def check(*paths, **options):
    settings = {"use_cache": False, "jobs": 1, "with_fixes": False} | options
    return engine.check(paths, engine.Options(**settings)).findings


def places(root, *paths, **options):
    findings = check(*paths or [root], **options)
    return [
        (Path(each.path).relative_to(root).as_posix(), each.line, each.code) for each in findings
    ]


def positions(root, content, **options):
    """Of the findings in a project of one file."""
    findings = check(write(root, {"client.py": content}), **options)
    return [(each.line, each.column, each.code) for each in findings]


def fixture_projects():
    """The folder of rule fixtures, and each fixture that is a project of its own."""
    marked = (file.parent for file in FIXTURES.rglob("pyproject.toml"))
    return sorted({FIXTURES / "rules", *marked})


def copy_of(project, folder):
    root = shutil.copytree(project, folder / project.name, ignore=shutil.ignore_patterns(".*"))
    if not (root / "pyproject.toml").exists():
        (root / "pyproject.toml").touch()
        for file in sorted(root.glob("*.py")):  # or `celery.py` would stand in for the library
            file.rename(root / f"about_{file.name}")
    return root
