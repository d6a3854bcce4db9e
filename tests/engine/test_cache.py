"""The cache never changes an answer, whatever has happened to it or to the files."""

import gc
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from commands import EXAMPLE, findings
from deadline_lint import engine
from deadline_lint.program import file_index as index
from deadline_lint.program.project import Project
from deadline_lint.run.selection import open_project
from deadline_lint.storage.cache import FOLDER
from engine.projects import FETCH, check, copy_of, places, write

SHARED = "import httpx\nshared = httpx.Client(timeout=None)\n"
USER = "from web import shared\ndef load(url):\n    shared.get(url)\n"
FOUND_IN_USER = [("user.py", 3, "DL102")]


@pytest.fixture(autouse=True)
def trusted_stamps(monkeypatch):
    """A file saved a moment ago is always read again, which would leave its stamp untested."""
    monkeypatch.setattr(index, "_SETTLED_NS", 15_000_000)


@pytest.fixture
def example(tmp_path):
    return copy_of(EXAMPLE, tmp_path)


def entries(root):
    found = sorted((root / FOLDER).glob("*.entry"))
    assert found
    return found


def test_an_edit_in_one_file_updates_the_findings_in_another(tmp_path):
    write(tmp_path, {"web.py": SHARED, "user.py": USER})
    assert places(tmp_path, tmp_path / "user.py", use_cache=True) == FOUND_IN_USER
    before = (tmp_path / "web.py").stat()
    (tmp_path / "web.py").write_text(SHARED.replace("None", "5.00"))
    os.utime(tmp_path / "web.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert places(tmp_path, tmp_path / "user.py", use_cache=True) == [("user.py", 3, "DL101")]


def test_a_change_of_settings_is_seen(tmp_path):
    write(tmp_path, {"a.py": FETCH})
    assert places(tmp_path, use_cache=True) == [("a.py", 5, "DL102")]
    write(tmp_path, {}, 'ignore = ["DL102"]')
    assert places(tmp_path, use_cache=True) == []


def test_an_edited_rule_pack_is_seen(tmp_path):
    pack = (
        'library = "post"\nversion = "1"\nmodules = ["post"]\n'
        '[[call]]\nnames = ["post.send"]\ntimeout = { keyword = "patience" }\n'
    )
    user = "import post\ndef mail():\n    post.send(1, patience=None)\n"
    write(tmp_path, {"user.py": user, "pack.toml": pack}, 'rule-packs = ["pack.toml"]')
    assert places(tmp_path, use_cache=True) == FOUND_IN_USER
    (tmp_path / "pack.toml").write_text(pack.replace("post.send", "post.sort"))
    assert places(tmp_path, use_cache=True) == []


def edit_at_random(random, root, originals):
    file = random.choice(sorted(originals))
    lines = file.read_text().splitlines(keepends=True) if file.exists() else []
    donor = originals[random.choice(sorted(originals))]
    at = random.randrange(len(lines) + 1)
    match random.randrange(7):
        case 0:
            file.unlink(missing_ok=True)
        case 1:
            file.write_text("".join(lines[:at] + lines[at + 1 :]))
        case 2:
            file.write_text("".join(lines) + donor)
        case 3:
            file.write_text("".join(lines).replace("timeout=", "verify=").replace("@app", "@own"))
        case 4:
            (root / "shop" / f"copy{random.randrange(2)}.py").write_text(donor)
        case _:
            file.write_text(originals[file])


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_ROUNDS", 100)) // 50))
def test_warm_equals_cold_after_random_edits(example, seed):
    random, answers = Random(seed), set()
    originals = {file: file.read_text() for file in example.rglob("*.py")}
    for _ in range(15):
        edit_at_random(random, example, originals)
        asked = random.choice([example, example, *sorted(example.rglob("*.py"))[-2:]])
        warm = check(asked, use_cache=True)
        assert warm == check(asked)
        answers.add(repr(warm))
    assert len(answers) > 3


@pytest.mark.parametrize("meanwhile", [None, "shared = {}\n"], ids=["deleted", "edited"])
def test_a_file_that_changes_during_a_run_and_back_leaves_no_wrong_answer(
    tmp_path, monkeypatch, meanwhile
):
    web = write(tmp_path, {"web.py": SHARED, "user.py": USER}) / "web.py"
    select_files = engine.select_files

    def select_then_change(*arguments):
        selections = select_files(*arguments)
        web.write_text(meanwhile) if meanwhile else web.unlink()
        return selections

    with monkeypatch.context() as patch:
        patch.setattr(engine, "select_files", select_then_change)
        assert places(tmp_path, tmp_path / "user.py", use_cache=True) == []
    web.write_text(SHARED)
    assert places(tmp_path, tmp_path / "user.py", use_cache=True) == FOUND_IN_USER


def test_an_unsaved_buffer_leaves_no_trace(tmp_path):
    write(tmp_path, {"web.py": SHARED, "user.py": USER})
    assert engine.check([tmp_path], buffers={tmp_path / "web.py": b"shared = {}\n"}).findings == []
    assert places(tmp_path, use_cache=True) == FOUND_IN_USER


def replace_with(make):
    def damage(entry, others):
        entry.unlink()
        make(entry)

    return damage


DAMAGE = {
    "emptied": lambda entry, others: entry.write_bytes(b""),
    "cut short": lambda entry, others: entry.write_bytes(entry.read_bytes()[:-3]),
    "altered": lambda entry, others: entry.write_bytes(entry.read_bytes().replace(b"e", b"a")),
    "swapped": lambda entry, others: entry.write_bytes(others[0].read_bytes()),
    "folder": replace_with(os.mkdir),
    "pipe": replace_with(os.mkfifo),
    "endless": replace_with(lambda entry: entry.symlink_to("/dev/zero")),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_damaged_entries_are_passed_over(example, damage):
    expected = check(example, use_cache=True)
    for entry in (found := entries(example)):
        damage(entry, found)
    assert check(example, use_cache=True) == expected


def test_a_cache_that_came_with_a_checkout_is_not_believed(example, tmp_path):
    check(example, use_cache=True)
    copy = shutil.copytree(example, tmp_path / "copy")
    own, foreign = (open_project(root, engine.Options()).cache for root in (example, copy))
    assert own.get("words") is not None
    assert foreign.get("words") is None


@pytest.mark.parametrize("obstacle", ["file", "link"])
def test_a_cache_folder_that_cannot_be_used_is_left_alone(example, tmp_path, obstacle):
    (tmp_path / "elsewhere").mkdir()
    folder = example / FOLDER
    folder.touch() if obstacle == "file" else folder.symlink_to(tmp_path / "elsewhere")
    assert check(example, use_cache=True) == check(example)
    assert os.listdir(tmp_path / "elsewhere") == []


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write anywhere")
def test_a_read_only_cache(example):
    check(example, use_cache=True)
    (example / FOLDER).chmod(0o500)
    (example / "new.py").write_text(FETCH)
    try:
        assert check(example, use_cache=True) == check(example)
    finally:
        (example / FOLDER).chmod(0o700)


@pytest.mark.parametrize("room", [0, 100])
def test_a_full_disk_leaves_no_broken_cache(example, room):
    resource = pytest.importorskip("resource")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    crowded = findings(example, "--jobs=2", preexec_fn=limit_file_size)
    assert list((example / FOLDER).glob("*.entry.*")) == []
    assert crowded == findings(example) != []
    assert (example / FOLDER / ".gitignore").read_text() == "*\n"


def test_a_cache_dir_that_holds_the_users_files_loses_none(example, tmp_path):
    own = {"notes.entry": b"mine", ".gitignore": b"*.log\n", "words.entry": b"mine too"}
    folder = write(tmp_path / "documents", own)
    for name in own:
        os.utime(folder / name, (0, 0))
    assert check(example, use_cache=True, cache_dir=folder) == check(example)
    assert {name: (folder / name).read_bytes() for name in own} == own
    assert not (example / FOLDER).exists()


def test_old_entries_are_dropped(example):
    check(example, use_cache=True)
    old = example / FOLDER / "old.entry"
    old.touch()
    os.utime(old, (0, 0))
    write(example, {}, "budget = 9")
    check(example, use_cache=True)
    assert not old.exists()


def test_parallel_processes_share_one_cache(example):
    files = sorted(str(file) for file in example.rglob("*.py"))
    with ThreadPoolExecutor(4) as threads:
        batches = threads.map(lambda first: findings(example, *files[first::4]), range(4))
    together = sorted((each for batch in batches for each in batch), key=lambda each: each["path"])
    assert together == findings(example) == findings(example, "--no-cache") != []


def test_a_warm_run_builds_no_tree(example):
    script = (
        "import pathlib, sys; from deadline_lint import engine\n"
        "found = engine.check([pathlib.Path(sys.argv[1])], engine.Options(jobs=1)).findings\n"
        "print(bool(found), 'deadline_lint.syntax.parsing' in sys.modules)"
    )

    def run(path):
        return subprocess.check_output([sys.executable, "-c", script, path], text=True).split()

    assert run(example) == ["True", "True"]
    assert run(example) == ["True", "False"]
    assert run(example / "shop/shipping.py") == ["True", "False"]


def test_a_plugin_keeps_nothing_of_an_unsaved_buffer(tmp_path):
    project = open_project(write(tmp_path, {"user.py": ""}), engine.Options())
    for count in (500, 501):
        buffer = FETCH + "    requests.get(url)\n" * count
        assert engine.check_text(project, engine.Options(), tmp_path / "user.py", buffer)
    held = [each for each in gc.get_objects() if type(each) is Project and each.root == tmp_path]
    assert held == [project]
