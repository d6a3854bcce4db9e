"""Runs the installed commands as a user would, on projects made for one test."""

import json
import os
import shutil
import subprocess
import sysconfig
import textwrap
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
EXAMPLE = REPOSITORY / "fixtures" / "example"
SCRIPTS = Path(sysconfig.get_path("scripts"))

# Set by a developer's shell, by CI or by a git hook, these would change what the commands do.
_AMBIENT = ("NO_COLOR", "FORCE_COLOR", "GITHUB_WORKSPACE", "GIT_", "PYTHONPATH")


def environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_AMBIENT)}
    return inherited | settings


def run(program, *arguments, cwd, env=None, **options):
    """`program` is a script of this environment, or an absolute path."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    command = [SCRIPTS / program, *arguments]
    return subprocess.run(command, cwd=cwd, env=environment(**env or {}), **streams | options)


def lint(cwd, *arguments, **options):
    return run("deadline-lint", *arguments, cwd=cwd, **options)


def findings(cwd, *arguments, **options):
    result = lint(cwd, "check", "--format=json", *arguments, **options)
    assert result.returncode in (0, 1), result.stderr
    return json.loads(result.stdout)["findings"]


def places(cwd, *arguments, **options):
    return [(f["path"], f["line"], f["code"]) for f in findings(cwd, *arguments, **options)]


def write_project(root, files, config=""):
    files = {"pyproject.toml": f"[tool.deadline-lint]\n{config}\n", **files}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return root


def copy_fixtures(source, target):
    """Each single-file fixture becomes a project, under a name that shadows no library."""
    if source.name != "rules":
        return shutil.copytree(source, target, ignore=shutil.ignore_patterns(".*"))
    for file in source.glob("*.py"):
        name = f"{file.stem}_case"
        # A fixture that names its own module in a string calls it `service`.
        text = file.read_bytes().replace(b'"service.', f'"{name}.'.encode())
        (write_project(target / name, {}) / f"{name}.py").write_bytes(text)
    return target


def fetching(*calls):
    """A module whose function `fetch` makes these calls, the first on line 5."""
    body = "".join(f"    {call}\n" for call in calls)
    return f"import requests\n\n\ndef fetch(url):\n{body}"
