"""Which functions answer requests."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from deadline_lint.program.callees import functions
from deadline_lint.program.callers import Candidate, candidates
from deadline_lint.program.constants import strings
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import (
    decorated_with,
    evaluate,
    instances,
    library_bases,
    lineage,
    subclasses,
    values_of,
)
from deadline_lint.program.roles import decorators_that_may_be, names_of, qualified_name
from deadline_lint.program.values import Instance, Library
from deadline_lint.semantics.entry_points.operations import operations_named
from deadline_lint.semantics.entry_points.registered_names import (
    registered_heirs,
    registering_files,
)
from deadline_lint.semantics.entry_points.registrations import (
    is_returned,
    kind_of,
    may_be_registered,
    of_family,
    registrations,
    routed_by_helper,
    routes_a_view,
    starts_with_path,
)
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.settings.catalog import Table, names
from deadline_lint.settings.pack_schema import HandlerKind
from deadline_lint.source.names import FileNames
from deadline_lint.source.outline import logical_line_end
from deadline_lint.source.search import occurrences
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Attr, Call, Node, Op, last_word
from deadline_lint.syntax.scopes import Scope

HTTP_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")
_IMPLIED_METHODS = {
    "create": "POST",
    "perform_create": "POST",
    "form_valid": "POST",
    "partial_update": "PATCH",
}
_PATH_DECORATOR = re.compile(r"""@[\w.]+\(\s*(?:\w+\s*=\s*)?[rf]?["']/""")
_TABLE_OF_NAMES = re.compile(r"\n\w+(?:: [^=\n]+)? = [\[{]")
_ITEM = re.compile(r"(?<![\w.'\"])(\w+)\s*[,)\]}]")


class RequestHandler(Struct, frozen=True):
    function: Scope
    framework: str
    # The HTTP methods that it answers, where they are known.
    methods: tuple[str, ...] = ()
    route: str = ""
    # The decorator or call that declares it.
    declaration: Node | None = None
    # It runs beside an endpoint's own function, whatever its declaration says.
    is_hook: bool = False
    # A method of a view class that the project's own machinery runs.
    is_of_own_view: bool = False

    @property
    def name(self) -> str:
        """`POST /checkout`, or else the function's own name."""
        return (
            " ".join([",".join(self.methods), self.route]).strip()
            if self.route
            else self.function.qualname
        )


@remembered(None)
def handler_of(project: Project, function: Scope) -> RequestHandler | None:
    if (
        function.kind != "function"
        or not function.name
        or is_offline_file(project, function.module)
    ):
        return None
    for way in (
        _decorated,
        view_method,
        chained_middleware,
        _configured,
        _registered,
        _made_by_factory,
        _of_registered_class,
        _specified,
        _takes_request,
    ):
        if found := way(project, function):
            return found
    return None


def handlers_in(project: Project, module: Module) -> list[RequestHandler]:
    """A file's handlers, in order."""
    offsets = [] if is_offline_file(project, module) else sorted(_signs(project, module))
    signed = dict.fromkeys(map(module.scope.scope_at, offsets))
    inner = (
        each for scope in signed if _may_hold_handlers(project, scope) for each in scope.nested
    )
    scopes = sorted({*signed, *inner}, key=lambda each: each.start)
    return [found for each in scopes if (found := handler_of(project, each))]


def _may_hold_handlers(project: Project, scope: Scope) -> bool:
    if scope.kind == "class":
        return may_be_registered(project, scope) or _seems_a_servicer(project, scope)
    return bool(scope.name and registering_files(project, scope.name) and scope.find("def "))


def _seems_a_servicer(project: Project, cls: Scope) -> bool:
    return cls.header_holds(*_servicer_endings(project))


@cached
def _servicer_endings(project: Project) -> list[str]:
    kinds = (kind for kind in _kinds_in_use(project) if "*" in kind.methods)
    return [base.rpartition("*")[2] for kind in kinds for base in kind.bases]


def _signs(project: Project, module: Module) -> Iterator[int]:
    """The names that can make a function a handler: its own, a decorator's or a request's."""
    # The bare text will do, which spares masking most files: a false sign costs only a look.
    catalog, index = project.catalog, FileNames(module.text)
    is_any = bool(project.settings(module).handlers) or not project.sliced
    for name, at in index.functions():
        if is_any or _is_handlers_name(project, name):
            yield at
    for name, at in index.classes():
        is_servicer = any(
            module.text.find(e, at, at + 200) >= 0 for e in _servicer_endings(project)
        )
        if is_servicer or registering_files(project, name) or registered_heirs(project, name):
            yield at
    for word, at in index.decorators(0, len(module.text)):
        if index.aliases.get(word, word) in catalog.spellings(catalog.handler_decorators):
            yield at
    yield from (each.end() for each in _PATH_DECORATOR.finditer(module.text))
    yield from (each.body_start - 1 for each in _listed_beside_a_view(project, module))
    for word in project.words_in(module, _request_words(project)):
        is_global = word.islower() and word in catalog.handler_requests.words
        for name in (word, *(alias for alias, each in index.aliases.items() if each == word)):
            if not word.islower() or (is_global and name in index.imported):
                yield from occurrences(module.text, name)
            elif not is_global:
                yield from index.parameters(name)


@cached
def _is_handlers_name(project: Project, name: str) -> bool:
    is_method = name in view_methods(project) or name == "__call__" or name[0].isupper()
    return is_method or bool(
        _verb_in(name) or registering_files(project, name) or operations_named(project, name)
    )


def _verb_in(name: str) -> str:
    """As in `get` and `on_GET`, but not in `try_get`."""
    word = name.rpartition("_")[2] if "_" in name else name.upper()
    return word if word in HTTP_METHODS else ""


@cached
def _request_words(project: Project) -> frozenset[str]:
    """Types and globals of requests, and the parameters that mark a handler or a middleware."""
    catalog = project.catalog
    signatures = (word for kind in catalog.handler_kinds for word in kind.signature[:1])
    onward = filter(None, (kind.next_parameter for kind in catalog.handler_kinds))
    return catalog.spellings(catalog.handler_requests).union(signatures, onward)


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


def _decorated(project: Project, function: Scope) -> RequestHandler | None:
    found = []
    table, text = project.catalog.handler_decorators, function.module.text
    has_path = _PATH_DECORATOR.search(text, function.start, function.body_start)
    decorators = decorators_that_may_be(project, function, table)
    for decorator in function.decorators if has_path else decorators:
        func = decorator.func if isinstance(decorator, Call) else decorator
        kind = kind_of(project, func, table)
        if kind or (kind := _routes_on_own_app(project, decorator)):
            found.append(_declared_by(project, function, kind, decorator))
    return max(found, key=lambda each: len(each.methods), default=None)


def _routes_on_own_app(project: Project, decorator: Node) -> HandlerKind | None:
    """`@app.get("/path")`, where no pack knows `app`; or the project's own way to add a route."""
    if not isinstance(decorator, Call):
        return None
    has_path, is_usual = starts_with_path(decorator), decorator.name in _routing_words(project)
    if (has_path or is_usual) and (kind := routed_by_helper(project, decorator)):
        return kind
    libraries = project.catalog.libraries
    is_known = any(
        isinstance(each, Library) and each.name.partition(".")[0] in libraries
        for each in evaluate(project, decorator.func)
    )
    return HandlerKind(framework="") if has_path and is_usual and not is_known else None


@cached
def _routing_words(project: Project) -> frozenset[str]:
    entries = project.catalog.routes.names.items()
    return names(name for name, spec in entries if spec.kind == "declaration").words


def view_method(project: Project, function: Scope) -> RequestHandler | None:
    owner, name = function.owner, function.name
    if owner is None or name.startswith("_"):
        return None
    # Any method of an RPC servicer is a handler, and bears the name of its RPC.
    may_be_rpc = name[0].isupper() or _seems_a_servicer(project, owner)
    if not (may_be_rpc or name in view_methods(project)):
        return None
    kinds = view_kinds(project, owner)
    if not kinds and name in view_methods(project):  # a mixin, which views inherit from
        kinds = [
            kind
            for view in subclasses(project, owner, owner.name)
            for kind in view_kinds(project, view)
        ]
    for kind in (*kinds, *_plain_class_kinds(project)):
        takes_enough = (
            name in _methods(project, kind) and len(function.params) > kind.method_parameters
        )
        if takes_enough and ("*" not in kind.methods or _is_rpc(function, kind)):
            verb = _IMPLIED_METHODS.get(name) or name.upper().rpartition("_")[2]
            is_http = verb in HTTP_METHODS and (
                name.upper() in (verb, f"DO_{verb}", f"ON_{verb}") or name in _IMPLIED_METHODS
            )
            return RequestHandler(function, kind.framework, (verb,) if is_http else ())
    return None


@cached
def _kinds_in_use(project: Project) -> list[HandlerKind]:
    return [
        kind
        for pack in project.catalog.packs
        if pack.handler and (not pack.modules or any(map(project.mentioning, pack.modules)))
        for kind in pack.handler
    ]


@cached
def _plain_class_kinds(project: Project) -> list[HandlerKind]:
    return [kind for kind in _kinds_in_use(project) if kind.methods and not kind.bases]


@cached
def _methods(project: Project, kind: HandlerKind) -> Table[bool]:
    return names(kind.methods)


@cached
def view_methods(project: Project) -> Table[bool]:
    return names(name for kind in _kinds_in_use(project) for name in kind.methods if name != "*")


@remembered()
def view_kinds(project: Project, cls: Scope) -> list[HandlerKind]:
    return [
        kind
        for base in library_bases(project, cls)
        if (kind := project.catalog.handler_bases.get(base))
    ]


def chained_middleware(project: Project, function: Scope) -> RequestHandler | None:
    """A class's `__call__`, or the function that a factory makes, which passes the request on."""
    factory = function.parent if function.parent and function.parent.kind == "function" else None
    for kind in project.catalog.handler_kinds:
        if function.name == "__call__" and function.owner and kind.next_handler:
            if function.find(f"self.{kind.next_handler}("):
                return RequestHandler(function, kind.framework)
        if factory and kind.next_parameter and function.find(f"{kind.next_parameter}("):
            if [param.name for param in factory.params[:1]] == [kind.next_parameter]:
                return RequestHandler(function, kind.framework)
    return None


def _configured(project: Project, function: Scope) -> RequestHandler | None:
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


def _registered(project: Project, function: Scope) -> RequestHandler | None:
    for each in registrations(project, function, False):
        return _declared_by(project, function, each.kind, each.call)
    return None


def _made_by_factory(project: Project, function: Scope) -> RequestHandler | None:
    """What a factory returns, as in `Depends(require("admin"))`. Around a view it is a hook."""
    factory = function.parent
    if not factory or not is_returned(function):
        return None
    for each in registrations(project, factory, True):
        given = each.node.positional if isinstance(each.node, Call) else []
        wraps = any(isinstance(arg, Call) or functions(project, arg) for arg in given)
        return replace(_declared_by(project, function, each.kind, each.call), is_hook=wraps)
    return None


def _of_registered_class(project: Project, function: Scope) -> RequestHandler | None:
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
                _is_rpc(function, kind)
                if "*" in kind.registered_methods
                else not (is_object and name == "__init__")
            ):
                return _declared_by(project, function, kind, call)
        elif routes_a_view(project, each) and _is_way_in(project, function, owner):
            return replace(_declared_by(project, function, kind, call), is_of_own_view=True)
    return None


