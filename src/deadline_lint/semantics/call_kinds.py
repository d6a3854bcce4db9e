"""Tells the calls that do a job from those that only log, pause or do sums."""

from collections.abc import Sequence
from itertools import takewhile

from deadline_lint.program.callees import Descent, functions
from deadline_lint.program.project import Project
from deadline_lint.program.resolver.hierarchy import is_abstract
from deadline_lint.program.roles import calls_with_role, has_role, says
from deadline_lint.settings.catalog import snake_case
from deadline_lint.syntax.arguments import passed_for
from deadline_lint.syntax.flow import assigned_to, exits, handlers_around, passed_to
from deadline_lint.syntax.nodes import (
    Call,
    Comp,
    Expr,
    Jump,
    Loop,
    Node,
    Param,
    Stmt,
    Suite,
    is_op,
    jumps,
)

_LOGGING = frozenset(
    {"debug", "info", "warning", "warn", "error", "exception", "critical", "log", "print"}
)
_ARITHMETIC = frozenset({"min", "max", "len", "str", "int", "float", "uniform", "random"})


def is_logging(node: Node) -> bool:
    return isinstance(node, Call) and node.name in _LOGGING


def is_incidental(call: Call) -> bool:
    """Logging, arithmetic, or the making of an error to raise."""
    is_raised = any(isinstance(outer, Jump) and outer.kind == "raise" for outer in call.ancestors())
    return is_logging(call) or call.name in _ARITHMETIC or is_raised


def is_used_up(items: Node) -> bool:
    """Whether a comprehension, `yield from`, `list` or `join` runs it to its end."""
    loop, taker = items.parent, passed_to(items)
    if isinstance(loop, Loop) and isinstance(loop.parent, Comp) and loop.parent.kind == "generator":
        taker = passed_to(loop.parent)
    elif isinstance(loop, Loop):
        return isinstance(loop.parent, Comp)
    return is_op(loop, "yield") or (taker is not None and taker.name in ("join", "list"))


def is_pause(project: Project, call: Call) -> bool:
    """A sleep, or the project's own helper that is one."""
    is_named_so = call.args and snake_case(call.name) in project.catalog.role("sleep-name")
    if is_named_so or has_role(project, call.func, "sleep"):
        return True
    for helper in functions(project, call.func) if says(project, call.name, "pause-word") else ():
        polls = any(isinstance(node, Loop) for node in helper.scope.nodes)
        if not polls and calls_with_role(project, helper.scope.calls, "sleep"):
            return True
    return False


def asks_a_person(project: Project, calls: list[Call]) -> bool:
    """One of them does, or a helper. Further down, only for an answer that steers the attempt."""
    words = project.catalog.words("prompt")
    if not any(map(project.mentioning, words)):
        return False
    for call, chain in Descent(project, calls, (), lambda _, function: function.holds(*words)):
        if len(chain) > 3:
            break
        is_near = len(chain) < 2 or (
            assigned_to(chain[0][0]) and not any(handlers_around(chain[0][0]))
        )
        if is_near and has_role(project, call.func, "prompt"):
            return True
    return False


def can_raise(project: Project, call: Call) -> bool:
    """Whether the call is to one of the project's functions that raises, or has another do so."""
    own = [each.scope for each in functions(project, call.func)]
    inner = (
        e.scope for scope in own for each in scope.calls for e in functions(project, each.func)
    )
    return any(jumps(each.nodes, "raise") for each in own) or any(
        each.holds("raise") and exits(each.body) == {"raise"} for each in inner
    )


def never_returns(project: Project, node: Node) -> bool:
    """A call such as `sys.exit()`, or to a function of the project's that always raises."""
    if not (isinstance(node, Call) and isinstance(node.parent, Suite)) or is_logging(node):
        return False
    own = [each.scope for each in functions(project, node.func)]
    raises = (e.holds("raise") and exits(e.body) == {"raise"} and not is_abstract(e) for e in own)
    return all(raises) if own else has_role(project, node.func, "never-returns")


def endings(project: Project, statements: Sequence[Stmt]) -> set[str]:
    """As `exits`, with a call that never returns taken for a `raise`."""
    before = [*takewhile(lambda each: not never_returns(project, each), statements)]
    ways = exits(before)
    return ways if len(before) == len(statements) else {"raise", *ways} - {"next"}


def given_at(project: Project, call: Call, param: Param) -> Expr | None:
    """What the call passes for a parameter of its callee, or else the default."""
    return passed_for(call, param, is_bound(project, call)) or param.default


def is_bound(project: Project, call: Call) -> bool:
    return any(each.bound for each in functions(project, call.func))
