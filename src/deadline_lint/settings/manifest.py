"""What a project is called and what it depends on, by its `pyproject.toml` and requirements."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from deadline_lint.errors import UsageError
from deadline_lint.settings.toml_files import read_toml

_LISTS = (
    "project.dependencies",
    "project.optional-dependencies.*",
    "dependency-groups.*",
    "tool.uv.dev-dependencies",
    "tool.pdm.dev-dependencies.*",
)
_TABLES = (
    "tool.uv.sources",
    "tool.poetry.dependencies",
    "tool.poetry.dev-dependencies",
    "tool.poetry.group.*.dependencies",
)
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*+(?![/+:])")
# As pip, PDM and Hatch spell a folder.
_FOLDER = re.compile(
    r"(?:^(?:-e|--editable)[ =]*|^(?=\.|[\w.-]+/)|file:(?:/*\$\{PROJECT_ROOT\}/)?|\{root:uri\}/)"
    r"([\w./-]++)(?![:+])"
)


class Manifest(Struct):
    name: str
    needed_names: set[str]
    needed_folders: set[Path]


def read_manifest(root: Path) -> Manifest:
    """A file that makes no sense, such as a template, declares nothing."""
    document: dict[str, Any] = {}
    with suppress(UsageError):
        if os.path.isfile(file := root / "pyproject.toml"):
            document = read_toml(file)
    lines = [line for key in _LISTS for each in _at(document, key, list) for line in each]
    for file in (*root.glob("requirements*.txt"), *root.glob("requirements/*.txt")):
        with suppress(OSError):
            lines += file.read_text("utf-8-sig", "replace").splitlines() if file.is_file() else ()
    lines = [line.partition("#")[0].strip() for line in lines if isinstance(line, str)]
    names = [found[0] for line in lines if (found := _NAME.match(line))]
    folders = [found[1] for line in lines if (found := _FOLDER.search(line))]
    for table in (each for key in _TABLES for each in _at(document, key, dict)):
        names += table
        folders += _at(table, "*.path", str)
    own = [*_at(document, "project.name", str), *_at(document, "tool.poetry.name", str)]
    own += [root.name] if "build-system" in document or (root / "setup.py").exists() else []
    return Manifest(
        _normalised(own[0]) if own else "",
        set(map(_normalised, names)),
        {Path(os.path.realpath(root / folder)) for folder in folders},
    )


def _at(value: Any, key: str, kind: type) -> Iterator[Any]:
    """The values of one kind under a dotted key, in which `*` stands for any name."""
    first, _, rest = key.partition(".")
    if not key:
        yield from [value] if isinstance(value, kind) else []
    elif isinstance(value, dict):
        for inner in value.values() if first == "*" else [value.get(first)]:
            yield from _at(inner, rest, kind)


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