def _is_rpc(function: Scope, kind: HandlerKind) -> bool:
    """Unless it is a helper that the servicer's other methods call."""
    name, owner = function.name, function.owner
    is_helper = not name[0].isupper() and owner and owner.find(f"self.{name}(")
    return not (name[0] == "_" or is_helper) and len(function.params) > kind.method_parameters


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


def _specified(project: Project, function: Scope) -> RequestHandler | None:
    for name, framework in operations_named(project, function.name):
        if f".{qualified_name(project, function)}".endswith(f".{name}"):
            return RequestHandler(function, framework)
    return None


def _takes_request(project: Project, function: Scope) -> RequestHandler | None:
    """A function that gets or reads the request, and that only a framework can be calling."""
    listed = _listed_beside_a_view(project, function.module).get(function)
    kind = _request_kind(project, function) or listed
    if kind is None or function.name.startswith("__"):
        return None
    if function.owner and (verb := _verb_in(function.name)) and function.header_holds("Request"):
        return RequestHandler(function, kind.framework, (verb,))
    for each in candidates(project, function).found:
        if not is_offline_file(project, each.caller.module) and _is_run(each):
            return None
    return RequestHandler(function, kind.framework)


@cached
def _listed_beside_a_view(project: Project, module: Module) -> dict[Scope, HandlerKind]:
    """The functions of each table, at module level, that holds one which reads the request."""
    found: dict[Scope, HandlerKind] = {}
    is_global = (
        word.islower() for word in project.words_in(module, project.catalog.handler_requests.words)
    )
    if not any(is_global) or not _TABLE_OF_NAMES.search(module.text):
        return found
    own = {each.name: each for each in module.scope.nested if each.kind == "function"}
    for table in _TABLE_OF_NAMES.finditer(module.code):
        end = logical_line_end(module.code, table.start() + 1, len(module.code))
        listed = [
            own[each] for each in _ITEM.findall(module.code, table.start(), end) if each in own
        ]
        if kind := next(filter(None, (_request_kind(project, each) for each in listed)), None):
            found |= dict.fromkeys(listed, kind)
    return found


