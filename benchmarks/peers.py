"""Runs deadline-lint and its peers side by side, and prints ratios of wall time.

python benchmarks/peers.py FOLDER... [--only GROUP...]

Each folder is copied first, so it gets no cache and no edit. A peer that is not on PATH is left
out. Needs Linux, for the memory figure.
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import deadline_lint

CACHE = ".deadline_lint_cache"
CHECK = ["deadline-lint", "check"]
RUFF = ["ruff", "check", "--isolated", "--no-cache", "--select", "S113,ASYNC", "."]
BANDIT = ["bandit", "--quiet", "--recursive", "--tests", "B113", "."]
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
REPEATS = 3
EDITED_FILES = 9


class Cost(NamedTuple):
    seconds: float
    peak_megabytes: float


class Row(NamedTuple):
    name: str
    value: float
    at_most: float
    detail: str = ""


def compared(name: str, ours: float, theirs: float, at_most: float) -> Row:
    return Row(name, ours / theirs, at_most, f"{ours:.2f} s / {theirs:.2f} s")


class Bench:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _run(self, *command: str) -> Cost:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=self._folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        # pylint's status is a mask of the kinds of message that it gave.
        if not 0 <= process.returncode <= (31 if "pylint" in command else 1):
            sys.exit(f"{' '.join(command)} ended with status {process.returncode}")
        return Cost(time.perf_counter() - started, usage.ru_maxrss / 1024)

    def _cold(self, *command: str) -> Cost:
        shutil.rmtree(self._folder / CACHE, ignore_errors=True)
        return self._run(*command)

    def _median_cold(self, *command: str) -> Cost:
        return sorted(self._cold(*command) for _ in range(REPEATS))[REPEATS // 2]

    def _best(self, *command: str) -> float:
        return min(self._run(*command).seconds for _ in range(REPEATS))

    @cached_property
    def _check(self) -> Cost:
        return self._median_cold(*CHECK)

    def cold(self) -> Iterator[Row]:
        yield Row("peak MB in one process", self._check.peak_megabytes, 600)
        if shutil.which("semgrep"):
            semgrep = self._median_cold(*SEMGREP).seconds
            yield compared("cold / Semgrep", self._check.seconds, semgrep, 1 / 2)
        if shutil.which("ruff"):
            yield compared("cold / Ruff", self._check.seconds, self._best(*RUFF), 15)

    def bandit(self) -> Iterator[Row]:
        if shutil.which("bandit"):
            yield compared("cold / Bandit", self._check.seconds, self._run(*BANDIT).seconds, 1 / 8)

    def warm(self) -> Iterator[Row]:
        self._run(*CHECK)
        if shutil.which("ruff"):
            yield compared("warm / cold Ruff", self._best(*CHECK), self._best(*RUFF), 1 / 2)

    def hook(self) -> Iterator[Row]:
        """Edits evenly spaced files among those that mention a timeout, one after another."""
        self._run(*CHECK)
        files = [file for file in self._folder.rglob("*.py") if b"timeout" in file.read_bytes()]
        times = []
        for file in sorted(files)[:: max(1, len(files) // EDITED_FILES)][:EDITED_FILES]:
            file.write_bytes(file.read_bytes() + b"\n# edited\n")
            times.append(self._run(*CHECK, str(file)).seconds)
        if times:
            start_up = self._best(sys.executable, "-c", "import libcst")
            median = sorted(times)[len(times) // 2]
            yield compared("one edited file, median / import libcst", median, start_up, 3)
            yield compared("one edited file, slowest / import libcst", max(times), start_up, 3)
            whole = self._run(*CHECK).seconds
            yield compared("whole project after those edits / cold", whole, self._check.seconds, 1)

    def commands(self) -> Iterator[Row]:
        for command in (["deadline-fix", "--check"], ["deadline-lint", "budget"]):
            seconds = self._cold(*command).seconds
            yield compared(f"{' '.join(command)} / cold", seconds, self._check.seconds, 3)

    def flake8(self) -> Iterator[Row]:
        alone = self._median_cold(sys.executable, "-c", FLAKE8_ALONE).seconds
        yield compared("flake8 with / without", self._median_cold(*FLAKE8).seconds, alone, 1.15)

    def pylint(self) -> Iterator[Row]:
        loaded = self._cold(*PYLINT, "--load-plugins=deadline_lint.pylint").seconds
        yield compared("pylint with / without", loaded, self._run(*PYLINT).seconds, 1.15)


GROUPS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    group.__name__: group
    for group in (
        *(Bench.cold, Bench.warm, Bench.hook, Bench.commands),
        *(Bench.bandit, Bench.flake8, Bench.pylint),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=[*GROUPS])
    arguments = parser.parse_args()
    # An installer does this, but not for an editable install, and Python may be told not to.
    compileall.compile_dir(Path(deadline_lint.__file__).parent, quiet=1)
    for folder in arguments.folders:
        print(folder.resolve().name)
        with TemporaryDirectory() as scratch:
            copy = Path(scratch, "project")
            shutil.copytree(folder, copy, ignore=shutil.ignore_patterns(CACHE, ".git"))
            (copy / "pyproject.toml").touch()  # marks the project's root
            bench = Bench(copy)
            for row in (row for name in arguments.only for row in GROUPS[name](bench)):
                verdict = "met" if row.value <= row.at_most else "not met"
                figures = f"{row.value:7.2f}  at most {row.at_most:<6g}{verdict:8}"
                print(f"  {row.name:42}{figures} {row.detail}", flush=True)


if __name__ == "__main__":
    main()
