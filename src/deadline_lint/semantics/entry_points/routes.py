"""The paths that a function or a class is served under, with every prefix on the way."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from deadline_lint.program.callees import from_callers
from deadline_lint.program.callers import given_for
from deadline_lint.program.constants import setting_default, strings
from deadline_lint.program.imports import import_module, module_of
from deadline_lint.program.project import Project
from deadline_lint.program.references import calls_spelled, references_to
from deadline_lint.program.resolver import definitions, evaluate, lineage
from deadline_lint.program.roles import entry_for
from deadline_lint.program.values import Class, Function, Given, Instance, Library, Package, Written
from deadline_lint.semantics.entry_points.applications import makers_of
from deadline_lint.semantics.entry_points.registrations import routing
from deadline_lint.semantics.entry_points.request_handler import HTTP_METHODS
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.settings.pack_schema import Routing
from deadline_lint.storage.conclusions import concluded
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.storage.tables import entry_of
from deadline_lint.syntax.arguments import written
from deadline_lint.syntax.flow import origins
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Assign, Attr, Call, Const, If, Node, last_word, operands
from deadline_lint.syntax.scopes import Scope

# In place of a part of a path that is only known at run time.
UNKNOWN = "{?}"
_NAMED_GROUP = re.compile(r"\(\?P(<\w+>)(?:[^()]|\([^()]*\))*\)")


class Route(NamedTuple):
    path: str = ""
    methods: tuple[str, ...] = ()
    # The calls that make it: apps, routers, mounts and the declaration, outermost first.
    calls: tuple[Call, ...] = ()


def routes_of(project: Project, view: Scope, declaration: Node | None = None) -> list[Route]:
    known = project.catalog.handler_decorators
    calls = (each for each in view.decorators if isinstance(each, Call))
    decorators = [
        each
        for each in calls
        if view.kind == "class" or entry_for(project, each.func, known) is not None
    ]
    placing = [each for each in _placing(project, view.name) if _routes(project, each, view)]
    return [
        Route(
            _class_prefix(project, view, spec) + route.path, methods_of(project, call), route.calls
        )
        for call in dict.fromkeys([*decorators, declaration, *placing])
        if isinstance(call, Call) and (spec := routing(project, call)) and spec.kind != "action"
        for route in _through(project, call)
    ]


def _class_prefix(project: Project, view: Scope, spec: Routing) -> str:
    for name, template in spec.class_prefixes.items():
        for each in lineage(project, view.owner) if view.owner else ():
            if value := next((binding.value for binding in each.bindings(name)), None):
                return template.replace("{}", _text(project, value))
    return ""


def paired_routes(project: Project, view: Scope) -> list[Route]:
    """Each `("/path", View)`."""
    pairs = (
        operands(each.parent, "tuple") for each in references_to(project, view.module, view.name)
    )
    paths = (_plain(_text(project, pair[0])) for pair in pairs if pair[1:])
    return [Route(path) for path in paths if path.startswith("/")]


def is_routed(project: Project, name: str) -> bool:
    """Whether something of this name seems to be. It costs no parse."""
    return bool(entry_of(project, _index, name))


def methods_of(project: Project, call: Call) -> tuple[str, ...]:
    given = [call.keyword("methods") or call.keyword("method"), *call.positional[:1]]
    named = [text for each in given if each for text in strings(project, each)]
    found = (each.upper() for each in (call.name.rpartition("_")[2], *named))
    spec = routing(project, call)
    usual = (spec.method,) if spec and spec.method else ()
    return tuple(each for each in found if each in HTTP_METHODS) or usual


def own_path(project: Project, call: Call) -> str | None:
    spec = routing(project, call)
    node = written(call, spec.path) if spec else None
    if node is None and spec and (name := written(call, spec.named)):
        return f"/{_text(project, name)}"
    return _plain(_text(project, node)) if node else None


def _plain(pattern: str) -> str:
    return _NAMED_GROUP.sub(r"\1", pattern).removeprefix("^").removesuffix("$")


@remembered(UNKNOWN)
def _text(project: Project, node: Node) -> str:
    if isinstance(node, Const):
        return node.value if isinstance(node.value, str) else ""
    if parts := operands(node, "format", "+"):
        return "".join(_text(project, each) for each in parts)
    known = [each.node for each in evaluate(project, node) if isinstance(each, Written)]
    source = next((each for each in known if each is not node), setting_default(node))
    return _text(project, source) if source else UNKNOWN


@remembered()
def _through(project: Project, call: Call) -> list[Route]:
    """Each way from an app down to this call, which it ends."""
    spec, own = routing(project, call), own_path(project, call) or ""
    base = written(call, spec.target) if spec and spec.kind == "router" else None
    holders = _holders(project, call.func, call) if isinstance(call.func, Attr) else []
    above = _holders(project, base, call) if base else holders or _placing(project, _key(call))
    # A module that is included brings all the routes that it does not itself put elsewhere.
    if not above and call.scope.kind == "module":
        above = _placing(project, call.scope.module.path)
    found = []
    for outer in above:
        mount = routing(project, outer)
        is_replaced = mount and mount.replaces and own_path(project, outer) is not None
        for route in _through(project, outer):
            found.append(Route(route.path + ("" if is_replaced else own), (), (*route.calls, call)))
    # A prefix from the environment says less than a known one, and under an `if` it is an option.
    known = [each for each in found if UNKNOWN not in each.path]
    usual = [each for each in found if not _is_optional(project, each.calls[:-1])]
    return known or usual or [Route(own, (), (call,))]


def _is_optional(project: Project, calls: tuple[Call, ...]) -> bool:
    unknown = (each for each in calls if UNKNOWN in (own_path(project, each) or ""))
    return any(isinstance(outer, If) for call in unknown for outer in call.ancestors())


def _holders(project: Project, node: Node, call: Call) -> list[Call]:
    """The apps or routers that `node` is, or is a method of."""
    given = (each for each in evaluate(project, node) if isinstance(each, Given))
    passed = (value for each in given for value in from_callers(project, each, call))
    handed_in = [each.origins[0] for each in passed if isinstance(each, Library) and each.origins]
    return list(dict.fromkeys(makers_of(project, node) + handed_in))


def _routes(project: Project, call: Call, view: Scope) -> bool:
    values = (value for node in _named(project, call) for value in evaluate(project, node))
    return any(
        isinstance(each, Function | Class | Instance) and each.scope is view for each in values
    )


def _target(project: Project, call: Call) -> Node | None:
    spec = routing(project, call)
    return (written(call, spec.target) or call.keyword("app")) if spec and spec.target else None


def _named(project: Project, call: Call) -> Iterator[Node]:
    """The names in what a call routes, which may be wrapped: `cached(Search.as_view())`."""
    target = _target(project, call)
    return filter(last_word, origins(target) if target else ())


# The index below holds keys and no offsets, so that most edits leave its answers as they were.


def _key(call: Call) -> str:
    whole = call.parent if isinstance(call.parent, Assign) else call
    return f"{call.scope.module.path} {call.scope.qualname} {whole.text}"


def _placing(project: Project, key: str) -> list[Call]:
    """The calls that route a view of this name, or mount the router, route or file of this key."""
    return [
        _calls_in(project, project.open(path))[call]
        for path, call in entry_of(project, _index, key)
    ]


@concluded
def _index(project: Project) -> dict[str, list[tuple[str, str]]]:
    paths = set()
    for name, spec in project.catalog.routes.names.items():
        if spec.target and spec.kind != "router":
            library, *_, word = name.split(".")
            paths.update(project.mentioning(*[library][: library != "?"], word))
    found: dict[str, list[tuple[str, str]]] = {}
    placed = {path: _placed_in(project, path) for path in project.nearest_first(paths)}
    for path in sorted(paths):
        for target, call in placed[path]:
            found.setdefault(target, []).append((path, call))
    return found


@concluded
def _placed_in(project: Project, path: str) -> list[tuple[str, str]]:
    module, found = project.module(path), []
    if module is None or is_offline_file(project, module):
        return []
    for key, call in _calls_in(project, module).items():
        spec, target = routing(project, call), _target(project, call)
        assert spec and target
        # Django's `path` takes a view, an `include`, or an API's own routes.
        is_nested = isinstance(target, Call) and routing(project, target)
        if spec.kind == "mount" or is_nested or last_word(target) == "urls":
            targets = _mounted(project, target)
        else:
            targets = [module.unaliased(last_word(each)) for each in _named(project, call)]
        found += [(each, key) for each in dict.fromkeys(targets)]
    return found


@cached
def _calls_in(project: Project, module: Module) -> dict[str, Call]:
    routes = project.catalog.routes.names.items()
    words = {
        name.rpartition(".")[2] for name, spec in routes if spec.target and spec.kind != "router"
    }
    calls = sorted(calls_spelled(project, module, words), key=lambda call: call.start)
    return {_key(call): call for call in calls if _target(project, call)}


@remembered()
def _mounted(project: Project, node: Node) -> list[str]:
    """The keys of the routers, routes and files that an expression stands for."""
    found = [*map(_key, makers_of(project, node))]
    parts: list[Node] = [*operands(node, "list", "tuple", "star", "+")]
    parts += [
        each.value
        for each in definitions(project, node)
        if each.kind in ("update", "element") and each.value
    ]
    values = [*evaluate(project, node)]
    if isinstance(node, Const) and isinstance(node.value, str):
        values = [import_module(project, node.scope.module, node.value)]
    for value in values:
        if isinstance(value, Package) and (module := module_of(project, value)):
            found.append(module.path)
        elif isinstance(value, Written) and value.node is not node:
            parts.append(value.node)
        elif isinstance(value, Given) and not value.suffix:
            parts += given_for(project, value.param)
    return found + [key for part in parts for key in _mounted(project, part)]
