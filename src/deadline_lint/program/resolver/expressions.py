"""What each kind of expression stands for."""

from deadline_lint.program.project import Project
from deadline_lint.program.resolver.containers import elements, part_of
from deadline_lint.program.resolver.evaluation import evaluate, libraries, of_bindings, reader_of
from deadline_lint.program.resolver.making_values import merged
from deadline_lint.program.resolver.namespaces import named
from deadline_lint.program.resolver.operations import attribute, called
from deadline_lint.program.resolver.tasks import assumed_decorator
from deadline_lint.program.store_search import app_item, app_item_stores, shared_state
from deadline_lint.program.values import Class, Container, Instance, Library, Value, Values, Written
from deadline_lint.syntax.arguments import written
from deadline_lint.syntax.flow import reaching
from deadline_lint.syntax.nodes import (
    Assign,
    Attr,
    Call,
    Const,
    Expr,
    Name,
    Op,
    is_op,
    is_super,
    operands,
)

_TAKES_ELEMENT = frozenset({"get", "pop", "setdefault", "popleft", "get_nowait"})


@reader_of(Name)
def _name(project: Project, node: Name) -> Values:
    return named(project, node.id, node, reaching(node))


@reader_of(Attr)
def _attribute(project: Project, node: Attr) -> Values:
    if shared := shared_state(project, node):
        return of_bindings(project, shared)
    holders, is_exact = evaluate(project, node.value), is_super(node.value)
    if node.attr in project.catalog.words("assumed-decorator"):
        if assumed := assumed_decorator(project, node, holders):
            return assumed
    return merged(v for each in holders for v in attribute(project, each, node.attr, is_exact))


@reader_of(Call)
def _call(project: Project, node: Call) -> Values:
    found: list[Value] = []
    if isinstance(node.func, Attr) and node.name in _TAKES_ELEMENT:
        found += elements(project, node.func.value)
        found += _made_by(project, node.positional[1:])
    if node.name == "__new__" and node.positional:  # as a singleton makes its one object
        classes = evaluate(project, node.positional[0])
        return tuple(Instance(each.scope) for each in classes if isinstance(each, Class))
    for callee in evaluate(project, node.func):
        found += called(project, callee, node)
        if isinstance(callee, Library) and node.positional:
            found += _handed_back(project, callee.name, node)
    return merged(found)


def _made_by(project: Project, defaults: list[Expr]) -> list[Value]:
    """The objects that a look-up falls back on. A literal says nothing of what is usually there."""
    values = (v for each in defaults if isinstance(each, Call) for v in evaluate(project, each))
    return [each for each in values if isinstance(each, Library | Instance)]


def _handed_back(project: Project, name: str, call: Call) -> Values:
    """One of a collection, or what is made in a pool or within a limit: `to_thread(Client)`."""
    if name in project.catalog.role("picks").names:
        return elements(project, call.positional[0])
    if (limit := project.catalog.scopes.get(name)) and (inner := written(call, limit.wraps)):
        return tuple(e for e in libraries(project, inner) if e.name in project.catalog.clients)
    pool = project.catalog.enqueues.get(name) if is_op(call.parent, "await") else None
    work = written(call, pool.work) if pool and pool.kind == "pool" and pool.awaitable else None
    if work is None:
        return ()
    made = (v for each in evaluate(project, work) for v in called(project, each, call))
    return tuple(each for each in made if isinstance(each, Library | Instance))


@reader_of(Assign)
def _assignment(project: Project, node: Assign) -> Values:
    return evaluate(project, node.value) if node.value else ()


@reader_of(Op)
def _operation(project: Project, node: Op) -> Values:
    if options := operands(node, "await", "yield", "or", "and") or operands(node, "if")[::2]:
        return merged(value for option in options for value in evaluate(project, option))
    if (item := app_item(project, node)) and (stores := app_item_stores(project, *item)):
        return of_bindings(project, stores)
    if parts := operands(node, "[]"):
        holders = evaluate(project, parts[0])
        generic = [v for v in holders if isinstance(v, Class | Library)]
        tuples = [v for v in holders if isinstance(v, Container) and v.places]
        if tuples and isinstance(index := getattr(parts[-1], "value", None), float | int):
            return merged(v for each in tuples for v in part_of(project, each, int(index)))
        return merged([*generic, *elements(project, parts[0])])
    if parts := operands(node, "|"):
        piped = (
            v for each in parts if not isinstance(each, Const) for v in libraries(project, each)
        )
        if clients := [each for each in piped if each.name in project.catalog.role("piped")]:
            return merged(clients)
    return (Written(node),)
