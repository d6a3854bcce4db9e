"""What each statement binds."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from deadline_lint.syntax.nodes import (
    Assign,
    Attr,
    Def,
    Expr,
    Handler,
    Import,
    Item,
    Loop,
    Name,
    Node,
    Op,
    Param,
    dotted,
    is_op,
    operands,
)

BINDERS = (Assign, Item, Loop, Handler, Import, Def)


class Binding(Struct, eq=False):
    """One place where a name, an attribute (`.name`) or an item (`name[]`) gets its value."""

    kind: Literal["assign", "update", "element", "caught", "declared"]
    # The target; for a declared name, its import, definition or parameter.
    node: Node
    # Where the binding takes effect.
    at: int
    value: Expr | None = None
    annotation: Expr | None = None
    # The positions taken from `value` by unpacking, outermost first.
    unpacked: tuple[int, ...] = ()


def bindings_in(node: Node) -> Iterator[tuple[str, Binding]]:
    if isinstance(node, Assign):
        for target in node.targets:
            kind: Literal["assign", "update"] = "assign" if node.op in ("=", ":=") else "update"
            yield from _targets(
                target, Binding(kind, target, node.end, node.value, node.annotation)
            )
    elif isinstance(node, Item) and node.target:
        yield from _targets(node.target, Binding("assign", node.target, node.end, node.value))
    elif isinstance(node, Loop) and node.target:
        yield from _targets(
            node.target, Binding("element", node.target, node.source.end, node.source)
        )
    elif isinstance(node, Handler) and node.name:
        yield from _targets(node.name, Binding("caught", node.name, node.name.end, node.type))
    elif isinstance(node, Import):
        yield node.bound, Binding("declared", node, node.end)
    elif isinstance(node, Def) and node.name:
        yield node.name, Binding("declared", node, node.header_end)


def parameter(param: Param) -> Binding:
    return Binding("declared", param, param.end, annotation=param.annotation)


def _targets(target: Expr, binding: Binding) -> Iterator[tuple[str, Binding]]:
    if isinstance(target, Name):
        yield target.id, binding
    elif isinstance(target, Attr):
        yield f".{target.attr}", binding
    elif is_op(target, "[]"):
        yield f"{dotted(operands(target, '[]')[0])}[]", binding
    elif isinstance(target, Op):
        literal = operands(binding.value, "tuple", "list") if binding.kind == "assign" else []
        for index, part in enumerate(target.operands):
            inner = Binding(
                binding.kind, part, binding.at, binding.value, None, (*binding.unpacked, index)
            )
            if len(literal) == len(target.operands) and not binding.unpacked:
                inner.value, inner.unpacked = literal[index], ()
            yield from _targets(part, inner)
