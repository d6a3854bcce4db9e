"""The ways in which catching a cancellation is harmless."""

from itertools import chain

from deadline_lint.program.callees import functions
from deadline_lint.program.callers import edges_into, given_for
from deadline_lint.program.constants import is_false
from deadline_lint.program.edges import Edge
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_with_role, says
from deadline_lint.semantics.call_kinds import never_returns
from deadline_lint.semantics.caught_errors import error_types, raised_types
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.timeouts.deadline_contexts import time_scope
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import (
    contexts_around,
    exits,
    following,
    guards,
    is_awaited,
    loops_around,
    origins,
    passed_to,
)
from deadline_lint.syntax.nodes import (
    Assign,
    Attr,
    Call,
    Handler,
    If,
    Jump,
    Loop,
    Name,
    Node,
    Stmt,
    Try,
    With,
    dotted,
    is_on_self,
    is_op,
    jumps,
    last_word,
    operands,
    receiver_of,
    words,
)
from deadline_lint.syntax.scopes import Scope

_COLLECTORS = frozenset({"gather", "wait", "wait_for", "shield", "wrap_future"})
_HANDING_OVER = frozenset({"put", "put_nowait", "set_result"})
_MODULES = frozenset({"self", "cls", "asyncio", "anyio"})


def is_passed_on(project: Project, clause: Handler) -> bool:
    """Whether every path through the clause raises, now or later."""
    statements, error = clause.body.statements, dotted(clause.name)
    if any(never_returns(project, each) for each in statements):
        return True
    nodes = list(clause.body.walk())
    raises = [node for node in nodes if isinstance(node, Jump) and node.kind == "raise"]
    if exits(statements) == {"raise"} and not all(_converts(project, each) for each in raises):
        return True

    if any(
        words(each) & project.catalog.words("own-cancellation")
        or (error and error in map(dotted, operands(each, "is not")))
        or (error and dotted(each) == error and _is_for_cancellation(clause))  # by its message
        or (isinstance(each, Call) and _judges(project, each, clause))
        for jump in raises
        for test, holds in guards(jump, clause)
        if not (holds and _picks_other_errors(project, test))
        for each in origins(test, 2)
    ):
        return True
    calls = [node for node in nodes if isinstance(node, Call)]
    if any(
        call.name in ("set_exception", "errback", "throw", "athrow", "__aexit__")
        or "reraise" in call.name.split("_")
        or (call.name in _HANDING_OVER and error and error in map(dotted, call.positional))
        or (call.name == "cancel" and "current_task" in words(call))
        or (call.name == "cancel" and clause.scope.find(f"{dotted(receiver_of(call))}.set_result("))
        for call in calls
    ):
        return True
    rest = [*statements, *following(clause)]
    if exits(rest) == {"raise"} and any("Cancel" in each.text for each in jumps(rest, "raise")):
        return True
    return _is_raised_later(clause, nodes, calls)


def _picks_other_errors(project: Project, test: Node) -> bool:
    """As `isinstance(error, KeyboardInterrupt)`, which a cancellation never passes."""
    if not (isinstance(test, Call) and test.name == "isinstance" and test.positional[1:]):
        return False
    return all(
        name.startswith("builtins.") and "Base" not in name
        for name in error_types(project, test.positional[1])
    )


def _is_for_cancellation(clause: Handler) -> bool:
    return clause.scope.module.unaliased(last_word(clause.type)) == "CancelledError"


def _judges(project: Project, call: Call, clause: Handler) -> bool:
    """The project's own predicate, which picks the errors that are kept back by their class."""
    is_asked = clause.name and dotted(clause.name) in map(dotted, call.positional)
    return bool(is_asked) and any(
        each.scope.holds("isinstance") for each in functions(project, call.func)
    )


def _converts(project: Project, jump: Jump) -> bool:
    """Whether a `raise` is known to replace the cancellation with an ordinary error."""
    raised = raised_types(project, jump.value) if isinstance(jump.value, Call) else []
    kept = ("SystemExit", "KeyboardInterrupt", "Exit")
    return (
        bool(raised)
        and not any("Cancel" in name or name.endswith(kept) for name in raised)
        and raised[0].rpartition(".")[2][:1].isupper()
    )


def _is_raised_later(clause: Handler, nodes: list[Node], calls: list[Call]) -> bool:
    """The clause sets a flag or keeps the error, and a later `raise` depends on that."""
    kept = {
        last_word(target) for node in nodes if isinstance(node, Assign) for target in node.targets
    }
    kept |= {last_word(receiver_of(call)) for call in calls if call.name in ("append", "add")}
    kept.discard("")
    later = [node for each in (*following(clause), *loops_around(clause)) for node in each.walk()]
    stores = (
        node for node in nodes if isinstance(node, Assign) and last_word(clause.name) in words(node)
    )
    errors = {last_word(target) for store in stores for target in store.targets}
    if _is_for_cancellation(clause):
        flags = (e for e in nodes if isinstance(e, Assign) and getattr(e.value, "value", 0) is True)
        errors |= {last_word(each.targets[0]) for each in flags}
    answers = (each.value for each in jumps(nodes, "return") if each.value)
    parts = (e for each in answers for e in operands(each, "tuple") or [each])
    if any(words(jump) & errors for jump in jumps(later, "return")) or (
        clause.name and dotted(clause.name) in map(dotted, parts)
    ):
        return True  # it is handed to the caller
    if (owner := clause.scope.owner) and owner.find(*(f"raise self.{each}" for each in errors)):
        return True
    for jump in jumps(later, "raise"):
        raised = {last_word(each) for each in origins(jump.value, 2)} if jump.value else set()
        tested = {word for e in jump.ancestors() if isinstance(e, If) for word in words(e.test)}
        is_cancellation = not jump.value or any("Cancel" in word for word in raised)
        if not clause.contains(jump) and (kept & raised or (kept & tested and is_cancellation)):
            return True
    return False


