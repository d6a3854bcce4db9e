"""The calls in a file's text that may reach a client, a queue or a wrapper."""

import re
from collections import defaultdict
from collections.abc import Set
from typing import NamedTuple

from msgspec import Struct

from deadline_lint.program.callers import is_distinctive
from deadline_lint.program.project import Project
from deadline_lint.semantics.carriers import held_anywhere, local_carriers
from deadline_lint.semantics.seeds import Kind, seeds_of
from deadline_lint.semantics.text_flows import calls_on, picked_from
from deadline_lint.source.search import before, occurrences
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.module import Module

_ANY = ""
_RECEIVER = re.compile(r"(?<![\w.])(\w+)\.$")
_STORED = re.compile(r"\s*=\s*(\w+)")
_UNTYPED = re.compile(r"\s*(?:[,)=]|:\s*(?:\w+\.)?Any\b)")


class _Source(NamedTuple):
    word: str
    kind: Kind
    # Nothing in the file shows it: the word just holds a client somewhere else.
    is_guess: bool


class SuspectCalls(Struct):
    """Each call by the offset where its name ends."""

    outbound: set[int] = set()
    # Those that go out only if the function of that name is the wrapper that it seems to be.
    wrapped: dict[int, str] = {}
    # Those that may queue work or wait for it, and those of them that are to a `handoff`.
    queueing: set[int] = set()
    handoffs: set[int] = set()


@cached
def suspect_calls(project: Project, module: Module) -> SuspectCalls:
    libraries: dict[_Source, set[str]] = defaultdict(set)
    local, anywhere = local_carriers(project, module), held_anywhere(project)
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
    for verb in project.words_in(module, _telling_verbs(project)):
        offsets = occurrences(module.code, verb)
        found.outbound.update(
            at + len(verb) for at in offsets if _may_be_the_librarys(project, module, at, verb)
        )
    return found


def _may_be_the_librarys(project: Project, module: Module, offset: int, verb: str) -> bool:
    """If the project has a method of that name too, only on a parameter with no type."""
    if not project.mentioning(f"def {verb}"):
        return module.code[offset - 1] == "."
    receiver = _RECEIVER.search(before(module.code, offset))
    return receiver is not None and _is_untyped_parameter(module, offset, receiver[1])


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
def _telling_verbs(project: Project) -> frozenset[str]:
    """Such as `put_item`, of the libraries that the project has a client of."""
    libraries = {each.library for held in held_anywhere(project).values() for each in held}
    return frozenset(filter(is_distinctive, _verbs(project, frozenset(libraries))[0]))


@cached
def _weak_words(project: Project) -> frozenset[str]:
    return frozenset(held_anywhere(project)) - seeds_of(project).verbs


def _is_handed_in(module: Module, word: str) -> bool:
    """Whether the word is, or is set from, a parameter with no type: any library's client."""
    code = module.code
    for offset in occurrences(code, word):
        if _UNTYPED.match(code, offset + len(word)):
            stored = _STORED.match(code, offset + len(word))
            names = (word, stored[1]) if stored else (word,)
            if any(_is_untyped_parameter(module, offset, name) for name in names):
                return True
    return False


def _is_untyped_parameter(module: Module, offset: int, name: str) -> bool:
    function = module.scope.outlined_at(offset)
    header = function.header_code if function.kind == "function" else ""
    return any(
        header[:at].rstrip().endswith(("(", ",")) and _UNTYPED.match(header, at + len(name))
        for at in occurrences(header, name)
    )


def _add_calls(
    code: str, source: _Source, outbound: Set[str], queueing: Set[str], found: SuspectCalls
) -> None:
    word, kind, is_guess = source
    verbs = outbound | queueing
    for offset in occurrences(code, word):
        sure: Kind = kind
        if is_guess and not is_distinctive(word):
            inherited = code.endswith("self.", 0, offset) and f"self.{word} = " not in code
            sure = kind if inherited else "client"
        if not is_guess and (picked := picked_from(code, offset)):
            found.outbound.add(picked)  # it may be called further on, under any name
        for end, verb in calls_on(code, offset, word, sure, verbs):
            if kind == "handoff":
                found.handoffs.add(end)
            elif kind == "wrapper":
                found.wrapped[end] = word
            elif sure != "client" or verb in outbound:
                found.outbound.add(end)
            if kind in ("handoff", "method") or (verb in queueing and kind != "wrapper"):
                found.queueing.add(end)
