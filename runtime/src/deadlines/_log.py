"""One log record for each request that was cut, would have been, or finished late."""

import contextvars
import logging
import threading
from time import monotonic
from typing import Any

from ._errors import Cause
from ._forks import renew_now_and_after_forks
from ._progress import Event, Progress

# Each kind of record may come this often at once, and after that once an interval.
_BURST = 25
_INTERVAL = 1.0
_LONGEST_TEXT = 200

_OUTCOMES = {
    "cut": "was cut",
    "would_cut": "would have been cut",
    "degraded": "answered without a call that was cut",
    "late": "finished late",
}


def describe(
    outcome: str, cause: Cause, route: str, budget: float | None, taken: float, progress: Progress
) -> dict[str, Any]:
    """The record's fields, which are also its attributes, each prefixed with `deadline_`."""
    write = progress.first_write
    # Before a write, the latest bounded wait is the best guess at what took the time.
    wait = progress.first_cut or Event(None if write else progress.waiting_at)
    return {
        "outcome": outcome,
        "cause": cause.value,
        "route": _as_text(route),
        "budget": budget,
        "taken": round(taken, 3),
        "file": wait.site and wait.site.file,
        "line": wait.site and wait.site.line,
        "call": wait.what and _as_text(wait.what),
        "host": wait.host and _as_text(wait.host),
        "write": write and _as_text(" ".join(_words(write)), longest=1000),
        "error": progress.blamed_error,
    }


def _words(event: Event) -> list[str]:
    parts = (event.what, event.host and f"to {event.host}", event.site and f"at {event.site}")
    return [part for part in parts if part]


def _as_text(text: str, longest: int = _LONGEST_TEXT) -> str:
    """A caller chooses the path, so it must not be able to end the line or drive a terminal."""
    shown = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text[:longest])
    return shown + "..." * (len(text) > longest)


class Log:
    """Samples a storm by kind, so that one stalled call does not hide another."""

    def __init__(self, *, insists: bool) -> None:
        self._insists = insists
        renew_now_and_after_forks(self)

    def _renew(self) -> None:
        self._lock = threading.Lock()
        self._allowance: dict[object, tuple[float, float]] = {}
        self._held: dict[object, tuple[dict[str, Any], int]] = {}

    def write(self, fields: dict[str, Any]) -> None:
        # Observing does nothing but log, so a root logger set to ERROR must not silence it.
        if self._insists and (logger := logging.getLogger("deadlines")).level == logging.NOTSET:
            logger.setLevel(logging.WARNING)
        kind, now = (fields["outcome"], fields["file"], fields["line"]), monotonic()
        with self._lock:
            allowed, counted_at = self._allowance.get(kind, (_BURST, now))
            allowed = min(_BURST, allowed + (now - counted_at) / _INTERVAL)
            held = self._held.get(kind)
            goes_now = allowed >= 1 and held is None
            self._allowance[kind] = allowed - (held is None), now
            if not goes_now:
                self._held[kind] = fields, 0 if held is None else held[1] + 1
        if goes_now:
            _emit(fields, left_out=0)
        elif held is None:
            # The count must come out even if the storm ends, and belongs to no one request.
            timer = threading.Timer(_INTERVAL, self._write_held, [kind])
            timer.daemon = True
            contextvars.Context().run(timer.start)

    def _write_held(self, kind: object) -> None:
        with self._lock:
            fields, left_out = self._held.pop(kind)
        _emit(fields, left_out)


def _emit(fields: dict[str, Any], left_out: int) -> None:
    budget = (
        "no budget of its own" if fields["budget"] is None else f"budget {fields['budget']:g} s"
    )
    message = (
        f"{fields['route']} {_OUTCOMES[fields['outcome']]} ({fields['cause']}):"
        f" took {fields['taken']:g} s, {budget}"
    )
    where = fields["file"] and f"at {fields['file']}:{fields['line']}"
    wait = (fields["call"], fields["host"] and f"to {fields['host']}", where)
    details = (
        " ".join(filter(None, wait)),
        fields["write"] and f"deadline lifted by {fields['write']}",
        fields["error"] and f"failed with {fields['error']}",
        left_out and f"{left_out} like it left out",
    )
    extra = {f"deadline_{name}": value for name, value in (fields | {"left_out": left_out}).items()}
    # Not fetched at import: `dictConfig` disables the loggers that exist by the time it runs.
    logger = logging.getLogger("deadlines")
    logger.warning("%s", "; ".join(str(part) for part in (message, *details) if part), extra=extra)
