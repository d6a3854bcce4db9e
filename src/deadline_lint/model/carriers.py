"""Which words may hold a client or a queue, or name a wrapper: found in the text alone.

Nearly every `.get(` is a dictionary's. Following words from each library's types through
assignments, annotations and factories shows the few that are worth parsing. This only chooses
where to look; what a name really is, the resolver decides.
"""

import re
from collections import Counter, defaultdict
from fnmatch import fnmatchcase
from typing import NamedTuple

from msgspec import Struct, msgpack

from deadline_lint.facts.module import Module
from deadline_lint.model.seeds import Kind, Seeds, seeds_of
from deadline_lint.model.text_flows import Flow, flows
from deadline_lint.project.callers import imported_words, siblings
from deadline_lint.project.imports import module_name
from deadline_lint.project.memo import cached
from deadline_lint.project.project import Project
from deadline_lint.source.search import WORD

_ROUNDS = 5
_MOST_UNSTORED = 10
_COMMON = 60
_FEW_DEFINITIONS = 8
_KEYWORDS = frozenset({"else", "lambda", "try", "if", "self", "cls", "None", "return"})


class Carrier(NamedTuple):
    """One thing that a word may be. A word can be several."""

    word: str
    kind: Kind
    # Where a client or an SDK comes from.
    library: str = ""


class _Derived(Struct, array_like=True):
    local: set[Carrier] = set()
    # Functions, classes and globals, which other files can reach.
    exported: set[Carrier] = set()


class Carriers(Struct):
    exported: set[Carrier] = set()
    # The exported words that make or wrap a call, as against those that only hand work off.
    outbound: set[str] = set()
    # For each file, the exported words that it is taken to use.
    used: dict[str, set[Carrier]] = {}
    # Every word that holds a client somewhere: an attribute or parameter of that name may too.
    anywhere: dict[str, set[Carrier]] = {}
    # By a file's content and the words that it uses, so that it can be stored.
    derived: dict[str, _Derived] = {}


@cached
def carriers(project: Project) -> Carriers:
    stored = project.cache.get("carriers")
    known = msgpack.decode(stored, type=dict[str, _Derived]) if stored else {}
    found = Carriers()
    local: dict[str, set[Carrier]] = {}
    offered: set[tuple[Carrier, str]] = set()
    pending = _seed_files(project)
    for _ in range(_ROUNDS):
        fresh: set[tuple[Carrier, str]] = set()
        for path in pending:
            used = found.used.get(path, set())
            key = _key(project, path, used)
            derived = found.derived[key] = known.get(key) or _derive(
                project, project.module(path), used
            )
            local[path] = derived.local
            fresh.update((carrier, path) for carrier in derived.exported)
        pending = set()
        for carrier, path in fresh - offered:
            for user in _users(project, carrier.word, path):
                if user != path and carrier not in found.used.setdefault(user, set()):
                    found.used[user].add(carrier)
                    pending.add(user)
        offered |= fresh
    found.exported = {carrier for carrier, _ in offered}
    found.outbound = {each.word for each in found.exported if each.kind != "handoff"}
    found.anywhere = _anywhere(project, local)
    if len(found.derived.keys() - known.keys()) > _MOST_UNSTORED * bool(known):
        project.cache.put("carriers", msgpack.encode(found.derived))
    return found


def _key(project: Project, path: str, used: set[Carrier]) -> str:
    return f"{project.index.digests.get(path)}{' '.join(map(' '.join, sorted(used)))}"


def _anywhere(project: Project, local: dict[str, set[Carrier]]) -> dict[str, set[Carrier]]:
    found = defaultdict(set)
    for carrier in set[Carrier]().union(*local.values()):
        if carrier.kind in ("client", "sdk"):
            found[carrier.word].add(carrier)
    files = Counter(word for held in local.values() for word in {each.word for each in held})
    # Not a word such as `data`, which is almost always something else.
    return {
        word: held
        for word, held in found.items()
        if len(project.words.mentioning(word)) <= files[word] * _COMMON
    }


def _seed_files(project: Project) -> set[str]:
    seeds, mentioning = seeds_of(project), project.words.mentioning
    paths = {path for word in seeds.handoffs for path in mentioning(word)}
    for library, words in seeds.by_library.items():
        if "*" in library:
            paths.update(mentioning(library.rpartition("_")[2]))
        else:
            for word in words:
                paths.update(mentioning(library) if "*" in word else mentioning(library, word))
    return paths


