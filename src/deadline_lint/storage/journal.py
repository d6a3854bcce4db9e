"""A cache entry that grows by a sealed record at a time, such as the parsed parts of one content.

A process sees what another has parsed as soon as it is written, so workers seldom parse the same
function twice. An entry with a bad record is deleted, and fills again.
"""

import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from struct import Struct

# A record's seal and the length of the rest, which is a key, a space and the data.
_HEAD = Struct("20sI")
_WRITING_SECONDS = 0.003


class Journal:
    def __init__(self, path: str, seal: Callable[[bytes], bytes]) -> None:
        self._path, self._seal = path, seal
        self._parts: dict[bytes, bytes] = {}
        self._appended: list[bytes] = []
        self._read_up_to = 0
        self._is_usable = True

    def get(self, key: bytes) -> bytes | None:
        if key not in self._parts:
            self._look()
        return self._parts.get(key)

    def put(self, key: bytes, data: bytes) -> None:
        """Call `get` first, which finds out whether the entry is a file that may be written."""
        self._parts[key] = data
        self._write(b"%b %b" % (key, data))

    def appended(self) -> list[bytes]:
        """The records with no key that were not asked for yet, oldest first."""
        self._look()
        found, self._appended = self._appended, []
        return found

    def append(self, data: bytes) -> None:
        """Call `appended` first, as `get` before `put`."""
        self._write(b" " + data)

    def clear(self) -> None:
        self._read_up_to = 0
        with suppress(OSError):
            os.unlink(self._path)

    def _look(self) -> None:
        if self._is_usable:
            try:
                self._catch_up()
            except OSError as error:
                self._is_usable = isinstance(error, FileNotFoundError)

    def _write(self, body: bytes) -> None:
        if self._is_usable:
            record = _HEAD.pack(self._seal(body), len(body)) + body
            with suppress(OSError), open(self._path, "ab", buffering=0) as file:
                file.write(record)
                if file.tell() == self._read_up_to + len(record):
                    self._read_up_to += len(record)

    def _catch_up(self) -> None:
        status = os.lstat(self._path)
        if not stat.S_ISREG(status.st_mode):
            self._is_usable = False
        elif status.st_size != self._read_up_to:
            with open(self._path, "rb", buffering=0) as file:
                file.seek(self._read_up_to)
                is_sound = self._take_in(file.read())
                # Another process may have started it anew, or be half way through a record.
                if not is_sound and (self._read_up_to or time.time() - status.st_mtime < 1):
                    time.sleep(_WRITING_SECONDS)
                    file.seek(0)
                    is_sound = self._take_in(file.read())
                self._read_up_to = file.tell() if is_sound else 0
            if not is_sound:
                os.unlink(self._path)

    def _take_in(self, records: bytes) -> bool:
        """Whether all of them were whole."""
        at = 0
        while at + _HEAD.size <= len(records):
            seal, length = _HEAD.unpack_from(records, at)
            body = records[at + _HEAD.size : (at := at + _HEAD.size + length)]
            if seal != self._seal(body):
                return False
            key, _, data = body.partition(b" ")
            if key:
                self._parts[key] = data
            else:
                self._appended.append(data)
        return at == len(records)
