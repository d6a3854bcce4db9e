"""`detached`: cleanup and durable work, free of the request's deadline."""

from collections.abc import Coroutine
from typing import Any, TypeVar, overload

from ._deadline import Using, active, free_of
from ._interrupt import hold_interrupts, running_task
from ._wrapping import Function, await_in, wrap

_T = TypeVar("_T")


class Detached(Using):
    """A block with no deadline, during which expiry does not cancel the running task."""

    __slots__ = ("_held", "_made_in")

    def __init__(self) -> None:
        super().__init__(None)
        self._made_in = None if active.get() is None else running_task()

    def __enter__(self) -> None:
        deadline = active.get()
        handed_off = deadline is not None and running_task() is not self._made_in
        self._held = hold_interrupts(deadline, handed_off=handed_off)
        # A generator that paused inside a scope of its own goes back into it.
        if self._inside is None or self._inside.hidden:
            self._inside = free_of(deadline)
        super().__enter__()

    def __exit__(self, *exc_info: object) -> None:
        super().__exit__(*exc_info)
        for interrupt in self._held:
            interrupt.resume()

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *exc_info: object) -> None:
        self.__exit__(*exc_info)

    def __call__(self, function: Function) -> Function:
        return wrap(function, Detached)


@overload
def detached() -> Detached: ...
@overload
def detached(work: Coroutine[Any, Any, _T], /) -> Coroutine[Any, Any, _T]: ...
@overload
def detached(work: Function, /) -> Function: ...
def detached(*work: Any) -> Any:
    """Run work free of the current deadline.

    Use `with detached():`, `@detached()`, or wrap what you hand off:
    `create_task(detached(send_mail(order)))`, `pool.submit(detached(send_mail), order)`.
    """
    match work:
        case ():
            return Detached()
        case (Coroutine() as coroutine,):
            return await_in(Detached(), coroutine)
        case (function,) if callable(function) or isinstance(function, classmethod):
            return wrap(function, Detached)
    raise TypeError(f"detached() takes one callable or coroutine that has not started, not {work}")
