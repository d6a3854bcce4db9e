"""Which files a project has, and which of them mention a word."""

import os
import re
import sqlite3
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from msgspec import Struct, msgpack

from deadline_lint.errors import UnreadableSource
from deadline_lint.project.cache import Cache, digest
from deadline_lint.source.text import decode, read_bytes

# A file saved this recently could change again without its time stamps changing.
_SETTLED_NS = 50_000_000
_COARSE_SETTLED_NS = 2_000_000_000
# What the index takes for one word. A folder's name, such as `order-service`, may hold several.
_TOKEN = re.compile(r"[^\0-/:-@\[-^`{-\x7f\ud800-\udfff]+")
_UNREADABLE = "unreadable"
# Marks that join the word after them, so that attributes and definitions are indexed apart.
_DOT, _DEF = "·".encode(), "¶".encode()
_FORMS = {".": [_DOT], "def ": [_DEF], "use ": [b"", _DOT], "": [b"", _DOT, _DEF]}
_SCHEMA = """
    create table texts (id integer primary key, digest text unique);
    create virtual table words using fts5(
        text, content='', detail=none, columnsize=0, tokenize="ascii tokenchars '_'");
    insert into words (words, rank) values ('hashsize', 33554432);
"""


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
        self._found: dict[tuple[str, ...], list[str]] = {}
        stored = cache.get("stamps")
        known = msgpack.decode(stored, type=dict[bytes, _Seen]) if stored else {}
        seen = {(key := os.fsencode(path)): self._look_at(path, known.get(key)) for path in files}
        if seen != known:
            cache.put("stamps", msgpack.encode(seen))
        self.digests = {path: each.digest for path, each in zip(files, seen.values(), strict=True)}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_words": self._words.serialize()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _words=_connect(state["_words"]))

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

    def mentioning(self, *words: str) -> list[str]:
        """The files that hold all the words, in any case, in code, strings or comments.

        `.name` asks for an attribute only, `def name` for a definition, `use name` for any other.
        """
        if words not in self._found:
            query = " AND ".join(form for word in words for form in _forms(word)) or '""'
            rows = self._words.execute("select rowid from words where words match ?", [query])
            self._found[words] = sorted(
                path for (row,) in rows for path in self._paths.get(row, ())
            )
        return self._found[words]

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

    @cached_property
    def _words(self) -> sqlite3.Connection:
        """One row for each content ever seen; it is rebuilt once most rows are dead."""
        database = _connect(self._cache.get("words"))
        indexed = {found for (found,) in database.execute("select digest from texts")}
        if len(indexed) > 2 * len(self.digests) + 100:
            database, indexed = _connect(None), set()
        missing = {each: path for path, each in self.digests.items() if each not in indexed}
        missing.pop(_UNREADABLE, None)
        for each, path in missing.items():
            row = database.execute("insert into texts (digest) values (?)", [each]).lastrowid
            with suppress(UnreadableSource):
                content = self._fresh.pop(path) if path in self._fresh else self.read(path)[0]
                if isinstance(content, bytes) and not content.isascii():
                    content = decode(content)
                text = (
                    _as_bytes(content)
                    .replace(b".", b" " + _DOT)
                    .replace(b"def ", b"def " + _DEF)
                    .replace(b"class ", b"class " + _DEF)
                )
                database.execute("insert into words (rowid, text) values (?, ?)", [row, text])
        database.commit()
        self._fresh.clear()
        if missing:
            self._cache.put("words", database.serialize())
        if not indexed:
            self._cache.prune()
        return database

    @cached_property
    def _paths(self) -> dict[int, list[str]]:
        rows = dict(self._words.execute("select digest, id from texts"))
        paths: dict[int, list[str]] = {}
        for path, each in self.digests.items():
            if each != _UNREADABLE:
                paths.setdefault(rows[each], []).append(path)
        return paths


def _forms(word: str) -> list[str]:
    """A query for each of the word's tokens, in the forms that its prefix allows."""
    prefix = next((each for each in _FORMS if word.startswith(each)), "")
    tokens = _TOKEN.findall(word.removeprefix(prefix))
    options = ([f'"{mark.decode()}{token}"' for mark in _FORMS[prefix]] for token in tokens)
    return [f"({' OR '.join(each)})" for each in options]


def _digest_of(content: bytes | str) -> str:
    """Text differs from its own bytes, which may declare another encoding."""
    return digest(_as_bytes(content)) + "-text" * isinstance(content, str)


def _as_bytes(content: bytes | str) -> bytes:
    return content.encode(errors="replace") if isinstance(content, str) else content


def _connect(image: bytes | None) -> sqlite3.Connection:
    database = sqlite3.connect(":memory:", check_same_thread=False)
    if image:
        database.deserialize(image)
    else:
        database.executescript(_SCHEMA)
    return database
