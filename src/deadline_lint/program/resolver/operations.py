"""What comes of reading an attribute of a value, calling it or entering it."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from deadline_lint.program.project import Project
from deadline_lint.program.resolver.annotations import instances
from deadline_lint.program.resolver.evaluation import evaluate
from deadline_lint.program.resolver.hierarchy import (
    decorated_with,
    library_bases,
    lineage,
    super_objects,
)
from deadline_lint.program.resolver.making_values import library, merged, returned_by, tuple_of
from deadline_lint.program.resolver.namespaces import IMPORTED, members, plain_attribute
from deadline_lint.program.resolver.results import returned
from deadline_lint.program.values import (
    Class,
    Container,
    Function,
    Given,
    Instance,
    Library,
    Partial,
    Value,
    Values,
    Written,
)
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import own_parameter, passed_for
from deadline_lint.syntax.nodes import Call, Const, Def
from deadline_lint.syntax.scopes import Scope, function_of, scope_of


def attribute(project: Project, value: Value, name: str, is_exact: bool = False) -> Values:
    """`is_exact` if the object is of this very class, as it is for `super()`."""
    if not isinstance(value, Class | Instance):
        return plain_attribute(project, value, name)
    if name == "__class__":
        return (Class(value.scope),)
    is_librarys = isinstance(value, Instance) and _is_inherited(project, value, name, is_exact)
    if not is_librarys and (found := plain_attribute(project, value, name)):
        bound = (each for member in found for each in _bound(project, member, value))
        own = (each for each in bound if not _is_a_siblings(project, each, value.scope))
        return _as_made(project, own, value)
    behind = (v for each in stands_for(project, value) for v in attribute(project, each, name))
    return merged((*_inherited(project, value, name), *behind))


def _is_inherited(project: Project, value: Instance, name: str, is_exact: bool) -> bool:
    """Whether the method is that of a library's base, although a subclass overrides it."""
    found = members(project, value, name)
    if not found or not isinstance(method := found[0].node, Def):
        return False
    if method.scope in lineage(project, value.scope):
        return False
    inherited = (
        each.name for each in _inherited(project, value, name) if isinstance(each, Library)
    )
    return any(is_exact or value.origin or each in project.catalog.calls for each in inherited)


def _is_a_siblings(project: Project, value: Value, cls: Scope) -> bool:
    """Whether another subclass makes it, in its own version of a base class's abstract method."""
    if not isinstance(value, Library) or not value.origins or not value.via:
        return False
    maker = value.origins[-1].scope
    if maker.owner is None or maker.owner in lineage(project, cls):
        return False
    above = lineage(project, maker.owner)
    return cls not in above and any(
        each in above and each.bindings(maker.name) for each in lineage(project, cls)
    )


def _as_made(project: Project, values: Iterable[Value], holder: Class | Instance) -> Values:
    """What an object keeps of its constructor's parameters is what it was made with."""
    origin, found = holder.origin if isinstance(holder, Instance) else None, list[Value]()
    for value in values:
        given: Values = ()
        if origin and isinstance(value, Given) and function_of(value.param).name == "__init__":
            if (init := function_of(value.param)).node in (
                each.node for each in members(project, holder, "__init__")
            ):
                given = _seen_from(project, value, Function(init, True), origin)
        # A literal may be replaced from anywhere, so it proves nothing.
        found += [each for each in given if not isinstance(each, Written)] or [value]
    return merged(found)


@remembered()
def stands_for(project: Project, proxy: Class | Instance) -> Values:
    """What a proxy's `__getattr__` takes its attributes from, such as a module loaded late."""
    ways = (b.node for each in lineage(project, proxy.scope) for b in each.bindings("__getattr__"))
    found = (
        value
        for way in (ways if isinstance(proxy, Instance) else ())
        if isinstance(way, Def)
        for call in scope_of(way).calls
        if call.name == "getattr" and call.positional[1:] and own_parameter(call.positional[1])
        for value in evaluate(project, call.positional[0])
    )
    # One proxy behind another may lead back to it.
    return tuple(
        each
        for each in _as_made(project, found, proxy)
        if not isinstance(each, Instance) or not each.scope.holds("__getattr__")
    )


def _bound(project: Project, member: Value, receiver: Class | Instance) -> Values:
    if not isinstance(member, Function) or not member.scope.owner:
        return (member,)
    if decorated_with(member.scope, "property", "reify"):
        return returned(project, member.scope)
    if decorated_with(member.scope, "staticmethod", "setter", "deleter"):
        return (member,) if decorated_with(member.scope, "staticmethod") else ()
    is_bound = (
        member.bound
        or isinstance(receiver, Instance)
        or decorated_with(member.scope, "classmethod")
    )
    return (Function(member.scope, is_bound),)


def _inherited(project: Project, value: Class | Instance, name: str) -> Values:
    origin = value.origin if isinstance(value, Instance) else None
    like = Library("", (origin,) if origin else (), value.scope)
    suffix = "()" if isinstance(value, Instance) else ""
    return merged(
        each
        for base in library_bases(project, value.scope)
        for each in attribute(project, library(project, base + suffix, like), name)
    )


