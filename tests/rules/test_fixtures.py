"""Every fixture gives exactly the findings that it marks, in a normal run and from the oracle."""

import shutil

import pytest

from deadline_lint import engine
from deadline_lint.errors import UsageError
from deadline_lint.settings.catalog import BUILT_IN
from marks import FIXTURES, expected, reported

FILES = sorted((FIXTURES / "rules").glob("*.py"))
PROJECTS = sorted(path.parent for path in (FIXTURES / "projects").glob("*/pyproject.toml"))
both_ways = pytest.mark.parametrize("sliced", [True, False], ids=["normal", "oracle"])


def check(path, sliced=True):
    options = engine.Options(use_cache=False, jobs=1, with_fixes=False, sliced=sliced)
    return engine.check([path], options).findings


def assert_marks_match(folder, findings, files=None):
    wanted, found = expected(folder, files), reported(folder, findings)
    assert found == wanted, f"missed {sorted(wanted - found)}, unexpected {sorted(found - wanted)}"


@both_ways
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_file(file, sliced, tmp_path):
    # Alone, and renamed so that it does not shadow the library that it is named after.
    shutil.copy(file, tmp_path / "service.py")
    (tmp_path / "pyproject.toml").touch()
    assert_marks_match(tmp_path, check(tmp_path, sliced))


@both_ways
@pytest.mark.parametrize("folder", PROJECTS, ids=lambda folder: folder.name)
def test_project(folder, sliced):
    assert_marks_match(folder, check(folder, sliced))


@pytest.mark.parametrize("folder", PROJECTS, ids=lambda folder: folder.name)
def test_a_file_gets_the_same_findings_alone(folder):
    for file in folder.rglob("*.py"):
        assert_marks_match(folder, check(file), [file])


def test_every_pack_has_a_fixture():
    packs = {pack.stem.replace("-", "_") for pack in BUILT_IN.glob("*.toml")}
    # These give no findings, and are tested with the fixes and the budget report.
    assert packs - {file.stem for file in FILES} == {"deadline_fix", "never_waits", "routes"}


HEAD = 'library = "ours"\nversion = "1"\n'


@pytest.mark.parametrize(
    ("pack", "named"),
    [
        (HEAD + '[[call]]\nnames = ["a.b"]\ntimout = {}', ["`timout`", "call[0]", "`timeout`?"]),
        (HEAD + '[[call]]\nnames = ["a.b"]\ndefault = "long"', ["call[0].default"]),
        (HEAD + '[[call]]\nnames = ["a[b]"]', ["call[0].names[0]"]),
        (HEAD + '[[enqueue]]\nnames = ["a.b"]', ["`kind`", "enqueue[0]"]),
        (HEAD + '[[wait]]\nnames = ["a.b"]\ntimeout.position = -1', ["wait[0].timeout.position"]),
        (HEAD + '[roles]\nslep = ["a.b"]', ["slep", "roles"]),
        ('library = "ours"', ["`version`"]),
        (HEAD + "[[call]", ["line 3"]),
        (None, ["No such file"]),
    ],
)
def test_a_bad_pack_is_named_with_its_key(pack, named, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.deadline-lint]\nrule-packs = ["ours.toml"]')
    (tmp_path / "service.py").write_text("import requests\n")
    if pack is not None:
        (tmp_path / "ours.toml").write_text(pack)
    with pytest.raises(UsageError) as raised:
        check(tmp_path)
    for part in ("ours.toml", *named):
        assert part in str(raised.value)
