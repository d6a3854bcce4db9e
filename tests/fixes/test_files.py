"""Exact bytes, and what happens when the file system or the user gets in the way."""

import errno
import os
import signal
import stat
import subprocess

import pytest

from commands import fetching, write_project
from deadline_lint.fixes import planning
from deadline_lint.fixes.strategies.timeouts import follow_deadline
from deadline_lint.fixes.strategy import Strategy
from deadline_lint.hosts import fix_command

OLD = fetching("requests.get(url, timeout=5)")
NEW = "import deadlines\n" + fetching("requests.get(url, timeout=deadlines.remaining(cap=5))")
ACCENTED = "\n\nNAME = 'é'  # ü\n"


def on_one_line(text):
    return text.replace("requests.get(", "print('é日😀'); requests.get(")


SAVINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed": lambda text: text.replace("\n", "\r\n").replace("):\r\n", "):\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "latin-1": lambda text: f"# coding: latin-1\n{text}{ACCENTED}".encode("latin-1"),
    # Python would write this character back as other bytes.
    "cp932": lambda text: b"# coding: cp932\n" + text.encode() + b"\n# \x87\x90\n",
    "shebang": lambda text: f"#!/usr/bin/env python\n{text}".encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "two-spaces": lambda text: text.replace("    ", "  ").encode(),
    "no-final-newline": lambda text: text.rstrip().encode(),
    "form-feed": lambda text: text.replace("\n\n\n", "\n\f\n\f").encode(),
    "wide-characters": lambda text: on_one_line(text).encode(),
    "line-separator": lambda text: text.replace("(url):", "(url):  # a\u2028b\x85c").encode(),
    "lost-by-libcst": lambda text: f"{text}try: f'{{1!r }}'\nexcept E : 0\n # c\n ".encode(),
    "code-in-strings": lambda text: f'{text}X = """\nimport deadlines\ndef f():\n"""\n'.encode(),
    "newer-syntax": lambda text: f"{text}try: t'{{1}}'\nexcept A, B: 0\n".encode(),
    "long-concatenation": lambda text: f"{text}X = {' + '.join(['a'] * 600)}\n".encode(),
}


@pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)
def test_only_the_edited_bytes_change(save, root, fix):
    file = root / "with space é.py"
    file.write_bytes(save(OLD))
    fix()
    assert file.read_bytes() == save(NEW)


@pytest.mark.parametrize("name", ["crlf", "bom", "latin-1", "no-final-newline"])
def test_the_diff_applies_exactly(name, root, capfdbinary):
    file = root / "with space.py"
    file.write_bytes(SAVINGS[name](OLD))
    assert fix_command.main(["--no-cache", "--diff"]) == 1
    assert file.read_bytes() == SAVINGS[name](OLD)
    subprocess.run(["git", "apply"], input=capfdbinary.readouterr().out, cwd=root, check=True)
    assert file.read_bytes() == SAVINGS[name](NEW)


def test_a_file_that_does_not_parse_is_reported_and_never_written(root, fix):
    write_project(root, {"broken.py": f"{OLD}def (:\n", "good.py": OLD})
    assert "Not read broken.py" in fix()
    assert (root / "broken.py").read_text() == f"{OLD}def (:\n"
    assert (root / "good.py").read_text() == NEW


def test_mode_and_links_are_kept(root, fix):
    write_project(root, {"real.py": OLD})
    (root / "real.py").chmod(0o750)
    (root / "link.py").symlink_to("real.py")
    fix()
    assert (root / "link.py").is_symlink()
    assert (root / "real.py").read_text() == NEW
    assert stat.S_IMODE((root / "real.py").stat().st_mode) == 0o750


def test_a_link_that_is_named_stands_for_its_target_in_the_project(root, fix):
    write_project(root, {"real.py": OLD})
    (root / "link.py").symlink_to("real.py")
    fix("link.py")
    assert (root / "link.py").is_symlink()
    assert (root / "real.py").read_text() == NEW


