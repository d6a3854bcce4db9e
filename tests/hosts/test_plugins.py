"""Real flake8 and real pylint give the command's findings."""

import json
import os
import sys
import time
from pathlib import Path

import pytest

import marks
from commands import copy_fixtures, fetching, findings, run, write_project
from deadline_lint.checks import RULES
from deadline_lint.hosts import plugin, plugin_server

PLUGIN = "--load-plugins=deadline_lint.pylint"


def command(root, *arguments, **options):
    found = findings(root, "--no-cache", *arguments, **options)
    return sorted((f["path"], f["line"], f["column"], f["code"], f["message"]) for f in found)


def flake8(root, *arguments, **options):
    form = "--format=%(path)s\t%(row)s\t%(col)s\t%(code)s\t%(text)s"
    result = run("flake8", "--isolated", "--select=DL", form, *arguments, cwd=root, **options)
    assert not result.stderr
    rows = [line.split("\t") for line in result.stdout.splitlines()]
    return sorted((Path(p).as_posix(), int(row), int(col), *rest) for p, row, col, *rest in rows)


def pylint_messages(root, *arguments, **options):
    only_ours = PLUGIN, "--disable=all", "--enable=deadline-lint,fatal,astroid-error"
    settings = "--persistent=n", "--output-format=json"
    result = run("pylint", *only_ours, *settings, *arguments, cwd=root, **options)
    assert not result.stderr
    return json.loads(result.stdout)


def pylint(root, *arguments, **options):
    return sorted(
        (m["path"], m["line"], m["column"] + 1, m["message-id"].replace("W7", "DL"), m["message"])
        for m in pylint_messages(root, *arguments, **options)
    )


STDIN_ARGUMENTS = {
    command: lambda name: [f"--stdin-filename={name}"],
    flake8: lambda name: [f"--stdin-display-name={name}", "-"],
    pylint: lambda name: ["--from-stdin", name],
}


@pytest.fixture(scope="module", params=["rules", "projects"])
def project(request, tmp_path_factory):
    """The folder, its files and the command's findings."""
    root = copy_fixtures(marks.FIXTURES / request.param, tmp_path_factory.mktemp("hosts") / "copy")
    # Both hosts answer for themselves on a file that their own Python cannot parse.
    files = [path.relative_to(root).as_posix() for path in root.rglob("*.py") if parses(path)]
    return root, files, command(root, *files)


def parses(path):
    try:
        return compile(path.read_bytes(), path, "exec", dont_inherit=True)
    except SyntaxError:
        return False


def test_the_command_gives_what_the_fixtures_mark(project):
    root, files, found = project
    marked = marks.expected(root, [root / name for name in files])
    assert {(path, line, code) for path, line, _, code, _ in found} == marked


@pytest.mark.parametrize("jobs", ["-j1", "-j2"])
@pytest.mark.parametrize("host", [flake8, pylint])
def test_hosts_agree_on_files(project, host, jobs):
    root, files, expected = project
    assert expected
    assert host(root, jobs, *files) == expected


@pytest.mark.parametrize("host", STDIN_ARGUMENTS)
def test_hosts_agree_on_stdin(project, host):
    root, _, expected = project
    name = expected[-1][0]
    saved = (root / name).read_text("utf-8")
    # The buffer must win over a stale copy on disk.
    (root / name).write_text("")
    try:
        found = host(root, *STDIN_ARGUMENTS[host](name), input=saved)
    finally:
        (root / name).write_text(saved, "utf-8")
    assert found == [finding for finding in expected if finding[0] == name]


@pytest.mark.parametrize(
    ("header", "encoding", "line_end"),
    [("#", "utf-8-sig", "\r\n"), ("# coding: latin-1", "latin-1", "\n"), ("\f", "utf-8", "\n")],
)
def test_hosts_agree_on_files_from_other_editors(tmp_path, header, encoding, line_end):
    source = f"{header}\n" + fetching("requests.get(url + 'é')")
    write_project(tmp_path, {})
    (tmp_path / "a b.py").write_text(source, encoding, newline=line_end)
    expected = command(tmp_path)
    assert [finding[:4] for finding in expected] == [("a b.py", 6, 5, "DL102")]
    assert flake8(tmp_path, "a b.py") == pylint(tmp_path, "a b.py") == expected


