"""Writes a migration's files, so that no helper is rewritten while its guard is missing."""

import signal
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from deadline_lint.atomic_files import remove_drafts, staged, write_atomically
from deadline_lint.fixes.migration import Migration


def save(migration: Migration) -> dict[str, str]:
    """Returns the files that were not written, each with the reason.

    Every file is staged before any is replaced, so a full disk or Ctrl-C until then changes
    nothing. While they are replaced, which takes no space and little time, signals wait.
    """
    root, needs = migration.project.root, _guard_files(migration)
    failed: dict[str, str] = {}
    remove_drafts({(root / path).parent for path in migration.paths})
    with ExitStack() as cleanup:
        commits = {}
        for path, content in migration.contents.items():
            try:
                commits[path] = cleanup.enter_context(staged(root / path, content))
            except OSError as error:
                failed[path] = str(error.strerror)
        with _uninterrupted():
            for path in commits:
                if _has_changed(root / path, migration.originals[path]):
                    failed[path] = "it changed after it was read"
            written = []
            for path in _guards_first(needs, list(commits)):
                _hold_back(needs, failed)
                try:
                    if path not in failed:
                        commits[path]()
                        written.append(path)
                except OSError as error:
                    failed[path] = str(error.strerror)
            _hold_back(needs, failed)
            for path in (each for each in written if each in failed):  # two files guard each other
                write_atomically(root / path, migration.originals[path])
    return failed


def _guard_files(migration: Migration) -> dict[str, set[str]]:
    """For each file, the others that must be written if it is."""
    needs: dict[str, set[str]] = defaultdict(set)
    for choice in migration.applied:
        guards = {path for path, _ in choice.fix.guards}
        for path in (choice.fix.paths - guards) | ({choice.proposal.path} & choice.fix.paths):
            needs[path] |= guards - {path}
    return needs


def _hold_back(needs: dict[str, set[str]], failed: dict[str, str]) -> None:
    while failed and (
        blocked := {
            p: min(n & {*failed}) for p, n in needs.items() if p not in failed and n & {*failed}
        }
    ):
        failed |= {path: f"it needs a guard in {other}" for path, other in blocked.items()}


def _guards_first(needs: dict[str, set[str]], paths: list[str]) -> list[str]:
    graph = {path: needs.get(path, set()) & {*paths} for path in paths}
    while True:
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            earlier, later = error.args[1][:2]
            graph[later].discard(earlier)


def _has_changed(file: Path, original: bytes) -> bool:
    try:
        return file.read_bytes() != original
    except OSError:
        return True


@contextmanager
def _uninterrupted() -> Iterator[None]:
    received: list[int] = []
    numbers = [
        getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
    ]
    previous = {each: signal.signal(each, lambda got, _: received.append(got)) for each in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
