"""The package as others get it: a wheel, a git URL, and pre-commit's own environment."""

import re
import shutil
import subprocess
import sys
import venv

import pytest

from commands import REPOSITORY, copy_fixtures, environment, fetching, places, run, write_project


def git(repository, *arguments):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.test"
    command = ["git", *identity, "-c", "commit.gpgsign=false", *arguments]
    subprocess.run(command, cwd=repository, env=environment(), check=True, capture_output=True)


def commit_everything(folder):
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "--no-verify", "--message=Start")
    return folder


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree, so that uncommitted work is tested too."""
    copy = tmp_path_factory.mktemp("source")
    for name in "src", "rules":
        shutil.copytree(REPOSITORY / name, copy / name)
    for name in "pyproject.toml", "README.md", ".gitignore", ".pre-commit-hooks.yaml":
        shutil.copy(REPOSITORY / name, copy)
    return commit_everything(copy)


def pip(*arguments, cwd):
    result = run(sys.executable, "-m", "pip", *arguments, cwd=cwd)
    assert result.returncode == 0, result.stderr


def concise_places(output):
    matches = re.findall(r"^(\S+\.py):(\d+):\d+: (DL\d+) ", output, re.MULTILINE)
    return sorted((path, int(line), code) for path, line, code in matches)


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_install_outside_the_checkout_finds_and_fixes_the_example(
    kind, source, example, tmp_path
):
    requirement = f"git+{source.as_uri()}"
    if kind == "wheel":
        pip("wheel", "--no-deps", source, cwd=tmp_path)
        [requirement] = tmp_path.glob("*.whl")
    venv.create(tmp_path / "venv")
    scripts = tmp_path / "venv" / ("Scripts" if sys.platform == "win32" else "bin")
    pip("--python", tmp_path / "venv", "install", "--no-compile", requirement, cwd=tmp_path)

    def check():
        arguments = "check", "--no-cache", "--format=concise"
        return concise_places(run(scripts / "deadline-lint", *arguments, cwd=example).stdout)

    assert check() == sorted(places(example, "--no-cache"))
    page = run(scripts / "deadline-lint", "budget", "--format=html", cwd=example)
    assert "POST /checkout" in page.stdout
    fix = run(scripts / "deadline-fix", cwd=example)
    assert fix.returncode == 0, fix.stderr
    assert "deadlines.reading(" in (example / "shop/shipping.py").read_text()
    assert "DL102" not in {code for _, _, code in check()}


def try_hooks(source, project, tmp_path, *arguments):
    settings = {"PRE_COMMIT_HOME": str(tmp_path / "pre-commit")}
    return run("pre-commit", "try-repo", source, *arguments, cwd=project, env=settings)


def test_the_lint_hook_agrees_with_the_command(source, example, tmp_path):
    for folder in "rules", "projects":
        copy_fixtures(REPOSITORY / "fixtures" / folder, example / folder)
    commit_everything(example)
    files = sorted(path.relative_to(example).as_posix() for path in example.rglob("*.py"))
    expected = run("deadline-lint", "check", "--no-cache", *files, cwd=example).stdout
    result = try_hooks(source, example, tmp_path, "deadline-lint", "--all-files")
    assert result.returncode == 1
    assert "DL401" in expected
    assert expected in result.stdout


def test_the_project_hook_catches_a_new_route_to_an_old_helper(source, tmp_path):
    tasks = "from celery import shared_task\n@shared_task\ndef job(): ...\ndef start(): job.delay()"
    files = {"tasks.py": tasks, "old.py": fetching("requests.get(url)")}
    root = write_project(tmp_path / "project", files, 'baseline = "known.json"')
    run("deadline-lint", "check", "--write-baseline=known.json", cwd=root)
    commit_everything(root)
    route = "import flask, tasks\napp = flask.Flask('')\n@app.get('/')\ndef home(): tasks.start()"
    (root / "app.py").write_text(route)
    git(root, "add", "app.py")
    result = try_hooks(source, root, tmp_path, "deadline-lint-project")
    assert result.returncode == 1
    assert "DL302" in result.stdout
    assert "DL102" not in result.stdout


def test_the_fix_hook_rewrites_only_the_files_it_is_given(source, example, tmp_path):
    commit_everything(example)
    result = try_hooks(source, example, tmp_path, "deadline-fix", "--files", "shop/shipping.py")
    assert "files were modified by this hook" in result.stdout
    assert "deadlines" in (example / "shop/shipping.py").read_text()
    assert "deadlines" not in (example / "shop/stock.py").read_text()
