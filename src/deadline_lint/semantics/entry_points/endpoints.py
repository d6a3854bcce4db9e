"""Endpoints: what a client can ask for, with its routes and all that the framework runs for it."""

import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from deadline_lint.program.constants import is_false
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import library_bases, subclasses
from deadline_lint.program.roles import qualified_name
from deadline_lint.semantics.entry_points import hooks
from deadline_lint.semantics.entry_points.handlers import handler_of, handlers_in
from deadline_lint.semantics.entry_points.registrations import routing
from deadline_lint.semantics.entry_points.request_handler import RequestHandler
from deadline_lint.semantics.entry_points.routes import (
    Route,
    is_routed,
    methods_of,
    own_path,
    paired_routes,
    routes_of,
)
from deadline_lint.semantics.entry_points.view_classes import view_kinds, view_method
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.arguments import written
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call
from deadline_lint.syntax.scopes import Scope


class Endpoint(Struct, eq=False):
    # Its `function` is the class, where that has the endpoint from a base.
    handler: RequestHandler
    qualname: str
    routes: list[Route]
    # The functions that are written for it, and its class.
    actions: list[Scope]
    view: Scope | None = None

    @property
    def paths(self) -> dict[str, list[str]]:
        """Each path, with its HTTP methods where they are known."""
        found: dict[str, list[str]] = {}
        for route in self.routes:
            methods = found.setdefault(re.sub("/+", "/", f"/{route.path}"), [])
            methods += (
                each for each in route.methods or self.handler.methods if each not in methods
            )
        return found

    @property
    def route_names(self) -> list[str]:
        paths = self.paths.items()
        return [f"{verb} {path}".lstrip() for path, verbs in paths for verb in verbs or [""]]

    @property
    def name(self) -> str:
        """`POST /checkout`, or else the function's own name."""
        names = (f"{','.join(verbs)} {path}".lstrip() for path, verbs in self.paths.items())
        return next(names, self.handler.name if self.handler.route else self.qualname)


@cached
def endpoints_in(project: Project, module: Module) -> list[Endpoint]:
    """A file's endpoints, in order."""
    if is_offline_file(project, module):
        return []
    found, classes = [], []
    for handler in handlers_in(project, module):
        function = handler.function
        if hooks.is_hook(project, handler):
            continue
        if function.owner and _is_part_of_view(project, handler):
            classes.append(function.owner)
        else:
            routes = routes_of(project, function, handler.declaration)
            found.append(Endpoint(handler, function.qualname, routes, [function]))
    routed = (at for name, at in module.names.classes() if is_routed(project, name))
    classes += map(module.scope.scope_at, routed)
    found += (each for cls in dict.fromkeys(classes) for each in _of_class(project, cls))
    return sorted(found, key=lambda each: each.handler.function.start)


def _is_part_of_view(project: Project, handler: RequestHandler) -> bool:
    function = handler.function
    is_known = function.name in project.catalog.actions or hooks.inherits(
        project, function.owner, "view-class"
    )
    return bool(
        handler.is_of_own_view
        or _added_action(project, handler)
        or (is_known and view_method(project, function))
    )


def _added_action(project: Project, handler: RequestHandler | None) -> Call | None:
    call = handler.declaration if handler else None
    spec = routing(project, call) if isinstance(call, Call) else None
    return call if isinstance(call, Call) and spec and spec.kind == "action" else None


def _of_class(project: Project, cls: Scope) -> Iterator[Endpoint]:
    routes, members = routes_of(project, cls), hooks.members(project, cls)
    if hooks.inherits(project, cls, "paired-view"):
        routes += paired_routes(project, cls)
    own = {name: each for name in members if (each := _action(project, cls, name))}
    frameworks = [kind.framework for kind in view_kinds(project, cls)]
    frameworks += (each.framework for each in own.values())
    if not frameworks and routes:
        yield from _of_own_view(project, cls, routes)
    if not frameworks or (not routes and subclasses(project, cls, cls.name)):
        return
    # A class with no known action, such as an admin's, is one endpoint.
    for names in _grouped_actions(project, cls, [*own]) or [[""]]:
        name = min(names, key=lambda each: (each not in own, len(each)))
        verbs, suffix = _place_of(project, name, own.get(name))
        served = [
            Route(each.path + (suffix if _is_of_set(project, each) else ""), verbs, each.calls)
            for each in routes
        ]
        function = members.get(name) is cls and hooks.method(project, cls, name)
        handler = RequestHandler(function or cls, frameworks[0], verbs)
        functions = [own[each].function for each in names if each in own]
        yield Endpoint(handler, f"{cls.qualname}.{name}".rstrip("."), served, functions, cls)


