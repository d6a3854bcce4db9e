"""Follows calls downwards, to see what a piece of code ends up doing."""

from collections import deque
from collections.abc import Iterator, Sequence

from deadline_lint.program.callees import callees, handed_over
from deadline_lint.program.project import Project
from deadline_lint.syntax.nodes import Call, Node
from deadline_lint.syntax.scopes import Scope

_MOST_DEPTH = 4
_MOST_FUNCTIONS = 40

# The calls that lead to a function, each with the function that it enters.
Chain = tuple[tuple[Call, Scope], ...]


def calls_below(
    project: Project, nodes: Sequence[Node], functions: Sequence[Scope] = ()
) -> Iterator[tuple[Call, Chain]]:
    """Each call among `nodes`, in `functions` and in what they call, nearest first."""
    pending: deque[tuple[Sequence[Node], Chain]] = deque(
        [(nodes, ()), *((each.nodes, ()) for each in functions)]
    )
    seen = {*functions, *(node.scope for node in nodes[:1])}
    while pending:
        current, chain = pending.popleft()
        calls = [node for node in current if isinstance(node, Call)]
        yield from ((call, chain) for call in calls)
        for call in calls if len(chain) < _MOST_DEPTH else ():
            if len(seen) >= _MOST_FUNCTIONS:
                break
            for function in (*callees(project, call), *_run_for(project, call)):
                if function not in seen:
                    seen.add(function)
                    pending.append((function.nodes, (*chain, (call, function))))


def _run_for(project: Project, call: Call) -> Iterator[Scope]:
    """Functions passed as arguments, but not a broker's job, which runs in another process."""
    if not (spec := project.catalog.enqueues).may_end_in(call.name) or not any(
        e.kind == "broker" and n.endswith(f".{call.name}") for n, e in spec.names.items()
    ):
        yield from handed_over(project, call)
