"""The error for an exhausted deadline, and its blends with other libraries' errors."""

import contextlib
import enum
import functools
import importlib
import inspect
from collections.abc import Hashable
from typing import Any, cast


class Cause(enum.StrEnum):
    """Why work was stopped. The values appear in responses, spans and metrics."""

    EXPIRED = "expired"
    CLIENT_GONE = "client_gone"
    CANCELLED = "cancelled"
    HEDGE_LOST = "hedge_lost"
    TOO_LITTLE_TIME = "too_little_time"
    QUEUE_REJECTED = "queue_rejected"
    RETRY_REFUSED = "retry_refused"
    DOWNSTREAM_REJECTED = "downstream_rejected"
    LATE = "late"


class DeadlineExceeded(TimeoutError):
    """The deadline leaves no time for this work. `cause` says why."""

    _also: type[BaseException] | None = None

    def __init__(self, cause: Cause | str = Cause.EXPIRED, detail: str = "") -> None:
        try:
            self.cause = Cause(cause)
        except ValueError:  # Raised by hand with a message, like any other exception.
            self.cause, detail = Cause.EXPIRED, cause
        self._detail = detail
        self.args = (f"deadline exceeded ({self.cause})" + (f": {detail}" if detail else ""),)

    def __str__(self) -> str:
        return str(self.args[0])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        # A blend has no importable name, so it is rebuilt from its parts.
        if self._also is None:
            return type(self), (self.cause, self._detail)
        return exceeded, (self.cause, self._detail, self._also)


def exceeded(
    cause: Cause, detail: str = "", also: type[BaseException] | None = None
) -> DeadlineExceeded:
    """Build a DeadlineExceeded that an `except also` clause catches too."""
    if also is None or issubclass(DeadlineExceeded, also):
        return DeadlineExceeded(cause, detail)
    if issubclass(also, DeadlineExceeded):
        return also(cause, detail)
    blend = _blend(cast(Hashable, also))
    error = blend.__new__(blend)
    _set_library_attributes(error, also, DeadlineExceeded(cause, detail))
    _give_request(error, also)
    DeadlineExceeded.__init__(error, cause, detail)
    return error


@functools.cache
def _blend(also: Any) -> type[DeadlineExceeded]:
    members: dict[str, object] = {"_also": also, "__module__": "deadlines"}
    members["cause"] = None  # The other class may have a read-only one.
    if any(base.__name__ == "RpcError" and base.__module__ == "grpc" for base in also.__mro__):
        members |= _rpc_status_methods()
    return type(f"DeadlineExceeded[{also.__name__}]", (DeadlineExceeded, also), members)


def _rpc_status_methods() -> dict[str, object]:
    status = importlib.import_module("grpc").StatusCode.DEADLINE_EXCEEDED
    return {
        "code": lambda self: status,
        "details": lambda self: str(self),
        "debug_error_string": lambda self: str(self),
        "initial_metadata": lambda self: (),
        "trailing_metadata": lambda self: (),
    }


def _give_request(error: Any, cls: type[BaseException]) -> None:
    """Handlers of httpx errors log `error.request.url`, which raises if there is no request."""
    library = cls.__module__.partition(".")[0]
    if library in ("httpx", "httpx2"):
        error.request = importlib.import_module(library).Request("GET", "unsent:")


def _set_library_attributes(
    error: BaseException, cls: type[BaseException], plain: DeadlineExceeded
) -> None:
    """Give `error` what a handler reads from the library's own, such as `response`."""
    known = {"message": str(plain), "msg": str(plain), "reason": plain}
    with contextlib.suppress(Exception):
        _self, *parameters = inspect.signature(cls.__init__).parameters.values()
        required = {
            parameter.name: known.get(parameter.name)
            for parameter in parameters
            if parameter.default is parameter.empty
            and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        }
        cls.__init__(error, **required)
        return
    # The constructor insists on a real request, and none was made.
    for base in cls.__mro__:
        for name in getattr(base, "__annotations__", ()):
            if not hasattr(cls, name):
                vars(error).setdefault(name, known.get(name))
