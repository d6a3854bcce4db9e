"""The code under analysis: a workspace's settings, its files, and the modules that were opened.

The analysis learns of files only here, through the `@observed` methods, so each answer is known
with all that it read.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import msgpack

from deadline_lint.errors import UnreadableSource
from deadline_lint.program.file_index import Index
from deadline_lint.program.oracle import NodeIndex, ParsedModule
from deadline_lint.settings.catalog import Catalog, load_catalog, pack_files
from deadline_lint.settings.config import Config
from deadline_lint.settings.versions import version_files
from deadline_lint.source.text import decode, read_bytes
from deadline_lint.source.workspace import Member, Workspace
from deadline_lint.storage.cache import Cache, tool_identity
from deadline_lint.storage.conclusions import Conclusions, observed
from deadline_lint.storage.memo import Memo, cached
from deadline_lint.storage.word_index import WordIndex, vocabulary
from deadline_lint.syntax.module import Module

# For this many files, splitting each into words costs less than asking the index of every word.
_FEW_FILES = 20
_NONE: frozenset[str] = frozenset()


class Project:
    """Paths are relative to `root`, with forward slashes.

    With `sliced` off it is the oracle that the shortcuts are tested against: every file is parsed
    whole, the index is built from nodes, and every function is checked. `unlisted` are files to
    take in although git ignores them.
    """

    def __init__(
        self,
        workspace: Workspace,
        cache_folder: Path | None = None,
        overlay: Mapping[str, bytes | str] = {},
        *,
        sliced: bool = True,
        unlisted: Sequence[str] = (),
    ) -> None:
        self.workspace, self.root, self.sliced = workspace, workspace.root, sliced
        self._cache_folder, self._unlisted = cache_folder, unlisted
        self._configs = {member.root: member.config for member in workspace.members}
        identity = b""
        if cache_folder is not None:
            read = [*pack_files(self._configs), *version_files(self._configs)]
            identity = tool_identity(read) + msgpack.encode([workspace.describe(), sliced])
        self.cache = Cache(cache_folder, identity)
        self.index = Index(str(self.root), [*workspace.files(), *unlisted], overlay, self.cache)
        self._forget()

    def _forget(self) -> None:
        self.memo, self.conclusions = Memo(), Conclusions(self.cache)
        self._vocabularies: dict[Module, set[str]] = {}
        self._modules: dict[str, Module | UnreadableSource] = {}
        # Files that are not in the index, or have a part that cannot be parsed.
        self._doubtful: set[str] = set()
        # The middle of the stretch of files that this process checks, if it is one of several.
        self.home = ""

    def edited(self, overlay: Mapping[str, bytes | str], unlisted: Sequence[str] = ()) -> "Project":
        """The same project with other contents for some files, or with further files."""
        unlisted = [*self._unlisted, *unlisted]
        return Project(
            self.workspace, self._cache_folder, overlay, sliced=self.sliced, unlisted=unlisted
        )

    def afresh(self) -> "Project":
        """The same project with nothing opened, worked out or concluded yet."""
        fresh = copy(self)
        fresh.conclusions = Conclusions(Cache(None, b""))
        return fresh

    def take_modules(self, earlier: "Project") -> None:
        """Those of its parsed files that are the same here. It is left with nothing worked out."""
        for path, module in earlier._modules.items():
            is_same = self.index.digests.get(path) == earlier.index.digests.get(path)
            if is_same and isinstance(module, Module) and path not in earlier._doubtful:
                self._modules[path], module.on_failure = module, self._doubt
        earlier._forget()

    def __getstate__(self) -> dict[str, Any]:
        local = ("memo", "conclusions", "catalog", "_modules", "_vocabularies", "_nodes")
        return {name: value for name, value in self.__dict__.items() if name not in local}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._forget()

    def prepare(self) -> None:
        """Does once what each worker would otherwise do for itself."""
        _ = self.catalog, self._words, self._ranks

    def save_conclusions(self) -> None:
        """Those that rest on a doubtful file never stand: only reading it again tells."""
        _, reads = self.memo.apart(lambda: [*map(self._version, self._doubtful)])
        self.conclusions.save(self.memo, distrusted=reads)

    def member(self, module: Module) -> Member:
        return self.workspace.member_of(module.path)

    def settings(self, module: Module) -> Config:
        return self.member(module).config

    def may_meet(self, path: str, other: str) -> bool:
        """Whether two files can run in one process. Two services that share a library cannot."""
        return self.workspace.member_of(path).meets(self.workspace.member_of(other))

    def beside(self, member: Member, paths: list[str]) -> list[str]:
        """Those of the files that can run in one process with the member's."""
        return [path for path in paths if member.meets(self.workspace.member_of(path))]

    def nearest_first(self, paths: Iterable[str]) -> list[str]:
        """The order for the steps of a pass over the project, which every worker has to make.

        Each then takes those in its own files, and finds most of the rest in the exchange.
        """
        ranks, count = self._ranks, len(self._ranks)
        home = ranks.get(self.home, 0)
        away = {path: abs(ranks.get(path, 0) - home) for path in sorted(paths)}
        return sorted(away, key=lambda path: min(away[path], count - away[path]))

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {path: rank for rank, path in enumerate(self.index.digests)}

    @cached_property
    def catalog(self) -> Catalog:
        return load_catalog(self._configs)

    @cached_property
    def _words(self) -> WordIndex:
        return self.index.index_words()

    @cached_property
    def _nodes(self) -> NodeIndex:
        return NodeIndex(self.modules([*self.index.digests]))

    @observed
    def mentioning(self, *words: str) -> list[str]:
        """As `WordIndex.mentioning`."""
        return (self._words if self.sliced else self._nodes).mentioning(*words)

    @observed
    def files(self) -> frozenset[str]:
        """Any new file changes this, so ask it only on the way to another `@observed` answer."""
        return frozenset(self.index.digests)

    @cached
    def folders(self) -> frozenset[str]:
        """Every folder that has Python files at any depth."""
        found = {""}
        for path in self.files():
            while (path := path.rpartition("/")[0]) not in found:
                found.add(path)
        return frozenset(found)

    @observed
    def has(self, path: str) -> bool:
        return path in self.index.digests

    @observed
    def text_of(self, path: str) -> str:
        """A file that is not Python, such as a `pyproject.toml`; empty if it cannot be read."""
        try:
            return read_bytes(str(self.root / path)).decode("utf-8-sig", "replace")
        except UnreadableSource:
            return ""

    @observed
    def _version(self, path: str) -> str | None:
        return self.index.digests.get(path)

    def words_in(self, module: Module, words: frozenset[str]) -> Set[str]:
        """Those of the words that the file holds. Ask of the same words again and again."""
        if module not in self._vocabularies:
            if len(self._vocabularies) >= _FEW_FILES and module.path in self.index.digests:
                return self._words.holders(words).get(module.path, _NONE)
            self._vocabularies[module] = vocabulary(module.text)
        return self._vocabularies[module] & words

    @cached
    def absolute(self, module: Module) -> str:
        return str(self.root / module.path)

    def open(self, path: str) -> Module:
        """The module at `path`, or `UnreadableSource`."""
        self._version(path)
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
        kind = Module if self.sliced else ParsedModule
        module = kind(path, text, self.cache.journal(digest), sliced=self.sliced)
        module.on_failure = self._doubt
        if path not in self.index.digests:
            self._doubt(path)
        return module

    def _doubt(self, path: str) -> None:
        self._doubtful.add(path)
        self.conclusions.exchange = None  # or another worker would never meet the failure
