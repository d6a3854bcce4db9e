"""DL107: a wait is measured on the monotonic clock, if its instants never leave the function."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.strategy import Strategy
from deadline_lint.program.roles import calls_role, entry_for
from deadline_lint.syntax.nodes import Assign, Call, Name, Node, dotted, is_op, operands

_MEASURING = ("-", "<", "<=", ">", ">=")
_LEAVES = "the instant is also used as a time of day, or outside the function"


def use_monotonic(draft: Draft, node: Assign) -> None:
    assert node.value is not None
    for reading in _related_readings(draft, node.value):
        clock = entry_for(draft.project, reading.func, draft.facts.counterparts)
        if clock is None:
            raise Declined("this clock has no monotonic counterpart")
        draft.replace(reading.func, draft.name(reading, clock))
        draft.retired.append((node.scope.module.path, dotted(reading.func).partition(".")[0]))
    draft.unsafe("tests that fake the wall clock would no longer control this wait")


def _related_readings(draft: Draft, start: Node) -> list[Call]:
    """Every reading of the clock that is set against `start`, however indirectly."""
    pending, seen = [start], {start}
    while pending:
        instant = pending.pop()
        for other in (*_sources(draft, instant), *_consumers(draft, instant)):
            if other not in seen:
                seen.add(other)
                pending.append(other)
    return [each for each in seen if isinstance(each, Call)]


def _is_instant(draft: Draft, node: Node, depth: int = 4) -> bool:
    if isinstance(node, Name):
        values = [each.value for each in node.scope.bindings(node.id) if each.value]
        return depth > 0 and any(_is_instant(draft, each, depth - 1) for each in values)
    if parts := operands(node, "-"):
        return _is_instant(draft, parts[0], depth) and not _is_instant(draft, parts[1], depth)
    parts = operands(node, "+") or operands(node, "if")[::2]
    is_reading = calls_role(draft.project, node, "wall-clock")
    return is_reading or any(_is_instant(draft, each, depth) for each in parts)


def _sources(draft: Draft, instant: Node) -> list[Node]:
    if isinstance(instant, Name):
        bindings = instant.scope.bindings(instant.id)
        if not bindings or any(each.value is None or each.unpacked for each in bindings):
            raise Declined(_LEAVES)
        values = [each.value for each in bindings if each.kind == "assign" and each.value]
        given = [each for each in values if each.text != "None"]
        if not all(_is_instant(draft, each) for each in given):
            raise Declined(_LEAVES)
        return [*given, *instant.scope.uses(instant.id)]
    parts = operands(instant, "+", "-") or operands(instant, "if")[::2]
    return [each for each in parts if _is_instant(draft, each)]


def _consumers(draft: Draft, instant: Node) -> list[Node]:
    parent = instant.parent
    if isinstance(parent, Assign):
        if not all(isinstance(each, Name) for each in parent.targets) or any(
            inner.uses(each.text) for each in parent.targets for inner in parent.scope.family()[1:]
        ):
            raise Declined(_LEAVES)
        return [*parent.targets]
    if parent is not None and not isinstance(parent, Name | Call) and _is_instant(draft, parent):
        return [parent]
    others = [each for each in operands(parent, *_MEASURING) if each is not instant]
    if others and all(_is_instant(draft, each) for each in others):
        return [*others]
    if is_op(parent, "is", "is not", "and", "not"):  # only asks whether there is a limit
        return []
    raise Declined(_LEAVES)


FIXES = [Strategy(("DL107",), Assign, use_monotonic)]
