"""What PostgreSQL's drivers share. A statement is cancelled from the client, at the deadline.

That costs a quick query no round trip, sets nothing that could leak, and lets a statement go on
if the deadline is lifted meanwhile. The connection is held until the server has taken the cancel
request, or else closed, so a late one cannot hit the next statement.
"""

import asyncio
import contextlib
import socket
from typing import Any

from .sql import Driver, Execute, Statement
from .waits import Alarm

# A server that has not stopped by then is not answering, and its connection is closed.
GRACE = 0.5
# A cancel request that arrives before its statement does nothing.
AGAIN = 0.05


class Postgres(Driver):
    dialect = "postgresql"

    def address(self, connection: Any) -> str:
        return f"{connection.info.host}:{connection.info.port}"


class AsyncPostgres(Postgres):
    is_async = True

    async def cancel(self, connection: Any) -> None:
        raise NotImplementedError

    def abandon(self, connection: Any) -> None:
        """Make the wait for the server fail now."""
        raise NotImplementedError

    async def wait(self, statement: Statement, execute: Execute) -> Any:
        over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        stopping: list[asyncio.Task[None]] = []

        def ring() -> None:
            statement.was_cut = True
            stopping.append(asyncio.create_task(self._stop(statement.connection, over)))

        try:
            with Alarm(statement, ring):
                return await execute()
        finally:
            over.set_result(None)
            if stopping:
                await stopping[0]

    async def _stop(self, connection: Any, over: asyncio.Future[None]) -> None:
        is_stopped = False
        try:
            with contextlib.suppress(Exception):
                async with asyncio.timeout(GRACE):
                    while not over.done():
                        await self.cancel(connection)
                        await asyncio.wait([over], timeout=AGAIN)
                is_stopped = True
        finally:
            if not is_stopped:
                self.abandon(connection)


def shut_down(descriptor: int) -> None:
    """Wake whatever waits on a socket, which stays its owner's to close."""
    with contextlib.suppress(OSError), socket.socket(fileno=socket.dup(descriptor)) as copy:
        copy.shutdown(socket.SHUT_RDWR)
