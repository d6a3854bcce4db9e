"""What kind of limit an expression is when it is used as a timeout."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from deadline_lint.program.callees import functions
from deadline_lint.program.callers import given_for, has_unread_callers
from deadline_lint.program.constants import converted, number, setting_default, strings
from deadline_lint.program.options import is_only_a_default
from deadline_lint.program.project import Project
from deadline_lint.program.references import calls_named
from deadline_lint.program.resolver import decorated_with, definitions
from deadline_lint.program.roles import calls_role, entry_for, has_role, says
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.semantics.timeouts.limit import (
    DEFERRED,
    NEAR_ZERO,
    UNKNOWN,
    Limit,
    adjusted,
    connect_then_read,
    either,
    extended,
    greatest,
    least,
    longest_fixed,
    unless_passed,
)
from deadline_lint.semantics.timeouts.setting_reads import (
    holder_of,
    reads_config,
    reads_constant,
    runs_when_unset,
    when_unset,
)
from deadline_lint.settings.pack_schema import TimeoutObject
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import entries, own_parameter, passed
from deadline_lint.syntax.bindings import Binding
from deadline_lint.syntax.flow import guards, origins, results
from deadline_lint.syntax.nodes import (
    Arg,
    Assign,
    Attr,
    Call,
    Const,
    Def,
    Expr,
    Import,
    Name,
    Node,
    Op,
    Param,
    dotted,
    is_none,
    last_word,
    operands,
    words,
)
from deadline_lint.syntax.scopes import Scope, function_of, scope_of


@remembered(UNKNOWN)
def limit_of(project: Project, node: Node) -> Limit:
    if isinstance(node, Const):
        return (
            Limit("unlimited", node)
            if node.value is None
            else Limit("fixed", node, number(project, node))
        )
    if isinstance(node, Assign) and node.value:
        return limit_of(project, node.value)
    if isinstance(node, Name | Attr):
        return _named(project, node)
    if isinstance(node, Call):
        return _called(project, node)
    return _operation(project, node) if isinstance(node, Op) else UNKNOWN


def limit_among(project: Project, nodes: Iterable[Node]) -> Limit:
    return either(limit_of(project, each) for each in nodes)


def _is_sentinel(project: Project, word: str) -> bool:
    return word in project.catalog.role("sentinel-name")


def or_inherited(project: Project, own: Limit, inherited: Limit) -> Limit:
    """With the client's limit in the place of a sentinel, which leaves the choice to it."""
    if own.otherwise and own.otherwise.defers:
        own = replace(own, otherwise=replace(inherited, defers=True))
    if own.param and _is_sentinel(project, last_word(own.param.default)):
        own = replace(own, absent=inherited)
    return inherited if own.defers else own


def reads_clock(project: Project, node: Node) -> bool:
    return any(
        calls_role(project, each, "monotonic-clock", "wall-clock") for each in origins(node, 3)
    )


def _named(project: Project, node: Name | Attr) -> Limit:
    word, is_name = last_word(node), isinstance(node, Name)
    bindings = [
        each
        for each in definitions(project, node)
        if is_name or (not _is_conversion(each) if each.value else each.kind == "declared")
    ]
    if all(isinstance(each.node, Import) for each in bindings):  # it is set outside the project
        if _is_sentinel(project, word):
            return DEFERRED
        is_unclear = says(project, word, "time-left-word") or (is_name and not bindings)
        return UNKNOWN if is_unclear else Limit("fixed", node)
    if updates := [each for each in bindings if each.kind == "update"]:
        if any(each.value and reads_clock(project, each.value) for each in updates):
            return Limit("derived", node)
        # One that grows by a fixed amount stays fixed. One that is counted down may be time left.
        grows = all(getattr(each.node.parent, "op", "") in ("+=", "*=") for each in updates)
        parts = limit_among(project, (each.value for each in bindings if each.value))
        is_set_here = all(each.value for each in bindings)
        return Limit("fixed", node) if grows and is_set_here and parts.kind == "fixed" else UNKNOWN
    found = _of_bindings(project, bindings, stored=not is_name)
    if (
        found.kind in ("parameter", "unlimited")
        and not found.otherwise
        and _is_tested_for_none(node)
    ):
        # Where a whole call is left out, and not just its option, any other may be made.
        otherwise = UNKNOWN if isinstance(node.parent, Arg) else DEFERRED
        return replace(found, otherwise=otherwise) if found.param else UNKNOWN
    is_local = is_name and all(each.node.scope.kind == "function" for each in bindings)
    if (
        found.kind == "unknown"
        and not _is_sentinel(project, word)
        and all(map(_is_computed_at_import, bindings))
    ):
        return Limit("fixed", bindings[0].node)
    if found.kind == "unlimited" and not is_local and not word.isupper():
        return replace(found, setting=True)
    return found


