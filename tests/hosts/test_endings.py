"""Runs that are cut short, and runs on a terminal."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from commands import SCRIPTS, environment, fetching, lint, write_project

pty = pytest.importorskip("pty")
resource = pytest.importorskip("resource")


def start_on_terminal(root, *arguments, **settings):
    terminal, device = pty.openpty()
    process = subprocess.Popen(
        [SCRIPTS / "deadline-lint", *arguments],
        cwd=root,
        env=environment(TERM="xterm", **settings),
        stdout=device,
        stderr=device,
        start_new_session=True,
    )
    os.close(device)
    return process, open(terminal, "rb", buffering=0)


def read(terminal, until=None):
    """With no `until`, reads until every process that holds the terminal has ended."""
    output = b""
    with suppress(OSError):
        while not (until and until in output) and (chunk := terminal.read(4096)):
            output += chunk
    return output


@pytest.mark.parametrize(("settings", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(example, settings, coloured):
    process, terminal = start_on_terminal(example, "check", **settings)
    with process, terminal:
        assert (b"\x1b[1;31merror DL102" in read(terminal)) == coloured


def test_a_long_run_shows_progress_and_ends_cleanly_on_ctrl_c(tmp_path):
    calls = [f"requests.get(url, params={{'page': {page}}})" for page in range(100)]
    write_project(tmp_path, {f"m{number}.py": fetching(*calls) for number in range(1500)})
    process, terminal = start_on_terminal(tmp_path, "check", "--jobs=2")
    with process, terminal:
        assert b"Checking" in read(terminal, until=b"Checking")
        os.killpg(process.pid, signal.SIGINT)
        output = read(terminal)
    assert process.returncode == 130
    assert b"Traceback" not in output
    assert b"\x1b[?25h" in output, "the cursor is still hidden"
    assert output.endswith(b"deadline-lint: interrupted\r\n")


@pytest.mark.parametrize("command", ["check", "budget", "rule", "--version"])
def test_a_closed_pipe_ends_quietly(example, command):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        result = lint(example, command, stdout=pipe)
    assert (result.returncode, result.stderr) == (141, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_gets_one_line(example):
    with open("/dev/full", "wb") as full:
        result = lint(example, "check", stdout=full)
    assert result.returncode == 2
    assert result.stderr == "deadline-lint: error: No space left on device\n"


def test_a_failed_write_keeps_the_old_baseline(example):
    arguments = "check", "--no-cache", "--jobs=1", "--write-baseline=known.json"
    lint(example, *arguments, "--select=DL102")
    names, content = sorted(os.listdir(example)), (example / "known.json").read_bytes()

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(content), len(content)))

    result = lint(example, *arguments, preexec_fn=limit_file_size)
    assert result.returncode == 2
    assert result.stderr.endswith("known.json: File too large\n")
    assert (sorted(os.listdir(example)), (example / "known.json").read_bytes()) == (names, content)


def test_a_console_that_is_not_utf8_and_a_file_name_that_is_not_either(tmp_path):
    write_project(tmp_path, {os.fsdecode(b"caf\xe9.py"): fetching("requests.get(url + '日本')")})
    for form in "text", "concise", "json", "sarif", "github":
        result = lint(tmp_path, "check", f"--format={form}", env={"PYTHONIOENCODING": "ascii"})
        assert result.returncode == 1, result.stderr
        assert "DL102" in result.stdout
