"""The concurrent branches of a gather, and the outbound calls that they make."""

from collections.abc import Iterator

from deadline_lint.program.callees import Chain, Descent, functions
from deadline_lint.program.callers import edges_into, given_for
from deadline_lint.program.feasibility import can_run
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate
from deadline_lint.program.roles import has_role
from deadline_lint.program.values import Library
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.semantics.timeouts.outbound_calls import may_call_out, outbound
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import contexts_around, is_awaited, reaching
from deadline_lint.syntax.nodes import (
    Call,
    Comp,
    Name,
    Node,
    Param,
    calls_in,
    dotted,
    operands,
    receiver_of,
)
from deadline_lint.syntax.scopes import function_of
from deadline_lint.syntax.stores import COPIES, additions


def branches_of(project: Project, gather: Call) -> list[Node]:
    """The expressions that make each branch's coroutine."""
    return [
        work for arg in gather.args if not arg.keyword for work in _works(project, arg.value, 6)
    ]


def handed_to_wrapper(project: Project, work: Node) -> list[Node]:
    """The callers' coroutines in `limited(each) for each in given`, if it catches no error."""
    if not isinstance(work, Call):
        return []
    wrappers = [each.scope for each in functions(project, work.func)]
    if not wrappers or any(each.holds("except", "suppress") for each in wrappers):
        return []
    items = (e for each in work.positional if isinstance(each, Name) for e in reaching(each))
    params = filter(None, (own_parameter(e.value) for e in items if e.kind == "element"))
    given = (each for param in params for each in _handed_in(project, param))
    made = (e for each in given for e in _works(project, each, 4))
    return [each for each in made if isinstance(each, Call) and not is_awaited(each)]


def _handed_in(project: Project, param: Param) -> list[Node]:
    edges = edges_into(project, function_of(param)).edges if param.kind == "*" else []
    spread = (e.value for edge in edges if edge.call for e in edge.call.args if not e.keyword)
    return [*given_for(project, param), *spread]


def _works(project: Project, node: Node, depth: int) -> list[Node]:
    inner: list[Node] = [*operands(node, "list", "tuple", "set", "star", "+", "or")]
    inner += operands(node, "if")[::2]
    inner += (value for pair in operands(node, "dict") for value in operands(pair, "pair")[1:])
    if isinstance(node, Comp):
        inner = [*operands(node.element, "pair")[1:]] or [node.element]
    elif getattr(node.parent, "star", "") and (param := own_parameter(node)):
        inner = [*_handed_in(project, param), *additions(node)]
    elif isinstance(node, Call) and dotted(node.func) in COPIES:
        inner = [*node.positional]
    elif isinstance(node, Call) and node.name == "values" and (mapping := receiver_of(node)):
        inner = [mapping]
    elif isinstance(node, Name):
        inner = [
            *(each.value for each in reaching(node) if each.value and each.kind != "element"),
            *additions(node),
        ]
    elif isinstance(node, Call):
        if dotted(node.func) == "map" and node.positional[1:]:
            return [node.positional[0]]
        spawn = handoff(project, node)
        if not (spawn and spawn.spec.kind == "task" and spawn.work):
            return [node]
        inner = [spawn.work]
    return [work for each in inner for work in _works(project, each, depth - 1)] if depth else []


def outbound_below(
    project: Project, work: Node, limited: bool = True
) -> Iterator[tuple[Call, Chain]]:
    """Its outbound calls that run beside others; with `limited` off, behind no limiter."""
    named = [] if isinstance(work, Call) else [each.scope for each in functions(project, work)]
    wrappers: list[tuple[Call, Chain]] = []  # one stands for the call in it, if that lies too deep
    for call, chain in Descent(project, list(work.walk()), named, may_call_out):
        steps = [*(each for each, _ in chain), call]
        if (
            (sent := outbound(project, call))
            and (call.scope.named.node.is_async or sent.interruptible or _is_pooled(project, steps))
            and can_run(project, chain, call)
        ):
            if not limited and any(_is_limited(project, step, work) for step in steps):
                wrappers = [each for each in wrappers if each[0] not in steps]
            elif sent.inner:
                wrappers.append((call, chain))
            else:
                wrappers = [each for each in wrappers if each[0] not in steps]
                yield call, chain
    yield from wrappers


def _is_pooled(project: Project, steps: list[Call]) -> bool:
    return any((queued := handoff(project, each)) and queued.spec.kind == "pool" for each in steps)


def _is_limited(project: Project, call: Call, work: Node) -> bool:
    if _is_pooled(project, [call]):
        return True
    # The project's own helper or decorator may hold a permit.
    is_first = work.contains(call)
    takers = [e for e in calls_in(work) if e is not call and e.contains(call)]
    around = takers if is_first else call.scope.decorators
    helpers = (e.scope for each in around for e in functions(project, getattr(each, "func", each)))
    if (is_held := any(each.find("async with") for each in helpers)) or is_first:
        return is_held
    held = (item.value for item in contexts_around(call) if not _is_private(project, item.value))
    return any(_may_be_limiter(project, each) for each in held) or call.scope.holds("acquire")


def _is_private(project: Project, held: Node) -> bool:
    """A limiter that each branch makes for itself holds no other back."""
    made = [each.value for each in reaching(held)] if isinstance(held, Name) else [held]
    return (
        bool(made)
        and all(
            isinstance(each, Call) and each.scope is held.scope and each.name[:1].isupper()
            for each in made
        )
        and has_role(project, held, "limiter")
        and not held.scope.holds("global", "nonlocal")
    )


def _may_be_limiter(project: Project, node: Node) -> bool:
    """A known limiter, or a plain object of unknown type that is held for the block."""
    unknown = not isinstance(node, Call) and not any(
        isinstance(value, Library) for value in evaluate(project, node)
    )
    return unknown or has_role(project, node, "limiter")