@pytest.mark.parametrize("host", [command, flake8, pylint])
def test_comments_and_config_work_in_every_host(tmp_path, host):
    source = fetching(
        "requests.get(url)  # noqa: DL102",
        "requests.get(url)  # deadline: ignore[DL102] a local socket",
        "requests.get(url, timeout=5)",
        "requests.get(url)",
    )
    config = 'ignore = ["DL101"]\nexclude = ["vendor"]'
    write_project(tmp_path, {"a.py": source, "vendor/b.py": source}, config)
    assert [finding[:2] for finding in host(tmp_path, "a.py", "vendor/b.py")] == [("a.py", 8)]


def test_flake8_can_disable_noqa(tmp_path):
    write_project(tmp_path, {"a.py": fetching("requests.get(url)  # noqa: DL102")})
    assert [finding[3] for finding in flake8(tmp_path, "--disable-noqa", "a.py")] == ["DL102"]


@pytest.mark.parametrize("host", [flake8, pylint])
def test_a_bad_config_is_a_finding_not_a_crash(tmp_path, host):
    write_project(tmp_path, {"a.py": "x = 1\n"}, "selct = []")
    [(_, _, _, code, message)] = host(tmp_path, "a.py")
    assert code == "DL001"
    assert "did you mean `select`" in message


def test_pylint_takes_codes_ids_and_symbols_in_pragmas(tmp_path):
    names = "DL102", "W7102", "deadline-missing-timeout", "hardcoded-timeout"
    source = fetching(*(f"requests.get(url)  # pylint: disable={name}" for name in names))
    assert [found[1] for found in pylint(write_project(tmp_path, {"a.py": source}), "a.py")] == [8]


def test_columns_follow_each_hosts_own_unit(tmp_path):
    write_project(tmp_path, {"a.py": fetching("é = requests.get(url)")})
    assert [host(tmp_path, "a.py")[0][2] for host in (command, flake8, pylint)] == [9, 9, 10]


def test_no_message_collides_with_pylints_own(tmp_path):
    listing = run("pylint", PLUGIN, "--enable-all-extensions", "--list-msgs", cwd=tmp_path).stdout
    for code, rule in RULES.items():
        assert f"{rule.name} (W7{code[2:]})" in listing


HOST_WITH_A_SECOND_THREAD = """
import gc, sys, threading
import libcst

def state():
    return sys.modules["libcst"], gc.isenabled(), sys.getrecursionlimit(), gc.get_freeze_count()

def use_libcst():
    while not done.is_set():
        try:
            seen.add(state())
            seen.add(libcst.parse_module("a = f(1)").code)
        except BaseException as error:
            seen.add(repr(error))

done, seen, before = threading.Event(), set(), state()
sys.setswitchinterval(1e-5)
(thread := threading.Thread(target=use_libcst)).start()
try:
    {start}
finally:
    done.set()
    thread.join()
    print("undisturbed" if seen == {{before, "a = f(1)"}} else seen)
"""
HOST_STARTS = {
    "flake8": "from flake8.main.cli import main; main(['--isolated', '-j1', '.'])",
    "pylint": f"from pylint.lint import Run; Run(['{PLUGIN}', '--persistent=n', 'a.py'])",
}


@pytest.mark.parametrize("start", HOST_STARTS.values(), ids=HOST_STARTS)
def test_another_thread_of_the_host_can_use_libcst(tmp_path, start):
    source = "".join(
        fetching(f"requests.get(url, {n})").replace("fetch", f"f{n}") for n in range(40)
    )
    write_project(tmp_path, {"a.py": source})
    script = HOST_WITH_A_SECOND_THREAD.format(start=start)
    lines = run(sys.executable, "-c", script, cwd=tmp_path).stdout.splitlines()
    assert sum("DL102" in line or "W7102" in line for line in lines) == 40
    assert lines[-1] == "undisturbed"


def test_a_long_lived_host_sees_edits_and_outlives_the_checking_process(tmp_path):
    user = "from web import shared\ndef load(url):\n    shared.get(url)\n"
    client = "import httpx\nshared = httpx.Client(timeout={})\n"
    write_project(tmp_path, {"web.py": client.format(None), "user.py": user})

    def ask():
        return [each.code for each in plugin.check_text(str(tmp_path / "user.py"), user)]

    assert ask() == ["DL102"]
    (tmp_path / "web.py").write_text(client.format(5))
    time.sleep(plugin_server._FRESH_SECONDS + 0.1)
    assert ask() == ["DL101"]
    plugin._server(os.getpid()).kill()
    assert [ask(), ask()] == [["DL001"], ["DL101"]]
