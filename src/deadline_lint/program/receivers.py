"""Which classes the object that a method is called on can be of."""

from deadline_lint.program.edges import Edge
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import (
    evaluate,
    has_many_heirs,
    library_bases,
    lineage,
    subclasses,
)
from deadline_lint.program.values import (
    Class,
    Function,
    Given,
    Instance,
    Library,
    Value,
    Written,
)
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.flow import reaching, results
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    Name,
    Node,
    is_none,
    is_on_self,
    is_super,
    last_word,
)
from deadline_lint.syntax.scopes import Scope


def receiver_above(project: Project, edge: Edge, needed: Scope | None) -> list[Scope | None]:
    """Dispatch follows the receiver: what `self` must be in the caller for the edge to be taken.

    `needed` is the same for the callee, and `None` asks nothing. Empty if it cannot be taken.
    """
    node, own, cls = edge.node, edge.caller.enclosing_class, needed or edge.callee.owner
    if edge.callee.owner is None:
        return [needed if edge.callee.parent and edge.callee.parent.kind == "function" else None]
    if isinstance(node, Attr) and own and cls and (is_on_self(node) or is_super(node.value)):
        if own in lineage(project, cls)[1:]:
            return [] if _is_replaced(project, edge.caller, cls) else [cls]
        return [None] if needed is None or needed in lineage(project, own) else []
    holder = node.value if isinstance(node, Attr) else node
    if cls and edge.certainty == "override" and (made := _made_by_factory(project, holder)):
        return [None] if any(cls in lineage(project, each) for each in made) else []
    if needed and any(isinstance(each, Class) for each in evaluate(project, node)):
        holder = node
    return [None] if needed is None or may_be_of(project, holder, needed) else []


def _is_replaced(project: Project, method: Scope, cls: Scope) -> bool:
    """Whether the class has a method of its own in place of this one, and never runs this one."""
    if method.owner is None or (method.name.startswith("__") and not method.name.endswith("__")):
        return False
    below = [e for e in lineage(project, cls) if method.owner in lineage(project, e)[1:]]
    is_defined = any(each.bindings(method.name) for each in below)
    return is_defined and not any(each.find(f".{method.name}") for each in lineage(project, cls))


@remembered()
def _made_by_factory(project: Project, holder: Node) -> list[Scope]:
    """The classes that its factory names, where the annotation gives only their base."""
    bindings = reaching(holder) if isinstance(holder, Name) else []
    is_plain = len(bindings) == 1 and bindings[0].kind == "assign" and not bindings[0].unpacked
    call = bindings[0].value if is_plain else holder
    makers = evaluate(project, call.func) if isinstance(call, Call) else ()
    if len(makers) != 1 or not isinstance(maker := makers[0], Function):
        return []
    if maker.scope.owner or maker.scope.decorator_words:
        return []
    found = [_class_named(project, each) for each in results(maker.scope) if not is_none(each)]
    return [each for each in found if each] if all(found) else []


def _class_named(project: Project, made: Node) -> Scope | None:
    values = evaluate(project, made.func) if isinstance(made, Call) else ()
    if len(values) != 1 or not isinstance(cls := values[0], Class) or swaps_class(cls.scope):
        return None
    is_exact = isinstance(made, Call) and made.name == cls.scope.name
    return cls.scope if is_exact and not cls.scope.bindings("__new__") else None


def may_be_of(project: Project, node: Node, cls: Scope) -> bool:
    """Whether the object, or the class, that `node` stands for can be of `cls`."""
    values = evaluate(project, node)
    objects = [e for e in values if isinstance(e, Class | Instance) and not is_vague(project, e)]
    for each in objects:
        # A class that is kept in a variable may have been replaced by a subclass.
        named = each.origin.func if isinstance(each, Instance) and each.origin else node
        is_exact = last_word(named) == each.scope.name and not swaps_class(each.scope)
        if cls in lineage(project, each.scope):
            return True
        if not is_exact and may_overlap(project, cls, each.scope):
            return True
    return not objects


@remembered(True)
def may_overlap(project: Project, cls: Scope, other: Scope) -> bool:
    """Whether one object can be of both classes. `cls` may be a mixin."""
    if are_related(project, cls, other) or has_many_heirs(project, cls, cls.name):
        return True
    return any(other in lineage(project, heir) for heir in subclasses(project, cls, cls.name))


def has_heirs(project: Project, cls: Scope, word: str) -> bool:
    """In files that mention `word`. So it has if there are too many to list."""
    return has_many_heirs(project, cls, word) or bool(subclasses(project, cls, word))


def are_related(project: Project, first: Scope, second: Scope) -> bool:
    return first in lineage(project, second) or second in lineage(project, first)


def swaps_class(cls: Scope) -> bool:
    return bool(cls.find(".__class__ = "))


def is_vague(project: Project, value: Value) -> bool:
    """Whether the value leaves open which class its methods come from."""
    if isinstance(value, Instance):
        return any(base.endswith(".Protocol") for base in library_bases(project, value.scope))
    if isinstance(value, Library):
        if value.owner is None and value.name.partition(".")[0] in _clients(project):
            return False
        is_class = value.name.rpartition(".")[2][:1].isupper() and value.name.endswith("()")
        is_result = "()" in value.name.removesuffix("()")
        return is_result or value.owner is not None or (value.name.count(".") > 1 and not is_class)
    return isinstance(value, Given) or (isinstance(value, Written) and is_none(value.node))


@cached
def _clients(project: Project) -> frozenset[str]:
    """Libraries that only talk to another service, and so give none of the project's objects."""
    packs = project.catalog.packs
    return frozenset(
        e
        for pack in packs
        if pack.call and not (pack.handler or pack.enqueue)
        for e in pack.modules
    )
