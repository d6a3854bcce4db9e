"""Which words may hold a client or a queue, or name a wrapper: found in the text alone.

Nearly every `.get(` is a dictionary's. Following words from each library's types through
assignments, annotations and factories shows the few that are worth parsing. This only chooses
where to look; what a name really is, the resolver decides.
"""

import re
from collections import Counter, defaultdict

from msgspec import Struct

from deadline_lint.program.callers import module_words, siblings
from deadline_lint.program.imports import module_name
from deadline_lint.program.project import Project
from deadline_lint.semantics.chain_starts import files_with_starts, starts_in
from deadline_lint.semantics.seeds import Carrier, Kind, seeds_of
from deadline_lint.semantics.text_flows import Flow, flows
from deadline_lint.storage.conclusions import concluded, observed
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.module import Module

_ROUNDS = 5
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


@concluded
def carriers(project: Project) -> Carriers:
    found = Carriers()
    local: dict[str, set[Carrier]] = {}
    offered: set[tuple[Carrier, str]] = set()
    pending = files_with_starts(project)
    for _ in range(_ROUNDS):
        fresh: set[tuple[Carrier, str]] = set()
        for path in pending:
            derived = _derive(project, path, tuple(sorted(found.used.get(path, ()))))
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
    for carrier, path in sorted(offered):
        if carrier.kind == "wrapper":
            found.wrappers.setdefault(carrier.word, []).append(path)
    found.anywhere = _anywhere(project, local)
    return found


@observed
def held_anywhere(project: Project) -> dict[str, set[Carrier]]:
    return carriers(project).anywhere


@observed
def wrapper_files(project: Project, word: str) -> list[str]:
    return carriers(project).wrappers.get(word, [])


@observed
def may_go_out(project: Project, word: str) -> bool:
    return word in carriers(project).outbound


@observed
def _used_in(project: Project, path: str) -> tuple[Carrier, ...]:
    return tuple(sorted(carriers(project).used.get(path, ())))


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
        if len(project.mentioning(word)) <= files[word] * _COMMON
    }


def _users(project: Project, word: str, path: str) -> list[str]:
    """The files that may mean this file's `word`. A usual word needs its module named too."""
    used = f"use {word}"
    paths = project.mentioning(used)
    is_compound = len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", word)) > 1
    if len(project.mentioning(f"def {word}")) <= _FEW_DEFINITIONS and (
        is_compound or len(paths) <= _COMMON
    ):
        return paths
    named = project.mentioning(used, *module_words(path))
    return [*(named if len(named) <= _COMMON or is_compound else ()), *siblings(paths, path)]


def local_carriers(project: Project, module: Module) -> set[Carrier]:
    if project.has(module.path):
        return _derive(project, module.path, _used_in(project, module.path)).local
    # Git ignores it, so the index does not know what it uses.
    exported = carriers(project).exported
    held = project.words_in(module, frozenset(each.word for each in exported))
    return _derive(project, module.path, tuple(sorted(c for c in exported if c.word in held))).local


@concluded
def _derive(project: Project, path: str, used: tuple[Carrier, ...]) -> _Derived:
    if (module := project.module(path)) is None:
        return _Derived()
    found = _Derived({*used} | starts_in(project, module))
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
