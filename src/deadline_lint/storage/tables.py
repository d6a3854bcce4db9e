"""Reads one entry of a conclusion about the whole project, so that the reader rests on no other.

Nearly every key that is asked for is missing. A record of each would outweigh all the others, so
that answer rests on which keys there are in a share of the table.
"""

from collections.abc import Callable
from typing import Any, TypeVar
from zlib import crc32

from deadline_lint.storage.conclusions import Concluding, kind_named, observed
from deadline_lint.storage.memo import cached

T = TypeVar("T")

_SHARES = 512
# The name of a `@concluded` function, and its arguments.
_Table = tuple[bytes, tuple[str, ...]]


def entry_of(
    project: Concluding, table: Callable[..., dict[str, list[T]]], key: str, *args: str
) -> list[T]:
    """As `table(project, *args).get(key, [])`."""
    named = vars(table)["kind"].prefix, args
    return _entry(project, named, key) if key in _keys(project, named, _share_of(key)) else []


@observed
def _entry(project: Concluding, table: _Table, key: str) -> list[Any]:
    return _whole(project, table).get(key, [])


@observed
def _keys(project: Concluding, table: _Table, share: int) -> list[str]:
    return _shares(project, table).get(share, [])


@cached
def _shares(project: Concluding, table: _Table) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {}
    for key in sorted(_whole(project, table)):
        found.setdefault(_share_of(key), []).append(key)
    return found


def _whole(project: Concluding, table: _Table) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = kind_named(table[0]).ask(project, *table[1])
    return found


def _share_of(key: str) -> int:
    return crc32(key.encode(errors="replace")) % _SHARES
