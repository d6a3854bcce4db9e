"""Which files mention a word: a full-text index in SQLite, with one row for each content."""

import re
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from deadline_lint.errors import UnreadableSource
from deadline_lint.source.text import decode
from deadline_lint.storage.cache import Cache

# What the index takes for one word. A folder's name, such as `order-service`, may hold several.
_TOKEN = re.compile(rb"[\w\x80-\xff]+")
_ONLY_TOKENS = bytes(byte if _TOKEN.match(bytes([byte])) else ord(" ") for byte in range(256))
# Marks that join the word after them, so that attributes and definitions are indexed apart.
_DOT, _DEF = b"\xfe", b"\xff"
_MARKS = {b".": [_DOT], b"def ": [_DEF], b"use ": [b"", _DOT], b"": [b"", _DOT, _DEF]}
_FORMS = {
    prefix: b"(%b)" % b" OR ".join(b'"%b?"' % mark for mark in marks)
    for prefix, marks in _MARKS.items()
}
# SQLite folds the case of ASCII letters, and takes any other byte as it is.
_KEEPING_CASE = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ", bytes(range(0x80, 0x80 + 26)))
_SCHEMA = """
    create table texts (id integer primary key, digest text);
    create virtual table words using fts5(
        text, content='', detail=none, columnsize=0, tokenize="ascii tokenchars '_'");
    insert into words (words, rank) values ('hashsize', 33554432), ('pgsz', 500);
"""
# Indexing this many files again costs less than storing the index.
_MOST_UNSTORED = 30
_MOST_ROWS_AT_ONCE = 499  # an old SQLite takes 999 parameters


class WordIndex:
    """`digests` has each file's, and `read` gives the content of one that is not indexed yet."""

    def __init__(
        self, digests: Mapping[str, str], read: Callable[[str], bytes | str], cache: Cache
    ) -> None:
        self._database = _connect(cache.get("words"))
        rows: dict[str, int] = dict(self._database.execute("select digest, id from texts"))
        if len(rows) > 2 * len(digests) + 100:  # most are of contents that are gone
            self._database, rows = _connect(None), {}
        is_new = not rows
        missing = {digest: path for path, digest in digests.items() if digest not in rows}
        added = {digest: row for row, digest in enumerate(missing, len(rows))}
        self._database.executemany("insert into texts (digest, id) values (?, ?)", added.items())
        self._add([(row, missing[digest]) for digest, row in added.items()], read)
        if is_new or len(missing) > _MOST_UNSTORED:
            cache.put("words", self._database.serialize())
        if is_new:
            cache.prune()
        rows |= added
        self._paths: list[list[str]] = [[] for _ in rows]
        for path, digest in digests.items():
            self._paths[rows[digest]].append(path)
        self._found: dict[tuple[str, ...], list[str]] = {}
        self._held: dict[frozenset[str], dict[str, set[str]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_database": self._database.serialize()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _database=_connect(state["_database"]))

    def mentioning(self, *words: str) -> list[str]:
        """The files that hold all the words, in code, strings or comments.

        `.name` asks for an attribute only, `def name` for a definition, `use name` for any other.
        """
        found = self._found.get(words)
        if found is None:
            query = b" AND ".join([form for word in words for form in _forms(word)]) or b'""'
            rows = self._database.execute("select rowid from words where words match ?", [query])
            found = self._found[words] = sorted(
                [path for (row,) in rows for path in self._paths[row]]
            )
        return found

    def holders(self, words: frozenset[str]) -> dict[str, set[str]]:
        """Each file that holds any of the words, with those that it holds."""
        found = self._held.get(words)
        if found is None:
            found = self._held[words] = {}
            for word in words:
                for path in self.mentioning(word):
                    found.setdefault(path, set()).add(word)
        return found

    def _add(self, files: list[tuple[int, str]], read: Callable[[str], bytes | str]) -> None:
        """SQLite works without the GIL, so it indexes one lot while the next is prepared."""
        if len(files) <= _MOST_UNSTORED:
            self._insert(_prepared(files, read))
        else:
            from concurrent.futures import ThreadPoolExecutor

            size = min(_MOST_ROWS_AT_ONCE, len(files) // 4)
            lots = (_prepared(files[at : at + size], read) for at in range(0, len(files), size))
            with ThreadPoolExecutor(1) as thread:
                list(thread.map(self._insert, lots))
            # Each lot is a segment until now, and a query looks through every segment.
            self._database.execute("insert into words (words) values ('optimize')")
        self._database.commit()

    def _insert(self, rows_and_texts: list[int | bytes]) -> None:
        if places := ", ".join(["(?, ?)"] * (len(rows_and_texts) // 2)):
            self._database.execute(
                f"insert into words (rowid, text) values {places}", rows_and_texts
            )


def vocabulary(text: str) -> set[str]:
    """The words that the index would have for the text."""
    return {
        word.decode() for word in set(text.encode(errors="replace").translate(_ONLY_TOKENS).split())
    }


def _prepared(
    files: Iterable[tuple[int, str]], read: Callable[[str], bytes | str]
) -> list[int | bytes]:
    found: list[int | bytes] = []
    for row, path in files:
        with suppress(UnreadableSource):
            content = read(path)
            if isinstance(content, bytes) and not content.isascii():
                content = decode(content)
            text = content.encode(errors="replace") if isinstance(content, str) else content
            text = text.replace(b"def ", b"def " + _DEF).replace(b"class ", b"class " + _DEF)
            found += row, text.replace(b".", b" " + _DOT).translate(_KEEPING_CASE)
    return found


def _forms(word: str) -> list[bytes]:
    """A query for each of the word's tokens, in the forms that its prefix allows."""
    spelled = word.encode(errors="replace").translate(_KEEPING_CASE)
    prefix = b"." if spelled[:1] == b"." else spelled[:4] if spelled[:4] in _FORMS else b""
    return [_FORMS[prefix].replace(b"?", token) for token in _TOKEN.findall(spelled, len(prefix))]


def _connect(image: bytes | None) -> sqlite3.Connection:
    database = sqlite3.connect(":memory:", check_same_thread=False)
    if image:
        database.deserialize(image)
    else:
        database.executescript(_SCHEMA)
    return database