def _of_own_view(project: Project, cls: Scope, routes: list[Route]) -> Iterator[Endpoint]:
    """Nothing says which of its methods answers which verb, so it is one endpoint."""
    methods = (hooks.method(project, cls, name) for name in hooks.members(project, cls))
    found = (handler_of(project, each) for each in methods if each)
    if own := [each for each in found if each and each.is_of_own_view]:
        handler = RequestHandler(cls, own[0].framework)
        yield Endpoint(handler, cls.qualname, routes, [each.function for each in own], cls)


def _grouped_actions(project: Project, cls: Scope, own: list[str]) -> list[list[str]]:
    """Outside a view set, the framework's `get` runs `list` or `retrieve`, and so on."""
    catalog, is_set = project.catalog, hooks.inherits(project, cls, "view-set")
    brought = filter(None, map(catalog.inherited_actions.get, library_bases(project, cls)))
    groups = defaultdict(list)
    for name in dict.fromkeys([*own, *(name for names in brought for name in names)]):
        groups[name if is_set else (catalog.actions.get(name) or name).split()[0]].append(name)
    return list(groups.values())


def _place_of(
    project: Project, name: str, own: RequestHandler | None
) -> tuple[tuple[str, ...], str]:
    """An action's HTTP methods, and what a view set adds to its path."""
    if call := _added_action(project, own):
        detail = written(call, spec.detail) if (spec := routing(project, call)) else None
        item = "{pk}/" if detail and not is_false(project, detail) else ""
        return methods_of(project, call), f"/{item}{own_path(project, call) or name}/"
    verb, _, suffix = (project.catalog.actions.get(name) or "").partition(" ")
    return (verb,) if verb else (), f"/{suffix}"


def _is_of_set(project: Project, route: Route) -> bool:
    return any((spec := routing(project, e)) and spec.kind == "view-set" for e in route.calls[-1:])


def _action(project: Project, cls: Scope, name: str) -> RequestHandler | None:
    may_be_added = hooks.inherits(project, cls, "view-set") and not name.startswith("_")
    function = (
        hooks.method(project, cls, name)
        if name in project.catalog.actions or may_be_added
        else None
    )
    handler = handler_of(project, function) if function else None
    return handler if name in project.catalog.actions or _added_action(project, handler) else None


def full_name(project: Project, endpoint: Endpoint) -> str:
    function = endpoint.handler.function
    return qualified_name(project, function).removesuffix(function.qualname) + endpoint.qualname


@cached
def run_for(project: Project, endpoint: Endpoint) -> dict[Scope, str]:
    """All that the framework calls for one request, in order, each with what it is."""
    calls = dict.fromkeys(call for route in endpoint.routes for call in route.calls)
    found = dict.fromkeys(hooks.middleware_of(project, endpoint.handler, {*calls}), "middleware")
    declaring = [*calls, *(each.node for each in endpoint.actions)]
    found |= dict.fromkeys(hooks.dependencies(project, declaring), "dependency")
    own = endpoint.actions
    if endpoint.view:
        is_inherited = all(each.holds("super") for each in own)
        verb = next(iter(endpoint.handler.methods), "")
        own = [*hooks.class_hooks(project, endpoint.view, verb, is_inherited), *own]
    helpers = [hook for each in own for hook in hooks.helpers_run_by(project, each)]
    return found | dict.fromkeys([*helpers, *own], "hook") | dict.fromkeys(endpoint.actions, "")
