"""A progress bar on stderr, for runs that turn out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from deadline_lint.report.terminal import is_terminal

Progress = Callable[[int, int], None]

QUIET_SECONDS = 0.7
REDRAW_SECONDS = 0.1


@contextmanager
def progress_bar(label: str) -> Iterator[Progress | None]:
    """Yields the engine's `progress` callback, or None where nobody would see the bar."""
    if not is_terminal(sys.stderr):
        yield None
        return
    with ExitStack() as cleanup:
        draw: Progress | None = None
        due = time.monotonic() + QUIET_SECONDS

        def advance(done: int, total: int) -> None:
            nonlocal draw, due
            if time.monotonic() >= due:
                draw = draw or cleanup.enter_context(_open_bar(label))
                draw(done, total)
                due = time.monotonic() + REDRAW_SECONDS

        yield advance


@contextmanager
def _open_bar(label: str) -> Iterator[Progress]:
    # Importing rich takes as long as a whole warm run.
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        label,
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        # A refresh thread is unsafe while the engine forks workers.
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    try:  # not `with`, which does not close a bar that Ctrl-C meets while it opens
        bar.start()
        task = bar.add_task(label)
        yield lambda done, total: bar.update(task, completed=done, total=total, refresh=True)
    finally:
        bar.stop()
