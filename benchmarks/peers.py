"""Runs deadline-lint and its peers side by side, and prints ratios of wall time as a table.

python benchmarks/peers.py FOLDER[+FOLDER...][:GROUP,...]... [--only GROUP...] [--repeats N]

Folders joined by `+` are measured as one tree. Groups after a colon replace `--only` for that
row. Each folder is copied first, so it gets no cache and no edit. The times behind each ratio go
to stderr. Needs Linux, for the memory figure, and `semgrep` on PATH.
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import deadline_lint

CACHE = ".deadline_lint_cache"
CHECK = ["deadline-lint", "check"]
SEMGREP = [
    *("semgrep", "scan", "--metrics=off", "--disable-version-check", "--quiet", "--no-git-ignore"),
    *("--config", str(Path(__file__).resolve().with_name("semgrep-rules.yaml")), "."),
]
FLAKE8 = [sys.executable, "-m", "flake8", "--isolated", "-j2", "."]
# flake8 has no option to leave out an installed plugin.
FLAKE8_ALONE = """
import sys
from flake8.main.cli import main
from flake8.plugins import finder
find = finder.find_plugins
finder.find_plugins = lambda *given: [p for p in find(*given) if p.package != "deadline-lint"]
sys.exit(main(["--isolated", "-j2", "."]))
"""
PYLINT = [sys.executable, "-m", "pylint", "-j2", "--recursive=y", "."]
GROUPS = ("cold", "hook", "edit", "commands", "flake8", "pylint")
EDITED_FILES = 9

Cell = tuple[str, str]


def ratio(column: str, ours: float, theirs: float) -> Cell:
    print(f"  {column}: {ours:.2f} s / {theirs:.2f} s", file=sys.stderr)
    return column, f"{ours / theirs:.2f}"


class Bench:
    """Each public method is a group of columns."""

    def __init__(self, folder: Path, repeats: int) -> None:
        self._folder, self._repeats = folder, repeats
        self._edits = 0
        self.peak_megabytes = 0.0

    def _run(self, *command: str) -> float:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=self._folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        # pylint's status is a mask of the kinds of message that it gave.
        if not 0 <= process.returncode <= (31 if "pylint" in command else 1):
            sys.exit(f"{' '.join(command)} ended with status {process.returncode}")
        if command[0].startswith("deadline-"):
            self.peak_megabytes = max(self.peak_megabytes, usage.ru_maxrss / 1024)
        return time.perf_counter() - started

    def _cold(self, *command: str) -> float:
        times = []
        for _ in range(self._repeats):
            if command[0] != "semgrep":
                shutil.rmtree(self._folder / CACHE, ignore_errors=True)
            times.append(self._run(*command))
        return median(times)

    @cached_property
    def _check(self) -> float:
        """It leaves the cache that `hook` and `edit` start from."""
        return self._cold(*CHECK)

    def _edited(self) -> Iterator[str]:
        """Evenly spaced files that mention a timeout. In each, all code moves and some is added."""
        files = [file for file in self._folder.rglob("*.py") if b"timeout" in file.read_bytes()]
        for file in sorted(files)[:: max(1, len(files) // EDITED_FILES)][:EDITED_FILES]:
            self._edits += 1
            added = b"\n\ndef added_%d(value):\n    return value + 1\n" % self._edits
            file.write_bytes(b"# edited\n" + file.read_bytes() + added)
            yield str(file)

    def cold(self) -> Iterator[Cell]:
        yield "Cold, seconds", f"{self._check:.1f}"
        yield ratio("Cold / Semgrep", self._check, self._cold(*SEMGREP))

    def hook(self) -> Iterator[Cell]:
        _ = self._check
        times = [self._run(*CHECK, file) for file in self._edited()]
        start_up = median(self._run(sys.executable, "-c", "import libcst") for _ in range(3))
        yield ratio("One file / `import libcst`, median", median(times), start_up)
        yield ratio("One file, slowest", max(times), start_up)

    def edit(self) -> Iterator[Cell]:
        cold = self._check
        self._run(*CHECK)
        times = [self._run(*CHECK) for _ in self._edited()]
        yield ratio("After an edit / cold, median", median(times), cold)
        yield ratio("After an edit, slowest", max(times), cold)

    def commands(self) -> Iterator[Cell]:
        yield ratio("`deadline-fix` / check", self._cold("deadline-fix", "--check"), self._check)
        yield ratio("`budget` / check", self._cold("deadline-lint", "budget"), self._check)

    def flake8(self) -> Iterator[Cell]:
        alone = self._cold(sys.executable, "-c", FLAKE8_ALONE)
        yield ratio("flake8 with / without", self._cold(*FLAKE8), alone)

    def pylint(self) -> Iterator[Cell]:
        loaded = self._cold(*PYLINT, "--load-plugins=deadline_lint.pylint")
        yield ratio("pylint with / without", loaded, self._cold(*PYLINT))


def measure(folders: list[Path], groups: list[str], repeats: int) -> dict[str, str]:
    name = folders[0].resolve().name if len(folders) == 1 else f"{len(folders)} as one tree"
    print(name, file=sys.stderr)
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        for folder in folders:
            copy = root / folder.resolve().name if folders[1:] else root
            ignored = shutil.ignore_patterns(CACHE, ".git", "pyproject.toml")
            shutil.copytree(folder, copy, ignore=ignored, dirs_exist_ok=True)
        (root / "pyproject.toml").touch()  # marks the project's root
        lines = sum(file.read_bytes().count(b"\n") for file in root.rglob("*.py"))
        row, bench = {"Application": name, "Lines": f"{round(lines, -3):,}"}, Bench(root, repeats)
        for group in sorted(groups, key=GROUPS.index):
            row.update(getattr(bench, group)())
        return row | ({"Peak MB": f"{bench.peak_megabytes:.0f}"} if bench.peak_megabytes else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="+", metavar="FOLDER")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS[:-1])
    parser.add_argument("--repeats", type=int, default=3, help="of each cold run; default: 3")
    arguments = parser.parse_args()
    # An installer does this, but not for an editable install, and Python may be told not to.
    compileall.compile_dir(Path(deadline_lint.__file__).parent, quiet=1)
    rows = []
    for folders, _, named in (row.partition(":") for row in arguments.rows):
        groups = named.split(",") if named else arguments.only
        rows.append(measure([*map(Path, folders.split("+"))], groups, arguments.repeats))
    columns = list(dict.fromkeys(column for row in rows for column in row))
    print("|", " | ".join(columns), "|\n|---" + "|--:" * (len(columns) - 1) + "|")
    for row in rows:
        print("|", " | ".join(row.get(column, "") for column in columns), "|")


if __name__ == "__main__":
    main()