def _is_run(candidate: Candidate) -> bool:
    """Called, or passed as an argument by a function with no route beside it."""
    if candidate.mention.is_called or candidate.table or candidate.caller.kind != "function":
        return candidate.mention.is_called
    node = candidate.mention.parse()
    around = [each for each in node.ancestors() if isinstance(each, Call | Op)] if node else []
    return node is not None and not any(
        "route" in last_word(each).lower() or str(getattr(each, "value", "")).startswith("/")
        for outer in around[-1:]
        for each in outer.walk()
    )


def _request_kind(project: Project, function: Scope) -> HandlerKind | None:
    catalog = project.catalog
    is_hinted = function.header_holds("Request", "event")
    params = function.params[bool(function.owner) :] if is_hinted else []
    if params and params[0].annotation and "equest" in params[0].annotation.text:
        for value in instances(project, params[0].annotation):
            types = [value.name.removesuffix("()")] if isinstance(value, Library) else []
            types += library_bases(project, value.scope) if isinstance(value, Instance) else []
            if kind := next(filter(None, map(catalog.handler_requests.get, types)), None):
                return kind
    if function.parent and function.parent.kind == "module":
        spelled = tuple(param.name.lstrip("_") for param in params)
        for kind in catalog.handler_kinds:
            if kind.signature and spelled == kind.signature:
                return kind
    for word, name in function.module.names.imported.items():
        if (
            name.islower()
            and name in catalog.handler_requests.words
            and function.find(f"{word}.")
            and (kind := _request_global(project, function.module, word))
        ):
            return kind if not function.bindings(word) else None
    return None


@remembered(None)
def _request_global(project: Project, module: Module, word: str) -> HandlerKind | None:
    for binding in module.scope.bindings(word):
        for value in values_of(project, binding):
            if isinstance(value, Library) and value.name in project.catalog.handler_requests:
                return project.catalog.handler_requests.get(value.name)
    return None