def test_nothing_is_written_through_a_link_to_elsewhere(root, fix, tmp_path):
    outside = write_project(tmp_path / "outside", {"theirs.py": OLD})
    write_project(root, {"other/ours.py": OLD, "app/__init__.py": ""})
    (root / "app/theirs.py").symlink_to(outside / "theirs.py")
    (root / "app/ours.py").symlink_to(root / "other/ours.py")
    (root / "app/folder").symlink_to(outside)
    assert fix("app").count("is a link to a file outside the paths given") == 2
    assert "is a link" in fix("app/theirs.py")
    assert (outside / "theirs.py").read_text() == (root / "other/ours.py").read_text() == OLD


SHARED = {
    "helper.py": OLD,
    "user.py": "from helper import fetch\n\n\ndef work(url):\n    try:\n        fetch(url)\n"
    "    finally:\n        fetch(url)\n",
}


def changed(root, files=SHARED):
    assert not list(root.glob(".*.tmp"))
    return {name for name, text in files.items() if (root / name).read_text() != text}


def test_a_helper_waits_for_a_guard_outside_the_paths(root, fix):
    write_project(root, SHARED)
    assert "needs an edit in user.py, which is outside the paths given" in fix("helper.py")
    assert not changed(root)


def test_a_guard_is_written_before_its_helper(root, fix, monkeypatch):
    write_project(root, SHARED)
    order, replace = [], os.replace
    monkeypatch.setattr(os, "replace", lambda old, new: (order.append(new.name), replace(old, new)))
    fix()
    assert order == ["user.py", "helper.py"]


def test_a_file_that_changed_meanwhile_is_left_and_so_is_its_helper(root, fix, monkeypatch):
    files = {**SHARED, "alone.py": OLD.replace("fetch", "other")}
    write_project(root, files)
    save = fix_command.save

    def edit_then_save(migration):
        (root / "user.py").write_text("# mine\n")
        return save(migration)

    monkeypatch.setattr(fix_command, "save", edit_then_save)
    printed = fix(status=2)
    assert "user.py: it changed after it was read" in printed
    assert "helper.py: it needs a guard in user.py" in printed
    assert (root / "user.py").read_text() == "# mine\n"
    assert changed(root, files) == {"user.py", "alone.py"}


@pytest.mark.parametrize(("failing", "written"), [("user.py", set()), ("helper.py", {"user.py"})])
def test_a_full_disk_leaves_no_helper_unguarded(failing, written, root, fix, monkeypatch):
    write_project(root, SHARED)
    mark = b"detached" if failing == "user.py" else b"remaining"

    def fsync(descriptor):
        drafts = (each for each in root.glob(".*.tmp") if mark in each.read_bytes())
        if any(os.path.samestat(each.stat(), os.fstat(descriptor)) for each in drafts):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    assert f"Not written {failing}: No space left" in fix(status=2)
    assert changed(root) == written


def test_files_that_guard_each_other_are_written_together_or_not_at_all(root, fix, monkeypatch):
    def module(own, other):
        user = SHARED["user.py"].replace("from helper import fetch", f"import {other}")
        return OLD.replace("fetch", own) + user.replace("fetch(", f"{other}.{other}(")

    files = {"one.py": module("one", "two"), "two.py": module("two", "one")}
    write_project(root, files)
    calls, replace = [], os.replace

    def fail_the_second(old, new):
        calls.append(new)
        if len(calls) == 2:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        replace(old, new)

    monkeypatch.setattr(os, "replace", fail_the_second)
    fix(status=2)
    assert not changed(root, files)
    fix()
    assert changed(root, files) == {*files}


