"""Tells the objects that outlive a request from those that it makes for itself."""

from collections.abc import Iterator

from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.program.callees import functions
from deadline_lint.program.callers import edges_into
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate, library_bases, lineage, values_of
from deadline_lint.program.store_search import app_item, stored_on
from deadline_lint.program.values import Class, Instance, Library, Package, Value, Written
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.entry_points.request_paths import may_serve_requests
from deadline_lint.settings.catalog import Table
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.arguments import passed_for
from deadline_lint.syntax.flow import reaching, results
from deadline_lint.syntax.nodes import (
    Assign,
    Attr,
    Call,
    Comp,
    Name,
    Node,
    Param,
    dotted,
    is_on_self,
    is_op,
    last_word,
    operands,
    receiver_of,
)
from deadline_lint.syntax.scopes import Scope, function_of

# Through variables and results. A parameter counts twice: far below, most changes are scratch work.
_MOST_HOPS = 4


def is_local(scope: Scope, name: str) -> bool:
    return name != "self" and bool(scope.bindings(name))


def maker(value: Value, kinds: Table[bool]) -> Node | None:
    """Where it is made, if it is of one of these kinds."""
    if isinstance(value, Written):
        is_literal = is_op(value.node, "dict", "list", "set") or hasattr(value.node, "loops")
        return value.node if is_literal and kinds.get("builtins.dict()") else None
    is_kind = isinstance(value, Library) and value.origins and kinds.get(value.name)
    return value.origins[-1] if isinstance(value, Library) and is_kind else None


def targets_of(statement: Node) -> list[Node]:
    """What it sets or deletes."""
    if isinstance(statement, Assign):
        written = statement.targets if statement.value else []
        return [part for each in written for part in operands(each, "tuple", "list") or [each]]
    return [*operands(statement, "del")]


def holder_of(part: Node) -> Node | None:
    """`a` in `a.b` and `a[b]`."""
    return part.value if isinstance(part, Attr) else next(iter(operands(part, "[]")), None)


def changed_by(project: Project, node: Node) -> list[Node]:
    """The targets in shared memory that it sets, or the shared collection whose method it calls."""
    facts = library_facts(project)
    if isinstance(node, Call):
        if node.name in facts.words("mutator"):
            return [e for e in node.positional[:1] if _is_shared(project, e, False, _MOST_HOPS)]
        receiver, is_dequeue = receiver_of(node), node.name in facts.words("dequeue")
        if receiver is None:
            return []
        if is_dequeue:
            values = _values(project, receiver)
            is_changed = _are_lasting(project, [maker(e, facts.memory_queues) for e in values])
        else:
            is_change = node.name in facts.words("collect") or node.name in facts.words("remove")
            is_changed = is_change and _is_shared(project, receiver, True, _MOST_HOPS)
        return [receiver] if is_changed else []
    return [each for each in targets_of(node) if _is_shared_target(project, each)]


def _is_shared_target(project: Project, target: Node) -> bool:
    if holder := holder_of(target):
        return _is_shared(project, holder, False, _MOST_HOPS)
    return _is_global(project, target)


def _is_global(project: Project, node: Node) -> bool:
    """A variable of the module, or of an app's factory."""
    if not isinstance(node, Name):
        return False
    home = next((each for each in node.scope.functions_outwards() if each.bindings(node.id)), None)
    if home is None:
        return bool(node.scope.module.scope.bindings(node.id))
    is_outer = home is not node.scope and node.id != "self"
    return is_outer and not (handler_of(project, home) or may_serve_requests(project, home))


def _values(project: Project, node: Node) -> list[Value]:
    values = [*evaluate(project, node)]
    space = last_word(node.value) if isinstance(node, Attr) else ""
    if space in project.catalog.words("shared-state"):  # as in `app.state.orders = []`
        stores = stored_on(project, space, last_word(node))
        values += (each for binding, _ in stores for each in values_of(project, binding))
    return values


def _are_lasting(project: Project, makers: list[Node | None]) -> bool:
    """One that a request makes for itself goes with that request."""
    inside = (each for each in makers if each and each.scope.kind == "function")
    repeated = (each for each in inside if not _runs_once(project, each.scope))
    # A lambda is a factory, whoever calls it.
    return any(makers) and all(
        e.scope.name and not may_serve_requests(project, e) for e in repeated
    )


def _runs_once(project: Project, function: Scope) -> bool:
    memoisers = project.catalog.words("memoised")
    return not function.owner and not memoisers.isdisjoint(function.decorator_words)


