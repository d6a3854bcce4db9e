"""DL103: a later wait gets what the earlier ones have left of the total."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.layout import insert_after, insert_before, statement_of
from deadline_lint.fixes.editing.line_length import fit
from deadline_lint.fixes.editing.naming import free_variable
from deadline_lint.fixes.strategies.time_left import SHORTEST_WAIT
from deadline_lint.fixes.strategy import Strategy
from deadline_lint.program.callers import given_for
from deadline_lint.semantics.timed_operations import Timing
from deadline_lint.syntax.flow import reaching
from deadline_lint.syntax.nodes import Const, Name, Node, Param, is_none

_CLOCK = "time.monotonic"


def share_total(draft: Draft, wait: Timing) -> None:
    total = wait.value
    assert isinstance(total, Name)
    if total.id.endswith("_ms") or wait.limit.scaled:
        raise Declined("the total is not in seconds")
    sources = [binding.node for binding in reaching(total)]
    passed = [each for source in sources for each in _values(draft, source)]
    if any(getattr(each, "op", "") == "tuple" for each in passed):
        raise Declined("the total is not always a plain number")
    started = free_variable(total, "started", "began")
    clock = draft.name(total.scope.body[0], _CLOCK)
    if len(sources) == 1 and not isinstance(sources[0], Param):
        insert_after(draft, statement_of(sources[0]), f"{started} = {clock}()")
    else:
        body = [each for each in total.scope.body if not _is_preamble(each)]
        insert_before(draft, body[0], f"{started} = {clock}()")
    left = f"max({total.id} - ({clock}() - {started}), {SHORTEST_WAIT})"
    is_number = all(isinstance(each, Param) and _is_number(each) for each in sources)
    draft.replace(
        total, left if is_number and not any(map(is_none, passed)) else f"{total.id} and {left}"
    )
    fit(draft, wait.node)
    draft.unsafe("callers may count on each wait getting the whole timeout")


def _values(draft: Draft, source: Node) -> list[Node]:
    if not isinstance(source, Param):
        return []
    return [*filter(None, [source.default]), *given_for(draft.project, source)]


def _is_number(param: Param) -> bool:
    return param.annotation is not None and param.annotation.text in ("int", "float")


def _is_preamble(statement: Node) -> bool:
    return isinstance(statement, Const) or hasattr(statement, "module")


FIXES = [Strategy(("DL103",), Timing, share_total)]