@pytest.mark.parametrize(("step", "written"), [("fsync", set()), ("replace", {*SHARED})])
def test_ctrl_c_leaves_every_file_old_or_every_file_new(step, written, root, fix, monkeypatch):
    write_project(root, SHARED)
    real = getattr(os, step)

    def interrupted(*arguments):
        real(*arguments)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(os, step, interrupted)
    assert fix(status=130) == "deadline-fix: interrupted\n"
    assert changed(root) == written


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("1, timeout=2", "would not compile"),
        ("6", "would not remove the finding"),
        ("None", "would add a DL102 finding"),
    ],
)
def test_an_edit_that_fails_verification_is_dropped_alone(text, reason, root, fix, monkeypatch):
    def faulty(draft, call):
        if call.node.scope.name == "spoiled":
            draft.replace(call.node.args[-1].value, text)
        else:
            follow_deadline(draft, call)

    spoiled = "\n\ndef spoiled(url):\n    requests.get(url, timeout=9)\n"
    monkeypatch.setattr(planning, "STRATEGIES", [Strategy(("DL101",), object, faulty)])
    write_project(root, {"service.py": OLD + spoiled})
    assert (
        f"the edit was dropped: {'the result' if 'compile' in reason else 'it'} {reason}" in fix()
    )
    assert (root / "service.py").read_text() == NEW + spoiled


def test_the_drafts_of_a_killed_run_are_cleared(root, fix):
    write_project(root, {"shop/service.py": OLD})
    draft, other = (
        root / "shop/.deadline-lint-0123456789ab.tmp",
        root / "shop/.deadline-lint-my.tmp",
    )
    for file in draft, other:
        file.write_text("")
    fix("--check", status=1)
    assert draft.exists()
    fix()
    assert (draft.exists(), other.exists()) == (False, True)


ASKING = "import requests\n\n\ndef ask(url):\n    return requests.get(url, timeout=5)\n"
ASKER = "from helper import ask\n\n\ndef work(url):\n    ask(url{})\n"


def as_rpc(text):
    rpc = text.replace("requests.get", "stock_pb2_grpc.StockStub(url).GetItem")
    return rpc.replace("import requests", "import stock_pb2_grpc")


@pytest.mark.parametrize(
    ("files", "config", "cause"),
    [
        ({"old.py": ASKER.format("")}, 'exclude = ["old.py"]', "old.py was not analysed"),
        ({"new.py": ASKER.format(" $")}, "", "new.py could not be parsed"),
    ],
)
def test_a_missing_caller_may_be_cleanup(files, config, cause, root, fix):
    """The runtime can tell that for a read that it reaches, but not for an RPC."""
    write_project(root, {"helper.py": ASKING, **files}, config)
    fix()
    assert "unless_cleanup=True" in (root / "helper.py").read_text()
    write_project(root, {"helper.py": as_rpc(ASKING)}, config)
    assert cause in fix()
    assert "deadlines" not in (root / "helper.py").read_text()


def test_an_excluded_test_is_no_caller(root, fix):
    files = {"helper.py": ASKING, "user.py": ASKER.format(""), "tests/old.py": ASKER.format("")}
    write_project(root, files, 'exclude = ["tests"]')
    fix()
    assert "remaining(cap=5)" in (root / "helper.py").read_text()


@pytest.mark.parametrize("others", [0, 90])
def test_cleanup_above_a_call_on_an_unknown_object_is_never_cut(others, root, fix):
    method = "class Lease:\n    def drop(self, url):\n        requests.get(url, timeout=5)\n"
    users = {f"other{n}/user.py": "def use(thing):\n    thing.drop()\n" for n in range(others)}
    work = (
        "def let_go(held):\n    held.drop('url')\n"
        "def work(held):\n    try:\n        let_go(held)\n    finally:\n        let_go(held)\n"
    )
    net = as_rpc(f"import requests\n{method}")
    write_project(root, {"a/net.py": net, "b/work.py": work, **users})
    summary = fix()
    if others:
        assert "`drop` is too common a name to find all its callers" in summary
        assert (root / "a/net.py").read_text() == net
    else:
        assert "deadlines.detached()" in (root / "b/work.py").read_text()
