"""Which functions answer requests."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from msgspec import Struct

from deadline_lint.catalog import Table, names
from deadline_lint.facts.flow import passed_to
from deadline_lint.facts.module import Module
from deadline_lint.facts.nodes import Attr, Call, Const, Node, last_word
from deadline_lint.facts.scopes import Scope
from deadline_lint.model.constants import strings
from deadline_lint.model.offline import is_offline_file
from deadline_lint.pack_schema import HandlerKind
from deadline_lint.project.callers import confirm, mentions
from deadline_lint.project.memo import remembered
from deadline_lint.project.project import Project
from deadline_lint.project.resolver import (
    entry_for,
    evaluate,
    instances,
    library_bases,
    lineage,
    names_of,
    qualified_name,
    subclasses,
    values_of,
)
from deadline_lint.project.values import Function, Library
from deadline_lint.source.search import any_word

HTTP_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")
_IMPLIED_METHODS = {
    "create": "POST",
    "perform_create": "POST",
    "form_valid": "POST",
    "partial_update": "PATCH",
}
_ENCLOSING_CALL = re.compile(r"(\w+)\((?:[^()]|\([^()]*\))*$")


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
    for way in (_decorated, _view_method, _configured, _registered, _takes_request):
        if found := way(project, function):
            return found
    return None


def handlers_in(project: Project, module: Module) -> list[RequestHandler]:
    """A file's handlers. Helpers that only take the request count where a path needs them."""
    if project.sliced and not _may_have_handlers(project, module):
        return []
    return [
        found for function in _functions(module.scope) if (found := handler_of(project, function))
    ]


def _functions(scope: Scope) -> Iterator[Scope]:
    if scope.kind == "function":
        yield scope
    if scope.kind != "function" or re.search(
        r"\n\s+@[\w.]+\(.*\sdef\s", scope.code[scope.code.find("def ") :], re.DOTALL
    ):
        for inner in scope.nested:
            yield from _functions(inner)


def _may_have_handlers(project: Project, module: Module) -> bool:
    return bool(project.config.handlers) or _hint(project).search(module.text) is not None


@remembered()
def _hint(project: Project) -> re.Pattern[str]:
    """A route decorator, a view's method, or a request or context parameter."""
    catalog = project.catalog
    methods = names(name for kind in catalog.handler_kinds for name in kind.methods).words
    return re.compile(
        rf"def (?:{'|'.join(sorted(methods))})\(|@[\w.]*{any_word(catalog.handler_decorators.words)}"
        r"|def \w+\(\s*(?:self,\s*)?(?:_?request|req|event)\b|Servicer"
    )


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
    for decorator in function.node.decorators:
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
    kinds = _view_kinds(project, owner)
    if not kinds and name in _view_method_names(project):  # a mixin, which views inherit from
        kinds = [
            kind
            for view in subclasses(project, owner, owner.name)
            for kind in _view_kinds(project, view)
        ]
    for kind in kinds:
        if name in _methods(project, kind) and len(function.params) > kind.method_parameters:
            verb = _IMPLIED_METHODS.get(name) or name.upper().rpartition("_")[2]
            is_http = verb in HTTP_METHODS and (
                name.upper() in (verb, f"DO_{verb}") or name in _IMPLIED_METHODS
            )
            return RequestHandler(function, kind.framework, (verb,) if is_http else ())
    return None


@remembered()
def _methods(project: Project, kind: HandlerKind) -> Table[bool]:
    return names(kind.methods)


@remembered()
def _view_method_names(project: Project) -> frozenset[str]:
    return names(name for kind in project.catalog.handler_kinds for name in kind.methods).words


@remembered()
def _view_kinds(project: Project, cls: Scope) -> list[HandlerKind]:
    return [
        kind
        for base in library_bases(project, cls)
        if (kind := project.catalog.handler_bases.get(base))
    ]


def _configured(project: Project, function: Scope) -> RequestHandler | None:
    if not project.config.handlers:
        return None
    known = [qualified_name(project, function)]
    for decorator in function.node.decorators:
        known += names_of(project, decorator.func if isinstance(decorator, Call) else decorator)
    if function.owner and not function.name.startswith("_"):
        known += [qualified_name(project, each) for each in lineage(project, function.owner)]
        known += library_bases(project, function.owner)
    matches = any(
        fnmatchcase(name, pattern) for name in known for pattern in project.config.handlers
    )
    return RequestHandler(function, "") if matches else None


def _registered(project: Project, function: Scope) -> RequestHandler | None:
    table = project.catalog.handler_registrations
    for mention in mentions(project, function):
        code, end = mention.scope.module.code, mention.offset + len(mention.word)
        if code.startswith("(", end):
            continue
        call = _ENCLOSING_CALL.search(code, max(0, mention.offset - 300), mention.offset)
        if (
            call
            and (call[1] in table.words or code.startswith(")", end))
            and (use := confirm(project, function, mention))
        ):
            taker = passed_to(use.node)
            for candidate in (
                taker,
                taker and passed_to(taker),
            ):  # perhaps inside a decorator's call
                if candidate and (kind := entry_for(project, candidate.func, table)):
                    return _declared_by(project, function, kind, candidate)
            if (
                taker
                and isinstance(taker.func, Call)
                and (
                    kind := entry_for(project, taker.func.func, project.catalog.handler_decorators)
                )
            ):
                return _declared_by(project, function, kind, taker.func)
    return None


def _takes_request(project: Project, function: Scope) -> RequestHandler | None:
    """A function that gets or reads the request, and that only a framework can be calling."""
    kind = _request_kind(project, function)
    if kind is None:
        return None
    if function.owner and function.name.upper() in HTTP_METHODS:
        return RequestHandler(function, kind.framework, (function.name.upper(),))
    direct = (
        m
        for m in mentions(project, function)
        if m.scope.module.code.startswith("(", m.offset + len(m.word))
    )
    called = any(not is_offline_file(project, mention.scope.module) for mention in direct)
    return (
        None
        if called or function.name.startswith("__")
        else RequestHandler(function, kind.framework)
    )


def _request_kind(project: Project, function: Scope) -> HandlerKind | None:
    catalog = project.catalog
    params = function.params[bool(function.owner) :]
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
    found = (
        value for binding in module.scope.bindings(word) for value in values_of(project, binding)
    )
    return next(
        filter(
            None,
            (project.catalog.handler_requests.get(v.name) for v in found if isinstance(v, Library)),
        ),
        None,
    )
