"""Which files a project has, and a digest of each."""

import os
import time
from collections.abc import Mapping

from msgspec import Struct, msgpack

from deadline_lint.errors import UnreadableSource
from deadline_lint.source.text import read_bytes
from deadline_lint.storage.cache import Cache, digest
from deadline_lint.storage.word_index import WordIndex

# A file saved this recently could change again without its time stamps changing.
_SETTLED_NS = 50_000_000
_COARSE_SETTLED_NS = 2_000_000_000
_UNREADABLE = "unreadable"


class _Seen(Struct, array_like=True, gc=False):
    stamp: tuple[int, int, int, int] | None
    digest: str


class Index:
    """`overlay` holds unsaved contents, which stand in for the files on disk."""

    def __init__(
        self, root: str, files: list[str], overlay: Mapping[str, bytes | str], cache: Cache
    ) -> None:
        self._root = os.path.join(root, "")
        self._overlay = overlay
        self._cache = cache
        self._fresh: dict[str, bytes | str] = {}
        stored = cache.get("stamps")
        known = msgpack.decode(stored, type=dict[bytes, _Seen]) if stored else {}
        seen = {(key := os.fsencode(path)): self._look_at(path, known.get(key)) for path in files}
        if seen != known:
            cache.put("stamps", msgpack.encode(seen))
        self.digests = {path: each.digest for path, each in zip(files, seen.values(), strict=True)}

    def read(self, path: str) -> tuple[bytes | str, str]:
        """A file's content and digest as they are now, or `UnreadableSource`."""
        found = _UNREADABLE
        try:
            content = self._content(path)
            return content, (found := _digest_of(content))
        finally:
            self._cache.unsettled |= self.digests.get(path, found) != found

    def _content(self, path: str) -> bytes | str:
        return self._overlay[path] if path in self._overlay else read_bytes(self._root + path)

    def _look_at(self, path: str, known: _Seen | None) -> _Seen:
        try:
            stamp = None
            if path not in self._overlay:
                stat = os.stat(self._root + path)
                stamp = (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino % 2**63)
                if known is not None and known.stamp == stamp:
                    return known
                settled = _SETTLED_NS if stat.st_ctime_ns % 1_000_000 else _COARSE_SETTLED_NS
                if time.time_ns() - max(stamp[:2]) < settled:
                    stamp = None
            content = self._fresh[path] = self._content(path)
        except (OSError, UnreadableSource):
            return _Seen(None, _UNREADABLE)
        return _Seen(stamp, _digest_of(content))

    def index_words(self) -> WordIndex:
        readable = {path: each for path, each in self.digests.items() if each != _UNREADABLE}
        words = WordIndex(
            readable, lambda path: self._fresh.get(path) or self.read(path)[0], self._cache
        )
        self._fresh.clear()
        return words


def _digest_of(content: bytes | str) -> str:
    """Text differs from its own bytes, which may declare another encoding."""
    if isinstance(content, str):
        return digest(content.encode(errors="replace")) + "-text"
    return digest(content)