def _is_conversion(binding: Binding) -> bool:
    """As in `options.timeout = float(options.timeout)`."""
    inner = binding.value and converted(binding.value)
    return inner is not None and dotted(inner) == dotted(binding.node)


def _of_bindings(project: Project, bindings: list[Binding], *, stored: bool) -> Limit:
    limits = {each: _bound(project, each, stored) for each in bindings}
    for binding, limit in limits.items():
        if limit.kind == "unlimited" and len(limits) > 1 and runs_when_unset(project, binding.node):
            return replace(limit, setting=True)
    if stored:
        # An option that the constructor may be given in place of a default is as fixed as it is.
        kept = {
            each: limit
            for each, limit in limits.items()
            if not _is_unknown_option(project, each, limit)
        }
        limits = kept if any(each.kind == "fixed" for each in kept.values()) else limits
    found = either(limits.values())
    return (
        extended(found, "replaced")
        if any(_replaces_spent(*each) for each in limits.items())
        else found
    )


def _is_unknown_option(project: Project, binding: Binding, limit: Limit) -> bool:
    """As in `self.timeout = parse(options)`, in a constructor."""
    return (
        limit.kind == "unknown"
        and binding.node.scope.qualname.endswith(".__init__")
        and not (binding.value and says(project, binding.value.text, "time-left-word"))
    )


def _is_tested_for_none(node: Node) -> bool:
    """As in `if timeout is not None: options["timeout"] = timeout`, which never passes `None`."""
    tests = (test for test, holds in guards(node) if holds)
    return any(
        dotted(each) == dotted(node)
        for test in tests
        for each in operands(test, "is not")[:1] or [test]
    )


def _is_computed_at_import(binding: Binding) -> bool:
    is_marker = isinstance(binding.value, Call) and binding.value.name == "object"
    return binding.node.scope.kind != "function" and binding.value is not None and not is_marker


def _replaces_spent(binding: Binding, limit: Limit) -> bool:
    """As in `if left <= 0: left = 30`."""
    if limit.kind != "fixed" or (limit.seconds or 1) <= NEAR_ZERO:
        return False
    tests = (test for test, holds in guards(binding.node) if holds)
    return any(
        last_word(each) == last_word(binding.node)
        for test in tests
        for each in operands(test, "<", "<=", "not")[:1]
    )


def _bound(project: Project, binding: Binding, stored: bool) -> Limit:
    node = binding.node
    if isinstance(node, Param):
        return Limit("parameter", node, param=node)
    if isinstance(node, Def):
        function = scope_of(node)
        is_property = node.kind == "def" and decorated_with(function, "property")
        return (
            either(limit_of(project, each) for each in results(function))
            if is_property
            else UNKNOWN
        )
    if binding.value is None:
        return UNKNOWN
    limit = limit_of(project, binding.value)
    if binding.kind != "assign" or binding.unpacked:  # one of several
        return Limit("fixed", node) if limit.kind == "fixed" else UNKNOWN
    if limit.kind == "unlimited" and binding.annotation and node.scope.kind == "class":
        return either([limit, *_given_as_field(project, node)])
    return settled(project, limit) if stored else limit


def _given_as_field(project: Project, field: Node) -> Iterator[Limit]:
    """What the service passes for a field of a dataclass or a model, where it builds one."""
    word = last_word(field)
    for call in calls_named(project, field.scope.name, word):
        if (value := call.keyword(word)) and not is_offline_file(project, call.scope.module):
            yield settled(project, limit_of(project, value))


