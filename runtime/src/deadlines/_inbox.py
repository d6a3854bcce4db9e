"""Notices that an ASGI client has left, without taking messages from the application."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from ._ingress import Exchange

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]


class Inbox:
    """Wraps `receive`. It reads at most one body chunk ahead, so uploads keep back-pressure."""

    def __init__(self, receive: Receive, exchange: Exchange) -> None:
        self._receive = receive
        self._exchange = exchange
        self._started = False
        self._turn = asyncio.Lock()
        self._taken = asyncio.Event()
        self._unread: deque[Message | Exception] = deque()

    async def receive(self) -> Message:
        self._started = True
        self._taken.set()
        if not self._unread:
            async with self._turn:
                if not self._unread:
                    return await self._read()
        message = self._unread.popleft()
        if isinstance(message, Exception):
            raise message
        return message

    async def watch(self, *, expects_continue: bool) -> None:
        taken, unread = self._taken, self._unread
        if expects_continue and not self._started:
            await taken.wait()  # The first read invites the upload, which is the handler's call.
        while not self._exchange.deadline.released:
            async with self._turn:
                try:
                    message = await self._read()
                except Exception as error:  # An outer middleware's, meant for the application.
                    unread.append(error)
                    return
                unread.append(message)
            # A final chunk is followed only by the disconnect; more means it is being replayed.
            if message["type"] != "http.request":
                return
            while unread and (message.get("more_body") or len(unread) > 1):
                taken.clear()
                await taken.wait()
            await asyncio.sleep(0)

    async def _read(self) -> Message:
        message = await self._receive()
        if message["type"] == "http.disconnect":
            self._exchange.on_client_gone()
        return message
