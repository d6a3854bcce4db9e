"""Which words may hold a client or a queue, or name a wrapper: found in the text alone.

Nearly every `.get(` is a dictionary's. Following words from each library's types through
assignments, annotations and factories shows the few that are worth parsing. This only chooses
where to look; what a name really is, the resolver decides.
"""

import re
from collections import Counter, defaultdict

from msgspec import Struct, msgpack

from deadline_lint.program.callers import module_words, siblings
from deadline_lint.program.imports import module_name
from deadline_lint.program.project import Project
from deadline_lint.semantics.chain_starts import files_with_starts, starts_in
from deadline_lint.semantics.seeds import Carrier, Kind, seeds_of
from deadline_lint.semantics.text_flows import Flow, flows
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.module import Module

_ROUNDS = 5
# Going through this many files again costs less than storing them all.
_MOST_UNSTORED = 10
_COMMON = 60
_FEW_DEFINITIONS = 8
_KEYWORDS = frozenset({"else", "lambda", "try", "if", "self", "cls", "None", "return"})


class _Derived(Struct, array_like=True):
    local: set[Carrier] = set()
    # Functions, classes and globals, which other files can reach.
    exported: set[Carrier] = set()


class Carriers(Struct):
    exported: set[Carrier] = set()
    # The exported words that make or wrap a call, as against those that only hand work off.
    outbound: set[str] = set()
    # The files that define each wrapper.
    wrappers: dict[str, list[str]] = {}
    # For each file, the exported words that it is taken to use.
    used: dict[str, set[Carrier]] = {}
    # Every word that holds a client somewhere: an attribute or parameter of that name may too.
    anywhere: dict[str, set[Carrier]] = {}
    # By a file, its content and the words that it uses, so that it can be stored.
    derived: dict[str, _Derived] = {}


@cached
def carriers(project: Project) -> Carriers:
    stored = project.cache.get("carriers")
    known = msgpack.decode(stored, type=dict[str, _Derived]) if stored else {}
    found = Carriers()
    local: dict[str, set[Carrier]] = {}
    offered: set[tuple[Carrier, str]] = set()
    pending = files_with_starts(project)
    for _ in range(_ROUNDS):
        fresh: set[tuple[Carrier, str]] = set()
        for path in pending:
            used = found.used.get(path, set())
            key = _key(project, path, used)
            derived = known.get(key) or _derive(project, project.module(path), used)
            found.derived[key], local[path] = derived, derived.local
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
    for carrier, path in sorted(offered):
        if carrier.kind == "wrapper":
            found.wrappers.setdefault(carrier.word, []).append(path)
    found.anywhere = _anywhere(project, local)
    if len(found.derived.keys() - known.keys()) > _MOST_UNSTORED * bool(known):
        project.cache.put("carriers", msgpack.encode(found.derived))
    return found


def _key(project: Project, path: str, used: set[Carrier]) -> str:
    return f"{path!a} {project.index.digests[path]} {' '.join(map(' '.join, sorted(used)))}"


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


def _users(project: Project, word: str, path: str) -> list[str]:
    """The files that may mean this file's `word`. A usual word needs its module named too."""
    index, used = project.words, f"use {word}"
    paths = index.mentioning(used)
    is_compound = len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", word)) > 1
    if len(index.mentioning(f"def {word}")) <= _FEW_DEFINITIONS and (
        is_compound or len(paths) <= _COMMON
    ):
        return paths
    named = index.mentioning(used, *module_words(path))
    return [*(named if len(named) <= _COMMON or is_compound else ()), *siblings(paths, path)]


def local_carriers(project: Project, module: Module) -> set[Carrier]:
    found = carriers(project)
    if project.has(module.path):
        used = found.used.get(module.path, set())
        if derived := found.derived.get(_key(project, module.path, used)):
            return derived.local
    else:  # git ignores it, so the index does not know what it uses
        held = project.words_in(module, frozenset(each.word for each in found.exported))
        used = {each for each in found.exported if each.word in held}
    return _derive(project, module, used).local


def _derive(project: Project, module: Module | None, used: set[Carrier]) -> _Derived:
    if module is None:
        return _Derived()
    found = _Derived(used | starts_in(project, module))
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
def _flows_in(project: Project, module: Module, word: str, kind: Kind) -> list[Flow]:
    """A file is gone through again in each round that brings it a new word."""
    return list(dict.fromkeys(flows(module.code, word, kind, seeds_of(project))))
