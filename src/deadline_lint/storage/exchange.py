"""Where the workers of one run show each other their conclusions, the moment that they are drawn.

They see the same files, so nothing here needs checking. It is only a shortcut: once it is full,
each worker draws its own.
"""

from struct import Struct
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from multiprocessing.context import BaseContext

_BYTES = 2**24
# A longer answer is a file's findings, or is put together from short ones.
_LONGEST = 4_000
# The lengths of a question and of its answer.
_HEAD = Struct("II")


class Exchange:
    """Each process has a copy, and all copies share one block of memory."""

    def __init__(self, context: "BaseContext") -> None:
        self._records = context.RawArray("c", _BYTES)
        self._end, self._lock = context.RawValue("q", 0), context.Lock()
        self._answers: dict[bytes, bytes] = {}
        self._read_up_to = 0

    def take(self, question: bytes) -> bytes:
        """Another worker's answer, if there is one yet."""
        if self._end.value != self._read_up_to:
            with self._lock:
                self._catch_up()
        return self._answers.pop(question, b"")

    def offer(self, question: bytes, answer: bytes) -> None:
        record = _HEAD.pack(len(question), len(answer)) + question + answer
        with self._lock:
            self._catch_up()
            if len(record) <= min(_LONGEST, _BYTES - (start := self._read_up_to)):
                self._records[start : start + len(record)] = record
                self._end.value = self._read_up_to = start + len(record)

    def _catch_up(self) -> None:
        new, at = bytes(self._records[self._read_up_to : self._end.value]), 0
        self._read_up_to += len(new)
        while at < len(new):
            asked, answered = _HEAD.unpack_from(new, at)
            middle = at + _HEAD.size + asked
            question, at = new[middle - asked : middle], middle + answered
            self._answers[question] = new[middle:at]
