"""One inbound RPC, as the sync and aio servers both see it."""

from collections.abc import Callable
from time import monotonic
from typing import Any

import grpc

from .. import _headers, _telemetry
from .._blame import blame
from .._deadline import Deadline, Using
from .._errors import Cause
from .._ingress import Exchange
from .._policy import Policy

# A sync server reports "no deadline" as about 9e18 seconds.
_NO_DEADLINE_ABOVE = 1e9

# A caller gives up on its own clock, a little before the copy of its deadline here expires.
CLOCK_SLACK = 0.02

_CATCH_ALL_CODES = (grpc.StatusCode.UNKNOWN, grpc.StatusCode.INTERNAL)


class Rpc:
    """The service's budget ends with the first response; the caller's lasts the whole stream."""

    def __init__(
        self, policy: Policy, details: Any, streams: bool, context: Any, arrived_at: float
    ) -> None:
        self.streams = streams
        offered = context.time_remaining()
        if offered is not None and offered > _NO_DEADLINE_ABOVE:
            offered = None
        self.caller = Deadline(offered, 0.0 if offered is None else policy.margin_for(offered))
        metadata = [
            pair for pair in details.invocation_metadata or () if pair[0] in _headers.INBOUND
        ]
        waited = monotonic() - arrived_at
        _telemetry.queued(waited)
        self.exchange = Exchange(
            policy,
            "POST",
            details.method,
            metadata,
            parent=self.caller,
            waited=waited,
            trusted=True,  # Its metadata can do nothing that its own deadline cannot.
        )
        self.in_force = Using(self.exchange.deadline)

    def on_terminated(self) -> None:
        if self.exchange.cancels:
            expired = self.caller.time_left() < CLOCK_SLACK
            self.caller.cancel(Cause.EXPIRED if expired else Cause.CLIENT_GONE)

    def close(self) -> None:
        self.exchange.close()
        self.caller.progress.ended = True
        if not (self.exchange.cancels and self.exchange.deadline.cancelled):
            self.caller.release()

    def on_message(self) -> Cause | None:
        if not self.exchange.settled and self.caller.cancelled:
            return self.exchange.fail(self.caller.cancelled)
        return self.exchange.on_response(200)

    def on_status(self, code: object) -> Cause | None:
        """Judge the status that the handler ended with."""
        if code in (None, grpc.StatusCode.OK):
            cause = self.on_message()
        elif code == grpc.StatusCode.DEADLINE_EXCEEDED:
            cause = self.exchange.on_response(504)
        else:
            cause = self.exchange.on_response(500 if code in _CATCH_ALL_CODES else 400)
        if cause is None:
            self.caller.release()
        return cause

    def on_error(self, error: Exception, code: object) -> Cause | None:
        if code not in (None, grpc.StatusCode.OK):  # The handler aborted.
            return self.on_status(code)
        if self.exchange.settled:  # Part of a stream has gone out.
            deadline = self.exchange.deadline
            return None if deadline.hidden else blame(deadline, error)
        return self.exchange.on_error(error)


@grpc.ServicerContext.register
class WatchedContext:
    """The servicer context. A stream that has sent its metadata has started."""

    def __init__(self, context: Any, rpc: Rpc) -> None:
        self._context = context
        self._rpc = rpc

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def send_initial_metadata(self, metadata: Any) -> Any:
        if self._rpc.streams:
            self._rpc.exchange.on_response(200, stands=True)
        return self._context.send_initial_metadata(metadata)


def status_of(cause: Cause) -> tuple[grpc.StatusCode, str]:
    return grpc.StatusCode.DEADLINE_EXCEEDED, f"deadline exceeded ({cause})"


def rewrap(handler: Any, wrap: Callable[[Any], Any]) -> Any:
    """A method handler like `handler`, with its behaviour passed through `wrap`."""
    kind = "_".join(
        "stream" if streaming else "unary"
        for streaming in (handler.request_streaming, handler.response_streaming)
    )
    build = getattr(grpc, f"{kind}_rpc_method_handler")
    return build(
        wrap(getattr(handler, kind)), handler.request_deserializer, handler.response_serializer
    )
