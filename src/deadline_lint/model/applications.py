"""Apps and servers, whether a deadline starts at their door, and who reads the budget."""

import re
from collections.abc import Iterator
from itertools import takewhile
from posixpath import commonpath

from msgspec import Struct

from deadline_lint.facts.arguments import own_parameter
from deadline_lint.facts.flow import called_as, passed_to
from deadline_lint.facts.module import Module
from deadline_lint.facts.nodes import Assign, Attr, Call, Def, Name, Node, Suite, last_word
from deadline_lint.facts.scopes import scope_of
from deadline_lint.model.constants import number
from deadline_lint.model.handlers import RequestHandler, handler_of
from deadline_lint.model.offline import is_offline_file
from deadline_lint.model.request_paths import RequestPath, request_path
from deadline_lint.model.scopes import starts_budget
from deadline_lint.model.suspects import called, spelled
from deadline_lint.project.memo import remembered
from deadline_lint.project.project import Project
from deadline_lint.project.resolver import calls_role, entry_for, evaluate, names_of
from deadline_lint.project.values import Instance, Library

_RUNTIME = "deadlines"
_NAMES_RUNTIME = re.compile(rf"(?:import|from|,)\s+{_RUNTIME}\b|[\"']{_RUNTIME}\.")


class App(Struct, frozen=True):
    # The call that builds it; for a function that is its own entry, such as Lambda's, its `def`.
    node: Call | Def
    framework: str


class Ingress(Struct, frozen=True):
    """One mention of a middleware or interceptor."""

    module: Module
    # The runtime's module for the framework, such as `asgi`.
    kind: str
    # The apps that it is put on; none where that cannot be told.
    apps: tuple[Call | Def, ...] = ()
    budget: float | None = None
    # The table of routes that have a budget of their own.
    routes: Node | None = None


@remembered()
def runtime_users(project: Project) -> list[Module]:
    """The files that import the runtime, or name it in a setting."""
    modules = project.modules(project.index.mentioning(_RUNTIME))
    return [module for module in modules if _NAMES_RUNTIME.search(module.text)]


def application_suspects(project: Project, module: Module) -> Iterator[int]:
    if runtime_users(project):
        yield from called(project, module, project.catalog.applications.words)
        for kind in project.catalog.handler_kinds:
            yield from (
                start
                for start, _ in spelled(project, module, kind.signature[:1])
                if module.code.endswith("(", 0, start)
            )


def application_at(project: Project, node: Node) -> App | None:
    if is_offline_file(project, node.scope.module) and not node.scope.module.path.endswith(
        "__main__.py"
    ):
        return None
    if isinstance(node, Call) and (
        spec := entry_for(project, node.func, project.catalog.applications)
    ):
        return App(node, spec.framework)
    handler = handler_of(project, scope_of(node)) if isinstance(node, Def) else None
    is_entry = handler and any(
        kind.signature and kind.framework == handler.framework
        for kind in project.catalog.handler_kinds
    )
    return App(node, handler.framework) if handler and is_entry and isinstance(node, Def) else None


@remembered()
def applications(project: Project, framework: str) -> list[App]:
    """Every app of a framework that the project builds."""
    table, found = project.catalog.applications, []
    for name in (name for name, spec in table.names.items() if spec.framework == framework):
        word = name.rpartition(".")[2]
        for module in project.modules(project.index.mentioning(name.partition(".")[0], word)):
            nodes = (module.node_at(offset, word) for offset in called(project, module, [word]))
            found += [
                application_at(project, call)
                for node in nodes
                if node and (call := called_as(node))
            ]
    return [app for app in dict.fromkeys(found) if app and app.framework == framework]


def apps_of(project: Project, handler: RequestHandler) -> list[App]:
    """The app that declares the handler; else those of its framework that are nearest to it."""
    if own := application_at(project, handler.function.node):
        return [own]
    declared = handler.declaration.func if isinstance(handler.declaration, Call) else None
    direct = [
        app
        for maker in (_makers(project, declared) if declared else ())
        if (app := application_at(project, maker))
    ]
    candidates = direct or applications(project, handler.framework)
    path = handler.function.module.path
    shared = {
        app: len(commonpath([path, app.node.scope.module.path]).split("/"))
        + (app.node.scope.module.path == path)
        for app in candidates
    }
    return [app for app in candidates if shared[app] == max(shared.values())]


