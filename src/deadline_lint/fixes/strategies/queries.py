"""The ingress cuts queries with no edit. These are the places where that would harm others."""

from collections.abc import Iterable, Iterator

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined, Settings
from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.fixes.safety.callers import is_free_of_deadline
from deadline_lint.fixes.safety.duties import is_decorated
from deadline_lint.fixes.safety.guards import detach_statement
from deadline_lint.fixes.safety.reraising import reraise_at, spot_for
from deadline_lint.fixes.safety.shared_state import is_midway
from deadline_lint.fixes.strategy import Step
from deadline_lint.program.callees import Descent
from deadline_lint.program.project import Project
from deadline_lint.program.references import spelled
from deadline_lint.program.roles import calls_role
from deadline_lint.semantics.caught_errors import error_types, short
from deadline_lint.semantics.entry_points.request_paths import may_serve_requests
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.semantics.resources.waits import resource_wait
from deadline_lint.source.search import occurrences
from deadline_lint.syntax.flow import exits
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Assign, Call, Handler, Node, Try
from deadline_lint.syntax.scopes import Scope


def _functions(
    project: Project, module: Module, settings: Settings, words: Iterable[str], *needed: str
) -> list[Scope]:
    """Those that hold any of `needed`, and have one of the words or a `global`."""
    if not settings.budget or is_offline_file(project, module):
        return []
    places = [each.start for each in spelled(project, module, words)]
    places += occurrences(module.code, "global")
    found = dict.fromkeys(map(module.scope.scope_at, sorted(places)))
    wanted = (each for each in found if each.kind == "function" and each.holds(*needed))
    return [each for each in wanted if may_serve_requests(project, each)]


def _queries(project: Project, nodes: Iterable[Node]) -> bool:
    waits = (resource_wait(project, call) for call, _ in Descent(project, [*nodes]))
    return any(each and each.spec.kind == "query" for each in waits)


def _kept_fallbacks(
    project: Project, module: Module, settings: Settings
) -> Iterator[tuple[Node, Handler]]:
    """The runtime refuses to write a query's fallback, but cannot see one that stays in memory."""
    facts = library_facts(project)
    for function in _functions(project, module, settings, facts.memoisers.words, "except"):
        is_kept = function.holds("global") or is_decorated(project, function, facts.memoisers)
        for clause in (each for each in function.nodes if is_kept and isinstance(each, Handler)):
            caught = {*map(short, error_types(project, clause.type))}
            if (
                caught & facts.words("query-error")
                and exits(clause.body.statements) != {"raise"}
                and not any(calls_role(project, each, "reraise") for each in clause.walk())
                and isinstance(clause.parent, Try)
                and _queries(project, clause.parent.body.walk())
            ):
                yield clause, clause


def give_up_fallback(draft: Draft, clause: Handler) -> None:
    # After any rollback or logging, and before the value goes anywhere.
    store = next((each for each in clause.body.walk() if isinstance(each, Assign)), clause)
    if (spot := spot_for(draft, clause, store)) is None:
        raise Declined("the fallback of a query that is cut would be kept; detach the query")
    reraise_at(draft, spot)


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
