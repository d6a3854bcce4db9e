"""Which functions answer requests."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from msgspec import Struct

from deadline_lint.program.callers import Mention, confirm, mentions
from deadline_lint.program.constants import strings
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import (
    evaluate,
    instances,
    library_bases,
    lineage,
    subclasses,
    values_of,
)
from deadline_lint.program.roles import entry_for, names_of, qualified_name
from deadline_lint.program.values import Function, Library
from deadline_lint.semantics.entry_points.offline import is_offline_file
from deadline_lint.semantics.suspects import decorators_that_may_be
from deadline_lint.settings.catalog import Table, names
from deadline_lint.settings.pack_schema import HandlerKind
from deadline_lint.source.search import any_word, call_end, occurrences
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.flow import passed_to
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Attr, Call, Const, Node, last_word
from deadline_lint.syntax.scopes import Scope

HTTP_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")
_REQUEST_PARAMETER = re.compile(r"Request\b|\(\s*_?event\b")
_IMPLIED_METHODS = {
    "create": "POST",
    "perform_create": "POST",
    "form_valid": "POST",
    "partial_update": "PATCH",
}
# Any method of an RPC servicer is a handler, and it takes a request and a context.
_TAKES_CONTEXT = re.compile(r"def [A-Z]|\(\s*self,\s*_?request\w*[^,]*,\s*_?(?:context|ctx)\b")
_APPLIED = re.compile(r"\)(?=\([\w.]+\))")
_UNCALLED = re.compile(r"\b(\w+)\s*[,)]")


class RequestHandler(Struct, frozen=True):
    function: Scope
    framework: str
    # The HTTP methods that it answers, where they are known.
    methods: tuple[str, ...] = ()
    route: str = ""
    # The decorator or call that declares it.
    declaration: Node | None = None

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
    for way in (_decorated, _view_method, _middleware, _configured, _registered, _takes_request):
        if found := way(project, function):
            return found
    return None


def handlers_in(project: Project, module: Module) -> list[RequestHandler]:
    """A file's handlers."""
    if project.sliced and not _may_have_handlers(project, module):
        return []
    return [
        found
        for function in _functions(project, module.scope)
        if (found := handler_of(project, function))
    ]


def _functions(project: Project, scope: Scope) -> Iterator[Scope]:
    if scope.kind == "function":
        yield scope
    if scope.kind != "function" or may_nest_handlers(project, scope):
        for inner in scope.nested:
            yield from _functions(project, inner)


@cached
def may_nest_handlers(project: Project, function: Scope) -> bool:
    """Whether the text of a function, such as an app factory, seems to define handlers."""
    code, start = function.module.code, function.start + len(function.header_code)
    if code.find("def ", start, function.end) < 0:
        return False
    nested = re.findall(r"def (\w+)", code[start : function.end])
    return bool(
        project.settings(function.module).handlers
        or any(hint.search(code, start, function.end) for hint in _hints(project))
        or _registered_words(project).keys() & nested
    )


def _may_have_handlers(project: Project, module: Module) -> bool:
    return bool(project.settings(module).handlers) or any(
        hint.search(module.text) for hint in _hints(project)
    )


@cached
def _hints(project: Project) -> list[re.Pattern[str]]:
    """A route decorator, a view's method, or a request or context parameter.

    Patterns that start with plain text are searched for several times faster than their union.
    """
    catalog = project.catalog
    methods = "|".join(sorted(_view_method_names(project)))
    return [
        re.compile(rf"@[\w.]*{any_word(catalog.handler_decorators.words)}"),
        re.compile(rf"def (?:(?:{methods})\(|\w++\(\s*+(?:self,\s*+)?(?:_?request|req|event)\b)"),
        re.compile("Servicer"),
    ]


