"""Calls to a client or a wrapper on an object of unknown class, which only a name tells."""

from collections.abc import Iterator

from msgspec.structs import replace

from deadline_lint.program.callers import confirm
from deadline_lint.program.candidates import candidates
from deadline_lint.program.name_matches import BUILT_IN_METHODS, is_trusted
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import attribute, evaluate
from deadline_lint.program.values import Function, Given, Instance, Values
from deadline_lint.semantics.held_by_name import by_name, few_holding, held_in, is_unknown
from deadline_lint.semantics.timeouts.direct_calls import OutboundCall, calls_on, with_entries
from deadline_lint.semantics.timeouts.outbound_calls import (
    agreed,
    is_offered,
    outbound,
    run_by_pool,
    through_wrapper,
)
from deadline_lint.syntax.arguments import takes_keyword
from deadline_lint.syntax.flow import origins
from deadline_lint.syntax.nodes import Attr, Call, Node, last_word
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
    if not isinstance(func, Attr) or not is_offered(project, func):
        return None
    values = evaluate(project, func)
    if not is_unknown(project, values):
        return None
    is_open = all(isinstance(each, Given) for each in values)
    for method in (is_open and _only_method(project, func)) or _held_methods(project, call, func):
        if found := through_wrapper(project, call, method, True):
            return replace(found, guessed=True)
    return _on_held_client(project, call, func)


def _only_method(project: Project, func: Attr) -> list[Scope]:
    """The one method of that name, if the call can hardly be to anything else."""
    modules = few_holding(project, f"def {func.attr}")
    named = (
        e.scope for each in modules for e in each.mentions(func.attr) if e.form == "definition"
    )
    methods = [each for each in named if each.owner]
    for each in candidates(project, methods[0]).found if len(methods) == 1 else ():
        if each.mention.module is func.scope.module and each.mention.end == func.end:
            edge = confirm(project, methods[0], each)
            return methods if edge and is_trusted(project, edge) else []
    return []


def _held_methods(project: Project, call: Call, func: Attr) -> list[Scope]:
    """As in `site.http.get(url, timeout=5)`, where every `http` is one of the project's clients."""
    # A dictionary's `get` and an ORM's `delete` take no keyword.
    keywords = {arg.keyword for arg in call.args if arg.keyword}
    holders = _holders(project, func.value) if keywords else ()
    if not all(isinstance(each, Instance) for each in holders):
        return []
    return [
        method.scope
        for each in holders
        for method in attribute(project, each, func.attr)
        if isinstance(method, Function)
        and all(takes_keyword(method.scope, keyword) for keyword in keywords)
    ]


def _holders(project: Project, node: Node) -> Values:
    """Also through an attribute that keeps one of a parameter: `self.http = site.http`."""
    given = "".join(each.suffix for each in evaluate(project, node) if isinstance(each, Given))
    word = given.rpartition(".")[2]
    return by_name(project, node) or (held_in(project, word) if word.isidentifier() else ())


def _on_held_client(project: Project, call: Call, func: Attr) -> OutboundCall | None:
    """The same, where every `http` is a library's client of one kind."""
    holders = by_name(project, func.value)
    if len({getattr(each, "name", None) for each in holders}) != 1:
        return None
    is_usual = func.attr in BUILT_IN_METHODS or func.attr in project.catalog.role("usual-method")
    if is_usual and all(arg.keyword in (None, "default") for arg in call.args):
        # As in `request.session.get(key)`: the name may be a framework's too.
        names = (last_word(each).removeprefix("get_") for each in origins(func.value, 2))
        if any(name in project.catalog.role("shared-attribute") for name in names):
            return None
    methods = (v for each in holders for v in attribute(project, each, func.attr))
    found = agreed(calls_on(project, call, with_entries(methods, project.catalog.calls)))
    return found and replace(found, guessed=True)