def passes_on_later(project: Project, statement: Node) -> bool:
    """Whether this is cleanup for a handler that raises once it is done, here or in each caller."""
    if _is_before_a_raise(statement):
        return True
    edges = edges_into(project, statement.scope).edges
    return bool(edges) and all(_is_before_a_raise(edge.node) for edge in edges)


def _is_before_a_raise(node: Node) -> bool:
    clauses = (each for each in node.ancestors() if isinstance(each, Handler))
    return any(exits(each.body.statements) == {"raise"} for each in clauses)


def is_reaping(project: Project, wait: Node) -> bool:
    """Whether an await only collects a task that this function has cancelled, or that is done."""
    if isinstance(wait, With):  # a limit around the reaping, whose awaits are judged themselves
        return any(is_op(node, "await") for node in wait.body.walk()) and bool(
            time_scope(project, wait.items[0].value)
        )
    for subject in operands(wait, "await"):
        if not isinstance(subject, Call) or subject.name in _COLLECTORS:
            params = filter(None, map(own_parameter, subject.walk()))
            given = (each for param in params for each in given_for(project, param))
            return (
                _is_known_done(wait, _sources(subject))
                or _is_restarted(subject)
                or any(_sources(e) & _cancelled_before(project, e) for e in chain([subject], given))
            )
    return False


def _is_restarted(task: Node) -> bool:
    """A loop makes the task anew each time that its own class cancels it."""
    stores = (e for loop in loops_around(task) for e in loop.walk() if isinstance(e, Assign))
    owner = task.scope.owner
    return bool(owner and owner.find(f"{dotted(task)}.cancel(")) and any(
        dotted(each.targets[0]) == dotted(task) for each in stores
    )


def is_shielded(project: Project, node: Node) -> bool:
    """Only a `Task.cancel()` gets into such a scope, and no other scope's expiry."""
    scopes = calls_with_role(project, (e.value for e in contexts_around(node)), "shielding-scope")
    return any((given := e.keyword("shield")) and not is_false(project, given) for e in scopes)


def _is_known_done(wait: Node, tasks: set[str]) -> bool:
    tests = (test for test, holds in guards(wait) if holds != is_op(test, "not"))
    return any(words(test) & {"done", "cancelled"} and _sources(test) & tasks for test in tests)


def _cancelled_before(project: Project, wait: Node) -> set[str]:
    """What earlier calls cancel: their receivers and arguments, and what their bodies cancel."""
    cancelled: list[Node | None] = []
    for call in (each for each in wait.scope.calls if each.end <= wait.start):
        is_named = "cancel" in call.name.lower()
        found = functions(project, call.func) if is_named or is_on_self(call.func) else []
        inner = (e for each in found if each.scope.holds("cancel") for e in each.scope.calls)
        cancelled += (receiver_of(each) for each in inner if each.name == "cancel")
        cancelled += [receiver_of(call), *call.args] if is_named else []
        cancelled += (each for each in call.positional if last_word(each) == "cancel")
    return {name for each in cancelled if each for name in _sources(each)}


def _sources(node: Node) -> set[str]:
    """The variables and attributes that a task comes from, through loops and copies."""
    parts = (each for each in origins(node, 3) if isinstance(each, Name | Attr))
    plain = (
        each for each in parts if not (isinstance(each.parent, Call) and each.parent.func is each)
    )
    return {name for each in plain if (name := dotted(each))} - _MODULES


def ends_background_loop(project: Project, statement: Try | With, handling: list[Stmt]) -> bool:
    """Whether this is the body or outermost loop of a task of its own, which just ends."""
    function, around = statement.scope, loops_around(statement)
    ways = exits(handling)
    if around and (around[1:] or ways & {"next", "continue"}) and ways != {"return"}:
        return False
    rest = following(around[0] if around else statement)
    if "return" not in ways and any(is_op(node, "await") for each in rest for node in each.walk()):
        return False
    loops = (node for node in statement.body.walk() if isinstance(node, Loop))
    if around or any(loop.body.statements for loop in loops):
        return _has_no_waiter(project, function)
    edges = edges_into(project, function).edges
    return any(_is_started(project, each) for each in edges) and _has_no_waiter(project, function)


def _is_started(project: Project, edge: Edge) -> bool:
    """As a task, or by something that the caller does not wait for."""
    taker = passed_to(edge.site)
    if edge.kind == "spawn" or (taker and says(project, taker.name, "elsewhere-word")):
        return True
    return edge.call is not None and not (taker and is_op(taker.parent, "await"))


def _has_no_waiter(project: Project, function: Scope, depth: int = 1) -> bool:
    """No caller goes on after it, but for a task's own loop that ends when it is told to."""
    calls = (edge.call for edge in edges_into(project, function).edges if edge.call)
    return not handler_of(project, function) and all(
        depth and _is_a_stop_test(call) and _has_no_waiter(project, call.scope, depth - 1)
        for call in filter(is_awaited, calls)
    )


def _is_a_stop_test(call: Call) -> bool:
    branch = next((each for each in call.ancestors() if isinstance(each, If)), None)
    is_tested = branch is not None and branch.test.contains(call)
    return bool(branch and is_tested and exits(branch.body.statements) <= {"return", "break"})
