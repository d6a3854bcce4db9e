"""The methods that a framework runs, of classes that inherit from its own or act as middleware."""

from deadline_lint.program.project import Project
from deadline_lint.program.resolver import library_bases, subclasses
from deadline_lint.semantics.entry_points.request_handler import HTTP_METHODS, RequestHandler
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.settings.catalog import Table, names
from deadline_lint.settings.pack_schema import HandlerKind, Pack
from deadline_lint.source.search import occurrences
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.scopes import Scope

_IMPLIED_METHODS = {
    "create": "POST",
    "perform_create": "POST",
    "form_valid": "POST",
    "partial_update": "PATCH",
}


def seems_a_servicer(project: Project, cls: Scope) -> bool:
    return cls.header_holds(*servicer_endings(project))


@cached
def servicer_endings(project: Project) -> list[str]:
    kinds = (kind for kind in kinds_in_use(project) if "*" in kind.methods)
    return [base.rpartition("*")[2] for kind in kinds for base in kind.bases]


def view_method(project: Project, function: Scope) -> RequestHandler | None:
    owner, name = function.owner, function.name
    if owner is None or name.startswith("_"):
        return None
    # Any method of an RPC servicer is a handler, and bears the name of its RPC.
    may_be_rpc = name[0].isupper() or seems_a_servicer(project, owner)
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
        if takes_enough and ("*" not in kind.methods or is_rpc(function, kind)):
            verb = _IMPLIED_METHODS.get(name) or name.upper().rpartition("_")[2]
            is_http = verb in HTTP_METHODS and (
                name.upper() in (verb, f"DO_{verb}", f"ON_{verb}") or name in _IMPLIED_METHODS
            )
            return RequestHandler(function, kind.framework, (verb,) if is_http else ())
    return None


@cached
def _frameworks_in_use(project: Project) -> list[Pack]:
    packs = (each for each in project.catalog.packs if each.handler)
    return [
        each for each in packs if not each.modules or any(map(project.mentioning, each.modules))
    ]


@cached
def kinds_in_use(project: Project) -> list[HandlerKind]:
    return [kind for pack in _frameworks_in_use(project) for kind in pack.handler]


@cached
def _plain_class_kinds(project: Project) -> list[HandlerKind]:
    return [kind for kind in kinds_in_use(project) if kind.methods and not kind.bases]


@cached
def _methods(project: Project, kind: HandlerKind) -> Table[bool]:
    return names(kind.methods)


@cached
def view_methods(project: Project) -> Table[bool]:
    return names(name for kind in kinds_in_use(project) for name in kind.methods if name != "*")


@remembered()
def view_kinds(project: Project, cls: Scope) -> list[HandlerKind]:
    return [*filter(None, map(project.catalog.handler_bases.get, framework_bases(project, cls)))]


def framework_bases(project: Project, cls: Scope) -> list[str]:
    """As `library_bases`, with a framework's class for one that another library builds on it."""
    return [
        base if project.catalog.knows(base) else _kindred(project).get(base) or base
        for base in library_bases(project, cls)
    ]


@cached
def _kindred(project: Project) -> Table[str]:
    tables = (each.views.kindred for each in _frameworks_in_use(project))
    return Table(([name], base) for table in tables for name, base in table.items())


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


def is_named_elsewhere(project: Project, maker: Scope) -> bool:
    """A class or a factory, in code or in a string. A line that is commented out does not count."""
    name, own = maker.name, maker.module
    return any(
        not module.text[module.text.rfind("\n", 0, at) + 1 : at].lstrip().startswith("#")
        for module in project.modules(project.mentioning(name))
        for at in list(occurrences(module.text, name))[module is own :]
    )


def is_left_out(project: Project, handler: RequestHandler) -> bool:
    """Middleware that the project's settings would have to list, and do not."""
    function, maker = handler.function, handler.function.parent
    if handler.declaration or maker is None or maker.kind == "module":
        return False
    is_hook = function.name in project.catalog.role("middleware")
    if not (is_hook or chained_middleware(project, function)) or is_named_elsewhere(project, maker):
        return False
    return any(
        module.scope.bindings(word) and not is_offline_file(project, module)
        for word in sorted(project.catalog.words("middleware-list"))
        for module in project.modules(project.mentioning(word))
    )


def is_rpc(function: Scope, kind: HandlerKind) -> bool:
    """Unless it is a helper that the servicer's other methods call."""
    name, owner = function.name, function.owner
    is_helper = not name[0].isupper() and owner and owner.find(f"self.{name}(")
    return not (name[0] == "_" or is_helper) and len(function.params) > kind.method_parameters
