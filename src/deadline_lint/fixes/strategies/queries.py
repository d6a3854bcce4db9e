"""The ingress cuts queries with no edit. These are the places where that would harm others."""

from collections.abc import Iterable, Iterator

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined, Settings
from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.fixes.safety.callers import callers_of, is_free_of_deadline
from deadline_lint.fixes.safety.guards import detach_statement
from deadline_lint.fixes.safety.reraising import end_before
from deadline_lint.fixes.safety.shared_objects import changed_by
from deadline_lint.fixes.safety.shared_state import is_midway
from deadline_lint.fixes.safety.stored_fallbacks import Stored, is_memoised, stored_fallbacks
from deadline_lint.fixes.strategy import Step
from deadline_lint.program.callees import Descent, functions
from deadline_lint.program.project import Project
from deadline_lint.semantics.caught_errors import error_types, short
from deadline_lint.semantics.entry_points.request_paths import may_serve_requests
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.semantics.resources.waits import resource_wait
from deadline_lint.source.search import occurrences
from deadline_lint.syntax.flow import exits
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call, Def, Handler, Node, Try
from deadline_lint.syntax.scopes import Scope

_MOST_CALLERS = 20


def _functions(
    project: Project, module: Module, settings: Settings, words: Iterable[str], *needed: str
) -> list[Scope]:
    """Those that hold one of the words, and any of `needed`."""
    if not settings.budget or is_offline_file(project, module):
        return []
    places = [at for word in words for at in occurrences(module.code, word)]
    found = dict.fromkeys(map(module.scope.scope_at, sorted(places)))
    wanted = (each for each in found if each.kind == "function" and each.holds(*needed))
    return [each for each in wanted if may_serve_requests(project, each)]


def _queries(project: Project, nodes: Iterable[Node]) -> bool:
    waits = (resource_wait(project, call) for call, _ in Descent(project, [*nodes]))
    return any(each and each.spec.kind == "query" for each in waits)


def _kept_fallbacks(
    project: Project, module: Module, settings: Settings
) -> Iterator[tuple[Node, Stored]]:
    """The runtime refuses to write a query's fallback, but cannot see one that stays in memory."""
    errors = library_facts(project).words("query-error")
    for function in _functions(project, module, settings, ["except"], "try"):
        for clause in (each for each in function.nodes if isinstance(each, Handler)):
            caught = [each for each in error_types(project, clause.type) if short(each) in errors]
            attempt = clause.parent.body if isinstance(clause.parent, Try) else None
            if not (caught and attempt) or exits(clause.body.statements) == {"raise"}:
                continue
            if _queries(project, attempt.walk()):
                callers = callers_of(project, function, _MOST_CALLERS)
                for each in stored_fallbacks(project, callers, [attempt], caught[0]):
                    if clause in each.catchers and _stays_in_memory(project, each):
                        yield clause, each


def _stays_in_memory(project: Project, found: Stored) -> bool:
    store = found.store
    if isinstance(store, Def):
        return is_memoised(project, found.source.scope)
    below = (f.scope for f in functions(project, store.func)) if isinstance(store, Call) else ()
    return any(changed_by(project, e) for e in (store, *(e for f in below for e in f.nodes)))


def give_up_fallback(draft: Draft, found: Stored) -> None:
    """Where it is stored if that fits, so that the callers which only show it still get it."""
    for sources in ([found.source], found.catchers):
        if end_before(draft, sources, found.store):
            return
    raise Declined("the fallback of a query that is cut would be kept; detach the query")


def _midway(project: Project, module: Module, settings: Settings) -> Iterator[tuple[Node, Call]]:
    words = library_facts(project).words
    for function in _functions(project, module, settings, words("give-back"), *words("take")):
        for call in function.calls:
            if is_midway(project, call) and not is_free_of_deadline(project, call):
                if _queries(project, [call]):
                    yield call, call


def detach_query(draft: Draft, call: Call) -> None:
    if not detach_statement(draft, call):
        raise Declined("a query that is cut would leave something held; release it in `finally`")


FIXES = [
    Step("fallback", "queries' fallbacks kept out of caches", _kept_fallbacks, give_up_fallback),
    Step("lock", "queries detached, since an error there skips a release", _midway, detach_query),
]
