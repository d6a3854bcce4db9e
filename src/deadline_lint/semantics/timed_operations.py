"""Everything that is given a timeout: outbound calls, waits and timeout scopes alike."""

import re
from collections.abc import Iterator

from msgspec import Struct

from deadline_lint.program.project import Project
from deadline_lint.semantics.queues.waits import waiting
from deadline_lint.semantics.suspects import called, function_code, in_functions_that
from deadline_lint.semantics.timeouts.deadline_contexts import time_scope
from deadline_lint.semantics.timeouts.limit import Limit
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.semantics.timeouts.timeout_values import limit_of
from deadline_lint.source.search import any_word
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.arguments import written
from deadline_lint.syntax.flow import is_awaited
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call, Expr, Item, Node

_NAMES_TIME_LEFT = re.compile(r"(?:remaining|time_left)\w*\(")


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
                value, asynchronous = written(node, call.argument), call.interruptible
            elif scope := time_scope(project, node):
                value = None if scope.spec.absolute else written(node, scope.spec.timeout)
                asynchronous = scope.spec.wraps is not None
            elif wait := waiting(project, node):
                value, asynchronous = written(node, wait.spec.timeout), wait.spec.asynchronous
            if value is not None:
                deferred = (
                    asynchronous
                    and not is_awaited(node)
                    and not isinstance(node.parent, Item)
                    and node.name != "as_completed"
                )
                yield Timing(node, value, limit_of(project, value), call is not None, deferred)


@cached
def _limit_words(project: Project) -> re.Pattern[str]:
    return re.compile(rf"timeout|(?<!a)wait|{any_word(project.catalog.scopes.words)}\(")


def time_left_suspects(project: Project, module: Module) -> Iterator[int]:
    catalog = project.catalog
    has_timeout = "timeout" in module.text
    if not has_timeout and "wait" not in module.text:
        return
    yield from called(project, module, catalog.words("time-left", "raw-time-left"))
    yield from in_functions_that(
        lambda code: "-" in code.replace("->", "") and _limit_words(project).search(code),
        module,
        called(project, module, catalog.words("monotonic-clock", "wall-clock")),
    )
    if has_timeout and ("remaining" in module.text or "time_left" in module.text):
        yield from (
            found.start()
            for found in _NAMES_TIME_LEFT.finditer(module.code)
            if "timeout" in function_code(module, found.start())
        )