def settled(project: Project, limit: Limit) -> Limit:
    """A parameter that was kept on an object or a client is fixed for every later call."""
    if limit.param is None:
        return limit
    if limit.absent:
        usual = limit.otherwise or settled(project, limit.absent)
        return replace(usual, origin=limit.param) if usual.kind == "fixed" else UNKNOWN
    found = _as_callers_set(project, limit, limit.param)
    return replace(found, sampled=True) if has_unread_callers(project, limit.param) else found


def _as_callers_set(project: Project, limit: Limit, param: Param) -> Limit:
    given = [limit_of(project, each) for each in given_for(project, param)]
    if derived := [each for each in given if each.kind == "derived"]:
        return replace(derived[0], raw=False, extended="")
    default = limit_of(project, param.default) if param.default else UNKNOWN
    if default.kind == "unlimited" and limit.otherwise:
        return Limit("fixed", param) if limit.otherwise.kind == "unknown" else limit.otherwise
    if default.kind == "unlimited" and all(each.kind == "unlimited" for each in given):
        return replace(default, setting=True)
    fixed = [each for each in (*given, default) if each.kind == "fixed"]
    return either(fixed) if fixed else Limit("fixed", param)


def _called(project: Project, node: Call) -> Limit:
    if inner := converted(node):
        limit = limit_of(project, inner)  # converting `None` would fail, so the setting is there
        return Limit("fixed", node) if limit.kind == "unlimited" else limit
    if node.scope.module.unaliased(node.name) == "cast" and node.positional[1:]:
        return limit_of(project, node.positional[1])
    if has_role(project, node.func, "time-left"):
        cap = node.keyword("cap") or next(iter(node.positional), None)
        return Limit("derived", node, limit_of(project, cap).seconds if cap else None)
    if has_role(project, node.func, "raw-time-left"):
        return Limit("derived", node, raw=True)
    if dotted(node.func) in ("min", "max") and node.positional[1:]:
        parts = [limit_of(project, each) for each in node.positional]
        return least(parts) if node.name == "min" else greatest(parts)
    if holder := entry_for(project, node.func, project.catalog.timeouts):
        return _timeout_object(project, node, holder)
    if has_role(project, node.func, "duration"):
        return replace(
            either(limit_of(project, arg.value) for arg in node.args), seconds=number(project, node)
        )
    if callees := functions(project, node.func):
        found = either(_returned(project, node, each.scope, each.bound) for each in callees)
        if found.kind not in ("unknown", "unlimited"):
            return found
        is_timeless = not any(_may_keep_time(project, each.scope) for each in callees)
        is_look_up = found.kind == "unknown" and is_timeless and _ignores_time(project, node)
        return Limit("fixed", node) if is_look_up or reads_constant(node) else found
    return _setting(project, node)


def _may_keep_time(project: Project, function: Scope) -> bool:
    clocks = project.catalog.words("monotonic-clock", "wall-clock")
    return function.holds(*clocks) or says(project, function.code, "time-left-word")


def _ignores_time(project: Project, call: Call) -> bool:
    """Whether nothing that goes into the call can be time left, or a timeout of the caller's."""
    if says(project, call.text, "time-left-word") or reads_clock(project, call):
        return False
    given = (arg.value for arg in call.args if not isinstance(arg.value, Const))
    return not _is_sentinel(project, call.name) and not any(
        limit.kind == "derived" or (limit.param and "timeout" in limit.param.name)
        for limit in (limit_of(project, each) for each in given)
    )


def _returned(project: Project, call: Call, function: Scope, bound: bool) -> Limit:
    limit = either(limit_of(project, each) for each in results(function))
    if limit.param and function_of(limit.param) is function:
        return as_called(project, limit, call, bound)
    return replace(limit, origin=call) if limit.kind == "derived" else limit


