"""Ingress for gRPC servers. `deadlines.propagate` covers the client side."""

from ._aio_server import AsyncDeadlineInterceptor
from ._server import DeadlineInterceptor

__all__ = ["AsyncDeadlineInterceptor", "DeadlineInterceptor"]
