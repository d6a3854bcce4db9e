"""Timeouts and retries that a call inherits from its client, or from the process."""

from collections.abc import Iterator

from deadline_lint.program.callees import functions
from deadline_lint.program.constants import is_false, number
from deadline_lint.program.project import Project
from deadline_lint.program.references import calls_spelled
from deadline_lint.program.resolver import evaluate, library_bases, lineage
from deadline_lint.program.roles import calls_role, calls_with_role, entry_for
from deadline_lint.program.values import Class, Instance, Library, Partial
from deadline_lint.semantics.timeouts.library_settings import (
    assigned_at,
    later_set_up,
    library_setting,
)
from deadline_lint.semantics.timeouts.limit import UNKNOWN, Limit, either
from deadline_lint.semantics.timeouts.timeout_values import as_called, limit_of, settled
from deadline_lint.settings.pack_schema import Argument, Outbound, RetryPolicy
from deadline_lint.source.workspace import Member
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import entries, passed
from deadline_lint.syntax.flow import assigned_to
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Attr, Call, Def, Expr, Node, dotted, last_word, operands
from deadline_lint.syntax.scopes import Scope, function_of, scope_of

_TIMEOUT = Argument(keyword="timeout")


def client_limit(project: Project, call: Call, target: Library, spec: Outbound) -> Limit | None:
    """The limit that the client puts on every call, or `None` if it leaves that to the library."""
    if installed := _installed(project, target, spec):
        return _as_seen(project, installed, call, target)
    if assigned := _assigned(target, spec.timeout_attribute):
        return _as_seen(project, either(limit_of(project, each) for each in assigned), call, target)
    for maker in (*later_set_up(project, target, spec.set_up_by), *_makers(project, target)):
        for argument in spec.client_timeout:
            given = passed(maker, argument)
            limit = either(limit_of(project, each) for each in given.values)
            if given.values:
                limit = _as_seen(project, limit, call, target)
                written_none = limit.kind == "unlimited" and not _holds_timeouts(
                    project, given.values[0]
                )
                return None if written_none and "client" in spec.none_is_default else limit
            if not given.absent:
                return Limit("fixed", maker) if spec.default else UNKNOWN
    if configured := library_setting(project, spec.timeout_setting):
        return settled(project, either(limit_of(project, each) for each in configured))
    if spec.limited_by and project.mentioning(spec.limited_by):
        return UNKNOWN
    if spec.client_timeout and not target.origins and "()" in target.name:
        return Limit("fixed") if spec.default else UNKNOWN  # whoever made it may have set one
    return None


def _assigned(target: Library, attribute: str | None) -> list[Expr]:
    """What is stored in an attribute of the client, or of a part of it, where it is made."""
    if attribute is None:
        return []
    places = (
        each
        for node in set_up(target)
        for each in (node, node.parent)
        if isinstance(each, Attr) and dotted(each).endswith(f".{attribute}")
    )
    return [value for place in places for value in assigned_at(place)]


def _holds_timeouts(project: Project, node: Node) -> bool:
    return any(isinstance(value, Library) and value.origins for value in evaluate(project, node))


def _makers(project: Project, target: Library) -> list[Call]:
    """The calls that configured the client, latest first, with a subclass's `super().__init__`."""
    found = list(reversed(target.origins))
    if target.owner and target.owner.kind == "class":
        for init in _methods(project, target.owner, "__init__"):
            found = [call for call in init.calls if call.name == "__init__"] + found
    return found


def _methods(project: Project, cls: Scope, name: str) -> list[Scope]:
    return [
        scope_of(b.node)
        for each in lineage(project, cls)
        for b in each.bindings(name)
        if isinstance(b.node, Def)
    ]


def _as_seen(project: Project, limit: Limit, call: Call, target: Library) -> Limit:
    """A factory's parameter is what was passed to it; the caller's own stays its parameter."""
    for factory_call in (*target.via, *target.origins):
        for factory in functions(project, factory_call.func) if limit.param else ():
            if limit.param and function_of(limit.param) is factory.scope:
                limit = as_called(project, limit, factory_call, factory.bound)
    if limit.param is None:
        return limit
    owner = function_of(limit.param)
    return (
        limit
        if owner.module is call.scope.module and owner.start <= call.start < owner.end
        else settled(project, limit)
    )


