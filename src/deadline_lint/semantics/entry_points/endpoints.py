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
from deadline_lint.semantics.entry_points.handlers import (
    RequestHandler,
    handler_of,
    handlers_in,
    view_kinds,
    view_method,
)
from deadline_lint.semantics.entry_points.routes import (
    Route,
    is_routed,
    methods_of,
    own_path,
    routes_of,
    routing,
)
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
    verb: str = ""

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
    name, catalog = handler.function.name, project.catalog
    is_known = name in catalog.actions or name in catalog.hooks
    return bool(
        _added_action(project, handler) or (is_known and view_method(project, handler.function))
    )


def _added_action(project: Project, handler: RequestHandler | None) -> Call | None:
    call = handler.declaration if handler else None
    spec = routing(project, call) if isinstance(call, Call) else None
    return call if isinstance(call, Call) and spec and spec.kind == "action" else None


def _of_class(project: Project, cls: Scope) -> Iterator[Endpoint]:
    routes, members = routes_of(project, cls), hooks.members(project, cls)
    if not routes and subclasses(project, cls, cls.name):
        return
    actions, bases = project.catalog.actions, library_bases(project, cls)
    is_set = hooks.inherits(project, cls, "view-set")
    own = {name: each for name in members if (each := _action(project, cls, name))}
    inherited = (
        name for base in bases for name in project.catalog.inherited_actions.get(base) or ()
    )
    frameworks = [kind.framework for kind in view_kinds(project, cls)]
    frameworks += (each.framework for each in own.values())
    # Outside a view set, the framework's `get` runs `list` or `retrieve`, and so on.
    groups = defaultdict(list)
    for name in dict.fromkeys([*own, *inherited]):
        groups[
            name if is_set or name not in actions else (actions.get(name) or "").split()[0]
        ].append(name)
    for names in [*groups.values()] or [
        [name] for name in members if name in project.catalog.hooks
    ][:1]:
        name = min(names, key=lambda each: (each not in own, len(each)))
        verb, _, suffix = (actions.get(name) or "").partition(" ")
        verbs: tuple[str, ...] = (verb,) if verb else ()
        if call := _added_action(project, own.get(name)):
            spec = routing(project, call)
            detail = written(call, spec.detail) if spec else None
            item = "{pk}/" if detail and not is_false(project, detail) else ""
            verbs, suffix = methods_of(project, call), f"{item}{own_path(project, call) or name}/"
        served = [
            Route(
                route.path + (f"/{suffix}" if _is_of_set(project, route) else ""),
                verbs,
                route.calls,
            )
            for route in routes
        ]
        function = members.get(name) is cls and hooks.method(project, cls, name)
        handler = RequestHandler(function or cls, next(iter(frameworks), ""), verbs)
        functions = [own[each].function for each in names if each in own]
        if frameworks:
            yield Endpoint(handler, f"{cls.qualname}.{name}", served, functions, cls, verb)


def _is_of_set(project: Project, route: Route) -> bool:
    spec = routing(project, route.calls[-1])
    return bool(spec and spec.kind == "view-set")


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
        own = [*hooks.class_hooks(project, endpoint.view, endpoint.verb, is_inherited), *own]
    helpers = [hook for each in own for hook in hooks.helpers_run_by(project, each)]
    return found | dict.fromkeys([*helpers, *own], "hook") | dict.fromkeys(endpoint.actions, "")
