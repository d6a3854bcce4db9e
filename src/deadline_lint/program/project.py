"""A project: its settings, its files, and the modules that have been opened."""

from collections.abc import Mapping, Sequence, Set
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import msgpack

from deadline_lint.errors import UnreadableSource
from deadline_lint.program.file_index import Index
from deadline_lint.settings.catalog import Catalog, load_catalog, pack_files
from deadline_lint.settings.config import load_config
from deadline_lint.source.discovery import Listing, PathPatterns
from deadline_lint.source.text import decode
from deadline_lint.storage.cache import Cache, tool_identity
from deadline_lint.storage.memo import Memo, cached
from deadline_lint.storage.word_index import WordIndex, vocabulary
from deadline_lint.syntax.module import Module

# For this many files, splitting each into words costs less than asking the index of every word.
_FEW_FILES = 20
_NONE: frozenset[str] = frozenset()


class Project:
    """Paths are relative to `root`, with forward slashes.

    With `sliced` off, every file is parsed whole and every function is checked: slow, and the
    standard that the shortcuts are tested against. `unlisted` are files to take in although git
    ignores them.
    """

    def __init__(
        self,
        root: Path,
        cache_folder: Path | None = None,
        overlay: Mapping[str, bytes | str] = {},
        *,
        sliced: bool = True,
        unlisted: Sequence[str] = (),
    ) -> None:
        self.root = root
        self.config = load_config(root)
        self.sliced = sliced
        self.excluded = PathPatterns(self.config.exclude)
        self.listing = Listing(root, self.excluded)
        identity = b""
        if cache_folder is not None:
            identity = tool_identity(pack_files(root, self.config)) + msgpack.encode(
                [self.config, sliced]
            )
        self._identity = identity
        self.cache = Cache(cache_folder, identity)
        self.index = Index(str(root), [*self.listing.files, *unlisted], overlay, self.cache)
        self._forget()

    def _forget(self) -> None:
        self.memo = Memo()
        self._vocabularies: dict[Module, set[str]] = {}
        self._modules: dict[str, Module | UnreadableSource] = {}

    def is_same_as(self, later: "Project") -> bool:
        """Whether what has been worked out here holds for the project as it was opened later."""
        is_unchanged = (self._identity, self.index.digests) == (
            later._identity,
            later.index.digests,
        )
        return bool(self._identity) and is_unchanged and not self.cache.unsettled

    def afresh(self) -> "Project":
        """The same project with nothing opened or worked out yet."""
        return copy(self)

    def __getstate__(self) -> dict[str, Any]:
        local = ("memo", "catalog", "_modules", "_vocabularies")
        return {name: value for name, value in self.__dict__.items() if name not in local}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._forget()

    @cached_property
    def catalog(self) -> Catalog:
        return load_catalog(self.root, self.config)

    @cached_property
    def words(self) -> WordIndex:
        return self.index.index_words()

    @cached_property
    def folders(self) -> frozenset[str]:
        """Every folder that has Python files at any depth."""
        found = {""}
        for path in self.index.digests:
            while (path := path.rpartition("/")[0]) not in found:
                found.add(path)
        return frozenset(found)

    def has(self, path: str) -> bool:
        return path in self.index.digests

    def words_in(self, module: Module, words: frozenset[str]) -> Set[str]:
        """Those of the words that the file holds. Ask of the same words again and again."""
        if module not in self._vocabularies:
            if len(self._vocabularies) >= _FEW_FILES and module.path in self.index.digests:
                return self.words.holders(words).get(module.path, _NONE)
            self._vocabularies[module] = vocabulary(module.text)
        return self._vocabularies[module] & words

    @cached
    def absolute(self, module: Module) -> str:
        return str(self.root / module.path)

    def open(self, path: str) -> Module:
        """The module at `path`, or `UnreadableSource`."""
        if path not in self._modules:
            try:
                self._modules[path] = self._read(path)
            except UnreadableSource as error:
                self._modules[path] = error
        found = self._modules[path]
        if isinstance(found, UnreadableSource):
            raise found
        return found

    def module(self, path: str) -> Module | None:
        try:
            return self.open(path)
        except UnreadableSource:
            return None

    def modules(self, paths: list[str]) -> list[Module]:
        return [module for path in paths if (module := self.module(path))]

    def _read(self, path: str) -> Module:
        content, digest = self.index.read(path)
        text = content if isinstance(content, str) else decode(content)
        return Module(path, text, self.cache.journal(digest), sliced=self.sliced)
