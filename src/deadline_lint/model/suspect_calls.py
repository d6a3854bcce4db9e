"""The calls in a file's text that may reach a client, a queue or a wrapper."""

import re
from collections import defaultdict
from collections.abc import Set
from typing import NamedTuple

from msgspec import Struct

from deadline_lint.facts.module import Module
from deadline_lint.model.carriers import carriers, local_carriers
from deadline_lint.model.seeds import Kind, seeds_of
from deadline_lint.model.text_flows import calls_on
from deadline_lint.project.memo import cached
from deadline_lint.project.project import Project
from deadline_lint.source.search import occurrences

# The method that is picked is called further on, under any name.
_PICKED_FROM = ("getattr(", "getattr(self.")
_ANY = ""
_STORED = re.compile(r"\s*=\s*(\w+)")
_UNANNOTATED = re.compile(r"\s*(?:[,)=]|:\s*(?:\w+\.)?Any\b)")


class _Source(NamedTuple):
    word: str
    kind: Kind
    # Nothing in the file shows it: the word just holds a client somewhere else.
    is_guess: bool


class SuspectCalls(Struct):
    """Each call by the offset where its name ends."""

    outbound: set[int] = set()
    # Those that may queue work or wait for it, and those of them that are to a `handoff`.
    queueing: set[int] = set()
    handoffs: set[int] = set()


@cached
def suspect_calls(project: Project, module: Module) -> SuspectCalls:
    libraries: dict[_Source, set[str]] = defaultdict(set)
    local, anywhere = local_carriers(project, module), carriers(project).anywhere
    for word, kind, library in local:
        libraries[_Source(word, kind, False)].add(library)
    for word in project.words_in(module, _weak_words(project)):
        guesses = anywhere[word] - local
        if guesses and (f"{word}." in module.text or f"{word}()." in module.text):
            is_handed_in = _is_handed_in(module, word)
            for _, kind, library in guesses:
                libraries[_Source(word, kind, True)].add(_ANY if is_handed_in else library)
    found = SuspectCalls()
    for source, makers in libraries.items():
        _add_calls(module.code, source, *_verbs(project, frozenset(makers)), found)
    return found


@cached
def _verbs(project: Project, libraries: frozenset[str]) -> tuple[frozenset[str], frozenset[str]]:
    """Those that go out, and those that queue."""
    seeds = seeds_of(project)
    outbound, queueing = (
        frozenset().union(*(verbs.get(each, seeds.verbs) for each in libraries))
        for verbs in (seeds.outbound_verbs, seeds.queue_verbs)
    )
    return outbound, queueing


@cached
def _weak_words(project: Project) -> frozenset[str]:
    return frozenset(carriers(project).anywhere) - seeds_of(project).verbs


def _is_handed_in(module: Module, word: str) -> bool:
    """Whether the word is, or is set from, a parameter with no type: any library's client."""
    code = module.code
    for offset in occurrences(code, word):
        if _UNANNOTATED.match(code, offset + len(word)):
            function = module.scope.outlined_at(offset)
            if function.kind == "function":
                header = function.header_code
                stored = _STORED.match(code, offset + len(word))
                name = word if offset < function.start + len(header) else stored and stored[1]
                if name and re.search(rf"[(,]\s*{name}\s*(?::\s*(?:\w+\.)?Any\s*)?[,)=]", header):
                    return True
    return False


def _add_calls(
    code: str, source: _Source, outbound: Set[str], queueing: Set[str], found: SuspectCalls
) -> None:
    word, kind, is_guess = source
    verbs = outbound | queueing
    for offset in occurrences(code, word):
        sure: Kind = kind
        if is_guess and "_" not in word.strip("_"):
            inherited = code.endswith("self.", 0, offset) and f"self.{word} = " not in code
            sure = kind if inherited else "client"
        if not is_guess and code.endswith(_PICKED_FROM, 0, offset):
            found.outbound.add(offset + len(word))
        for end, verb in calls_on(code, offset, word, sure, verbs):
            if kind == "handoff":
                found.handoffs.add(end)
            elif sure != "client" or verb in outbound:
                found.outbound.add(end)
            if kind in ("handoff", "wrapper") or verb in queueing:
                found.queueing.add(end)
