"""Worker processes: how they start, how they die, and that none is left behind."""

import os
import signal
import subprocess
import sys

import pytest

from commands import EXAMPLE
from deadline_lint import engine
from engine.projects import FETCH, check, copy_of, write

# It is a file because a spawned worker imports the main module again.
RUNNER = """
import multiprocessing, os, pathlib, signal, sys, time
from deadline_lint import engine

def die_on_some(project, module):
    if "fatal" in module.path:
        os.kill(os.getpid(), signal.SIGKILL)
    return [module.path]

def work_forever(project, module):
    os.write(1, b"working\\n")
    while True:
        time.sleep(0.01)

if __name__ == "__main__":
    method, task = sys.argv[1:]
    multiprocessing.set_start_method(method)
    paths, options, unread = [pathlib.Path()], engine.Options(jobs=2, with_fixes=False), []
    try:
        if task == "check":
            print(engine.check(paths, options).findings)
        else:
            print(*engine.map_files(paths, options, globals()[task], unread=unread))
            print(*(f"{pathlib.Path(each.path).name}:{each.code}" for each in unread))
    except KeyboardInterrupt:
        sys.exit(130)
"""


def start(root, method, task):
    runner = root.parent / "runner.py"
    runner.write_text(RUNNER)
    return subprocess.Popen(
        [sys.executable, runner, method, task],
        cwd=root,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_new_interpreters_give_the_same_findings_and_import_no_checked_code(tmp_path, method):
    root = copy_of(EXAMPLE, tmp_path)
    for name in "pickle", "signal", "threading", "multiprocessing":
        (root / f"{name}.py").write_text("raise SystemExit('the checked code ran')\n")
    assert start(root, method, "check").communicate(timeout=120) == (f"{check(root)}\n", "")


def test_a_dead_worker_costs_only_the_file_that_killed_it(tmp_path):
    sound = [f"{letter}{number}.py" for letter in "agz" for number in range(10, 30)]
    root = write(tmp_path / "project", dict.fromkeys([*sound, "fatal.py", "h_fatal.py"], ""))
    output, errors = start(root, "fork", "die_on_some").communicate(timeout=120)
    assert (output.split(), errors) == ([*sound, "fatal.py:DL001", "h_fatal.py:DL001"], "")


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("ending", ["ctrl-c", "killed"])
def test_no_worker_outlives_the_run(tmp_path, method, ending):
    process = start(write(tmp_path / "project", {"a.py": "", "b.py": ""}), method, "work_forever")
    assert process.stdout.readline() == "working\n"
    os.killpg(process.pid, signal.SIGINT) if ending == "ctrl-c" else process.kill()
    try:
        _, errors = process.communicate(timeout=60)  # the pipes close when the last worker ends
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    assert process.returncode == (130 if ending == "ctrl-c" else -signal.SIGKILL)
    assert "Traceback" not in errors


def test_a_fault_in_the_tool_costs_one_file_unless_debugging(tmp_path, monkeypatch):
    def job(project, module):
        return [1 / len(module.text.strip())]

    write(tmp_path, {"empty.py": "", "full.py": FETCH})
    options, unread = engine.Options(jobs=1, use_cache=False), []
    monkeypatch.delenv("DEADLINE_LINT_DEBUG", raising=False)
    assert len(engine.map_files([tmp_path], options, job, unread=unread)) == 1
    assert ["a fault in deadline-lint" in each.message for each in unread] == [True]
    monkeypatch.setenv("DEADLINE_LINT_DEBUG", "1")
    with pytest.raises(ZeroDivisionError):
        engine.map_files([tmp_path], options, job)
