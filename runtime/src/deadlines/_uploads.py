"""Streams from the client, wrapped so that waiting for them does not spend the budget."""

from collections.abc import Callable
from typing import Any, Self

from ._ingress import Exchange


class Upload:
    """A request's body as a file, or its messages as an iterator of either kind."""

    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream = stream
        self._exchange = exchange

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._stream, name)
        return self._unclocked(member) if name.startswith("read") and callable(member) else member

    def _unclocked(self, read: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self._exchange:
                return read(*args, **kwargs)

        return call

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if "_items" not in vars(self):
            self._items = iter(self._stream)
        with self._exchange:
            return next(self._items)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if "_items" not in vars(self):
            self._items = aiter(self._stream)
        with self._exchange:
            return await anext(self._items)
