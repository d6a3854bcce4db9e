"""Runs a job on each of a project's files, in worker processes when there are many."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from deadline_lint.errors import UnreadableSource, UsageError
from deadline_lint.program.project import Project
from deadline_lint.source.limits import CRASHED, with_deep_stack
from deadline_lint.storage.exchange import Exchange
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.validity import check_syntax

if TYPE_CHECKING:
    from multiprocessing.context import BaseContext

    from deadline_lint.run.scheduling import Turns

T = TypeVar("T")
Job = Callable[[Project, Module], T]

# Below this many files, starting workers costs more than it saves.
_FEW_FILES = 40
_LARGEST_BATCH = 50
_MOST_WORKERS = 61  # as many as Windows can wait for

_work: tuple[Project, Job[Any], list[list[str]], "Turns", int]


def run_one(project: Project, job: Job[T], path: str) -> T | UnreadableSource:
    """Call this on a deep stack. Whatever goes wrong costs this file only."""
    try:
        module = project.open(path)
        check_syntax(module)
        result = job(project, module)
        if module.failures:
            # Perhaps only another file wanted that part. What is reported must not depend on it.
            alone = project.afresh()
            job(alone, module := alone.open(path))
        return module.failures[0] if module.failures else result
    except UnreadableSource as error:
        return error
    except UsageError:  # a rule pack is read only once a file needs it
        raise
    except (RecursionError, MemoryError) as error:
        return UnreadableSource(f"it is too deeply nested or too large ({type(error).__name__})")
    except Exception as error:
        if os.environ.get("DEADLINE_LINT_DEBUG"):
            raise
        return UnreadableSource(
            f"a fault in deadline-lint ({error!r}); DEADLINE_LINT_DEBUG=1 shows where"
        )


def run_all(
    project: Project, job: Job[T], paths: list[str], jobs: int | None
) -> Iterator[tuple[str, T | UnreadableSource]]:
    """Results come in no particular order."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = min(jobs or min(cores or 1, 8, len(paths) // _FEW_FILES + 1), _MOST_WORKERS)
    size = max(1, min(_LARGEST_BATCH, len(paths) // (count * 32))) if count > 1 else _LARGEST_BATCH
    batches = [paths[start : start + size] for start in range(0, len(paths), size)]
    if count == 1 or len(batches) <= 1 or (exchange := _exchange_for_workers()) is None:
        for batch in batches:
            yield from _run_batch(project, job, batch)
        return
    project.prepare()
    project.save_conclusions()
    unfinished = yield from _in_pool(project, job, batches, min(count, len(batches)), exchange)
    # A worker died. One file at a time shows which file killed it.
    remaining = [[path] for batch in unfinished for path in batch]
    while remaining := (yield from _in_pool(project, job, remaining, 1, None)):
        yield remaining.pop(0)[0], UnreadableSource(CRASHED)


def _context() -> "BaseContext":
    """Forked workers inherit the index and the packs. From 3.14 on, Python has to be asked."""
    import multiprocessing

    chosen = multiprocessing.get_start_method(allow_none=True)
    may_fork = sys.platform == "linux" and threading.active_count() == 1
    return multiprocessing.get_context(chosen or ("fork" if may_fork else None))


def _exchange_for_workers() -> Exchange | None:
    """None if no pool can start: some sandboxes lack shared memory, and a full disk refuses it."""
    import multiprocessing

    with suppress(OSError, ImportError), _starting_workers():
        return None if multiprocessing.current_process().daemon else Exchange(_context())
    return None


def _in_pool(
    project: Project, job: Job[T], batches: list[list[str]], count: int, exchange: Exchange | None
) -> Generator[tuple[str, T | UnreadableSource], None, list[list[str]]]:
    """Yields each result, and returns the batches that were lost with a worker."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    from deadline_lint.run.scheduling import Turns

    if not batches:
        return []
    undone, futures, context = dict(enumerate(batches)), [], _context()
    with _starting_workers():
        work = (project, job, batches, Turns(len(batches), context), exchange, count)
    pool = ProcessPoolExecutor(count, context, initializer=_start_worker, initargs=work)
    try:
        with _starting_workers(), suppress(BrokenProcessPool):
            for _ in batches:
                futures.append(pool.submit(_take_a_turn))
        for future in futures:
            with suppress(BrokenProcessPool):
                number, results, unsettled = future.result()
                del undone[number]
                project.cache.unsettled |= unsettled
                yield from results
    except BaseException:
        for process in pool._processes.values():  # the executor has no public way to stop at once
            process.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
    return list(undone.values())


@contextmanager
def _starting_workers() -> Iterator[None]:
    """Until it is set up, a new interpreter must not see Ctrl-C, nor import the checked code."""
    chosen = "PYTHONSAFEPATH" in os.environ
    os.environ.setdefault("PYTHONSAFEPATH", "1")
    block = getattr(signal, "pthread_sigmask", None)
    blocked = block and block(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        if not chosen:
            del os.environ["PYTHONSAFEPATH"]
        if block:
            block(signal.SIG_SETMASK, blocked)


def _start_worker(
    project: Project,
    job: Job[Any],
    batches: list[list[str]],
    turns: "Turns",
    exchange: Exchange | None,
    workers: int,
) -> None:
    global _work
    _work = project, job, batches, turns, workers
    project.conclusions.exchange = exchange
    gc.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A parent that is killed outright cannot stop its workers."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _take_a_turn() -> tuple[int, list[tuple[str, Any]], bool]:
    project, job, batches, turns, workers = _work
    number = turns.take()
    middle = (number + len(batches) // (2 * workers)) % len(batches)
    project.home = project.home or batches[middle][0]
    return number, _run_batch(project, job, batches[number]), project.cache.unsettled


def _run_batch(
    project: Project, job: Job[T], batch: list[str]
) -> list[tuple[str, T | UnreadableSource]]:
    results = with_deep_stack(lambda: [(path, run_one(project, job, path)) for path in batch])
    project.save_conclusions()
    return results
