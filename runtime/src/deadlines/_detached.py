"""`detached`: cleanup and durable work, free of the request's deadline."""

from collections.abc import Coroutine
from typing import Any, TypeVar, overload

from ._deadline import Using, active
from ._interrupt import hold_interrupts
from ._wrapping import Function, await_in, wrap

_T = TypeVar("_T")


class Detached(Using):
    """A block with no deadline, during which expiry does not cancel the running task."""

    __slots__ = ("_held",)

    def __init__(self) -> None:
        super().__init__(None)

    def __enter__(self) -> None:
        self._held = hold_interrupts(active.get())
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
