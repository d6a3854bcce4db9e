"""The words from which a client or a queue can come, and its verbs, as the rule packs give them."""

import re
from collections import defaultdict
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from deadline_lint.program.project import Project
from deadline_lint.settings.catalog import Catalog, Table
from deadline_lint.source.search import any_word
from deadline_lint.storage.memo import cached

# A `client` has known methods; any method of an `sdk` may go out, and a `method` is one of either,
# kept under a name. A `wrapper` is a function that passes its timeout on to such a call, and a
# `handoff` one that passes work on to a pool or a task.
Kind = Literal["client", "sdk", "method", "wrapper", "handoff"]

# Method names so usual that they mean nothing unless the receiver is a carrier.
EVERYDAY = frozenset(
    {"get", "put", "map", "send", "join", "wait", "exception", "add", "schedule", "publish"}
)

# Where a client has such a method, it gives a client only if it is called on one.
_COLLECTION_METHODS = frozenset({"copy", "append", "insert"})


class Carrier(NamedTuple):
    """One thing that a word may be. A word can be several."""

    word: str
    kind: Kind
    # Where a client or an SDK comes from.
    library: str = ""


class Seeds(Struct):
    # For each import name, the words that start a chain: types, factories and functions.
    by_library: dict[str, dict[str, Kind]]
    verbs: frozenset[str]
    # For each import name, the verbs of what it makes: those that go out, and those that queue.
    outbound_verbs: dict[str, frozenset[str]]
    queue_verbs: dict[str, frozenset[str]]
    handoffs: frozenset[str]
    # Hand-offs with such usual names that they count only on a carrier.
    pool_verbs: frozenset[str]
    # Methods of a client that give another, such as a bucket of a store.
    makers: frozenset[str]
    # The start of a call that gives back what it is given.
    transparent: re.Pattern[str]
    # Libraries where any method gives a client, with the verbs that end such a chain.
    fluent: dict[str, set[str]]
    # The verbs whose call gives a reply, and not a client.
    functions: frozenset[str]
    # For each import name, its modules and functions. Another's factory may share such a name.
    own_functions: dict[str, set[str]]
    # Classes that are used as clients themselves. Their names are apt to be a project's too.
    static: frozenset[str]
    # All the libraries, starts and hand-offs.
    words: frozenset[str]
    # The patterns of modules that are generated, such as an RPC's stubs.
    generated: list[str]


@cached
def seeds_of(project: Project) -> Seeds:
    catalog: Catalog = project.catalog
    by_library: dict[str, dict[str, Kind]] = defaultdict(dict)
    tables = (catalog.calls, catalog.enqueues, catalog.waits)
    own_functions: dict[str, set[str]] = defaultdict(set)
    types: dict[str, Kind] = {}
    entries = (item for table in tables for item in table.names.items())
    for name in (
        name for name, entry in entries if name[0] != "?" and getattr(entry, "queued", True)
    ):
        head, called, _ = name.rpartition("()")
        if called and (name in catalog.calls.names or name.rpartition(".")[2] in EVERYDAY):
            if name.endswith("*") or head not in types:
                types[head] = "sdk" if name.endswith("*") else "client"
        elif name in catalog.calls.names:
            *_, module, function = name.split(".")
            by_library[name.partition(".")[0]].update({module: "client", function: "client"})
            own_functions[name.partition(".")[0]].update(filter(str.islower, [module, function]))
    renamed = {
        alias.removesuffix("()"): target.removesuffix("()")
        for alias, target in catalog.aliases.names.items()
    }
    for name in (*types, *renamed):
        if not name.endswith(".*") and (kind := types.get(name) or types.get(renamed[name])):
            if (word := name.rpartition(".")[2]) not in _COLLECTION_METHODS:
                by_library[name.partition(".")[0]][word] = kind
    for alias, target in renamed.items():
        if "." not in alias and target in by_library:
            by_library[alias] = {**by_library[target], alias: "client"}
            own_functions[alias] = own_functions[target]
    handoffs = frozenset(
        name.rpartition(".")[2]
        for name, entry in catalog.enqueues.names.items()
        if entry.work and entry.kind != "queue"
    )
    transparent = catalog.words("passthrough", "partial", "dependency") | {"cast", "setdefault"}
    static = [
        alias
        for alias, target in catalog.aliases.names.items()
        if re.fullmatch(r"\w+\.[A-Z]\w*", alias) and target.endswith("()")
    ]
    for library in {alias.partition(".")[0] for alias in static}:
        by_library[library][library] = "client"
    verbs = frozenset().union(*(table.words for table in tables))
    clients = {name.rpartition("()")[0] for name in catalog.calls.names}
    factories = {name.rpartition(".")[2] for name, made in renamed.items() if made in clients}
    telling = (handoffs - EVERYDAY).union(by_library, *by_library.values())
    return Seeds(
        by_library=dict(by_library),
        verbs=verbs,
        outbound_verbs={each: _verbs_of(catalog, each, catalog.calls) for each in by_library},
        queue_verbs={each: _verbs_of(catalog, each, *tables[1:]) for each in by_library},
        handoffs=handoffs - EVERYDAY,
        pool_verbs=handoffs & EVERYDAY,
        makers=(frozenset(factories) - verbs) | _COLLECTION_METHODS,
        transparent=re.compile(rf"(?:await\s+)?[\w.]*{any_word(transparent)}\((?:[^,()]*,\s*)?"),
        fluent=_fluent(catalog),
        functions=frozenset(filter(str.islower, verbs)) - (factories - EVERYDAY),
        own_functions=own_functions,
        static=frozenset(name.rpartition(".")[2] for name in static),
        words=frozenset(filter(str.isidentifier, telling)),
        generated=[library for library in by_library if "*" in library],
    )


def _fluent(catalog: Catalog) -> dict[str, set[str]]:
    found = {}
    for chain in (name for name in catalog.aliases.names if name.endswith(".*()")):
        start = chain.removesuffix("*()")
        verbs = {name.removeprefix(start) for name in catalog.calls.names if name.startswith(start)}
        if verbs:
            found[chain.partition(".")[0]] = verbs
    return found


def _verbs_of(catalog: Catalog, library: str, *tables: Table[Any]) -> frozenset[str]:
    """Those of the library, and of any other whose objects it makes under its own names."""
    related, pending = {library}, [library]
    while pending:
        fresh = catalog.stands_for.get(pending.pop(), set()) - related
        related |= fresh
        pending += fresh
    return frozenset().union(
        *(table.words_by_library.get(each, ()) for table in tables for each in related)
    )
