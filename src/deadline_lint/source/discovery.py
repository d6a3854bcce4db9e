"""Finds a project's Python files."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_TOOL_FOLDERS = frozenset(
    {".git", ".hg", ".svn", ".tox", ".nox", ".eggs", ".venv", ".direnv", ".mypy_cache"}
    | {".ruff_cache", ".pytest_cache", "__pycache__", "node_modules", "site-packages"}
    | {"__pypackages__", ".ipynb_checkpoints", ".deadline_lint_cache"}
)
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
# Emacs's locks and macOS's resource forks are named after a Python file, and are not one.
_COMPANIONS = (".#", "._")

# A folder's path from the top of the repository, and the patterns that it holds.
Ignores = tuple[tuple[str, "GitIgnoreSpec"], ...]


class PathPatterns:
    """Gitignore-style patterns over paths relative to the project root."""

    def __init__(self, patterns: Iterable[str]) -> None:
        lines = [re.sub(r"^(!?)\./", r"\1/", each) for each in patterns]
        self._spec = _compile(lines) if lines else None

    def match(self, path: str) -> bool:
        return self._spec is not None and self._spec.match_file(path)


class Listing:
    """The Python files below `root`, as relative paths with forward slashes."""

    def __init__(
        self, root: Path, excluded: PathPatterns, folder: str = "", only_packages: bool = False
    ) -> None:
        """With `only_packages`, a folder of the root is entered only if it is a package."""
        self._only_packages = only_packages
        self.files: list[str] = []
        # Folders with a `pyproject.toml` or a repository of their own, which are not entered.
        self.subprojects: list[str] = []
        self.unreadable: dict[str, str] = {}
        self._root = f"{root}{os.sep}"
        self.excluded = excluded
        top = next((path for path in (root, *root.parents) if os.path.exists(path / ".git")), root)
        self._prefix = "".join(f"{part}/" for part in root.relative_to(top).parts)
        pending = [(folder and f"{folder}/", () if folder else _inherited_ignores(top, root))]
        while pending:
            pending += self._enter(*pending.pop())
        self.files.sort()

    def _enter(self, folder: str, ignores: Ignores) -> Iterator[tuple[str, Ignores]]:
        """Takes the folder's files, and yields the folders inside it."""
        try:
            with os.scandir(self._root + folder) as found:
                entries = {entry.name: entry for entry in found}
        except OSError as error:
            self.unreadable[folder.rstrip("/")] = f"cannot list it: {error.strerror}"
            return
        if folder and any(mark in entries for mark in _ENVIRONMENT_MARKS):
            return
        if self._only_packages and folder.count("/") == 1 and "__init__.py" not in entries:
            return
        if folder and ("pyproject.toml" in entries or ".git" in entries):
            self.subprojects.append(folder.rstrip("/"))
            return
        if ".gitignore" in entries:
            ignores += _read_ignores(self._prefix + folder, Path(self._root, folder, ".gitignore"))
        for name, entry in entries.items():
            if entry.is_dir(follow_symlinks=False):
                if name not in _TOOL_FOLDERS and self._wanted(f"{folder}{name}/", ignores):
                    yield f"{folder}{name}/", ignores
            elif _is_source(name) and self._wanted(folder + name, ignores):
                self.files.append(folder + name)

    def _wanted(self, path: str, ignores: Ignores) -> bool:
        if self.excluded.match(path):
            return False
        for folder, spec in reversed(ignores):
            ignored = spec.check_file((self._prefix + path)[len(folder) :]).include
            if ignored is not None:
                return not ignored
        return True


def _is_source(name: str) -> bool:
    return name.endswith(".py") and not name.startswith(_COMPANIONS)


def _inherited_ignores(top: Path, root: Path) -> Ignores:
    ignores = _read_ignores("", top / ".git/info/exclude")
    parts = root.relative_to(top).parts
    for depth in range(len(parts)):
        folder = "".join(f"{part}/" for part in parts[:depth])
        ignores += _read_ignores(folder, top / folder / ".gitignore")
    # A project inside an ignored folder was asked for by name.
    inside = "/".join(parts) + "/"
    return tuple(each for each in ignores if not each[1].match_file(inside[len(each[0]) :]))


def _read_ignores(folder: str, file: Path) -> Ignores:
    if not os.access(file, os.R_OK) or not file.is_file():
        return ()
    return ((folder, _compile(file.read_text("utf-8-sig", "surrogateescape").splitlines())),)


def _compile(lines: list[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # slow to import, and many runs need no pattern

    patterns: list[Any] = []
    for line in lines:
        try:
            patterns += GitIgnoreSpec.from_lines([line], backend="simple").patterns
        except ValueError:  # git passes over a malformed pattern too
            continue
    return GitIgnoreSpec(patterns, backend="simple")
