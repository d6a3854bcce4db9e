"""Keeps an `except` for a library's timeout working when the runtime refuses the call instead."""

from collections.abc import Iterator

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.naming import existing_name, imported_name, means_the_same
from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.fixes.safety.callers import Callers, callers_of
from deadline_lint.fixes.safety.duties import taker_of
from deadline_lint.program.project import Project
from deadline_lint.program.references import calls_named
from deadline_lint.program.resolver import definitions
from deadline_lint.program.roles import calls_role
from deadline_lint.semantics.caught_errors import covers, error_types
from deadline_lint.semantics.retries.helpers import decorating
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.flow import contexts_around, handlers_around, is_awaited
from deadline_lint.syntax.nodes import Arg, Call, Handler, Node, last_word, operands
from deadline_lint.syntax.scopes import Scope

REFUSAL = "builtins.TimeoutError"


def where(node: Node) -> str:
    return f"{node.scope.module.path}:{node.line}"


def callers_in(draft: Draft, function: Scope) -> Callers:
    return callers_of(draft.project, function, draft.most_callers)


def clauses_seeing(project: Project, node: Node) -> list[Handler]:
    """The `except` clauses around it and, for work that is handed off, those after it."""
    taker = None if is_awaited(node) else taker_of(node)
    is_deferred = taker is not None and taker.name in project.catalog.enqueues.words
    later = (each for each in node.scope.nodes if is_deferred and each.start > node.end)
    return [*dict.fromkeys([*handlers_around(node), *(c for c in later if isinstance(c, Handler))])]


def raises_argument(draft: Draft, node: Node, error: str | None) -> list[str]:
    """`raises=...` if some handler needs it, for a runtime call at `node`."""
    project = draft.project
    wanted = _fallbacks(draft, node, error)
    if not wanted or not error:
        return []
    _check_order(draft, _listed_around(draft, node), wanted[0], error)
    # A real timeout is usually a read's, and an error that is also that class suits most clauses.
    written, name = max(
        wanted,
        key=lambda pair: (
            pair[1] not in project.catalog.role("unsent-error"),
            len([*project.catalog.lineage(pair[1])]),
        ),
    )
    return [f"raises={_spelling(draft, node, written, name, error)}"]


def has_fallback(draft: Draft, node: Node, error: str | None) -> bool:
    return bool(_fallbacks(draft, node, error))


def _fallbacks(draft: Draft, node: Node, error: str | None) -> list[tuple[Node, str]]:
    project = draft.project
    if not error or error == REFUSAL:
        return []
    listed = _listed_around(draft, node)
    found = [(each, name) for each, name in listed if is_timeout(project, name, error)]
    return found or [pair for pair in _registered(project) if is_timeout(project, pair[1], error)]


def is_timeout(project: Project, caught: str, error: str) -> bool:
    """Whether the class can catch the library's timeout, but not the runtime's own error."""
    lineage = project.catalog.lineage
    related = caught in lineage(error) or error in lineage(caught)
    return related and caught not in lineage(REFUSAL)


def _check_order(
    draft: Draft, listed: list[tuple[Node, str]], first: tuple[Node, str], error: str
) -> None:
    """The runtime's error is an `OSError` too, which an earlier clause could take for its own."""
    lineage = draft.project.catalog.lineage
    for written, name in listed[: listed.index(first)] if first in listed else ():
        if (
            name in lineage(REFUSAL)
            and not covers(draft.project, [name], error)
            and written.parent is not first[0].parent
        ):
            draft.unsafe(f"the `except` at {where(written)} would run in place of the timeout's")


def _spelling(draft: Draft, place: Node, written: Node, name: str, error: str) -> str:
    """The library's timeout where that suits the clause, and else the class that it names."""
    project = draft.project
    source = imported_name(project, written)
    at_hand = existing_name(project, place, source) if source else None
    if not source and means_the_same(written, place):
        at_hand = written.text
    is_own_base = (
        name in project.catalog.lineage(error) and source.split(".")[0] == error.split(".")[0]
    )
    if is_own_base and name != error and (not at_hand or existing_name(project, place, error)):
        return draft.name(place, error)
    return at_hand or draft.name(place, source or name)


def _listed_around(draft: Draft, node: Node) -> list[tuple[Node, str]]:
    """Each class that code on the way to `node` catches or tests for, nearest first."""
    links = callers_in(draft, node.scope).open_links
    return [
        pair
        for place in (node, *(link.node for link in links))
        for pair in _at(draft.project, place)
    ]


@cached
def _at(project: Project, place: Node) -> list[tuple[Node, str]]:
    found: list[Node] = []
    for clause in clauses_seeing(project, place):
        found += filter(None, [clause.type])
        found += [
            each.positional[1]
            for each in clause.body.walk()
            if isinstance(each, Call) and each.name == "isinstance" and each.positional[1:]
        ]
    for item in contexts_around(place):
        if isinstance(opened := item.value, Call) and calls_role(project, opened, "suppress"):
            found += [arg.value for arg in opened.args]
    if place.scope.kind == "function" and place.scope.node.decorators:
        parts = (each for retry in decorating(project, place.scope) for each in retry.node.walk())
        found += [each.value for each in parts if isinstance(each, Arg)]
    return [pair for each in found for pair in _classes(project, each)]


def _classes(project: Project, node: Node, depth: int = 3) -> Iterator[tuple[Node, str]]:
    """Each class that `node` lists, with the expression that names it."""
    parts: list[Node] = [*operands(node, "tuple", "list", "star", "+")]
    if not parts and last_word(node):
        parts = [b.value for b in definitions(project, node) if b.value and b.kind == "assign"]
    if parts and depth:
        for part in parts:
            yield from _classes(project, part, depth - 1)
    elif last_word(node):
        yield from ((node, name) for name in error_types(project, node))


@cached
def _registered(project: Project) -> list[tuple[Node, str]]:
    """The classes that the app has handlers for, as in `@app.errorhandler(requests.Timeout)`."""
    words = library_facts(project).words("error-handler")
    calls = (call for word in sorted(words) for call in calls_named(project, word))
    return [
        pair for call in calls for each in call.positional[:1] for pair in _classes(project, each)
    ]