def _declared_by(
    project: Project, function: Scope, kind: HandlerKind, node: Node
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
    return RequestHandler(function, kind.framework, tuple(methods), route, node)


def _decorated(project: Project, function: Scope) -> RequestHandler | None:
    found = []
    for decorator in decorators_that_may_be(project, function, project.catalog.handler_decorators):
        func = decorator.func if isinstance(decorator, Call) else decorator
        kind = entry_for(project, func, project.catalog.handler_decorators)
        if kind or (kind := _routes_on_unknown_app(project, decorator)):
            found.append(_declared_by(project, function, kind, decorator))
    return max(found, key=lambda each: len(each.methods), default=None)


def _routes_on_unknown_app(project: Project, decorator: Node) -> HandlerKind | None:
    """`@app.get("/path")`, where `app` is handed in or comes from outside the project."""
    if not (isinstance(decorator, Call) and isinstance(decorator.func, Attr) and decorator.args):
        return None
    route = decorator.args[0].value
    if (
        decorator.name.upper() not in (*HTTP_METHODS, "ROUTE")
        or not isinstance(route, Const)
        or not str(route.value).startswith("/")
    ):
        return None
    known = [
        v
        for v in evaluate(project, decorator.func)
        if isinstance(v, Function)
        or (isinstance(v, Library) and v.name.partition(".")[0] in project.catalog.libraries)
    ]
    return None if known else HandlerKind(framework="")


def _view_method(project: Project, function: Scope) -> RequestHandler | None:
    owner, name = function.owner, function.name
    if owner is None or name.startswith("_"):
        return None
    is_hinted = name in _view_method_names(project) or (_TAKES_CONTEXT.search(function.header_code))
    if project.sliced and not is_hinted:
        return None
    kinds = _view_kinds(project, owner)
    if not kinds and name in _view_method_names(project):  # a mixin, which views inherit from
        kinds = [
            kind
            for view in subclasses(project, owner, owner.name)
            for kind in _view_kinds(project, view)
        ]
    for kind in (*kinds, *_plain_class_kinds(project)):
        if name in _methods(project, kind) and len(function.params) > kind.method_parameters:
            verb = _IMPLIED_METHODS.get(name) or name.upper().rpartition("_")[2]
            is_http = verb in HTTP_METHODS and (
                name.upper() in (verb, f"DO_{verb}", f"ON_{verb}") or name in _IMPLIED_METHODS
            )
            return RequestHandler(function, kind.framework, (verb,) if is_http else ())
    return None


@cached
def _plain_class_kinds(project: Project) -> list[HandlerKind]:
    return [
        kind
        for pack in project.catalog.packs
        for kind in pack.handler
        if kind.methods and not kind.bases and any(map(project.mentioning, pack.modules))
    ]


@cached
def _methods(project: Project, kind: HandlerKind) -> Table[bool]:
    return names(kind.methods)


@cached
def _view_method_names(project: Project) -> frozenset[str]:
    return names(name for kind in project.catalog.handler_kinds for name in kind.methods).words


@remembered()
def _view_kinds(project: Project, cls: Scope) -> list[HandlerKind]:
    return [
        kind
        for base in library_bases(project, cls)
        if (kind := project.catalog.handler_bases.get(base))
    ]


def _middleware(project: Project, function: Scope) -> RequestHandler | None:
    if function.name == "__call__" and function.owner:
        for kind in project.catalog.handler_kinds:
            if kind.next_handler and f"self.{kind.next_handler}(" in function.code:
                return RequestHandler(function, kind.framework)
    return None


def _configured(project: Project, function: Scope) -> RequestHandler | None:
    if not (patterns := project.settings(function.module).handlers):
        return None
    known = [qualified_name(project, function)]
    for decorator in function.node.decorators:
        known += names_of(project, decorator.func if isinstance(decorator, Call) else decorator)
    if function.owner and not function.name.startswith("_"):
        known += [qualified_name(project, each) for each in lineage(project, function.owner)]
        known += library_bases(project, function.owner)
    matches = any(fnmatchcase(name, pattern) for name in known for pattern in patterns)
    return RequestHandler(function, "") if matches else None


def _registered(project: Project, function: Scope) -> RequestHandler | None:
    places = _registered_words(project).get(function.name, set())
    if project.sliced and not places:
        return None
    for mention in mentions(project, function):
        if project.sliced and (mention.outer.module, mention.offset) not in places:
            continue
        use = None if mention.is_followed_by("(", ".") else confirm(project, function, mention)
        taker = passed_to(use.node) if use else None
        if taker is None:
            continue
        catalog = project.catalog
        for call in filter(None, (taker, passed_to(taker))):  # it may be wrapped on the way
            if kind := entry_for(project, call.func, catalog.handler_registrations):
                return _declared_by(project, function, kind, call)
        decorator = taker.func  # as in `app.get("/")(function)`
        if isinstance(decorator, Call) and (
            kind := entry_for(project, decorator.func, catalog.handler_decorators)
        ):
            return _declared_by(project, function, kind, decorator)
    return None


@cached
def _registered_words(project: Project) -> dict[str, set[tuple[Module, int]]]:
    """Where each word stands, uncalled, in what looks like a call that registers a handler."""
    catalog = project.catalog
    found: dict[str, set[tuple[Module, int]]] = {}
    for kind in catalog.handler_kinds:
        table = names(kind.registrations)
        roots = sorted({name.partition(".")[0] for name in (*table.names, *kind.decorators)})
        # A registration as usual as `get` counts only with its module's name before it.
        usual = {
            ".".join(name.split(".")[-2:])
            for name in table.names
            if name.rpartition(".")[2].upper() in HTTP_METHODS
        }
        telling = {word for word in table.words if word.upper() not in HTTP_METHODS}
        paths = {
            path
            for root in filter(str.isidentifier, roots)
            if project.mentioning(root)
            for word in (*usual, *telling, "route")
            for path in project.mentioning(root, word)
        }
        for module in project.modules(sorted(paths)):
            for opening in _registrations(module, usual, telling):
                for word in _UNCALLED.finditer(
                    module.text, opening, call_end(module.text, opening)
                ):
                    for name in {word[1], module.unaliased(word[1])}:
                        found.setdefault(name, set()).add((module, word.start()))
    return found


def _registrations(module: Module, usual: set[str], telling: set[str]) -> Iterator[int]:
    """Where the arguments open of each call by one of the words, or of a called decorator."""
    text = module.text
    present = [word for word in usual | telling if word in text]
    if any(f"{word} as " in text for word in present):
        present += [alias for alias, word in module.aliases.items() if word in telling]
    for word in present:
        yield from (
            offset + len(word)
            for offset in occurrences(text, word)
            if text.startswith("(", offset + len(word))
        )
    yield from (found.end() for found in _APPLIED.finditer(text))


def _takes_request(project: Project, function: Scope) -> RequestHandler | None:
    """A function that gets or reads the request, and that only a framework can be calling."""
    kind = _request_kind(project, function)
    if kind is None or function.name.startswith("__"):
        return None
    if function.owner and function.name.upper() in HTTP_METHODS:
        return RequestHandler(function, kind.framework, (function.name.upper(),))
    for mention in mentions(project, function):
        is_run = mention.is_followed_by("(") or _is_handed_on(mention)
        if is_run and not is_offline_file(project, mention.outer.module):
            return None
    return RequestHandler(function, kind.framework)


def _is_handed_on(mention: Mention) -> bool:
    """Passed as an argument by a function, with no route beside it."""
    text = mention.outer.module.text[max(0, mention.offset - 120) : mention.offset]
    return (
        mention.outer.kind == "function"
        and not mention.table
        and not re.search(r"""["']/|route|Route""", text)
    )


def _request_kind(project: Project, function: Scope) -> HandlerKind | None:
    catalog = project.catalog
    is_hinted = _REQUEST_PARAMETER.search(function.header_code)
    params = function.params[bool(function.owner) :] if is_hinted else []
    if params and params[0].annotation and "equest" in params[0].annotation.text:
        for value in instances(project, params[0].annotation):
            if isinstance(value, Library) and (
                kind := catalog.handler_requests.get(value.name.removesuffix("()"))
            ):
                return kind
    if function.parent and function.parent.kind == "module":
        spelled = tuple(param.name.lstrip("_") for param in params)
        for kind in catalog.handler_kinds:
            if kind.signature and spelled == kind.signature:
                return kind
    for word in sorted(catalog.handler_requests.words):
        if (
            word.islower()
            and f"{word}." in function.code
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
