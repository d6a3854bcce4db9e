"""Functions and classes that are given to a framework: in a call, a list or a dotted string."""

import re
from collections.abc import Iterator
from typing import TypeVar

from msgspec import Struct

from deadline_lint.program.bounds import COMMON_NAME_FILES
from deadline_lint.program.callees import functions
from deadline_lint.program.constants import strings
from deadline_lint.program.project import Project
from deadline_lint.program.references import foresee
from deadline_lint.program.resolver import evaluate, libraries, library_bases, lineage
from deadline_lint.program.roles import decorators_that_may_be, entry_for, names_of, qualified_name
from deadline_lint.program.values import Class, Function, Instance, Values
from deadline_lint.semantics.entry_points.registered_names import (
    may_add_routes,
    registered_heirs,
    registering_files,
)
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.settings.catalog import Table, names
from deadline_lint.settings.pack_schema import HandlerKind, Routing
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.arguments import written
from deadline_lint.syntax.flow import assigned_to, called_as, passed_to
from deadline_lint.syntax.mentions import Mention
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import (
    Arg,
    Attr,
    Call,
    Const,
    Loop,
    Node,
    Op,
    is_op,
    last_word,
    operands,
)
from deadline_lint.syntax.scopes import Scope

T = TypeVar("T")

_PATH = re.compile(r"""[\s(]*[rf]?["']+/""")


class Registration(Struct, frozen=True):
    kind: HandlerKind
    # The call or decorator that takes it; none where it is only listed.
    call: Node | None
    # What stands for it there.
    node: Node


def _known_as(project: Project, func: Node, table: Table[T]) -> T | None:
    """A router's method is the framework's even where the project's subclass overrides it."""
    if (found := entry_for(project, func, table)) or (word := last_word(func)) not in table.words:
        return found
    owners = (each.scope.owner for each in evaluate(project, func) if isinstance(each, Function))
    bases = (base for owner in owners if owner for base in library_bases(project, owner))
    spellings = (f"{base}().{word}" for base in bases)
    return next(filter(None, (table.get(e) or table.get(f"?.{word}") for e in spellings)), None)


def kind_of(project: Project, func: Node, table: Table[HandlerKind]) -> HandlerKind | None:
    kind, call = _known_as(project, func, table), called_as(func)
    if kind and kind.given:
        parts = (part for each in call.positional[:2] for part in each.walk()) if call else ()
        given = (e for part in parts for e in (*names_of(project, part), *strings(project, part)))
        return kind if any(map(names(kind.given).get, given)) else None
    return kind


@remembered()
def registrations(project: Project, target: Scope, called: bool) -> list[Registration]:
    """Of a function or a class; or if `called`, of what calling it gives."""
    found: list[Registration] = []
    for mention in _mentions(project, target, called):
        if (node := _reference(project, mention, target)) is None:
            continue
        call = called_as(node)
        is_made = call or any(isinstance(each, Instance) for each in evaluate(project, node))
        if bool(is_made) == called or (isinstance(node, Const) and target.kind == "function"):
            found += filter(None, (_taken(project, each) for each in _with_variables(call or node)))
    # A list's name is too little to go by for a method of an unknown object.
    return [
        each for each in found if each.call or not target.owner or functions(project, each.node)
    ]


def _with_variables(node: Node) -> Iterator[Node]:
    """The node, then the uses of a variable that it is assigned to, or that loops over it."""
    loops = (each for each in node.ancestors() if isinstance(each, Loop))
    looping = (each.target for each in loops if each.target and each.source.contains(node))
    yield node
    for target in (*assigned_to(node), *(part for each in looping for part in each.walk())):
        yield from node.scope.uses(last_word(target))


def is_returned(function: Scope) -> bool:
    """Whether it seems to be what the function around it returns. It costs no parse."""
    factory = function.parent
    if factory is None or factory.kind != "function":
        return False
    return re.search(rf"return[\s(]+{function.name}\b", factory.code) is not None


def _mentions(project: Project, target: Scope, called: bool) -> Iterator[Mention]:
    words = [target.name]
    # A global may keep a class's object, or a factory's closure.
    maker = (target if target.kind == "class" else None) if called else target.parent
    if maker and (called or is_returned(target)):
        users = project.mentioning(maker.name)
        homes = project.modules(users) if len(users) <= COMMON_NAME_FILES else [target.module]
        mentions = (each for home in homes for each in _under_any_name(home, maker.name))
        made = (each.parse() for each in mentions if each.is_called and not each.scope.name)
        calls = (called_as(node) for node in made if node)
        words += filter(None, (last_word(e) for call in calls if call for e in assigned_to(call)))
    for word in dict.fromkeys(words):
        paths = registering_files(project, word) if project.sliced else project.mentioning(word)
        for module in (
            each for each in project.modules(paths) if not is_offline_file(project, each)
        ):
            for each in _under_any_name(module, word):
                if (each.is_read or each.form == "quoted") and (called or not each.is_called):
                    yield each


def _under_any_name(module: Module, word: str) -> list[Mention]:
    return [e for name in (word, *module.names.aliases_of(word)) for e in module.mentions(name)]


def _reference(project: Project, mention: Mention, target: Scope) -> Node | None:
    def is_meant(values: Values) -> bool:
        objects = [each for each in values if isinstance(each, Function | Class | Instance)]
        is_on_unknown = bool(target.owner and mention.form == "attribute" and not objects)
        return is_on_unknown or any(each.scope is target for each in objects)

    words = mention.dotted_name()
    if mention.form == "quoted":
        path = "." + ".".join(words[0] if words else ())
        is_named = path.count(".") > 1 and f".{qualified_name(project, target)}".endswith(path)
        return mention.parse() if is_named else None
    seen = foresee(project, mention, words[0]) if words else None
    node = mention.parse() if seen is None or is_meant(seen) else None
    return node if node and is_meant(evaluate(project, node)) else None