@cached
def _is_shared(project: Project, node: Node, needs_collection: bool, hops: int) -> bool:
    """Whether it is such an object or a part of one.

    With `needs_collection`, it has to be a collection or lie in one: others' `add` is their own.
    """
    values, facts = _values(project, node), library_facts(project)
    if any(_is_proxy(project, each.scope) for each in values if isinstance(each, Instance)):
        return False
    makers = [maker(each, facts.collections) for each in values]
    if not needs_collection:
        if ".".join(dotted(node).split(".")[-2:]) in facts.words("app-data"):
            return True
        if any(isinstance(each, Class | Package) for each in values):
            return True
        if not is_on_self(node):
            makers += (each.origin for each in values if isinstance(each, Instance))
    if any(makers) and _is_global(project, node):
        return True
    if _is_held_as_made(project, node) and _are_lasting(project, makers):
        return True
    is_library = not any(makers) and any(isinstance(e, Library) and e.origins for e in values)
    if is_library and (needs_collection or isinstance(node, Attr)):
        return False
    if isinstance(node, Attr):
        return _is_shared(project, node.value, needs_collection and not any(makers), hops)
    is_lookup = isinstance(node, Call) and node.name in facts.words("look-up")
    whole = receiver_of(node) if isinstance(node, Call) and is_lookup else holder_of(node)
    if whole and not (isinstance(node, Call) and functions(project, node.func)):
        return _is_shared(project, whole, needs_collection or is_lookup, hops)
    if not needs_collection and _is_one_for_all(project, node):
        return True
    sources = _sources(project, node) if hops > 0 else ()
    return any(_is_shared(project, each, needs_collection, hops - cost) for each, cost in sources)


def _is_held_as_made(project: Project, node: Node) -> bool:
    """Whether it is the very object that it resolves to, and no copy or request's own field."""
    if isinstance(node, Name):  # a dependency
        return any(isinstance(each.node, Param) for each in reaching(node))
    first, *rest = dotted(node).split(".")
    if first == "self":
        # A framework makes its views and dependencies anew for each request.
        owner = node.scope.enclosing_class
        inits = (e for cls in (lineage(project, owner) if owner else ()) for e in cls.nested)
        edges = (e for f in inits if f.name == "__init__" for e in edges_into(project, f).edges)
        return any(each.call for each in edges)
    is_state = not project.catalog.words("shared-state").isdisjoint(rest[:-1])
    return is_state or bool(app_item(project, node) or (rest and not is_local(node.scope, first)))


@cached
def _is_proxy(project: Project, cls: Scope) -> bool:
    """Whether its attributes may be each thread's or request's own, whoever holds the object."""
    spaces = project.catalog.role("namespace")
    is_local_storage = any(f"{base}()" in spaces for base in library_bases(project, cls))
    return is_local_storage or any(each.bindings("__setattr__") for each in lineage(project, cls))


def _is_one_for_all(project: Project, node: Node) -> bool:
    """A gRPC servicer, or the object that a memoised function makes."""
    if isinstance(node, Call):
        return any(_runs_once(project, each.scope) for each in functions(project, node.func))
    handler = handler_of(project, node.scope) if last_word(node) == "self" else None
    return handler is not None and handler.framework == "grpc"


def _sources(project: Project, node: Node) -> Iterator[tuple[Node, int]]:
    """What a variable was assigned, a function returns, or a request passes, and the hops."""
    yield from ((each, 0) for each in operands(node, "await", "or"))
    if isinstance(node, Comp) and node.kind == "generator":
        yield node.element, 0
    if isinstance(node, Call):
        yield from ((each, 0) for each in node.positional[:1] if node.name == "next")
        yield from ((each, 1) for f in functions(project, node.func) for each in results(f.scope))
    for binding in reaching(node) if isinstance(node, Name) else ():
        if isinstance(binding.node, Param):
            yield from ((each, 2) for each in _arguments(project, binding.node))
        elif binding.value and binding.kind != "update" and binding.node.scope.kind == "function":
            yield binding.value, 1


@cached
def _arguments(project: Project, param: Param) -> list[Node]:
    function, found = function_of(param), list[Node | None]()
    for edge in edges_into(project, function).edges if function.name != "__init__" else ():
        if edge.bound and param is function.params[0]:
            found.append(holder_of(edge.node))
        elif edge.call:
            found.append(passed_for(edge.call, param, edge.bound))
    return [each for each in found if each and may_serve_requests(project, each.scope)]
