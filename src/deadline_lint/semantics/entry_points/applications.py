"""Apps and servers, whether a deadline starts at their door, and who reads the budget."""

from itertools import takewhile
from posixpath import commonpath

from msgspec import Struct

from deadline_lint.program.constants import number
from deadline_lint.program.project import Project
from deadline_lint.program.references import calls_spelled, spelled
from deadline_lint.program.resolver import evaluate
from deadline_lint.program.roles import calls_with_role, entry_for, names_of
from deadline_lint.program.values import Instance, Library
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.entry_points.request_handler import RequestHandler
from deadline_lint.semantics.entry_points.request_paths import RequestPath, request_path
from deadline_lint.semantics.offline_files import is_command_file, is_offline_file
from deadline_lint.semantics.timeouts.deadline_contexts import starts_budget
from deadline_lint.storage.conclusions import concluded
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import called_as, passed_to
from deadline_lint.syntax.mentions import Mention
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Assign, Call, Def, Import, Node, Suite, last_word
from deadline_lint.syntax.scopes import scope_of

_NEXT_IN_CHAIN = frozenset({"app", "get_response", "wsgi_app"})
_ENTERS_BY_HAND = frozenset({"enter_context", "__enter__"})
_RUNTIME = "deadlines"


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
    modules = project.modules(project.mentioning(_RUNTIME))
    direct = {each for each in modules if any(map(_names_runtime, each.mentions(_RUNTIME)))}
    # Others may get it from one of those. With none, the word is the project's own.
    return [e for e in modules if e in direct or (direct and _RUNTIME in e.names.imported)]


def uses_runtime(project: Project, module: Module) -> bool:
    """Whether any file that can run in one process with this one does."""
    return member_uses_runtime(project, project.member(module).folder)


@concluded
def member_uses_runtime(project: Project, folder: str) -> bool:
    paths = project.beside(project.workspace.member_of(folder), project.mentioning(_RUNTIME))
    modules = filter(None, map(project.module, paths))
    return any(_names_runtime(each) for module in modules for each in module.mentions(_RUNTIME))


def _names_runtime(mention: Mention) -> bool:
    if mention.form == "quoted":
        name = mention.dotted_name()
        return name is not None and len(name[0]) == 1 and len(name[1]) > 1
    statements = mention.scope.statements_at(mention.start) if mention.form == "import" else []
    nodes = (node for statement in statements for node in statement.walk())
    return any(isinstance(e, Import) and e.module.partition(".")[0] == _RUNTIME for e in nodes)


def application_places(project: Project, module: Module) -> list[int]:
    """Where an app may be built, or a function may be its own entry."""
    catalog = project.catalog
    signatures = {word for kind in catalog.handler_kinds for word in kind.signature[:1]}
    found = spelled(project, module, catalog.applications.words | signatures)
    return [e.start for e in found if e.is_called or e.start < e.scope.body_start]


def application_at(project: Project, node: Node) -> App | None:
    if not _may_serve(project, node.scope.module):
        return None
    if isinstance(node, Call) and (
        spec := entry_for(project, node.func, project.catalog.applications)
    ):
        return App(node, spec.framework)
    if isinstance(node, Def) and (handler := handler_of(project, scope_of(node))):
        own_entries = (kind.framework for kind in project.catalog.handler_kinds if kind.signature)
        return App(node, handler.framework) if handler.framework in own_entries else None
    return None


def _may_serve(project: Project, module: Module) -> bool:
    """A server may be built by a command, but a test's or a script's is not the service's."""
    return is_command_file(project, module) or not is_offline_file(project, module)


@remembered()
def applications(project: Project, framework: str) -> list[App]:
    """Every app of a framework that the project builds."""
    found = []
    for name, spec in project.catalog.applications.names.items():
        library, *_, word = name.split(".")
        paths = project.mentioning(library, word) if spec.framework == framework else []
        for module in project.modules(paths):
            found += [
                application_at(project, call) for call in calls_spelled(project, module, [word])
            ]
    return [app for app in dict.fromkeys(found) if app and app.framework == framework]


