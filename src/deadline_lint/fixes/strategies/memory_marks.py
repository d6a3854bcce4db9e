"""Marks changes to the memory that requests share, which no rollback undoes."""

from collections.abc import Iterator

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Settings
from deadline_lint.fixes.editing.layout import insert_after, insert_before, line_start, statement_of
from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.fixes.safety.callers import callers_of
from deadline_lint.fixes.safety.duties import CLEANUP, duty_at
from deadline_lint.fixes.safety.harmless_changes import is_harmless, is_undone, passes_for_done
from deadline_lint.fixes.safety.shared_objects import changed_by, is_local, maker
from deadline_lint.fixes.safety.shared_state import is_between
from deadline_lint.fixes.strategies.write_marks import may_mark, report_write
from deadline_lint.fixes.strategy import Step
from deadline_lint.program.project import Project
from deadline_lint.program.references import foresee, spelled
from deadline_lint.program.roles import calls_role, names_of
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.entry_points.hooks import is_hook
from deadline_lint.semantics.entry_points.request_handler import RequestHandler
from deadline_lint.semantics.entry_points.request_paths import may_serve_requests
from deadline_lint.syntax.flow import (
    contexts_around,
    dominates,
    following,
    handlers_around,
    is_awaited,
    passed_to,
)
from deadline_lint.syntax.mentions import Mention
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import (
    Assign,
    Call,
    Node,
    Op,
    is_on_self,
)
from deadline_lint.syntax.scopes import Scope

_MOST_CALLERS = 20
_CONSTRUCTORS = ("__init__", "__post_init__")
_READING_METHODS = {"GET", "HEAD", "OPTIONS"}


def _may_change(project: Project, module: Module) -> list[Scope]:
    """The functions that may, by their text alone, so that most need no parse."""
    facts, found = library_facts(project), []
    dequeue = facts.words("dequeue")
    methods = facts.words("collect") | facts.words("remove") | facts.words("mutator") | dequeue
    for mention in (each for each in spelled(project, module, methods) if each.is_called):
        path = (mention.dotted_name() or [[]])[0][:-1]
        if mention.word not in dequeue or _may_be_queue(project, mention, path):
            found.append(mention.scope)
    for at in module.scope.find(" = ", " += ", " -= ", "del ", "global ", "nonlocal "):
        before = module.code[line_start(module, at) : at]
        if module.code[at] != " " or "." in before or "[" in before:
            found.append(module.scope.scope_at(at))
    return [each for each in dict.fromkeys(found) if each.kind == "function"]


def _may_be_queue(project: Project, mention: Mention, path: list[str]) -> bool:
    if not project.catalog.words("shared-state").isdisjoint(path[1:-1]):
        return True
    if not path or is_local(mention.scope, path[0]):
        return False
    values, queues = foresee(project, mention, path), library_facts(project).memory_queues
    return values is None or any(maker(each, queues) for each in values)


def _serves_a_write(project: Project, function: Scope) -> bool:
    """What a GET or a middleware leaves in memory is taken for a cache or a statistic."""
    callers = callers_of(project, function, _MOST_CALLERS)
    handlers = filter(None, (handler_of(project, each) for each in callers.entries))
    return callers.is_cut or any(_may_write(project, each) for each in handlers)


def _may_write(project: Project, handler: RequestHandler) -> bool:
    route = handler.declaration
    if isinstance(route, Call) and route.name in library_facts(project).words("get-route"):
        if len(route.args) == 1 and route.positional:
            return False
    is_read = handler.methods and {*handler.methods} <= _READING_METHODS
    return not (is_read or is_hook(project, handler))


def _is_marked(project: Project, change: Node) -> bool:
    taker = passed_to(change.parent if change.parent and is_awaited(change) else change)
    after = None if isinstance(change, Call) else next(following(change), None)
    return (
        (isinstance(after, Call) and "deadlines.wrote" in names_of(project, after.func))
        or getattr(change, "mark", None) is not None
        or bool(taker and "deadlines.taken" in names_of(project, taker.func))
        or any(calls_role(project, each.value, "write-mark") for each in contexts_around(change))
    )


def _takes(project: Project, change: Node) -> bool:
    """Whether it hands the request an item that nobody else can then have."""
    facts = library_facts(project)
    if not isinstance(change, Call):
        return False
    is_used = statement_of(change) is not change
    return change.name in facts.words("dequeue") or (
        is_used and change.name in facts.words("remove")
    )


def _changes(project: Project, module: Module, _: Settings) -> Iterator[tuple[Node, Node]]:
    for function in _may_change(project, module) if may_mark(project, module) else ():
        if handler_of(project, function) or may_serve_requests(project, function):
            found = [each for each in function.nodes if _commits(project, each)]
            yield from ((e, e) for e in found if not _is_covered(project, e, found))


def _commits(project: Project, change: Node) -> bool:
    """Whether a refusal after it would leave other requests something half done."""
    targets = changed_by(project, change) if isinstance(change, Assign | Call | Op) else []
    if change.scope.name in _CONSTRUCTORS:
        targets = [each for each in targets if not is_on_self(each)]
    targets = [each for each in targets if not is_undone(project, change, each)]
    if not targets or duty_at(project, change) == CLEANUP:
        return False
    if any(passes_for_done(project, change, each) for each in targets):
        return True
    if all(is_harmless(project, change, each) for each in targets):
        return False
    return _takes(project, change) or _serves_a_write(project, change.scope)


def _is_covered(project: Project, change: Node, others: list[Node]) -> bool:
    """By its own mark, or by that of a change which always comes before it."""
    earlier = (each for each in others if each.end <= change.start and not _takes(project, each))
    is_second = any(dominates(each, change) and not any(handlers_around(each)) for each in earlier)
    return is_second or _is_marked(project, change)


def _held_over_request(
    project: Project, module: Module, _: Settings
) -> Iterator[tuple[Node, Node]]:
    """A framework throws the request's error in at a dependency's `yield`, past a bare release."""
    places = module.scope.find("yield") if may_mark(project, module) else []
    for function in dict.fromkeys(map(module.scope.scope_at, places)):
        if function.kind == "function" and handler_of(project, function):
            for pause in function.yields[:1] if not function.yields[1:] else ():
                if is_between(project, pause) and not function.holds("wrote"):
                    yield pause, pause


def mark_holding(draft: Draft, pause: Node) -> None:
    insert_before(draft, statement_of(pause), f"{draft.runtime(pause, 'wrote')}()")


def mark_change(draft: Draft, change: Node) -> None:
    if _takes(draft.project, change):
        # Only once it has the item, so that the wait for one still ends at the deadline.
        item = change.parent if change.parent and is_awaited(change) else change
        draft.wrap(item, f"{draft.runtime(change, 'taken')}(", ")")
    elif isinstance(change, Call):
        report_write(draft, change)
    else:
        # Afterwards, since its value may come of a read that is to end at the deadline.
        insert_after(draft, statement_of(change), f"{draft.runtime(change, 'wrote')}()")


FIXES = [
    Step("memory", "changes to shared memory marked", _changes, mark_change, True),
    Step(
        "hold",
        "dependencies marked, since an error skips their release",
        _held_over_request,
        mark_holding,
        True,
    ),
]
