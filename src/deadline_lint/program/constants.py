"""The literal values that an expression can have."""

from deadline_lint.program.project import Project
from deadline_lint.program.resolver import definitions, evaluate
from deadline_lint.program.roles import calls_role
from deadline_lint.program.values import Written
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.nodes import Call, Const, Expr, Node, Op, is_op, operands

_CONVERSIONS = frozenset({"int", "float", "round", "abs", "str", "ceil", "floor"})
_DEFAULT_PLACES = {"get": 1, "getenv": 1, "pop": 1, "getattr": 2, "Field": 0}
_SECONDS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1, "milliseconds": 0.001}


def converted(node: Node) -> Expr | None:
    """The value inside `int(...)`, `float(...)`, `....total_seconds()` and the like."""
    if isinstance(node, Call):
        if node.name in _CONVERSIONS and node.positional:
            return node.positional[0]
        if node.name in ("total_seconds", "strip", "lower", "upper"):
            return getattr(node.func, "value", None)
    return None


def setting_default(node: Node) -> Expr | None:
    """The fallback in `getenv(name, x)`, `config.get(name, x)` or `getattr(settings, name, x)`."""
    if not isinstance(node, Call):
        return None
    place = _DEFAULT_PLACES.get(node.name)
    if node.keyword("default") or place is None:
        return node.keyword("default")
    return node.positional[place] if len(node.positional) > place else None


@remembered(None)
def number(project: Project, node: Node | None) -> float | None:
    """The number that `node` has, or has by default; the largest where it can have several."""
    if node is None:
        return None
    if isinstance(node, Const):
        try:
            return None if node.value is None else float(node.value)
        except ValueError:
            return None
    if inner := converted(node) or setting_default(node):
        return number(project, inner)
    if isinstance(node, Call) and calls_role(project, node, "duration"):
        parts = [
            (number(project, arg.value), _SECONDS.get(arg.keyword or "days")) for arg in node.args
        ]
        return (
            sum(n * unit for n, unit in parts if n and unit)
            if all(n is not None and unit for n, unit in parts)
            else None
        )
    if isinstance(node, Op):
        return _arithmetic(node, [number(project, each) for each in node.operands])
    if isinstance(node, Call):
        return None
    bound = [
        b.value or getattr(b.node, "default", None)
        for b in definitions(project, node)
        if b.kind != "update" and not b.unpacked
    ]
    return max((n for each in bound if (n := number(project, each)) is not None), default=None)


def _arithmetic(node: Op, values: list[float | None]) -> float | None:
    if node.op in ("or", "if"):
        return max(
            (n for n in values[:: 2 if node.op == "if" else 1] if n is not None), default=None
        )
    known = [value for value in values if value is not None]
    if len(known) < len(values) or not known:
        return None
    match node.op:
        case "+":
            return sum(known)
        case "neg":
            return -known[0]
        case "-":
            return known[0] - known[1]
        case "*":
            return known[0] * known[1]
        case "/" | "//" if known[1]:
            return known[0] / known[1]
    return None


def literals(project: Project, node: Node) -> list[Node]:
    """The literal nodes that `node` can stand for, with collections opened up."""
    return list(_literals(project, node))


@remembered()
def _literals(project: Project, node: Node) -> list[Node]:
    if isinstance(node, Call):
        wrapped = (
            node.positional[:1]
            if node.name in ("frozenset", "set", "list", "tuple")
            else [converted(node)]
        )
        return [each for inner in wrapped if inner for each in _literals(project, inner)]
    found: list[Node] = []
    for value in evaluate(project, node):
        if isinstance(value, Written):
            parts = operands(value.node, "list", "tuple", "set", "star", "|")
            found += (
                [each for part in parts for each in _literals(project, part)]
                if is_op(value.node, "list", "tuple", "set", "star", "|")
                else [value.node]
            )
    return found


def strings(project: Project, node: Node) -> list[str]:
    return [
        each.value
        for each in literals(project, node)
        if isinstance(each, Const) and isinstance(each.value, str)
    ]


def is_false(project: Project, node: Node | None) -> bool:
    """Whether `node` is certainly `False` or zero."""
    if node is None or not all(isinstance(value, Written) for value in evaluate(project, node)):
        return False
    found = literals(project, node)
    return bool(found) and all(isinstance(each, Const) and each.value == 0 for each in found)
