"""The project's functions that run when an attribute is read."""

from deadline_lint.program.project import Project
from deadline_lint.program.resolver import decorated_with, definitions, evaluate, lineage, members
from deadline_lint.program.values import Instance
from deadline_lint.syntax.flow import called_as
from deadline_lint.syntax.nodes import Assign, Attr, Def, Node
from deadline_lint.syntax.scopes import Scope, scope_of


def may_be_property(project: Project, node: Node) -> bool:
    """What can be told without resolving it."""
    if not isinstance(node, Attr) or called_as(node):
        return False
    above = node.parent
    is_only_set = isinstance(above, Assign) and above.op == "=" and node in above.targets
    return not is_only_set and bool(project.mentioning(f"def {node.attr}"))


def properties_at(project: Project, node: Attr, own: Instance | None = None) -> list[Scope]:
    """`own` is the object that it is read on, if the caller knows that better."""
    if not may_be_property(project, node):
        return []
    bindings = members(project, own, node.attr) if own else definitions(project, node)
    found = (scope_of(each.node) for each in bindings if isinstance(each.node, Def))
    return [each for each in found if decorated_with(each, "property")]


def sure_properties_at(project: Project, node: Attr) -> list[Scope]:
    """None if the object may be of another class: tests that tell which are not all read."""
    found = properties_at(project, node)
    owners, values = {each.owner for each in found}, evaluate(project, node.value) if found else ()
    objects = (each for each in values if isinstance(each, Instance))
    return [] if any(owners.isdisjoint(lineage(project, e.scope)) for e in objects) else found
