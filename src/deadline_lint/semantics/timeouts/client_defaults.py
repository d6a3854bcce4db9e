"""Timeouts and retries that a call inherits from its client, or from the process."""

from collections.abc import Iterator

from msgspec.structs import replace

from deadline_lint.program.callees import functions
from deadline_lint.program.callers import edges_into
from deadline_lint.program.constants import is_false, number
from deadline_lint.program.options import given_to
from deadline_lint.program.project import Project
from deadline_lint.program.references import calls_named, calls_spelled
from deadline_lint.program.resolver import evaluate, libraries, library_bases, lineage
from deadline_lint.program.roles import calls_role, calls_with_role, entry_for
from deadline_lint.program.values import Class, Instance, Library, Partial
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.semantics.timeouts.library_settings import (
    assigned_at,
    later_set_up,
    library_setting,
)
from deadline_lint.semantics.timeouts.limit import UNKNOWN, Limit, unless_passed
from deadline_lint.semantics.timeouts.timeout_values import (
    as_called,
    limit_among,
    or_inherited,
    settled,
)
from deadline_lint.settings.pack_schema import Argument, Outbound, RetryPolicy
from deadline_lint.source.workspace import Member
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import entries, passed
from deadline_lint.syntax.flow import assigned_to
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    Def,
    Expr,
    Node,
    dotted,
    last_word,
    operands,
    receiver_of,
)
from deadline_lint.syntax.scopes import Scope, function_of, scope_of


def client_limit(
    project: Project, call: Call, target: Library, spec: Outbound, usual: Limit
) -> Limit:
    """The limit that the client puts on every call, or `usual` if it leaves that to the library."""
    if installed := _installed(project, target, spec):
        return _as_seen(project, installed, call, target)
    if assigned := _assigned(target, spec.timeout_attribute):
        return _as_seen(project, limit_among(project, assigned), call, target)
    if spec.timeout_method and (set_later := _set_by_method(project, call, target, spec)):
        return set_later
    found = usual = _left_unset(project, target, spec) or usual
    makers = (*later_set_up(project, target, spec.set_up_by), *_makers(project, target))
    for maker in reversed(makers):  # each overrides those that came before it
        for given in (given_to(project, maker, each) for each in reversed(spec.client_timeout)):
            if given.opaque and not given.values:
                found = Limit("fixed", maker) if spec.default else UNKNOWN
            elif not given.absent:
                own = limit_among(project, given.values)
                if "client" in spec.none_is_default and own.kind == "parameter":
                    own = replace(own, otherwise=own.otherwise or usual)
                own = or_inherited(project, own, found)
                own = own if given.values else unless_passed(given, found)
                found = or_inherited(project, _as_seen(project, own, call, target), found)
                is_none = found.kind == "unlimited" and not _holds_timeouts(project, given.values)
                found = usual if is_none and "client" in spec.none_is_default else found
    return found


def _set_by_method(project: Project, call: Call, target: Library, spec: Outbound) -> Limit | None:
    """As `settimeout` does. It is read only where one function makes the client and calls it."""
    if not target.origins or target.origins[0].scope is not call.scope:
        return UNKNOWN
    receiver, maker = dotted(receiver_of(call)), target.origins[0]
    between = [each for each in call.scope.calls if maker.end <= each.start < call.start]
    own = [each for each in between if dotted(each.func) == f"{receiver}.{spec.timeout_method}"]
    if own:
        return limit_among(project, [value for each in own for value in each.positional[:1]])
    is_handed_on = any(dotted(arg.value) == receiver for each in between for arg in each.args)
    is_steered = any(each.name in spec.funnel for each in between)
    return UNKNOWN if is_handed_on or is_steered else None


def _left_unset(project: Project, target: Library, spec: Outbound) -> Limit | None:
    """The limit of a client that is not seen to be given one."""
    if configured := library_setting(project, spec.timeout_setting):
        return settled(project, limit_among(project, configured))
    if spec.limited_by and project.mentioning(spec.limited_by):
        return UNKNOWN
    is_own = (
        spec.client_timeout
        and target.owner
        and not target.origins
        and not _is_built_with(project, target.owner, spec)
    )
    has_client = spec.prepared or "()" in target.name
    if spec.client_timeout and not target.origins and has_client and not is_own:
        return Limit("fixed") if spec.default else UNKNOWN  # whoever made it may have set one
    return None


def _is_built_with(project: Project, cls: Scope, spec: Outbound) -> bool:
    """Whether the project's subclass of a client may get a timeout, wherever it is made."""
    makers = calls_named(project, cls.name)
    given = (passed(maker, each) for maker in makers for each in spec.client_timeout)
    return not makers or not all(each.absent for each in given)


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


def _holds_timeouts(project: Project, nodes: list[Expr]) -> bool:
    return any(value.origins for node in nodes for value in libraries(project, node))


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
    parts = (
        v for maker in target.origins for arg in maker.args for v in evaluate(project, arg.value)
    )
    classes += (each.scope for each in parts if isinstance(each, Instance))
    timeout = Argument(keyword=spec.timeout.keyword if spec.timeout else "timeout")
    for node in set_up(target):
        if isinstance(node, Call) and calls_role(project, node, "mount") and node.args:
            classes += [
                v.scope for v in evaluate(project, node.args[-1].value) if isinstance(v, Instance)
            ]
        elif isinstance(node, Attr) and node.attr in spec.funnel:
            for value in assigned_at(node):
                partials = [v.call for v in evaluate(project, value) if isinstance(v, Partial)]
                given = [each for partial in partials for each in passed(partial, timeout).values]
                return limit_among(project, given)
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
            for each in passed(call, timeout).values
        ]
        found = limit_among(project, given)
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
            calls = (
                [] if _is_never_served(project, module) else calls_spelled(project, module, [word])
            )
            for call in calls_with_role(project, calls, "process-timeout"):
                if call.scope.kind == "module" or _runs_at_start(project, call.scope):
                    given = limit_among(project, call.positional)
                    return given if given.kind == "fixed" else None
    return None


def _is_never_served(project: Project, module: Module) -> bool:
    """A test or a script, which the service's process does not load. It is started by these."""
    is_entry = module.path.rpartition("/")[2] in ("__main__.py", "manage.py")
    return is_offline_file(project, module) and not is_entry


def _runs_at_start(project: Project, function: Scope) -> bool:
    """Whether it sets the limit for good, and a module that the service loads calls it."""
    return not function.holds("getdefaulttimeout", "finally") and any(
        edge.call
        and edge.caller.kind == "module"
        and not _is_never_served(project, edge.caller.module)
        for edge in edges_into(project, function).edges
    )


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
