"""Everything that is given a timeout: outbound calls, waits and timeout scopes alike."""

from collections.abc import Iterator

from msgspec import Struct

from deadline_lint.program.project import Project
from deadline_lint.semantics.queues.waits import waiting
from deadline_lint.semantics.resources.waits import listed_wait
from deadline_lint.semantics.timeouts.deadline_contexts import time_scope
from deadline_lint.semantics.timeouts.limit import Limit
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.semantics.timeouts.timeout_values import limit_of
from deadline_lint.syntax.arguments import written
from deadline_lint.syntax.flow import is_awaited
from deadline_lint.syntax.nodes import Call, Expr, Item, Node


class Timing(Struct, frozen=True):
    node: Call
    # The timeout as it is written in the call.
    value: Expr
    limit: Limit
    outbound: bool
    # It makes a coroutine that something else runs, perhaps beside others.
    deferred: bool


def timings(project: Project, nodes: list[Node]) -> Iterator[Timing]:
    for node in nodes:
        if isinstance(node, Call) and node.args:
            value, asynchronous = None, False
            if call := outbound(project, node):
                value, asynchronous = written(call.node, call.argument), call.interruptible
            elif scope := time_scope(project, node):
                value = None if scope.spec.absolute else written(node, scope.spec.timeout)
                asynchronous = scope.spec.wraps is not None
            elif wait := waiting(project, node) or listed_wait(project, node):
                value, asynchronous = written(node, wait.spec.timeout), wait.spec.asynchronous
            if value is not None:
                deferred = (
                    asynchronous
                    and not is_awaited(node)
                    and not isinstance(node.parent, Item)
                    and node.name != "as_completed"
                )
                yield Timing(node, value, limit_of(project, value), call is not None, deferred)
