"""Which functions answer requests."""

from collections.abc import Iterator

from deadline_lint.program.project import Project
from deadline_lint.semantics.entry_points.declared_handlers import (
    PATH_DECORATOR,
    configured,
    decorated,
    made_by_factory,
    of_registered_class,
    registered,
    specified,
)
from deadline_lint.semantics.entry_points.operations import operations_named
from deadline_lint.semantics.entry_points.registered_names import (
    may_add_routes,
    registered_heirs,
    registering_files,
)
from deadline_lint.semantics.entry_points.registrations import may_be_registered
from deadline_lint.semantics.entry_points.request_handler import RequestHandler, verb_in
from deadline_lint.semantics.entry_points.request_takers import (
    listed_beside_a_view,
    request_words,
    takes_request,
)
from deadline_lint.semantics.entry_points.view_classes import (
    chained_middleware,
    seems_a_servicer,
    servicer_endings,
    view_method,
    view_methods,
)
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.source.names import FileNames
from deadline_lint.source.search import occurrences
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.scopes import Scope


@remembered(None)
def handler_of(project: Project, function: Scope) -> RequestHandler | None:
    if (
        function.kind != "function"
        or not function.name
        or is_offline_file(project, function.module)
    ):
        return None
    for way in (
        decorated,
        view_method,
        chained_middleware,
        configured,
        registered,
        made_by_factory,
        of_registered_class,
        specified,
        takes_request,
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
        return may_be_registered(project, scope) or seems_a_servicer(project, scope)
    return bool(scope.name and registering_files(project, scope.name) and scope.find("def "))


def _signs(project: Project, module: Module) -> Iterator[int]:
    """The names that can make a function a handler: its own, a decorator's or a request's."""
    # The bare text will do, which spares masking most files: a false sign costs only a look.
    catalog, index = project.catalog, FileNames(module.text)
    is_any = bool(project.settings(module).handlers) or not project.sliced
    for name, at in index.functions():
        if is_any or _is_handlers_name(project, name):
            yield at
    for name, at in index.classes():
        is_servicer = any(module.text.find(e, at, at + 200) >= 0 for e in servicer_endings(project))
        if is_servicer or registering_files(project, name) or registered_heirs(project, name):
            yield at
    for word, at in index.decorators(0, len(module.text)):
        name = index.aliases.get(word, word)
        if name in catalog.spellings(catalog.handler_decorators) or may_add_routes(project, name):
            yield at
    yield from (each.end() for each in PATH_DECORATOR.finditer(module.text))
    yield from (each.body_start - 1 for each in listed_beside_a_view(project, module))
    for word in project.words_in(module, request_words(project)):
        is_global = word.islower() and word in catalog.handler_requests.words
        for name in (word, *index.aliases_of(word)):
            if not word.islower() or (is_global and name in index.imported):
                yield from occurrences(module.text, name)
            elif not is_global:
                yield from index.parameters(name)


@cached
def _is_handlers_name(project: Project, name: str) -> bool:
    is_method = name in view_methods(project) or name == "__call__" or name[0].isupper()
    return is_method or bool(
        verb_in(name) or registering_files(project, name) or operations_named(project, name)
    )
