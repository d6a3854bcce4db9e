"""`reading`, `writing`, `sending` and `bookkeeping`: what a call means for the deadline."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, overload

from ._budget import Raises, has_time, turn_down
from ._deadline import Deadline, active
from ._libraries.cleanup import is_cleanup, is_handling_error
from ._sites import here, stack
from ._wrapping import Function, continue_in, wrap
from ._writes import Mark, Marked, admit_write, is_watching, lift, mark, note_write

Block = contextlib.AbstractContextManager[None]
_T = TypeVar("_T")
_Decide = Callable[[Deadline, Raises], Mark]


@overload
def reading(*, raises: Raises = None, unless_cleanup: bool = False) -> Block: ...
@overload
def reading(
    callee: Function, /, *, raises: Raises = None, unless_cleanup: bool = False
) -> Function: ...
def reading(*callee: Any, raises: Raises = None, unless_cleanup: bool = False) -> Any:
    """Mark a call that only reads: `reading(client.search)(query)`, or `with reading():`.

    It starts only while time is left, and through a watched library it ends at the deadline,
    retries and body included, with that library's own timeout error. With `unless_cleanup` it is
    left alone if any caller is in `finally`, `except`, an exit or a teardown hook.
    """
    return _marking(callee, _sparing_cleanup(_read) if unless_cleanup else _read, raises)


@overload
def writing(*, raises: Raises = None, refuse: bool = True) -> Block: ...
@overload
def writing(callee: Function, /, *, raises: Raises = None, refuse: bool = True) -> Function: ...
def writing(*callee: Any, raises: Raises = None, refuse: bool = True) -> Any:
    """Mark a call that writes: `writing(requests.post)(url, timeout=5)`, or `with writing():`.

    The request's first write starts only while time is left. It lifts the deadline, so that
    it and all that follows run as they would with none. Without `refuse` it starts however late,
    as a commit must.
    """
    return _marking(callee, _write if refuse else _watch, raises)


@overload
def sending(*, raises: Raises = None, unless_cleanup: bool = False) -> Block: ...
@overload
def sending(
    callee: Function, /, *, raises: Raises = None, unless_cleanup: bool = False
) -> Function: ...
def sending(*callee: Any, raises: Raises = None, unless_cleanup: bool = False) -> Any:
    """Mark a call that is `reading` or `writing`, according to what its library then sends."""
    return _marking(callee, _sparing_cleanup(_send) if unless_cleanup else _send, raises)


def wrote() -> None:
    """Count a change that was just made in shared memory as a write. It never raises."""
    deadline = active.get()
    if deadline is not None and is_watching():
        lift(deadline, "change in memory")


def taken(item: _T, /) -> _T:
    """Count an item taken from shared memory as a write: `job = taken(jobs.get())`.

    The wait for it is no write, and nor is `None`. It never raises, which would lose the item.
    """
    if item is not None:
        wrote()
    return item


def capped() -> Block:
    """A block like `with sending():` that is always entered, leaving refusals to its calls."""
    return Marked(mark.get()._replace(bounded=True))


class bookkeeping:
    """A block or decorator for writes that commit the request to nothing, such as a rate limit.

    They count as reads, so the deadline stays.
    """

    def __enter__(self) -> None:
        self._block = Marked(mark.get()._replace(bookkeeping=True))
        self._block.__enter__()

    def __exit__(self, *exc_info: object) -> None:
        self._block.__exit__()

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *exc_info: object) -> None:
        self.__exit__()

    def __call__(self, function: Function) -> Function:
        return wrap(function, bookkeeping)


def _read(deadline: Deadline, raises: Raises) -> Mark:
    if not has_time(deadline):
        turn_down(deadline, raises=raises)
    return Mark(True, True, mark.get().bookkeeping, here())


def _sparing_cleanup(decide: _Decide) -> _Decide:
    def unless_cleanup(deadline: Deadline, raises: Raises) -> Mark:
        if is_handling_error() or is_cleanup(stack()):
            return mark.get()._replace(bounded=False, reads=decide is _read)
        return decide(deadline, raises)

    return unless_cleanup


def _send(deadline: Deadline, raises: Raises) -> Mark:
    if deadline.progress.first_write is None and not has_time(deadline):
        turn_down(deadline, raises=raises)
    return Mark(True, False, mark.get().bookkeeping, here())


def _write(deadline: Deadline, raises: Raises) -> Mark:
    if mark.get().bookkeeping:
        return _read(deadline, raises)
    return Mark(True, site=here(), offers=[admit_write(deadline, raises)])


def _watch(deadline: Deadline, raises: Raises) -> Mark:
    note_write("marked write", raises=raises)
    return mark.get()


def _marking(callee: tuple[Any, ...], decide: _Decide, raises: Raises) -> Any:
    if not callee:
        return _block(decide, raises)
    (function,) = callee
    if active.get() is None:
        return function

    def call(*args: Any, **kwargs: Any) -> Any:
        deadline = active.get()
        if deadline is None:
            return function(*args, **kwargs)
        block = Marked(decide(deadline, raises))
        with block:
            result = function(*args, **kwargs)
        return continue_in(block, result)

    return call


@contextlib.contextmanager
def _block(decide: _Decide, raises: Raises) -> Iterator[None]:
    deadline = active.get()
    with contextlib.nullcontext() if deadline is None else Marked(decide(deadline, raises)):
        yield