def entered(project: Project, value: Value, *methods: str) -> Values:
    """What `with` gives, where the project's own context manager gives more than itself."""
    if not isinstance(value, Class | Instance) or not value.scope.holds(*methods):
        return ()
    ways = (each for name in methods for each in attribute(project, value, name))
    found = (v for way in ways if isinstance(way, Function) for v in returned(project, way.scope))
    return _as_made(project, (v for v in found if getattr(v, "scope", 0) is not value.scope), value)


def called(project: Project, callee: Value, call: Call) -> Values:
    """What calling `callee` at `call` gives."""
    if isinstance(callee, Library):
        return _library_call(project, callee, call)
    if isinstance(callee, Class):
        return made_instead(project, callee.scope) or (Instance(callee.scope, call),)
    if isinstance(callee, Function):
        return _function_result(project, callee, call)
    if isinstance(callee, Instance):
        ways = (e for e in attribute(project, callee, "__call__") if isinstance(e, Function))
        return merged(v for way in ways for v in _function_result(project, way, call))
    if isinstance(callee, Partial):
        return tuple(_partial_result(project, callee.call, call))
    if isinstance(callee, Given) and call not in callee.calls:
        return (Given(callee.param, f"{callee.suffix}()", (*callee.calls, call)),)
    return ()


@remembered()
def made_instead(project: Project, cls: Scope) -> Values:
    """The client that the class's `__new__` gives in place of an object of its own."""
    has_one = cls.module.path in project.mentioning("def __new__")
    ways = (b.node for b in cls.bindings("__new__")) if has_one else ()
    found = (v for way in ways if isinstance(way, Def) for v in returned(project, scope_of(way)))
    return tuple(e for e in found if isinstance(e, Library) and e.name in project.catalog.clients)


@remembered()
def _function_result(project: Project, callee: Function, call: Call) -> Values:
    found = returned(project, callee.scope)
    return merged(each for value in found for each in _seen_from(project, value, callee, call))


@remembered()
def _partial_result(project: Project, partial: Call, call: Call) -> Values:
    targets = evaluate(project, partial.positional[0])
    return merged(value for target in targets for value in called(project, target, partial))


def _seen_from(project: Project, value: Value, callee: Function, call: Call) -> Values:
    if isinstance(value, Container) and value.places:
        seen = (
            merged(v for each in place for v in _seen_from(project, each, callee, call))
            for place in value.places
        )
        return (tuple_of(seen),)
    if isinstance(value, Given) and function_of(value.param) is callee.scope:
        given = passed_for(call, value.param, callee.bound)
        found = follow(project, evaluate(project, given), value) if given else ()
        return tuple(returned_by(each, call) for each in found) if value.calls else found
    return (returned_by(value, call),)


def follow(project: Project, values: Values, given: Given) -> Values:
    """Apply the attributes and calls that were recorded on a parameter."""
    calls = iter(given.calls)
    for step in re.findall(r"[\w?]+|\(\)", given.suffix):
        call = next(calls) if step == "()" else None
        values = merged(
            each
            for value in values
            for each in (called(project, value, call) if call else attribute(project, value, step))
        )
    return values


def _library_call(project: Project, callee: Library, call: Call) -> Values:
    name, given = callee.name, call.positional
    if name == "builtins.super":
        return super_objects(project, call)
    if name.endswith(("().__enter__", "().__aenter__")):
        return (replace(callee, name=name.rpartition(".")[0]),)
    if name == "builtins.type" and len(given) == 1:
        objects = (each for each in evaluate(project, given[0]) if isinstance(each, Instance))
        if classes := merged(Class(each.scope) for each in objects):
            return classes
    if name == "typing.cast" and given[1:]:
        return merged((*evaluate(project, given[1]), *instances(project, given[0])))
    if name == "builtins.getattr" and given[1:]:
        word = given[1].value if isinstance(given[1], Const) else "?"
        found = (
            each
            for base in evaluate(project, given[0])
            for each in attribute(project, base, str(word))
        )
        return merged(found) if word == "?" or str(word).isidentifier() else ()
    fields = project.catalog.role("field")
    factory = call.keyword("default_factory") or call.keyword("factory") if name in fields else None
    if name in fields and not factory and isinstance(default := call.keyword("default"), Call):
        return evaluate(project, default)
    if given and name in project.catalog.role("lazy-proxy") and not given[1:]:
        factory = given[0]
    if factory:
        makers = (v for v in evaluate(project, factory) if getattr(v, "name", "") not in fields)
        return merged(value for each in makers for value in called(project, each, call))
    if given and name in project.catalog.role("partial"):
        return (Partial(call),)
    if given and name in project.catalog.role("passthrough"):
        return evaluate(project, given[0])
    if given and name in project.catalog.role("importer"):
        names = (each for each in evaluate(project, given[0]) if not isinstance(each, Library))
        return merged(v for each in names for v in attribute(project, each, IMPORTED))
    if name in project.catalog.role("task") and all(isinstance(each, Const) for each in given):
        return (replace(callee, origins=(*callee.origins, call)[-4:]),)  # it awaits its function
    return (library(project, f"{name}()", replace(callee, origins=(*callee.origins, call)[-4:])),)
