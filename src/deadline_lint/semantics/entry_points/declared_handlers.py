"""Handlers that a decorator, a registration, an OpenAPI file or the config declares."""

import re
from fnmatch import fnmatchcase

from msgspec.structs import replace

from deadline_lint.program.callees import functions
from deadline_lint.program.constants import strings
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import (
    decorated_with,
    evaluate,
    library_bases,
    lineage,
)
from deadline_lint.program.roles import decorators_that_may_be, names_of, qualified_name
from deadline_lint.program.values import Instance
from deadline_lint.semantics.entry_points.operations import operations_named
from deadline_lint.semantics.entry_points.registered_names import may_add_routes
from deadline_lint.semantics.entry_points.registrations import (
    is_returned,
    kind_of_decorator,
    may_be_registered,
    of_family,
    registrations,
    routes_a_view,
)
from deadline_lint.semantics.entry_points.request_handler import HTTP_METHODS, RequestHandler
from deadline_lint.semantics.entry_points.view_classes import is_rpc, view_kinds
from deadline_lint.settings.catalog import names
from deadline_lint.settings.pack_schema import HandlerKind
from deadline_lint.source.search import occurrences
from deadline_lint.syntax.nodes import Attr, Call, Node, last_word
from deadline_lint.syntax.scopes import Scope

PATH_DECORATOR = re.compile(r"""@[\w.]+\(\s*(?:\w+\s*=\s*)?[rf]?["']/""")


def _declared_by(
    project: Project, function: Scope, kind: HandlerKind, node: Node | None
) -> RequestHandler:
    call = node if isinstance(node, Call) else None
    word = last_word(call.func if call else node).upper().rpartition("_")[2]
    texts = [
        text
        for arg in (call.args if call else ())
        if arg.keyword in (None, "methods", "path", "rule", "url")
        and not isinstance(arg.value, Attr)
        for text in strings(project, arg.value)
    ]
    methods = (
        [word]
        if word in HTTP_METHODS
        else [text.upper() for text in texts if text.upper() in HTTP_METHODS]
    )
    route = next((text for text in texts if text.upper() not in HTTP_METHODS), "")
    return RequestHandler(function, kind.framework, tuple(methods), route, node, node is None)


def decorated(project: Project, function: Scope) -> RequestHandler | None:
    module, words = function.module, function.decorator_words
    is_own = PATH_DECORATOR.search(module.text, function.start, function.body_start) or any(
        may_add_routes(project, module.unaliased(word)) for word in words
    )
    known = decorators_that_may_be(project, function, project.catalog.handler_decorators)
    found = (
        _declared_by(project, function, kind, decorator)
        for decorator in (function.decorators if is_own else known)
        if (kind := kind_of_decorator(project, decorator))
    )
    return max(found, key=lambda each: len(each.methods), default=None)


def configured(project: Project, function: Scope) -> RequestHandler | None:
    if not (patterns := project.settings(function.module).handlers):
        return None
    known = [qualified_name(project, function)]
    for decorator in function.decorators:
        known += names_of(project, decorator.func if isinstance(decorator, Call) else decorator)
    if function.owner and not function.name.startswith("_"):
        known += [qualified_name(project, each) for each in lineage(project, function.owner)]
        known += library_bases(project, function.owner)
    matches = any(fnmatchcase(name, pattern) for name in known for pattern in patterns)
    return RequestHandler(function, "") if matches else None


def registered(project: Project, function: Scope) -> RequestHandler | None:
    for each in registrations(project, function, False):
        return _declared_by(project, function, each.kind, each.call)
    return None


def made_by_factory(project: Project, function: Scope) -> RequestHandler | None:
    """What a factory returns, as in `Depends(require("admin"))`. Around a view it is a hook."""
    factory = function.parent
    if not factory or not is_returned(function):
        return None
    for each in registrations(project, factory, True):
        given = each.node.positional if isinstance(each.node, Call) else []
        wraps = any(isinstance(arg, Call) or functions(project, arg) for arg in given)
        return replace(_declared_by(project, function, each.kind, each.call), is_hook=wraps)
    return None


def of_registered_class(project: Project, function: Scope) -> RequestHandler | None:
    """A method of a class that has no framework's base, and that is given to one."""
    owner, name = function.owner, function.name
    if not owner or (
        project.sliced and name != "__call__" and not may_be_registered(project, owner)
    ):
        return None
    for each in () if view_kinds(project, owner) else of_family(project, owner):
        kind, call = each.kind, each.call
        if kind.registered_methods:
            chosen = call.keyword("attr") if isinstance(call, Call) else None
            is_object = any(isinstance(v, Instance) for v in evaluate(project, each.node))
            if name in names(strings(project, chosen) if chosen else kind.registered_methods) and (
                is_rpc(function, kind)
                if "*" in kind.registered_methods
                else not (is_object and name == "__init__")
            ):
                return _declared_by(project, function, kind, call)
        elif routes_a_view(project, each) and _is_way_in(project, function, owner):
            return replace(_declared_by(project, function, kind, call), is_of_own_view=True)
    return None


def _is_way_in(project: Project, method: Scope, view: Scope) -> bool:
    """An override, or a method that only the project's own machinery can be calling."""
    name = method.name
    if name.startswith("__") or decorated_with(
        method, "property", "setter", "staticmethod", "classmethod"
    ):
        return name == "__call__"
    if any(each.bindings(name) for each in lineage(project, view)[1:]):
        return True
    users = project.modules(project.mentioning(f".{name}", view.name))
    return not any(occurrences(each.code, f"self.{name}") for each in users)


def specified(project: Project, function: Scope) -> RequestHandler | None:
    for name, framework in operations_named(project, function.name):
        if f".{qualified_name(project, function)}".endswith(f".{name}"):
            return RequestHandler(function, framework)
    return None
