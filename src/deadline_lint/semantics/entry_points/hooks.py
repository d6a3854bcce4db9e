"""What a framework runs for an endpoint besides its own function."""

from collections.abc import Iterable, Iterator

from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import definitions, evaluate, library_bases, lineage, subclasses
from deadline_lint.program.roles import entry_for, has_role
from deadline_lint.program.values import Class, Instance
from deadline_lint.semantics.entry_points.applications import makers_of
from deadline_lint.semantics.entry_points.handlers import handlers_in
from deadline_lint.semantics.entry_points.request_handler import RequestHandler
from deadline_lint.semantics.entry_points.view_classes import (
    chained_middleware,
    framework_bases,
    is_named_elsewhere,
    view_method,
    view_methods,
)
from deadline_lint.settings.pack_schema import Role
from deadline_lint.storage.conclusions import concluded
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.arguments import dependency_in
from deadline_lint.syntax.nodes import Attr, Call, Def, Node, last_word
from deadline_lint.syntax.scopes import Scope, scope_of


def inherits(project: Project, cls: Scope | None, role: Role) -> bool:
    return any(map(project.catalog.role(role).get, framework_bases(project, cls) if cls else ()))


def is_hook(project: Project, handler: RequestHandler) -> bool:
    """Middleware, a dependency, or a method of a form or the like: never an endpoint itself."""
    function = handler.function
    is_action = function.name in project.catalog.actions
    is_of_mixin = function.owner and not is_action and not library_bases(project, function.owner)
    return (
        handler.is_hook
        or _is_declared(project, handler, "dependency", "hook")
        or _is_middleware(project, handler)
        or inherits(project, function.owner, "hook")
        or bool(is_of_mixin and view_method(project, function) and _has_heirs(project, function))
    )


def _has_heirs(project: Project, function: Scope) -> bool:
    return bool(function.owner and subclasses(project, function.owner, function.owner.name))


def _is_declared(project: Project, handler: RequestHandler, *roles: Role) -> bool:
    node = handler.declaration
    return bool(node and has_role(project, node.func if isinstance(node, Call) else node, *roles))


def _is_middleware(project: Project, handler: RequestHandler) -> bool:
    return (
        _is_declared(project, handler, "middleware")
        or inherits(project, handler.function.owner, "middleware")
        or handler.function.name in project.catalog.role("middleware")
        or bool(chained_middleware(project, handler.function))
    )


@cached
def members(project: Project, cls: Scope) -> dict[str, Scope]:
    """The class that defines each method, which is known without a parse."""
    classes = reversed(lineage(project, cls))
    return {
        block.name: each for each in classes for block in each.blocks or each.nested if block.name
    }


def method(project: Project, cls: Scope, name: str) -> Scope | None:
    owner = members(project, cls).get(name)
    nodes = [each.node for each in owner.bindings(name)] if owner else []
    return next((scope_of(each) for each in reversed(nodes) if isinstance(each, Def)), None)


def class_hooks(project: Project, cls: Scope, verb: str, is_inherited: bool) -> Iterator[Scope]:
    """`is_inherited` if the framework's own action runs for a request of this HTTP method."""
    for hook, names in _hooks_of(project, cls):
        limits = filter(None, map(project.catalog.hooks.get, names))
        if all(is_inherited and (verb in verbs or not verb) for verbs in limits):
            yield hook


@cached
def _hooks_of(project: Project, cls: Scope) -> list[tuple[Scope, tuple[str, ...]]]:
    """Its own, then those of the classes that it names, each with the names that lead to it."""
    own = (each for each in _handling(project, cls) if each.name not in project.catalog.actions)
    found: list[tuple[Scope, tuple[str, ...]]] = [(each, (each.name,)) for each in own]
    for name in sorted(project.catalog.hooks.words - members(project, cls).keys()):
        bindings = next(filter(None, (each.bindings(name) for each in lineage(project, cls))), [])
        parts = (part for each in bindings if each.value for part in each.value.walk())
        for part in filter(last_word, parts):
            found += ((each, (name, each.name)) for each in _helper_methods(project, part))
    return found


@cached
def _handling(project: Project, cls: Scope) -> list[Scope]:
    names = filter(view_methods(project).get, members(project, cls))
    methods = filter(None, (method(project, cls, name) for name in names))
    return [each for each in methods if view_method(project, each)]


