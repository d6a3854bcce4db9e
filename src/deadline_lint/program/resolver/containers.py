"""What collections and tuples hold."""

from deadline_lint.program.bounds import MOST_VALUES
from deadline_lint.program.project import Project
from deadline_lint.program.resolver.evaluation import evaluate, libraries
from deadline_lint.program.resolver.making_values import library, merged, tuple_of
from deadline_lint.program.resolver.namespaces import definitions
from deadline_lint.program.resolver.operations import called
from deadline_lint.program.store_search import filled_with
from deadline_lint.program.values import Container, Library, Value, Values, Written
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.nodes import Attr, Call, Comp, Const, Name, Node, operands
from deadline_lint.syntax.stores import additions

_COPIES = frozenset(
    f"builtins.{name}" for name in ("list", "set", "tuple", "sorted", "reversed", "iter")
) | {"itertools.cycle"}


@remembered()
def elements(project: Project, node: Node) -> Values:
    """What iterating over or indexing `node` can give."""
    if isinstance(node, Call):
        if isinstance(node.func, Attr) and node.name in ("values", "copy"):
            return elements(project, node.func.value)
        if isinstance(node.func, Attr) and node.name == "items":
            return (tuple_of([(), held]),) if (held := elements(project, node.func.value)) else ()
        names = {each.name for each in libraries(project, node.func)}
        if node.positional and "builtins.enumerate" in names:
            held = elements(project, node.positional[0])
            return (tuple_of([(), held]),) if held else ()
        waits = (
            wait for name in names if (wait := project.catalog.waits.get(name)) and wait.subject
        )
        if node.positional and (names & _COPIES or any(waits)):
            return elements(project, node.positional[0])
    parts: list[Node] = []
    found: list[Value] = []
    for value in evaluate(project, node):
        if isinstance(value, Container):
            found += value.elements
        elif isinstance(value, Written) and isinstance(value.node, Comp):
            parts += operands(value.node.element, "pair") or [value.node.element]
        elif isinstance(value, Library) and value.origins and _is_collection(project, value):
            found += _as_first_made(project, value.origins[-1])
        elif isinstance(value, Written):
            parts += [
                part
                for item in operands(value.node, "list", "set", "tuple", "dict")
                for part in operands(item, "pair")[1:] or [item]
            ]
    if isinstance(node, Name | Attr):
        is_table = not parts and any(_is_collection(project, v) for v in evaluate(project, node))
        parts += additions(node) if node.scope.kind == "function" else ()
        for binding in definitions(project, node) if is_table else ():
            parts += filled_with(project, binding)
    return merged(
        [
            *found,
            *(
                v
                for part in parts[:MOST_VALUES]
                if not isinstance(part, Const)
                for v in evaluate(project, part)
            ),
        ]
    )


def _is_collection(project: Project, value: Value) -> bool:
    names = project.catalog.role("collection")
    return isinstance(value, Written) or (isinstance(value, Library) and value.name in names)


def _as_first_made(project: Project, maker: Call) -> Values:
    """What a copy starts with, or a `defaultdict` makes."""
    if maker.name == "defaultdict" and maker.positional:
        makers = evaluate(project, maker.positional[0])
        return merged(value for each in makers for value in called(project, each, maker))
    return elements(project, maker)


def part_of(project: Project, value: Value, index: int) -> Values:
    if isinstance(value, Library):
        return (library(project, f"{value.name}.{index}", value),)
    if isinstance(value, Container):
        return value.places[index] if index < len(value.places) else value.elements
    parts = operands(value.node, "tuple", "list") if isinstance(value, Written) else []
    return evaluate(project, parts[index]) if index < len(parts) else ()
