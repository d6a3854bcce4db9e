"""Rule packs: all that is known of libraries, looked up by dotted name.

A name is the path from an import: `requests.Session().get` is the `get` of what
`requests.Session()` returns. Packs may use `{a,b}` for alternatives, `*` within one word,
`**` for any run of attributes, and a leading `?` for a receiver of unknown type.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from msgspec import msgpack

from deadline_lint.settings.config import Config
from deadline_lint.settings.pack_loading import loaded
from deadline_lint.settings.pack_schema import (
    Application,
    Database,
    Entry,
    HandlerKind,
    Outbound,
    Pack,
    Queueing,
    Resource,
    RetryPolicy,
    Role,
    Routing,
    TimeoutObject,
    TimeoutScope,
    Wait,
)
from deadline_lint.settings.toml_files import read_toml, validate
from deadline_lint.settings.versions import Versions

T = TypeVar("T")
E = TypeVar("E", bound=Entry)

_PACKAGE = Path(__file__).parents[1]
# The wheel carries the packs inside the package; a checkout has them at its top.
BUILT_IN = _PACKAGE / "rules" if (_PACKAGE / "rules").is_dir() else _PACKAGE.parents[1] / "rules"


def expand(pattern: str) -> list[str]:
    if choice := "{" in pattern and re.search(r"\{([^{}]*)\}", pattern):
        head, tail = pattern[: choice.start()], pattern[choice.end() :]
        return [
            name for option in choice[1].split(",") for name in expand(head + option.strip() + tail)
        ]
    return [pattern]


def snake_case(name: str) -> str:
    """`X-Request-ID` and `ClientToken` as `x_request_id` and `client_token`."""
    return "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z0-9]+", name)).lower()


@cache
def _wildcard(pattern: str) -> re.Pattern[str]:
    escaped = re.escape(pattern).replace(r"\?", r"\?(?:\.\w+)?")
    return re.compile(escaped.replace(r"\*\*", r"[\w.]*").replace(r"\*", r"\w*"))


class Table(Generic[T]):
    """Values by name pattern. An exact name wins, then the first pattern that was given."""

    def __init__(self, rows: Iterable[tuple[Iterable[str], T]]) -> None:
        self.names: dict[str, T] = {}
        for patterns, value in rows:
            for name in (name for pattern in patterns for name in expand(pattern)):
                self.names.setdefault(name, value)
        self._wild = [
            (max(re.split(r"[*?]+", name), key=len), name)
            for name in self.names
            if "*" in name or "?" in name
        ]
        self._found: dict[str, T | None] = dict(self.names)

    def get(self, name: str) -> T | None:
        if name not in self._found:
            matches = (
                each
                for literal, each in self._wild
                if literal in name and _wildcard(each).fullmatch(name)
            )
            self._found[name] = self.names.get(next(matches, ""))
        return self._found[name]

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    @cached_property
    def words(self) -> frozenset[str]:
        """The last word of each name: what the code must spell to use it."""
        endings = (name.removesuffix("()").rpartition(".")[2] for name in self.names)
        return frozenset(filter(str.isidentifier, endings))

    def may_end_in(self, word: str) -> bool:
        """A quick test, before an attribute's receiver is resolved."""
        return word in self.words or word in self._open_endings

    @cached_property
    def open_libraries(self) -> frozenset[str]:
        """Those with entries that can end in any word."""
        return frozenset(name.partition(".")[0] for name in self.names if name.endswith("*"))

    @cached_property
    def _open_endings(self) -> "Table[bool]":
        endings = (name.removesuffix("()").rpartition(".")[2] for _, name in self._wild)
        return names(ending for ending in endings if "*" in ending)


def names(patterns: Iterable[str]) -> Table[bool]:
    return Table([(patterns, True)])


def _entries(entries: Iterable[E]) -> Table[E]:
    return Table((entry.names, entry) for entry in entries)


def _by_pattern(tables: Iterable[dict[str, T]]) -> Table[T]:
    return Table(([name], value) for table in tables for name, value in table.items())


