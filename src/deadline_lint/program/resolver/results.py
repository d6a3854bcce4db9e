"""What the project's functions return, before any call's arguments are put in."""

from deadline_lint.program.project import Project
from deadline_lint.program.resolver.annotations import instances
from deadline_lint.program.resolver.evaluation import evaluate
from deadline_lint.program.resolver.hierarchy import (
    decorated_with,
    is_abstract,
    library_bases,
    subclasses,
)
from deadline_lint.program.resolver.making_values import merged, tuple_of
from deadline_lint.program.values import Container, Instance, Library, Value, Values
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.flow import results
from deadline_lint.syntax.nodes import Const, Def, Node, Op, is_none, operands
from deadline_lint.syntax.scopes import Scope, scope_of


@remembered()
def returned(project: Project, function: Scope) -> Values:
    """The body is read only where the annotation leaves something open, as a client's does."""
    annotation = function.node.returns
    declared = instances(project, annotation) if annotation else ()
    manages = decorated_with(function, "contextmanager")
    if manages:
        declared = tuple(
            each for value in declared if isinstance(value, Container) for each in value.elements
        )
    if is_none(annotation) or (
        declared and not any(_says_little(project, value) for value in declared)
    ):
        return declared
    found = merged(value for result in results(function) for value in _result(project, result))
    if not found and function.owner and is_abstract(function):
        heirs = subclasses(project, function.owner, function.name)
        ways = (b.node for heir in heirs for b in heir.bindings(function.name))
        given = (
            v for way in ways if isinstance(way, Def) for v in returned(project, scope_of(way))
        )
        found = merged(each for each in given if isinstance(each, Library) and each.origins)
    if not manages and any(operands(node, "yield") for node in function.nodes):
        return (Container(found), *found)  # a framework's dependency stands for what it yields
    return merged((*found, *declared))


def _result(project: Project, node: Node) -> Values:
    """Several objects that are returned together are kept apart, for the caller to unpack."""
    parts = operands(node, "tuple")
    if all(isinstance(each, Const | Op) for each in parts):
        return evaluate(project, node)
    # One tuple inside another could grow without end in a recursion.
    places = (evaluate(project, each) for each in parts)
    return (tuple_of(tuple(v for v in each if not getattr(v, "places", ())) for each in places),)


def _says_little(project: Project, value: Value) -> bool:
    if isinstance(value, Container):
        return any(_says_little(project, each) for place in value.places for each in place)
    if isinstance(value, Instance):
        return any(
            _says_little(project, Library(base)) for base in library_bases(project, value.scope)
        )
    if not isinstance(value, Library):
        return False
    top, catalog = value.name.partition(".")[0], project.catalog
    is_stub = not catalog.knows(top) and value.name in catalog.role("open-type")
    return top != "builtins" and (top in catalog.libraries or top in catalog.generated or is_stub)