def _users(project: Project, word: str, path: str) -> list[str]:
    """The files that may mean this file's `word`. A usual word needs its module named too."""
    index, used = project.words, f"use {word}"
    paths = index.mentioning(used)
    is_compound = len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", word)) > 1
    if len(index.mentioning(f"def {word}")) <= _FEW_DEFINITIONS and (
        is_compound or len(paths) <= _COMMON
    ):
        return paths
    parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
    named = index.mentioning(used, *parts[-2:])
    return [*(named if len(named) <= _COMMON or is_compound else ()), *siblings(paths, path)]


def local_carriers(project: Project, module: Module) -> set[Carrier]:
    found = carriers(project)
    if not project.has(module.path):
        held = project.words_in(module, frozenset(each.word for each in found.exported))
        return _derive(
            project, module, {each for each in found.exported if each.word in held}
        ).local
    used = found.used.get(module.path, set())
    return (
        found.derived.get(_key(project, module.path, used)) or _derive(project, module, used)
    ).local


def _derive(project: Project, module: Module | None, used: set[Carrier]) -> _Derived:
    if module is None:
        return _Derived()
    found = _Derived(used | _starts(project, module))
    pending = list(found.local)
    # A generated module counts as a library, so nothing is followed out of it.
    is_generated = module_name(project, module).rpartition(".")[2] in project.catalog.generated
    while pending:
        source = pending.pop()
        for word, kind, exported in _flows_in(project, module, source.word, source.kind):
            carrier = Carrier(word, kind, source.library if kind in ("client", "sdk") else "")
            if exported and not is_generated and not word.startswith("__"):
                found.exported.add(carrier)
            if word not in _KEYWORDS and carrier not in found.local:
                found.local.add(carrier)
                pending.append(carrier)
    return found


@cached
def _starts(project: Project, module: Module) -> set[Carrier]:
    """The words that the file takes straight from a library."""
    seeds = seeds_of(project)
    words = project.words_in(module, seeds.words)
    found = {Carrier(word, "handoff") for word in seeds.handoffs & words}
    generated = (each for each in seeds.generated if each.strip("*") in module.text)
    imported = {each for each in seeds.by_library.keys() & words if _imports(project, module, each)}
    for library in (*imported, *generated):
        for start, kind in seeds.by_library[library].items():
            for word in _matching(module, start) if "*" in start else {start} & words:
                if _is_imported(project, module, word, library, seeds):
                    found.add(Carrier(word, kind, library))
    for library in seeds.fluent.keys() & imported:
        found.update(Carrier(verb, "client", library) for verb in seeds.fluent[library])
    return found


def _imports(project: Project, module: Module, library: str) -> bool:
    """Many libraries are named after words that any comment may use."""
    return f"from {library}" in module.code or not imported_words(project, module).isdisjoint(
        (library, "*")
    )


def _matching(module: Module, pattern: str) -> set[str]:
    literal = max(pattern.split("*"), key=len)
    lines = (
        " ".join(re.findall(f"(?m)^.*{literal}.*", module.code)) if literal in module.code else ""
    )
    return {word for word in WORD.findall(lines) if fnmatchcase(word, pattern)}


def _is_imported(project: Project, module: Module, word: str, library: str, seeds: Seeds) -> bool:
    """A function such as `get` starts a chain only where it is imported by that name."""
    if word in seeds.static:
        return f"from {library} import" in module.code
    if word == library or (
        word not in seeds.functions and word not in seeds.own_functions[library]
    ):
        return True
    is_opened = f"from {library}" in module.code or f"import {library}." in module.code
    return (
        (is_opened and not imported_words(project, module).isdisjoint({word, "*"}))
        # A submodule can be reached through its package, as in `urllib.request.urlopen`.
        or (
            f".{word}." in module.code
            and any(f".{word}.{each}(" in module.code for each in seeds.by_library[library])
        )
    )


@cached
def _flows_in(project: Project, module: Module, word: str, kind: Kind) -> list[Flow]:
    """A file is gone through again in each round that brings it a new word."""
    return list(dict.fromkeys(flows(module.code, word, kind, seeds_of(project))))