def _makers(project: Project, node: Node) -> list[Call]:
    values = evaluate(project, node)
    return [each for v in values if isinstance(v, Library) for each in v.origins[:1]] + [
        v.origin for v in values if isinstance(v, Instance) and v.origin
    ]


@remembered()
def _ingresses(project: Project) -> list[Ingress]:
    found = []
    for name in project.catalog.role("ingress").names:
        *_, kind, word = name.split(".")
        for module in project.modules(project.index.mentioning(name.partition(".")[0], word)):
            if is_offline_file(project, module) and not module.path.endswith("__main__.py"):
                continue
            if f'{name}"' in module.text or f"{name}'" in module.text:  # named in a setting
                budgets = [
                    number(project, each.value) for each in module.scope.bindings("DEADLINE_BUDGET")
                ]
                routes = (each.value for each in module.scope.bindings("DEADLINE_ROUTES"))
                budget = next(filter(None, budgets), None)
                found.append(Ingress(module, kind, (), budget, next(routes, None)))
            for start, end in spelled(project, module, [word]):
                node = module.node_at(start, module.code[start:end])
                if node and name in names_of(project, node):
                    found.append(_installed(project, node, kind))
    return found


def _installed(project: Project, node: Node, kind: str) -> Ingress:
    call = called_as(node) or passed_to(node)
    budget = number(project, call.keyword("budget")) if call else None
    routes = call.keyword("routes") if call else None
    *_, top = (
        node,
        *(outer for outer in takewhile(lambda each: not isinstance(each, Suite), node.ancestors())),
    )
    if isinstance(top, Def):
        return Ingress(node.scope.module, kind, (top,), budget, routes)
    statements = [top]
    for target in top.targets if isinstance(top, Assign) else ():  # kept in a variable first
        statements += [
            taker for use in node.scope.uses(last_word(target)) if (taker := passed_to(use))
        ]
    parts = [each for statement in statements for each in statement.walk()]
    makers = [
        maker
        for each in parts
        if isinstance(each, Call | Attr | Name)
        for maker in _makers(project, each)
    ]
    return Ingress(
        node.scope.module,
        kind,
        tuple(dict.fromkeys(each for each in makers if application_at(project, each))),
        budget,
        routes,
    )


def ingress_of(project: Project, app: App) -> Ingress | None:
    """What starts a deadline for the app. One whose app cannot be told is taken to be for it."""
    found = _ingresses(project)
    own = (each for each in found if app.node in each.apps)
    unplaced = (
        each
        for each in found
        if not each.apps and (each.kind == "grpc") == (app.framework == "grpc")
    )
    return next(own, None) or next(unplaced, None)


@remembered()
def _readers(project: Project) -> list[tuple[Call, RequestPath]]:
    """Each read of the budget that a request gets to with no `within` on the way."""
    found = []
    for module in runtime_users(project):
        for start, end in spelled(project, module, project.catalog.words("budget-reader")):
            node = (
                module.node_at(start, module.code[start:end])
                if module.code.startswith("(", end)
                else None
            )
            call = called_as(node) if node else None
            if (
                call
                and calls_role(project, call, "budget-reader")
                and (path := request_path(project, call, starts_budget))
            ):
                found.append((call, path))
    return found


def unguarded_reader(project: Project, app: App) -> tuple[Call, RequestPath] | None:
    if ingress_of(project, app) or has_own_middleware(project, app):
        return None
    for call, path in _readers(project):
        apps = apps_of(project, path.handler)
        # Where a handler may belong to several apps, as Django's do, the first speaks for all.
        if apps[:1] == [app] and not any(ingress_of(project, each) for each in apps):
            return call, path
    return None


def has_own_middleware(project: Project, app: App) -> bool:
    """Whether some `within` encloses a call that passes the request on, as a middleware's does."""
    words = {
        name.rpartition(".")[2]
        for name, spec in project.catalog.scopes.names.items()
        if spec.budget and not spec.silent
    }
    for module in runtime_users(project):
        for offset in called(project, module, words):
            scope = module.scope.scope_at(offset)
            for call in scope.calls if scope.kind == "function" else ():
                passes_on = own_parameter(call.func) or call.name in (
                    "app",
                    "get_response",
                    "wsgi_app",
                    "enter_context",
                    "__enter__",
                )
                if passes_on and (
                    starts_budget(project, call) or call.name.strip("_").startswith("enter")
                ):
                    return True
    return False
