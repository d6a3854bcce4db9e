"""Tells the runtime of the writes that no finding leads to, and keeps the deadline off them."""

from collections.abc import Iterator

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Settings
from deadline_lint.fixes.editing.layout import remove_header, remove_item, statement_of
from deadline_lint.fixes.editing.line_length import fit
from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.fixes.prerequisites import RUNTIME
from deadline_lint.fixes.safety.duties import WORK, duty_at, duty_when_handed_to
from deadline_lint.fixes.safety.writes import effect_of, innermost, is_select, work_may_write
from deadline_lint.fixes.strategies.timeouts import mark_call
from deadline_lint.fixes.strategy import Step
from deadline_lint.program.project import Project
from deadline_lint.program.references import calls_spelled, spelled
from deadline_lint.program.resolver import evaluate, libraries
from deadline_lint.program.roles import calls_role, entry_for, names_of
from deadline_lint.program.values import Given
from deadline_lint.semantics.entry_points.offline import is_offline
from deadline_lint.semantics.entry_points.request_paths import may_serve_requests
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.semantics.queues.hand_offs import handoff, outcome
from deadline_lint.semantics.timeouts.direct_calls import OutboundCall
from deadline_lint.semantics.timeouts.outbound_calls import outbound_calls_in
from deadline_lint.settings.catalog import Table, names
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.arguments import passed
from deadline_lint.syntax.flow import called_as, contexts_around
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call, Node, With


@cached
def _words_in_use(project: Project, table: Table[bool]) -> frozenset[str]:
    """The last words of the entries whose library the project names."""
    return names(name for name in table.names if project.mentioning(name.partition(".")[0])).words


def may_mark(project: Project, module: Module) -> bool:
    return not (project.settings(module).time_left_function or is_offline_file(project, module))


def _unmarked(project: Project, module: Module, words: frozenset[str]) -> list[Call]:
    calls = calls_spelled(project, module, words) if may_mark(project, module) else []
    return [call for call in calls if call.mark is None]


def _connections(project: Project, module: Module, _: Settings) -> Iterator[tuple[Call, Call]]:
    table = library_facts(project).watched_connections
    calls = _unmarked(project, module, _words_in_use(project, table))
    return ((call, call) for call in calls if entry_for(project, call.func, table))


def watch_connection(draft: Draft, call: Call) -> None:
    draft.mark(call, "watched")
    fit(draft, call)


def _unwatched(project: Project, module: Module, _: Settings) -> Iterator[tuple[Call, Call]]:
    facts = library_facts(project)
    for call in _unmarked(project, module, _words_in_use(project, facts.unwatched_writes)):
        # A connection that is handed around has no known type, and may be such a driver's.
        is_vague = all(isinstance(each, Given) for each in evaluate(project, call.func))
        is_statement = call.name in facts.words("statement")
        if is_statement and (not call.positional or is_select(project, call.positional[0])):
            continue
        is_known = entry_for(project, call.func, facts.unwatched_writes)
        if (is_known or (is_vague and call.name == "commit")) and not is_offline(
            project, call.scope
        ):
            yield call, call


def _lasting(project: Project, module: Module, _: Settings) -> Iterator[tuple[Call, Call]]:
    """To a file that was open before the request, or to a queue whose worker will act on it."""
    table = library_facts(project).lasting_writes
    for mention in spelled(project, module, table.words) if may_mark(project, module) else ():
        name = mention.dotted_name()
        is_own = name and name[0][0] != "self" and mention.scope.bindings(name[0][0])
        node = mention.parse() if name and mention.is_called and not is_own else None
        call = called_as(node) if node and entry_for(project, node, table) else None
        if call and _is_kept_write(project, call):
            yield call, call


def _is_kept_write(project: Project, call: Call) -> bool:
    makers = [each for value in libraries(project, call.func) for each in value.origins]
    if call.mark or not makers:
        return False
    queued = handoff(project, call)
    if duty_at(project, call) != WORK or (queued and outcome(project, queued)):
        return False
    # One that a request makes for itself goes with that request.
    return may_serve_requests(project, call) and not any(
        each.scope.kind == "function" and may_serve_requests(project, each) for each in makers
    )


