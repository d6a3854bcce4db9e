"""The versions of a library that a project's lock file or requirements allow."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from math import inf
from pathlib import Path
from typing import NamedTuple

Version = tuple[float, ...]

_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile.lock")
_REQUIREMENTS = (
    *("*requirements*.txt", "*requirements*.in", "constraints*.txt", "requirements/*.txt"),
    *("pyproject.toml", "Pipfile", "setup.cfg", "setup.py"),
)
# `{name}` is the library. Lock files run to megabytes, so they are searched and not parsed.
_LOCKED = r'"{name}"(?:\s+version = "|: \{{[^{{}}]*?"version": "==)(\d{{1,9}}(?:\.\d{{1,9}})*)'
_REQUIRED = r"""(?:^[ \t]*|["']){name} *(?:\[[\w, -]*\])? *\(? *((?:[<>]=?|[=~!]=)[^;"'\n]*)"""
_IN_TABLE = r"""^"?{name}"? *= *(?:\{{[^}}\n]*?version *= *)?["']([^"'|\n]*)["']"""
_CLAUSE = re.compile(r"([<>=~!^]*) *(\d{1,9}(?:\.\d{1,9})*)(\.\*)?[\w.+]*")
_COMMENT = re.compile(r"(?:^|\s)#.*")


class Allowed(NamedTuple):
    """Both ends are included."""

    oldest: Version = ()
    newest: Version = (inf,)


def version(text: str) -> Version:
    """With no zeros at its end, so that 6 and 6.0.0 are equal."""
    return tuple(map(int, re.sub(r"(?:\.0+)+$", "", text).split(".")))


def version_files(roots: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(file for root in roots for file in _files_of(root)))


def _files_of(root: Path) -> list[Path]:
    """A member of a workspace is locked by the nearest lock file above it in its repository."""
    above = [root, *root.parents]
    top = next((at for at, each in enumerate(above) if os.path.exists(each / ".git")), 0)
    locks = (_present(folder, _LOCKS) for folder in above[: top + 1])
    own = _present(root, _REQUIREMENTS)
    return [*next(filter(None, locks), []), *own]


def _present(folder: Path, patterns: Iterable[str]) -> list[Path]:
    found = (file for pattern in patterns for file in sorted(folder.glob(pattern)))
    return [file for file in found if os.path.isfile(file) and os.access(file, os.R_OK)]


class Versions:
    """A file that makes no sense, such as a template, says nothing."""

    def __init__(self, roots: Iterable[Path]) -> None:
        self._roots = list(roots)

    @cached_property
    def _texts(self) -> list[tuple[Path, str]]:
        found = []
        for file in version_files(self._roots):
            with suppress(OSError):
                text = _decoded(file.read_bytes()).lower()
                found.append((file, text if file.name in _LOCKS else _COMMENT.sub("", text)))
        return found

    def allowed(self, *distributions: str) -> Allowed:
        """For a library by any of these names. A lock outranks a pin, and a pin a range."""
        name = f"(?:{'|'.join(re.sub('[-_.]', '[-_.]', each) for each in distributions)})"
        locked: list[Version] = []
        ranges: list[Allowed] = []
        for file, text in self._texts:
            if file.name in _LOCKS:
                locked += map(version, re.findall(_LOCKED.format(name=name), text))
                continue
            for pattern in (_REQUIRED, _IN_TABLE):
                specifiers = re.findall(pattern.format(name=name), text, re.MULTILINE)
                ranges += (_common(_clauses(each)) for each in specifiers)
        if pinned := locked or [each.oldest for each in ranges if each.oldest == each.newest]:
            return Allowed(min(pinned), max(pinned))
        return _common(ranges)


def _decoded(content: bytes) -> str:
    """`pip freeze > requirements.txt` writes UTF-16 in PowerShell."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8-sig", "replace")


def _common(ranges: Iterable[Allowed]) -> Allowed:
    """Ranges that contradict each other belong to different environments, and settle nothing."""
    oldest, newest = zip(Allowed(), *ranges, strict=True)
    return Allowed(max(oldest), min(newest)) if max(oldest) <= min(newest) else Allowed()


def _clauses(specifier: str) -> Iterator[Allowed]:
    """PEP 440's operators, and Poetry's `^` and `~`."""
    for operator, number, star in _CLAUSE.findall(specifier.partition("--")[0]):
        named, parts = version(number), tuple(map(int, number.split(".")))
        match operator:
            case ">" | ">=":
                yield Allowed(oldest=named)
            case "<=":
                yield Allowed(newest=named)
            case "<":
                yield Allowed(newest=(*named[:-1], named[-1] - 1, inf))
            case "~=":
                yield Allowed(named, (*parts[:-1], inf))
            case "~" | "^":
                yield Allowed(named, (*parts[: 1 if operator == "^" and parts[0] else 2], inf))
            case "" | "==" | "===":
                yield Allowed(named, (*parts, inf) if star else named)