def _installed(project: Project, target: Library, spec: Outbound) -> Limit | None:
    """A timeout that the project adds by a subclass, a replaced method or a mounted adapter."""
    if not spec.funnel:
        return None
    classes = [target.owner] if target.owner and target.owner.kind == "class" else []
    for node in set_up(target):
        if isinstance(node, Call) and calls_role(project, node, "mount") and node.args:
            classes += [
                v.scope for v in evaluate(project, node.args[-1].value) if isinstance(v, Instance)
            ]
        elif isinstance(node, Attr) and node.attr in spec.funnel:
            for value in assigned_at(node):
                partials = [v.call for v in evaluate(project, value) if isinstance(v, Partial)]
                given = [each for partial in partials for each in passed(partial, _TIMEOUT).values]
                return either(limit_of(project, each) for each in given)
    for method in (
        each
        for cls in classes
        for name in (*spec.funnel, "send")
        for each in _methods(project, cls, name)
    ):
        given = [
            each
            for call in method.calls
            if call.name == method.name
            for each in passed(call, _TIMEOUT).values
        ]
        found = either(limit_of(project, each) for each in given)
        if given and (
            found.kind != "parameter" or found.otherwise or (found.param and found.param.default)
        ):
            return found.otherwise or settled(project, found)
    return None


def set_up(target: Library) -> Iterator[Node]:
    """What is done to the client where it is made: its methods called, and attributes set."""
    for maker in (*target.origins, *target.via):
        variables = {dotted(each) for each in assigned_to(maker)}
        uses = (use for each in assigned_to(maker) for use in maker.scope.uses(last_word(each)))
        for node in (use.parent for use in uses):
            if isinstance(node, Attr) and dotted(node.value) in variables:
                yield (
                    node.parent
                    if isinstance(node.parent, Call) and node.parent.func is node
                    else node
                )
    if target.owner and target.owner.kind == "class":
        for binding in target.owner.bindings("__init__"):
            if isinstance(binding.node, Def):
                yield from scope_of(binding.node).calls


def process_limit(project: Project, module: Module, spec: Outbound) -> Limit:
    """The limit on a call that has none of its own or from its library."""
    if declared := project.settings(module).default_timeout:
        return Limit("fixed", None, declared)
    return (spec.socket_default and _socket_default(project, project.member(module))) or Limit(
        "unlimited"
    )


@remembered(None)
def _socket_default(project: Project, member: Member) -> Limit | None:
    for word in sorted(project.catalog.words("process-timeout")):
        for module in project.modules(project.beside(member, project.mentioning(word))):
            for call in calls_spelled(project, module, [word]):
                if call.scope.kind == "module" and calls_role(project, call, "process-timeout"):
                    given = either(limit_of(project, each) for each in call.positional)
                    return given if given.kind == "fixed" else None
    return None


def built_in_attempts(
    project: Project, call: Call, target: Library, spec: Outbound
) -> tuple[int | None, Node | None]:
    """The requests that the client may send for one call, if known, and where that is set."""
    makers = (call, *_makers(project, target))
    if spec.retries_need:
        switches = [each for maker in makers for each in passed(maker, spec.retries_need).values]
        if not switches or is_false(project, switches[0]):
            return 1, None
    for maker in makers:
        for value in (each for argument in spec.retries for each in passed(maker, argument).values):
            if (found := _attempts_in(project, value)) != 0:
                return found, value
    for mount in calls_with_role(project, set_up(target), "mount"):
        if mount.args and (found := _attempts_in(project, mount.args[-1].value)):
            return found, mount
    for value in library_setting(project, spec.retries_setting):
        return _attempts_in(project, value), value
    has_client = spec.retries and "()" in target.name and not spec.retries_setting
    return None if has_client and not target.origins else spec.attempts, None


def _attempts_in(project: Project, value: Expr) -> int | None:
    """Attempts from a count of retries, a policy, or a settings object; 0 if it sets none."""
    for found in evaluate(project, value):
        maker = (
            found.origin
            if isinstance(found, Instance)
            else found.origins[-1]
            if isinstance(found, Library) and found.origins
            else None
        )
        if maker is None:
            continue
        policy = policy_of(project, maker.func)
        holder = entry_for(project, maker.func, project.catalog.timeouts)
        if policy or holder:
            given = passed(
                maker, policy.attempts if policy else holder.retries if holder else None
            ).values
            usual = policy.default_attempts if policy else holder and holder.attempts
            return _attempts_in(project, given[0]) if given else usual or 0
    for key, extra in (("total_max_attempts", 0), ("max_attempts", 1)):
        for each in entries(value, key).values if operands(value, "dict") else ():
            return None if (count := number(project, each)) is None else int(count) + extra
    return None if (count := number(project, value)) is None else int(min(count, 1e6)) + 1


def policy_of(project: Project, node: Node) -> RetryPolicy | None:
    """The retry policy that `node` names, itself or as the base of the project's subclass."""
    table = project.catalog.retries
    classes = [value.scope for value in evaluate(project, node) if isinstance(value, Class)]
    inherited = (table.get(base) for cls in classes for base in library_bases(project, cls))
    return entry_for(project, node, table) or next(filter(None, inherited), None)
