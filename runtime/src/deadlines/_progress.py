"""What one request has done so far, shared by all its deadlines, tasks and threads."""

from collections.abc import Callable
from typing import NamedTuple

from ._errors import Cause
from ._sites import Site

# More timeouts than this are never waiting for their calls to start.
_MOST_ISSUED = 1024


class Event(NamedTuple):
    """A write, or a wait that ran out of time. It never holds a URL, a key or a statement."""

    site: Site | None
    what: str | None = None
    host: str | None = None


# A timeout that `remaining` returned, the cap that it stands for, and where it was asked for.
Issued = tuple[object, float | None, Site | None]


class Progress:
    # Defaults live on the class, because most requests change none of them.
    ended = False
    is_logged = False
    first_write: Event | None = None
    first_cut: Event | None = None
    # What a library raised when it was cut, since not all of them call that a timeout.
    cut_error: BaseException | None = None
    # The latest wait that was given the time left, unless it is known to be over.
    waiting_at: Site | None = None
    # Set if time had run out before cleanup, or the end of the request, lifted the deadline.
    spent_when_lifted: Cause | None = None
    # The kind and place of an error that was put down to the deadline on circumstance alone.
    blamed_error: str | None = None
    # The deadline kept it from finishing, so what it left open is to be undone when it closes.
    was_cut = False
    # Why it was answered as out of time, if it was.
    failed: Cause | None = None
    undo: tuple[Callable[[], None], ...] = ()
    # Run at each cut, to note what is unfinished then.
    on_cut: tuple[Callable[[], None], ...] = ()
    # By identity, so that a timeout stays a plain number for every library.
    issued: dict[int, Issued] | None = None

    def issue(self, value: object, cap: float | None) -> None:
        if self.issued is None or len(self.issued) > _MOST_ISSUED:
            self.issued = {}
        self.issued[id(value)] = value, cap, self.waiting_at

    def note_cut(self, event: Event) -> None:
        self.first_cut = self.first_cut or event
        for note in self.on_cut:
            note()