def _helper_methods(project: Project, node: Node) -> Iterator[Scope]:
    for value in evaluate(project, node):
        if isinstance(value, Class | Instance) and inherits(project, value.scope, "hook"):
            yield from _handling(project, value.scope)


@cached
def helpers_run_by(project: Project, function: Scope) -> list[Scope]:
    """The methods of the forms and serializers that it validates."""
    words, module = sorted(project.catalog.words("runs-helper")), function.module
    mentions = (
        each for word in words for each in module.mentions(word, function.start, function.end)
    )
    nodes = (node for each in mentions if isinstance(node := each.parse(), Attr))
    return [hook for node in nodes for hook in _helper_methods(project, node.value)]


def dependencies(project: Project, nodes: Iterable[Node]) -> Iterator[Scope]:
    """Those that these headers and routers declare, each after its own."""
    for node in nodes:
        yield from _declared_in(project, node)


@remembered()
def _declared_in(project: Project, node: Node) -> list[Scope]:
    words, aliases = _dependency_words(project)
    found: list[Scope] = []
    for part in node.walk() if words else ():
        if (
            isinstance(part, Call)
            and part.name in words
            and has_role(project, part.func, "dependency")
            and (given := dependency_in(part))
        ):
            for needed in (each.scope for each in functions(project, given)):
                found += [*_declared_in(project, needed.node), needed]
        elif last_word(part) in aliases:
            values = (each.value for each in definitions(project, part) if each.value)
            found += dependencies(project, values)
    return list(dict.fromkeys(found))


@concluded
def _dependency_words(project: Project) -> tuple[frozenset[str], frozenset[str]]:
    """The words that declare one, and the globals that hold a declaration."""
    words = frozenset(filter(project.mentioning, project.catalog.words("dependency")))
    paths = sorted({path for word in words for path in project.mentioning(word)})
    return words, frozenset(name for path in paths for name in _holding(project, path, words))


@concluded
def _holding(project: Project, path: str, words: frozenset[str]) -> list[str]:
    if (module := project.module(path)) is None:
        return []
    starts = (each.start for word in sorted(words) for each in module.mentions(word))
    blocks = (block for block in map(module.scope.block_at, starts) if block and not block.name)
    return [name for block in blocks if (name := module.names.only_target(block))]


def middleware_of(project: Project, handler: RequestHandler, calls: set[Call]) -> Iterator[Scope]:
    """`calls` are those that make the endpoint's routes."""
    in_known_app = any(entry_for(project, e.func, project.catalog.applications) for e in calls)
    for each, holders in _middleware(project):
        is_on_app = any(entry_for(project, e.func, project.catalog.applications) for e in holders)
        applies = not holders or calls & holders or (is_on_app and not in_known_app)
        meets = project.may_meet(each.function.module.path, handler.function.module.path)
        # What is written for any framework is on HTTP routes.
        is_alike = each.framework == handler.framework if each.framework else bool(calls)
        if applies and meets and is_alike:
            yield each.function


@cached
def _middleware(project: Project) -> list[tuple[RequestHandler, set[Call]]]:
    """Each with the apps or routers that it is put on, where they are known."""
    found = []
    for module in project.modules(_middleware_files(project)):
        for each in handlers_in(project, module):
            if _is_middleware(project, each) and _is_installed(project, each):
                node = None if _is_declared(project, each, "app-wide") else each.declaration
                found.append(
                    (each, {*makers_of(project, getattr(node, "func", node))} if node else set())
                )
    return found


@concluded
def _middleware_files(project: Project) -> list[str]:
    catalog = project.catalog
    signs: list[tuple[str, ...]] = [(word,) for word in catalog.words("middleware")]
    for kind in catalog.handler_kinds:
        signs += [(kind.next_handler, "def __call__")] if kind.next_handler else []
        signs += [(kind.next_parameter,)] if kind.next_parameter else []
    paths = sorted({path for words in signs for path in project.mentioning(*words)})
    return sorted(e for e in project.nearest_first(paths) if _has_middleware(project, e))


@concluded
def _has_middleware(project: Project, path: str) -> bool:
    handlers = handlers_in(project, module) if (module := project.module(path)) else []
    return any(_is_middleware(project, each) for each in handlers)


def _is_installed(project: Project, handler: RequestHandler) -> bool:
    """A class or a factory that nothing else names is not."""
    maker = handler.function.parent
    return maker is None or bool(handler.declaration) or is_named_elsewhere(project, maker)