def _taken(project: Project, node: Node) -> Registration | None:
    catalog, whole = project.catalog, node
    while isinstance(whole.parent, Op) and (
        is_op(whole.parent, "list", "tuple", "set", "dict", "pair", "+")
    ):
        whole = whole.parent
        if kind := _holder(project, *operands(whole, "pair")[:1]):
            return Registration(kind, None, node)
    targets = assigned_to(whole) if node.scope.kind != "function" else []
    if kind := _holder(project, whole.parent, *targets):
        return Registration(kind, None, node)
    if (taker := passed_to(whole)) is None:
        return None
    for call in _with_wrappers(taker):
        if kind := kind_of(project, call.func, catalog.handler_registrations):
            given = (call.keyword(keyword) for keyword in kind.keywords)
            if not kind.keywords or any(each and each.contains(node) for each in given):
                return Registration(kind, call, node)
    decorator = taker.func  # as in `app.get("/")(function)`
    if isinstance(decorator, Call) and (kind := kind_of_decorator(project, decorator)):
        return Registration(kind, decorator, node)
    kind = _routed_by_helper(project, taker.func) if _starts_with_path(taker) else None
    return Registration(kind, taker, node) if kind else None


def _with_wrappers(call: Call | None) -> Iterator[Call]:
    """As in `path("/", csrf_exempt(login_required(view)))`."""
    while call:
        yield call
        call = passed_to(call)


def kind_of_decorator(project: Project, decorator: Node) -> HandlerKind | None:
    """A framework's; the project's own around one; or a route's on an app that no pack knows."""
    func = decorator.func if isinstance(decorator, Call) else decorator
    if kind := kind_of(project, func, project.catalog.handler_decorators):
        return kind
    word = func.scope.module.unaliased(last_word(func))
    has_path = isinstance(decorator, Call) and _starts_with_path(decorator)
    is_usual = isinstance(decorator, Call) and word in _routing_words(project)
    if not (has_path or is_usual or may_add_routes(project, word)):
        return None
    if kind := _routed_by_helper(project, func):
        return kind
    is_known = any(project.catalog.knows(each.name) for each in libraries(project, func))
    is_on_app = has_path or (isinstance(func, Attr) and not functions(project, func))
    return HandlerKind(framework="") if is_usual and is_on_app and not is_known else None


@cached
def _routing_words(project: Project) -> frozenset[str]:
    entries = project.catalog.routes.names.items()
    return names(name for name, spec in entries if spec.kind == "declaration").words


def _starts_with_path(call: Call) -> bool:
    return bool(call.args) and _PATH.match(call.args[0].value.text) is not None


def _routed_by_helper(project: Project, func: Node) -> HandlerKind | None:
    """Whether it is one of the project's own functions, which adds a route."""
    catalog = project.catalog
    scopes = (each for helper in functions(project, func) for each in helper.scope.family())
    inner = (each for scope in scopes for each in scope.calls if routing(project, each))
    tables = (catalog.handler_registrations, catalog.handler_decorators)
    found = (kind_of(project, each.func, table) for each in inner for table in tables)
    return next(filter(None, found), None)


def _holder(project: Project, *nodes: Node | None) -> HandlerKind | None:
    """By a variable's name, an argument's keyword or a key."""
    for node in nodes:
        word = node.keyword if isinstance(node, Arg) else last_word(node)
        kind = project.catalog.handler_holders.get(
            str(node.value) if isinstance(node, Const) else word or ""
        )
        if kind and node and node.scope.module.path in project.mentioning(kind.framework):
            return kind
    return None


def may_be_registered(project: Project, cls: Scope) -> bool:
    """Whether it seems to be, itself or through a subclass. It costs no parse."""
    spellings = project.catalog.spellings(project.catalog.handler_decorators)
    return bool(
        registering_files(project, cls.name)
        or registered_heirs(project, cls.name)
        or not spellings.isdisjoint(map(cls.module.unaliased, cls.decorator_words))
    )


@remembered()
def of_class(project: Project, cls: Scope) -> list[Registration]:
    """Those of the class and its objects, its own decorators included."""
    table, found = project.catalog.handler_decorators, []
    for each in decorators_that_may_be(project, cls, table):
        if kind := kind_of(project, getattr(each, "func", each), table):
            found.append(Registration(kind, each, each))
    return [*found, *registrations(project, cls, False), *registrations(project, cls, True)]


@remembered()
def of_family(project: Project, cls: Scope) -> list[Registration]:
    """The class's own, or else those of the first subclass that has any."""
    if found := of_class(project, cls):
        return found
    for name in registered_heirs(project, cls.name):
        for module in project.modules(project.mentioning(f"def {name}")):
            heirs = (each.scope for each in module.mentions(name) if each.form == "definition")
            for heir in (each for each in heirs if each.kind == "class"):
                if cls in lineage(project, heir) and (found := of_class(project, heir)):
                    return found
    return []


def routes_a_view(project: Project, registration: Registration) -> bool:
    """Whether it stands where a route takes its view, and not, say, its schema."""
    call = registration.call
    spec = routing(project, call) if isinstance(call, Call) else None
    target = written(call, spec.target) if isinstance(call, Call) and spec else None
    return bool(target and target.contains(registration.node))


def routing(project: Project, call: Call) -> Routing | None:
    table = project.catalog.routes
    classes = (each.scope for each in evaluate(project, call.func) if isinstance(each, Class))
    inherited = (table.get(base) for cls in classes for base in library_bases(project, cls))
    return _known_as(project, call.func, table) or next(filter(None, inherited), None)
