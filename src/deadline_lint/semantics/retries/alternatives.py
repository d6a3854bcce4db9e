"""Whether each turn of a loop asks for the same thing again, or for another."""

from deadline_lint.program.project import Project
from deadline_lint.program.roles import has_role, says
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.settings.pack_schema import Role
from deadline_lint.syntax.flow import enclosing_clause, handlers_around, origins
from deadline_lint.syntax.nodes import (
    Assign,
    Call,
    Const,
    Loop,
    Name,
    Node,
    Try,
    dotted,
    is_op,
    last_word,
    operands,
    receiver_of,
    words,
)

# An attempt's number may go into these without making it another request.
_PER_ATTEMPT_ARGUMENTS = ("timeout", "headers", "attempt")


def takes_another(loop: Loop, work: list[Call]) -> bool:
    """Each turn tries the next of some alternatives."""
    inputs = (each for call in work if any(handlers_around(call)) for each in origins(call))
    takes = (each for each in inputs if isinstance(each, Call) and loop.contains(each))
    return any(
        dotted(each.func) == "next"
        or (each.name in ("pop", "popleft") and last_word(receiver_of(each)) in words(loop.source))
        for each in takes
    )


def moves_on(project: Project, loop: Loop, own: list[Node], work: list[Call]) -> bool:
    """A failure changes what is asked for, or where, or it names a fallback."""
    clauses = [node for node in own if enclosing_clause(node, loop)]
    tried = [call for call in work if not clauses or any(handlers_around(call))]
    asked = [e for call in tried for e in call.args if e.keyword not in _PER_ATTEMPT_ARGUMENTS]
    roles: tuple[Role, ...] = ("count-word", "retry-word")
    stores = (each for each in clauses or own if isinstance(each, Assign) and not _counts(each))
    changes = (
        store
        for store in stores
        for name in map(dotted, operands(store.targets[0], "tuple") or store.targets[:1])
        if name and not any(says(project, name, each) for each in roles)
        if any(name in map(dotted, arg.walk()) for arg in asked if arg.end < store.start)
    )
    return any(changes) or says(project, " ".join(map(last_word, clauses)), "fallback-word")


def _counts(store: Assign) -> bool:
    """It steps a variable that starts at 0 or 1, unlike a port, and that is no index."""
    scope, name = store.scope, dotted(store.targets[0])
    starts = (each.value for each in scope.bindings(name) if each.kind == "assign")
    return (
        store.op == "+="
        and any(isinstance(each, Const) and each.value in (0, 1) for each in starts)
        and not any(is_op(each.parent, "[]") for each in scope.uses(name))
    )


def is_over_attempts(project: Project, loop: Loop, work: list[Call], pauses: list[Call]) -> bool:
    """A `for` is over attempts, or over delays, when its variable plays no part in the work."""
    variables = words(loop.target) if loop.target else set()

    def depends(node: Node) -> bool:
        return any(isinstance(each, Name) and each.id in variables for each in origins(node, 2))

    sources = [each for each in origins(loop.source, 2) if isinstance(each, Call)]
    counts = any(
        each.name == "range" or has_role(project, each.func, "endless") for each in sources
    )
    is_unused = isinstance(loop.target, Name) and isinstance(loop.body.statements[0], Try)
    is_unused &= variables.isdisjoint(words(loop.body))
    is_unused |= isinstance(loop.target, Name) and says(project, loop.target.id, "count-word")
    if not counts and not is_unused and not any(map(depends, pauses)):
        return False
    for call in work:
        inputs = [
            call.func,
            *(arg for arg in call.args if arg.keyword not in _PER_ATTEMPT_ARGUMENTS),
        ]
        indices = [index for node in origins(call, 2) for index in operands(node, "[]")[1:]]
        if any(map(depends, inputs if outbound(project, call) or not counts else indices)):
            return False
    return True