def apps_of(project: Project, handler: RequestHandler) -> list[App]:
    """The app that declares the handler; else those of its framework that are nearest to it."""
    declared = handler.declaration
    makers = makers_of(project, declared.func) if isinstance(declared, Call) else []
    own = (application_at(project, each) for each in (handler.function.node, *makers))
    home = handler.function.module.path
    candidates = list(filter(None, own)) or [
        app
        for app in applications(project, handler.framework)
        if project.may_meet(home, app.node.scope.module.path)
    ]
    nearness = {
        app: len(commonpath([f"/{home}", f"/{app.node.scope.module.path}"])) for app in candidates
    }
    return [app for app in candidates if nearness[app] == max(nearness.values())]


def makers_of(project: Project, node: Node) -> list[Call]:
    found: list[Call] = []
    for value in evaluate(project, node):
        if isinstance(value, Library):
            found += value.origins[:1]
        elif isinstance(value, Instance) and value.origin:
            found.append(value.origin)
    return found


@remembered()
def _ingresses(project: Project) -> list[Ingress]:
    found = []
    for name in project.catalog.role("ingress").names:
        parts = name.split(".")
        library, kind, word = parts[0], *parts[-2:]
        for module in project.modules(project.mentioning(library, word)):
            if _may_serve(project, module):
                if f'{name}"' in module.text or f"{name}'" in module.text:
                    found.append(_named_in_settings(project, module, kind))
                uses = (
                    node
                    for mention in spelled(project, module, [word])
                    if (node := mention.parse()) and name in names_of(project, node)
                )
                found += (_installed(project, node, kind) for node in uses)
    return found


def _named_in_settings(project: Project, module: Module, kind: str) -> Ingress:
    budgets = (number(project, each.value) for each in module.scope.bindings("DEADLINE_BUDGET"))
    routes = (each.value for each in module.scope.bindings("DEADLINE_ROUTES"))
    return Ingress(module, kind, (), next(filter(None, budgets), None), next(routes, None))


def _installed(project: Project, node: Node, kind: str) -> Ingress:
    call = called_as(node) or passed_to(node)
    budget = number(project, call.keyword("budget")) if call else None
    routes = call.keyword("routes") if call else None
    return Ingress(node.scope.module, kind, _apps_beside(project, node), budget, routes)


def _apps_beside(project: Project, node: Node) -> tuple[Call | Def, ...]:
    """The apps in the statement that names a middleware, or in one that is passed its variable."""
    *_, statement = node, *takewhile(lambda each: not isinstance(each, Suite), node.ancestors())
    if isinstance(statement, Def):
        return (statement,)
    targets = statement.targets if isinstance(statement, Assign) else []
    takers = (passed_to(use) for target in targets for use in node.scope.uses(last_word(target)))
    parts = (each for root in (statement, *filter(None, takers)) for each in root.walk())
    makers = (maker for each in parts for maker in makers_of(project, each))
    return tuple(dict.fromkeys(maker for maker in makers if application_at(project, maker)))


def ingress_of(project: Project, app: App) -> Ingress | None:
    """What starts a deadline for the app. One whose app cannot be told is taken to be for it."""
    home = app.node.scope.module.path
    found = [each for each in _ingresses(project) if project.may_meet(home, each.module.path)]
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
    hints = project.catalog.words("budget-reader")
    calls = (
        call for module in runtime_users(project) for call in calls_spelled(project, module, hints)
    )
    reads = calls_with_role(project, calls, "budget-reader")
    return [(read, path) for read in reads if (path := request_path(project, read, starts_budget))]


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
    scopes = project.catalog.scopes.names.items()
    starters = {name.rpartition(".")[2] for name, spec in scopes if spec.budget and not spec.silent}
    home = app.node.scope.module.path
    for module in (each for each in runtime_users(project) if project.may_meet(home, each.path)):
        for call in (
            each for start in calls_spelled(project, module, starters) for each in start.scope.calls
        ):
            passes_on = own_parameter(call.func) or call.name in _NEXT_IN_CHAIN
            if call.name in _ENTERS_BY_HAND or (passes_on and starts_budget(project, call)):
                return True
    return False