class Catalog:
    def __init__(self, packs: list[Pack]) -> None:
        self.packs = packs
        self.libraries = frozenset(module for pack in packs for module in pack.modules)
        # Their packs list what waits, and not all that writes.
        self.stores = frozenset(e for pack in packs if pack.database for e in pack.modules)
        self.aliases = _by_pattern(pack.aliases for pack in packs)
        self.generated = names(name for pack in packs for name in pack.generated_modules)
        self.calls: Table[Outbound] = _entries(each for pack in packs for each in pack.call)
        self.timeouts: Table[TimeoutObject] = _entries(
            each for pack in packs for each in pack.timeout
        )
        self.scopes: Table[TimeoutScope] = _entries(each for pack in packs for each in pack.scope)
        self.enqueues: Table[Queueing] = _entries(each for pack in packs for each in pack.enqueue)
        self.waits: Table[Wait] = _entries(each for pack in packs for each in pack.wait)
        self.resources: Table[Resource] = _entries(e for pack in packs for e in pack.resource)
        self.databases: Table[Database] = _entries(e for pack in packs for e in pack.database)
        self.retries: Table[RetryPolicy] = _entries(each for pack in packs for each in pack.retry)
        self.applications: Table[Application] = _entries(
            each for pack in packs for each in pack.application
        )
        self.routes: Table[Routing] = _entries(each for pack in packs for each in pack.route)
        self.actions = _by_pattern(pack.views.actions for pack in packs)
        self.inherited_actions = _by_pattern(pack.views.inherited for pack in packs)
        self.hooks = _by_pattern(pack.views.hooks for pack in packs)
        kinds = [kind for pack in packs for kind in pack.handler]
        self.handler_decorators: Table[HandlerKind] = Table(
            (kind.decorators, kind) for kind in kinds
        )
        self.handler_bases: Table[HandlerKind] = Table((kind.bases, kind) for kind in kinds)
        self.handler_registrations: Table[HandlerKind] = Table(
            (kind.registrations, kind) for kind in kinds
        )
        self.handler_requests: Table[HandlerKind] = Table((kind.requests, kind) for kind in kinds)
        self.handler_holders: Table[HandlerKind] = Table((kind.holders, kind) for kind in kinds)
        self.handler_kinds = kinds
        self.error_bases = {name: base for pack in packs for name, base in pack.errors.items()}
        self._roles: dict[Role, list[str]] = defaultdict(list)
        for pack in packs:
            for role, patterns in pack.roles.items():
                self._roles[role] += patterns
        self._spellings: dict[object, frozenset[str]] = {}
        self._role_tables: dict[tuple[Role, ...], Table[bool]] = {}

    @cached_property
    def method_owners(self) -> dict[str, set[str]]:
        """For each method's name, the libraries that have one. `?` stands for any object."""
        found = {word: {"?"} for word in self.words("usual-method")}
        for pack in self.packs:
            listed = (e.names for e in (*pack.call, *pack.enqueue, *pack.wait))
            for name in names(each for group in listed for each in group).names:
                root, word = name.partition(".")[0], name.removesuffix("()").rpartition(".")[2]
                is_anywhere = root in sys.stdlib_module_names or not root.isidentifier()
                found.setdefault(word, set()).update("?" if is_anywhere else (root, *pack.modules))
        return found

    @cached_property
    def clients(self) -> frozenset[str]:
        """The objects whose methods go over the network, such as `requests.Session()`."""
        return frozenset(e.partition("()")[0] + "()" for e in self.calls.names if "()" in e)

    def knows(self, name: str) -> bool:
        """Whether the name is Python's own, or from a library that has a pack."""
        root = name.partition(".")[0]
        return root in self.libraries or root in sys.stdlib_module_names

    def role(self, *roles: Role) -> Table[bool]:
        """The names that have any of the roles."""
        if roles not in self._role_tables:
            self._role_tables[roles] = names(
                name for role in roles for name in self._roles.get(role, ())
            )
        return self._role_tables[roles]

    def words(self, *roles: Role) -> frozenset[str]:
        if roles not in self._spellings:
            self._spellings[roles] = self.spellings(self.role(*roles))
        return self._spellings[roles]

    def spellings(self, table: Table[T]) -> frozenset[str]:
        """The words by which code can name one of the table's entries, aliases included."""
        if table not in self._spellings:
            aliased = [name for name, target in self.aliases.names.items() if target in table]
            self._spellings[table] = table.words | names(aliased).words
        return self._spellings[table]

    def vocabulary(self, library: str) -> frozenset[str]:
        """The words that `from library import *` is known to bring."""
        tables: list[Table[Any]] = [
            self.aliases,
            self.calls,
            self.scopes,
            self.enqueues,
            self.waits,
            self.resources,
            self.databases,
            self.retries,
        ]
        known = [
            name for table in (*tables, *map(self.role, [*self._roles])) for name in table.names
        ]
        inside = (
            name.removeprefix(f"{library}.") for name in known if name.startswith(f"{library}.")
        )
        return frozenset(re.split(r"\W", name)[0] for name in inside)

    def lineage(self, error: str) -> Iterator[str]:
        """A library's exception class, then its bases."""
        seen: list[str] = []
        while error and error not in seen:
            seen.append(error)
            error = self.error_bases.get(error, "")
        yield from seen


# Most projects of a repository have the same packs, whose tables cost more than a small project.
_BY_CONTENT: dict[bytes, Catalog] = {}


def pack_files(configs: Mapping[Path, Config]) -> list[Path]:
    """The projects' own packs come first, so that they can overrule the built-in ones."""
    own = (root / name for root, config in configs.items() for name in config.rule_packs)
    return [*own, *sorted(BUILT_IN.glob("*.toml"))]


def load_catalog(configs: Mapping[Path, Config]) -> Catalog:
    """`configs` has the settings of each project in a workspace, by its root."""
    written = (validate(read_toml(file), Pack, str(file)) for file in pack_files(configs))
    versions = Versions(configs)
    packs = [loaded(pack, versions) for pack in written]
    headers = (header for each in configs.values() for header in each.idempotency_headers)
    own: dict[Role, tuple[str, ...]] = {
        "idempotency-key": tuple(map(snake_case, headers)),
        "time-left": tuple(filter(None, (each.time_left_function for each in configs.values()))),
    }
    packs.insert(0, Pack(library="the project", version="", roles=own))
    if (key := msgpack.encode(packs)) not in _BY_CONTENT:
        _BY_CONTENT[key] = Catalog(packs)
    return _BY_CONTENT[key]
