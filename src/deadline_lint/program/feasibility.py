"""Whether a chain of calls can run as written: constants that it passes may rule a branch out."""

from collections.abc import Sequence

from deadline_lint.program.edges import Edge
from deadline_lint.syntax.arguments import argument_for, own_parameter, passed
from deadline_lint.syntax.flow import dominates, exits
from deadline_lint.syntax.nodes import Const, Def, If, Jump, Node, Op, Param, operands
from deadline_lint.syntax.scopes import Scope

_Constants = dict[Param, Const]


def dead_end(edges: Sequence[Edge], place: Node | None) -> Edge | None:
    """An edge after which the chain cannot go on to the next, or from the last to `place`."""
    known: _Constants = {}
    blamed = None
    for edge, onward in zip(edges, [*edges[1:], None], strict=False):
        site = onward.site if onward else place
        if site and _runs_at_import(edge, site, onward):
            return edge
        known, is_handed_on = _constants(edge, known)
        blamed = blamed if is_handed_on else edge
        if site and any(_is_ruled_out(param, known, site) for param in known):
            return blamed
    return None


def _runs_at_import(edge: Edge, site: Node, onward: Edge | None) -> bool:
    """The body of a decorator, or of a call in a default, has run before any request."""
    header = next((each for each in edge.node.ancestors() if isinstance(each, Def)), None)
    is_run = header and header.kind == "def" and (edge.call or edge.node.parent is header)
    if not is_run or site.scope is not edge.callee or edge.callee.name.startswith("__"):
        return False
    return onward is None or bool(
        onward.call
        and onward.callee.parent is not edge.callee
        and not onward.callee.find("def ", "lambda")
        and not any(isinstance(each, Jump) for each in site.ancestors())
    )


def _constants(edge: Edge, outer: _Constants) -> tuple[_Constants, bool]:
    """The callee's parameters that get a literal, and whether one is the caller's own."""
    found, is_handed_on, callee = {}, False, edge.callee
    # A decorator may add arguments of its own.
    if edge.call is None or {*callee.decorator_words} - {"staticmethod", "classmethod"}:
        return {}, False
    is_bound = edge.bound or callee.name == "__init__"
    for param in callee.params[is_bound:]:
        given = passed(edge.call, argument_for(param, is_bound))
        value = param.default if given.absent else None
        if len(given.values) == 1 and given.values[0].parent in edge.call.args:
            value = given.values[0]
        if value and param.kind in ("positional", "keyword") and (known := _value(value, outer)):
            found[param] = known
            is_handed_on |= known is not value
    return found, is_handed_on


def _value(node: Node, known: _Constants) -> Const | None:
    if isinstance(node, Const):
        # Only the start of a string is kept, with its escapes as written.
        is_whole = not isinstance(node.value, str) or node.text[1:-1] == node.value
        return node if is_whole else None
    return known.get(param) if (param := own_parameter(node)) else None


def _is_ruled_out(param: Param, known: _Constants, site: Node) -> bool:
    function: Scope = site.scope
    uses = function.uses(param.name) if function.node is param.parent else []
    around = (outer for use in uses if use.start < site.end + 200 for outer in use.ancestors())
    for outer in dict.fromkeys(around):
        if isinstance(outer, If) and (holds := _truth(outer.test, known)) is not None:
            taken, skipped = (outer.body, outer.orelse) if holds else (outer.orelse, outer.body)
            leaves = exits(taken.statements) <= {"return", "raise"} and outer.end <= site.start
            is_caught = "raise" in exits(taken.statements) and function.holds("except")
            if any(each.contains(site) for each in skipped.statements) or (
                leaves
                and not is_caught
                and not function.holds("finally")
                and dominates(outer, site)
            ):
                return True
        elif (parts := operands(outer, "if")) and (holds := _truth(parts[1], known)) is not None:
            if parts[2 if holds else 0].contains(site):
                return True
        elif isinstance(outer, Op) and outer.op in ("and", "or") and outer.contains(site):
            earlier = (each for each in outer.operands if each.end <= site.start)
            if any(_truth(each, known) is (outer.op == "or") for each in earlier):
                return True
    return False


def _truth(test: Node, known: _Constants) -> bool | None:
    if not isinstance(test, Op):
        return bool(value.value) if (value := _value(test, known)) else None
    if test.op in ("not", "and", "or"):
        results = [_truth(each, known) for each in test.operands]
        if test.op == "not":
            return None if results[0] is None else not results[0]
        decisive = test.op == "or"
        return decisive if decisive in results else None if None in results else not decisive
    if test.op not in ("==", "!=", "is", "is not", "in", "not in") or len(test.operands) != 2:
        return None
    left, right = test.operands
    options = operands(right, "tuple", "list", "set") if test.op.endswith("in") else [right]
    first, *others = (_value(each, known) for each in (left, *options))
    if first is None or not others or None in others:
        return None
    is_among = any(each and each.value == first.value for each in others)
    return is_among is (test.op in ("==", "is", "in"))
