"""Calls to the project's own wrappers on an object of unknown class, which only a name tells."""

from collections.abc import Iterator

from msgspec.structs import replace

from deadline_lint.program.bounds import SHARED_NAME_FILES
from deadline_lint.program.callers import confirm
from deadline_lint.program.candidates import candidates
from deadline_lint.program.name_matches import is_trusted
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import attribute, evaluate
from deadline_lint.program.values import Function, Given, Instance, Written
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.semantics.timeouts.direct_calls import OutboundCall
from deadline_lint.semantics.timeouts.outbound_calls import (
    outbound,
    run_by_pool,
    through_wrapper,
    wrapper_calls,
)
from deadline_lint.storage.memo import remembered
from deadline_lint.storage.tables import entry_of
from deadline_lint.syntax.nodes import Attr, Call, Node, is_on_self
from deadline_lint.syntax.scopes import Scope


def known_or_guessed(project: Project, nodes: list[Node]) -> Iterator[OutboundCall]:
    for call in (each for each in nodes if isinstance(each, Call)):
        if (
            found := outbound(project, call)
            or run_by_pool(project, call)
            or _guessed(project, call)
        ):
            yield found


def _guessed(project: Project, call: Call) -> OutboundCall | None:
    func = call.func
    if not isinstance(func, Attr) or (
        project.sliced and func.end not in entry_of(project, wrapper_calls, call.scope.module.path)
    ):
        return None
    if not all(isinstance(each, Given) for each in evaluate(project, func)):
        return None
    for method in _only_method(project, func) or _held_methods(project, call, func):
        if found := through_wrapper(project, call, method, True):
            return replace(found, guessed=True)
    return None


def _only_method(project: Project, func: Attr) -> list[Scope]:
    """The one method of that name, if the call can hardly be to anything else."""
    methods = _defined(project, func.attr)
    for each in candidates(project, methods[0]).found if len(methods) == 1 else ():
        if each.mention.module is func.scope.module and each.mention.end == func.end:
            edge = confirm(project, methods[0], each)
            return methods if edge and is_trusted(project, edge) else []
    return []


def _held_methods(project: Project, call: Call, func: Attr) -> list[Scope]:
    """As in `site.http.get(url, timeout=5)`, where every `http` is one of the project's clients."""
    given = [each.suffix for each in evaluate(project, func.value) if isinstance(each, Given)]
    holder = func.value.attr if isinstance(func.value, Attr) else "".join(given).rpartition(".")[2]
    # A dictionary's `get` and an ORM's `delete` take no keyword.
    keywords = {arg.keyword for arg in call.args if arg.keyword}
    if not holder.isidentifier() or not keywords or is_on_self(func.value):
        return []
    found = (v for each in _held_in(project, holder) for v in attribute(project, each, func.attr))
    return [
        each.scope
        for each in found
        if isinstance(each, Function)
        and (
            keywords <= {param.name for param in each.scope.params}
            or any(param.kind == "**" for param in each.scope.params)
        )
    ]


@remembered()
def _defined(project: Project, name: str) -> list[Scope]:
    paths = project.mentioning(f"def {name}")
    modules = project.modules(paths if len(paths) <= SHARED_NAME_FILES else [])
    served = (each for each in modules if not is_offline_file(project, each))
    found = (e.scope for each in served for e in each.mentions(name) if e.form == "definition")
    return [each for each in found if each.owner]


@remembered()
def _held_in(project: Project, name: str) -> list[Instance]:
    """What the project's classes keep under the name, unless one keeps a library's object."""
    paths = project.mentioning(f".{name}")
    modules = project.modules(paths if len(paths) <= SHARED_NAME_FILES else [])
    served = (each for each in modules if not is_offline_file(project, each))
    stores = (e.scope for each in served for e in each.mentions(name) if e.may_be_stored)
    classes = dict.fromkeys(each.owner for each in (*_defined(project, name), *stores))
    values = [v for cls in classes if cls for v in attribute(project, Instance(cls), name)]
    is_own = all(isinstance(each, Instance | Given | Written) for each in values)
    return [each for each in values if isinstance(each, Instance)] if is_own else []
