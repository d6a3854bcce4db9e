"""Which files a run takes, and what it does with those that it cannot read."""

import os

import pytest

from deadline_lint import engine
from deadline_lint.errors import UsageError
from engine.projects import FETCH, check, places, write


def checked(root, *paths):
    return [path for path, _, _ in places(root, *paths)]


def test_ignored_excluded_and_installed_files_are_left_out(tmp_path):
    left_out = ["build/a.py", "app/a_pb2.py", "app/local.py", "vendor/a.py", "env/lib/a.py"]
    left_out += ["node_modules/a.py", "conda/a.py", "secret/a.py", "app/._a.py", "a.pyi"]
    kept = ["app/keep_pb2.py", "app/sub/local.py", "my app/a.py"]
    settings = {
        ".gitignore": "\ufeffbuild/\r\n*_pb2.py\r\n!keep_pb2.py\r\n[\r\n!\r\n",
        "app/.gitignore": "/local.py\n",
        ".git/info/exclude": "secret\n",
        "env/pyvenv.cfg": "",
        "conda/conda-meta/history": "",
    }
    write(tmp_path, dict.fromkeys(left_out + kept, FETCH) | settings, 'exclude = ["vendor/"]')
    (tmp_path / "app/.#a.py").symlink_to("someone@editor.1234")
    assert checked(tmp_path) == kept
    assert checked(tmp_path, tmp_path / "build/a.py", tmp_path / "vendor/a.py") == ["build/a.py"]
    assert checked(tmp_path, tmp_path / "vendor") == []


@pytest.mark.parametrize("folder", ["build", "env/lib/site-packages/tool"])
def test_the_files_of_an_ignored_folder_that_is_named_see_each_other(tmp_path, folder):
    files = {
        f"{folder}/__init__.py": "",
        f"{folder}/web.py": "import requests\nshared = requests.Session()\n",
        f"{folder}/user.py": "from .web import shared\ndef load(url):\n    shared.get(url)\n",
    }
    write(tmp_path, {**files, ".gitignore": "build\nenv\n"})
    assert places(tmp_path, tmp_path / folder) == [(f"{folder}/user.py", 3, "DL102")]


def test_a_nested_project_has_its_own_settings_and_the_repositorys_ignores(tmp_path):
    quiet = '[tool.deadline-lint]\nignore = ["DL102"]\n'
    files = {"a/pyproject.toml": quiet, "b/pyproject.toml": "", ".gitignore": "gen/\n"}
    sources = dict.fromkeys(["a/m.py", "b/m.py", "b/gen/m.py", "m.py"], FETCH)
    write(tmp_path, {**files, **sources, ".git/HEAD": ""})
    assert checked(tmp_path) == ["b/m.py", "m.py"]


def test_a_file_that_is_named_twice_is_checked_once(tmp_path):
    write(tmp_path, {"app/a.py": FETCH})
    (tmp_path / "link").symlink_to("app")
    names = ["app/a.py", "link/a.py", "app/../app", "link", "."]
    assert checked(tmp_path, *(tmp_path / name for name in names)) == ["app/a.py"]


def test_what_is_not_a_readable_file_gets_dl001(tmp_path):
    write(tmp_path, {"sound.py": FETCH})
    os.mkfifo(tmp_path / "pipe.py")
    links = {"dangling.py": "gone", "loop.py": "loop.py", "endless.py": "/dev/zero", "up.py": "."}
    for name, target in {**links, "cycle": "."}.items():
        (tmp_path / name).symlink_to(target)
    expected = sorted(
        [(name, 1, "DL001") for name in (*links, "pipe.py")] + [("sound.py", 5, "DL102")]
    )
    for _ in "cold", "warm":
        assert places(tmp_path, use_cache=True) == expected
    assert places(tmp_path, tmp_path / "loop.py") == [("loop.py", 1, "DL001")]
    with pytest.raises(UsageError, match="no such file"):
        check(tmp_path / "loop.py/a.py")


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read anything")
def test_files_and_folders_without_permission_get_dl001(tmp_path):
    write(tmp_path, {"a.py": FETCH, "closed/a.py": FETCH})
    for name in "a.py", "closed":
        (tmp_path / name).chmod(0)
    try:
        assert places(tmp_path) == [("a.py", 1, "DL001"), ("closed", 1, "DL001")]
        assert places(tmp_path, tmp_path / "closed") == [("closed", 1, "DL001")]
    finally:
        (tmp_path / "closed").chmod(0o700)


@pytest.mark.parametrize("jobs", [1, 2])
def test_names_that_are_not_utf8(tmp_path, jobs):
    names = [os.fsdecode(b"caf\xe9.py"), os.fsdecode(b"d\xff/a.py")]
    write(tmp_path, dict.fromkeys(names, FETCH))
    for _ in "cold", "warm":
        assert places(tmp_path, use_cache=True, jobs=jobs) == [(name, 5, "DL102") for name in names]


def test_a_file_that_is_deleted_during_a_run(tmp_path):
    write(tmp_path, {f"m{number:03}.py": "" for number in range(150)} | {"z.py": "x = 1\n"})

    def delete(done, total):
        (tmp_path / "z.py").unlink(missing_ok=True)

    [finding] = engine.check([tmp_path], engine.Options(jobs=1), progress=delete).findings
    assert (finding.path, finding.code) == (str(tmp_path / "z.py"), "DL001")
    assert check(tmp_path, use_cache=True) == []