def as_called(project: Project, limit: Limit, call: Call, bound: bool) -> Limit:
    """What a limit that is a function's parameter becomes at one call to that function."""
    assert limit.param is not None
    given, absent = passed(call, limit.argument(bound)), limit.absent
    if absent and absent.param and function_of(absent.param) is function_of(limit.param):
        absent = as_called(project, absent, call, bound)
    elif absent is None:
        absent = limit_of(project, limit.param.default) if limit.param.default else UNKNOWN
    if limit.otherwise and absent.kind in ("unlimited", "unknown"):
        absent = limit.otherwise
    found = limit_among(project, given.values) if given.values else unless_passed(given, absent)
    if found.kind == "fixed" and is_only_a_default(given, limit.argument(bound)):
        found = unless_passed(given, found)
    if found.kind == "parameter" and not found.otherwise:
        return replace(found, otherwise=limit.otherwise)
    return limit.otherwise if limit.otherwise and found.kind == "unlimited" else found


def _timeout_object(project: Project, node: Call, holder: TimeoutObject) -> Limit:
    given = [passed(node, field) for field in holder.limits]
    limits = [
        either(limit_of(project, value) for value in each.values) for each in given if each.values
    ]
    if not limits:
        if not all(each.absent for each in given):
            return UNKNOWN
        return Limit("fixed", node, holder.default) if holder.default else Limit("unlimited", node)
    finite = [
        each for each in limits[: 1 if holder.first_given else None] if each.kind != "unlimited"
    ]
    return least(finite) if finite else limits[0]


def _setting(project: Project, node: Call) -> Limit:
    """A read such as `getenv("X", 5)` or `config.get("x")`."""
    holder, default = holder_of(node), setting_default(node)
    absent = limit_of(project, default) if default else Limit("unlimited", node)
    if holder and (param := own_parameter(holder)) and param.kind == "**":
        return _keyword(project, holder, node.positional[0], absent) if node.positional else UNKNOWN
    if is_none(default) or (default is None and has_role(project, node.func, "setting")):
        if reads_config(project, node) or node.scope.kind == "class":
            return Limit("unlimited", node, setting=True)
    elif default is not None and not says(project, node.text, "time-left-word"):
        if absent.kind != "unknown":
            return replace(absent, origin=node) if absent.kind == "fixed" else UNKNOWN
    return Limit("fixed", node) if _ignores_time(project, node) else UNKNOWN


def _keyword(project: Project, options: Expr, key: Expr, absent: Limit) -> Limit:
    """One that the function takes out of its own `**kwargs`."""
    for given in (entries(options, word) for word in strings(project, key)):
        return limit_among(project, given.values) if given.values else unless_passed(given, absent)
    return UNKNOWN


def _operation(project: Project, node: Op) -> Limit:
    op, given = node.op, node.operands
    if op == "[]":
        if (param := own_parameter(given[0])) and param.kind in ("*", "**"):
            return _keyword(project, given[0], given[1], UNKNOWN)
        return UNKNOWN if says(project, node.text, "time-left-word") else Limit("fixed", node)
    if op == "-" and reads_clock(project, given[1]) and limit_of(project, given[1]).kind != "fixed":
        return Limit("derived", node)
    parts = [limit_of(project, each) for each in (given[::2] if op == "if" else given)]
    match op:
        case "tuple" if parts:
            return connect_then_read(parts)
        case "await":
            return parts[0]
        case "or":  # a spent budget is zero, which is false
            is_replaced = parts[0].kind == "derived" and longest_fixed(parts) > NEAR_ZERO
            return extended(either(parts), "replaced") if is_replaced else either(parts)
        case "if":
            return _conditional(project, node, parts)
        case "+" | "-" | "*" | "/" | "//" | "**":
            is_fixed = either(parts).kind == "fixed"
            return Limit("fixed", node, number(project, node)) if is_fixed else adjusted(op, parts)
    return UNKNOWN


def _conditional(project: Project, node: Op, parts: list[Limit]) -> Limit:
    first, test, second = node.operands
    unset = when_unset(project, test)
    if unset is not None and (default := parts[0 if unset else 1]).kind == "unlimited":
        return replace(default, setting=True)
    bounds = (
        number(project, each)
        for each in operands(test, ">", ">=", "<", "<=")
        if isinstance(each, Const)
    )
    tests_spent = limit_of(project, test).kind == "derived" or any(
        (each or 0) <= NEAR_ZERO for each in bounds
    )
    if (
        tests_spent
        and words(test) & (words(first) | words(second))
        and longest_fixed(parts) > NEAR_ZERO
    ):
        return extended(either(parts), "replaced")
    return replace(either(parts), raw=False)
