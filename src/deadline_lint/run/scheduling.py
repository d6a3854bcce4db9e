"""Decides which worker takes which batch of files.

Files that are next to each other need the same callers and classes worked out, and each process
does that for itself. So a worker keeps to its own stretch of the project for as long as it can.
"""

import re
from multiprocessing.context import BaseContext


class Turns:
    """Each process has a copy, and all copies share what has been taken."""

    def __init__(self, batches: int, context: BaseContext) -> None:
        self._taken = context.Array("B", batches + 1)
        self._taken[batches] = 1
        self._next = 0

    def take(self) -> int:
        """The batch after this process's last, or else the middle of the longest free stretch."""
        with self._taken.get_lock():
            if self._taken[self._next]:
                free = re.finditer(b"\0+", bytes(self._taken.get_obj()))
                longest = max(free, key=lambda stretch: len(stretch[0]))
                self._next = (longest.start() + longest.end()) // 2
            self._taken[self._next] = 1
        self._next += 1
        return self._next - 1
