"""Handlers that nothing is seen to declare, and that give themselves away by their request."""

import re

from deadline_lint.program.candidates import Candidate, candidates
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import (
    instances,
    library_bases,
    values_of,
)
from deadline_lint.program.store_search import imports_test_library
from deadline_lint.program.values import Instance, Library
from deadline_lint.semantics.entry_points.request_handler import RequestHandler, verb_in
from deadline_lint.semantics.entry_points.view_classes import kinds_in_use
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.settings.pack_schema import HandlerKind
from deadline_lint.source.outline import logical_line_end
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call, Op, last_word
from deadline_lint.syntax.scopes import Scope

_TABLE_OF_NAMES = re.compile(r"\n\w+(?:: [^=\n]+)? = [\[{]")
_ITEM = re.compile(r"(?<![\w.'\"])(\w+)\s*[,)\]}]")


@cached
def request_words(project: Project) -> frozenset[str]:
    """Types and globals of requests, and the parameters that mark a handler or a middleware."""
    catalog = project.catalog
    signatures = (word for kind in catalog.handler_kinds for word in kind.signature[:1])
    onward = filter(None, (kind.next_parameter for kind in catalog.handler_kinds))
    return catalog.spellings(catalog.handler_requests).union(signatures, onward)


def takes_request(project: Project, function: Scope) -> RequestHandler | None:
    """A function that gets or reads the request, and that only a framework can be calling."""
    listed = listed_beside_a_view(project, function.module).get(function)
    kind = _request_kind(project, function) or listed
    if is_guessed := kind is None:
        kind = _by_parameter_names(project, function)
    if kind is None or (function.name.startswith("__") and not is_guessed):
        return None
    if function.name == "__call__":
        return RequestHandler(function, kind.framework, is_hook=True)
    if function.owner and (verb := verb_in(function.name)) and function.header_holds("Request"):
        return RequestHandler(function, kind.framework, (verb,))
    for each in candidates(project, function).found:
        if not is_offline_file(project, each.caller.module) and _is_run(each):
            return None
    return RequestHandler(function, kind.framework, is_hook=is_guessed)


def _by_parameter_names(project: Project, function: Scope) -> HandlerKind | None:
    """With no annotation, as in `def index(self, req)`, or a WSGI application."""
    kinds = [
        kind
        for kind in kinds_in_use(project)
        if kind.first_parameters and function.header_holds(kind.first_parameters[0])
    ]
    params = function.params[bool(function.owner) :] if kinds else []
    spelled = tuple(each.name for each in params)
    for kind in (e for e in kinds if spelled[: len(e.first_parameters)] == e.first_parameters):
        if kind.first_parameters[1:]:
            return kind
        is_plain = function.name[0].islower() and params[0].annotation is None
        return kind if is_plain and _may_be_a_view(project, function) else None
    return None


def _may_be_a_view(project: Project, function: Scope) -> bool:
    """Not a closure, or a method of a client's adapter or authenticator, which get requests too."""
    frameworks = _frameworks(project)
    inherited = library_bases(project, function.owner) if function.owner else []
    is_nested = function.parent is not None and function.parent.kind == "function"
    # A test's fixture takes a `request` of another kind.
    is_test = imports_test_library(project, function.module)
    return bool(frameworks and not is_nested and not is_test) and all(
        base.partition(".")[0] in frameworks for base in inherited
    )


@cached
def _frameworks(project: Project) -> frozenset[str]:
    packs = (each for each in project.catalog.packs if any(e.requests for e in each.handler))
    return frozenset(each for pack in packs for each in pack.modules if project.mentioning(each))


@cached
def listed_beside_a_view(project: Project, module: Module) -> dict[Scope, HandlerKind]:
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
