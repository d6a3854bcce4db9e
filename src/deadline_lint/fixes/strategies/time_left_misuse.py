"""DL104 and DL105: time left is neither lengthened nor forwarded whole."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.line_length import fit
from deadline_lint.fixes.editing.naming import free_variable
from deadline_lint.fixes.safety.fallbacks import raises_argument
from deadline_lint.fixes.strategies.time_left import SHORTEST_WAIT
from deadline_lint.fixes.strategy import Strategy
from deadline_lint.program.project import Project
from deadline_lint.program.roles import has_role
from deadline_lint.semantics.timed_operations import Timing
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.semantics.timeouts.timeout_values import limit_of
from deadline_lint.syntax.flow import origins
from deadline_lint.syntax.nodes import Call, Expr, Name, Node, is_op, operands


def stop_extending(draft: Draft, wait: Timing) -> None:
    project = draft.project
    found = next(filter(None, (_extension(project, each) for each in origins(wait.value))), None)
    if found is None:
        raise Declined("the time left is lengthened in another function")
    node, left, rest = found
    if is_op(node, "or", "if"):
        draft.replace(node, _without_fallback(draft, node, left, rest))
    elif isinstance(node, Call) or not _is_positive(project, left):
        floor = "1" if limit_of(project, left).scaled else SHORTEST_WAIT
        draft.replace(node, f"max({left.text}, {floor})")
    else:
        draft.replace(node, left.text)
    draft.unsafe("a call that now finishes in the extra time would time out")


def _parts(node: Node) -> list[Expr]:
    if isinstance(node, Call):
        return node.positional if node.name == "max" else []
    return operands(node, "+", "*", "or") or operands(node, "if")[::2]


def _extension(project: Project, node: Node) -> tuple[Node, Expr, list[Expr]] | None:
    """The operation that lengthens time left, that time, and the other operands."""
    parts = _parts(node)
    derived = [each for each in parts if limit_of(project, each).kind == "derived"]
    if len(derived) != 1 or limit_of(project, derived[0]).extended:
        return None
    rest = [each for each in parts if each is not derived[0]]
    return (node, derived[0], rest) if limit_of(project, node).extended else None


def _is_positive(project: Project, left: Node) -> bool:
    return isinstance(left, Call) and has_role(project, left.func, "budget-reader")


def _without_fallback(draft: Draft, node: Node, left: Expr, rest: list[Expr]) -> str:
    """The fallback still applies where there is no deadline, but not where it has passed."""
    if len(rest) != 1:
        raise Declined("it has several fallbacks")
    if isinstance(left, Call) and _is_positive(draft.project, left) and not left.args:
        return f"{left.func.text}(cap={rest[0].text})"
    floored = f"max({left.text}, {SHORTEST_WAIT})"
    if is_op(node, "if") and not isinstance(operands(node, "if")[1], Name):
        return floored  # the test compared it with a number, so it is one
    if not isinstance(left, Name):
        name = free_variable(node, "time_left", "left")
        return (
            f"{rest[0].text} if ({name} := {left.text}) is None else max({name}, {SHORTEST_WAIT})"
        )
    return f"{rest[0].text} if {left.text} is None else {floored}"


def keep_margin(draft: Draft, wait: Timing) -> None:
    call = outbound(draft.project, wait.node)
    is_in_seconds = not wait.limit.scaled and (
        "millis" not in "".join(each.text for each in origins(wait.value))
        or any(is_op(each, "/", "//", "*") for each in origins(wait.value))
    )
    if not is_in_seconds or (call and call.spec.unit != "s"):
        raise Declined("the time left is not in seconds")
    extras = raises_argument(draft, wait.node, call.spec.timeout_error if call else None)
    closing = "".join(f", {each}" for each in extras) + ")"
    draft.wrap(wait.value, f"{draft.runtime(wait.node, 'remaining_of')}(", closing)
    fit(draft, wait.node)
    draft.unsafe("the call gets a little less time, and raises at once when none is left")


FIXES = [Strategy(("DL104",), Timing, stop_extending), Strategy(("DL105",), Timing, keep_margin)]