def _background(project: Project, module: Module, _: Settings) -> Iterator[tuple[Call, Call]]:
    """Work that nobody waits for would go on to write after its request had been refused."""
    queues = project.catalog.enqueues.names.items()
    words = names(name for name, spec in queues if spec.kind in ("pool", "task")).words
    for call in _unmarked(project, module, words | project.catalog.words("own-thread")):
        if calls_role(project, call, "own-thread"):
            work = call.keyword("target") or next(iter(call.positional[1:]), None)
        elif (queued := handoff(project, call)) and queued.spec.kind in ("pool", "task"):
            work = queued.work
            if queued.inner or duty_when_handed_to(project, call, False) == WORK:
                continue
        else:
            continue
        while isinstance(work, Call) and calls_role(project, work, "detach") and work.positional:
            work = work.positional[0]
        if may_serve_requests(project, call.scope) and work_may_write(project, call, work):
            yield call, call


def report_write(draft: Draft, call: Call) -> None:
    """It is never refused: the job may have to run, and a connection would keep its transaction."""
    draft.mark(call, "writing", "refuse=False")
    fit(draft, call)


def _cut_writes(
    project: Project, module: Module, _: Settings
) -> Iterator[tuple[Node, OutboundCall]]:
    for call in (
        outbound_calls_in(project, module) if project.words_in(module, frozenset({RUNTIME})) else ()
    ):
        if _cuts(project, call) and effect_of(project, call) in ("write", "either"):
            yield call.node, call


def _cuts(project: Project, call: OutboundCall) -> list[Call]:
    """The readings of time left that are the call's timeout, its client's or its own scope's."""
    node, values = call.node, passed(call.node, call.argument).values
    makers = (each for each in call.target.origins if each.scope is node.scope)
    values += (
        v for m in makers for each in call.spec.client_timeout for v in passed(m, each).values
    )
    values += scope.positional if (scope := _own_scope(project, node)) else ()
    return [
        each
        for each in values
        if isinstance(each, Call)
        and any(name.startswith(f"{RUNTIME}.remaining") for name in names_of(project, each.func))
        and each.name != "remaining_of"
    ]


def _own_scope(project: Project, node: Call) -> Call | None:
    """A timeout scope that holds this one statement."""
    item = next(contexts_around(node), None)
    block = item and item.parent
    if item and isinstance(block, With) and isinstance(item.value, Call) and not block.items[1:]:
        is_scope = entry_for(project, item.value.func, project.catalog.scopes)
        return item.value if is_scope and block.body.statements == [statement_of(node)] else None
    return None


def restore_timeout(draft: Draft, call: OutboundCall) -> None:
    """A write that is cut off may still take effect, so it gets its cap back as its timeout."""
    for reading in _cuts(draft.project, call):
        cap, argument = (
            reading.keyword("cap") or next(iter(reading.positional), None),
            reading.parent,
        )
        taker = argument and argument.parent
        if cap is not None:
            draft.replace(reading, cap.text)
        elif taker is not None and taker is _own_scope(draft.project, call.node):
            remove_header(draft, statement_of(reading))
        elif argument and isinstance(taker, Call) and taker.args[1:] and taker.args[-1] is argument:
            remove_item(draft, [*taker.args], argument)
        else:
            draft.replace(reading, "None")
    if (sent := innermost(call)).node.mark is None:
        mark_call(draft, sent, effect_of(draft.project, sent))
    draft.risk = ""  # nothing is cut that was not before


RESTORE = Step("write", "writes given their own timeout back", _cut_writes, restore_timeout)
FIXES = [
    RESTORE,
    Step("connection", "connections watched for commits", _connections, watch_connection, True),
    Step("commit", "writes of other drivers marked", _unwatched, report_write, True),
    Step("store", "writes to open files and queues marked", _lasting, report_write, True),
    Step("hand-off", "background work marked as a write", _background, report_write, True),
]
