"""What kind of limit an expression is when it is used as a timeout."""

import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from deadline_lint.facts.arguments import own_parameter, passed, passed_for
from deadline_lint.facts.bindings import Binding
from deadline_lint.facts.flow import guards, origins, results
from deadline_lint.facts.nodes import (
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
    is_op,
    last_word,
    operands,
    receiver_of,
    words,
)
from deadline_lint.facts.scopes import Scope, function_of, scope_of
from deadline_lint.model.constants import converted, number, setting_default
from deadline_lint.pack_schema import TimeoutObject
from deadline_lint.project.callees import functions
from deadline_lint.project.callers import given_for
from deadline_lint.project.memo import remembered
from deadline_lint.project.project import Project
from deadline_lint.project.resolver import (
    calls_role,
    decorated_with,
    definitions,
    entry_for,
    has_role,
)

# A floor this low only keeps a timeout from reaching zero.
_NEAR_ZERO = 0.1
# What cannot be resolved and is spelled like this is not called fixed.
_MAY_BE_TIME_LEFT = re.compile(r"remain|left|deadline|budget", re.IGNORECASE)
_CONFIG = re.compile(r"conf|setting|environ", re.IGNORECASE)
_SENTINEL = re.compile(
    r"USE_CLIENT_DEFAULT|NOT_GIVEN|sentinel|_GLOBAL_DEFAULT_TIMEOUT|^DEFAULT$|UNSET|MISSING"
)


class Limit(Struct, frozen=True):
    """`derived` is computed from time left; `parameter` is whatever the caller passes."""

    kind: Literal["fixed", "unlimited", "derived", "parameter", "unknown"]
    # Where the value is set, or where time left is read.
    origin: Node | None = None
    # The fixed value, or the cap of a derived one, where it is known.
    seconds: float | None = None
    param: Param | None = None
    # For a parameter, what the function falls back on when it gets `None`.
    otherwise: "Limit | None" = None
    # It is unlimited because a setting defaults to `None`.
    setting: bool = False
    # How derived time was lengthened: "padded", "floored" or "replaced".
    extended: str = ""
    # Derived time that is a caller's whole time left, with no margin or cap.
    raw: bool = False
    # Derived time that has been multiplied into a smaller unit.
    scaled: bool = False


UNKNOWN = Limit("unknown")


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


def either(limits: Iterable[Limit]) -> Limit:
    """One verdict for a value that can be any of these: the one that says least against it."""
    found = list(limits)
    of_kind = {
        kind: [each for each in found if each.kind == kind]
        for kind in ("derived", "parameter", "unknown", "fixed")
    }
    if of_kind["derived"]:
        return min(of_kind["derived"], key=lambda each: (not each.extended, each.raw))
    fixed = max(of_kind["fixed"], key=lambda each: each.seconds or 0, default=None)
    if of_kind["parameter"]:
        first = of_kind["parameter"][0]
        return replace(
            first, otherwise=first.otherwise or (UNKNOWN if of_kind["unknown"] else fixed)
        )
    return UNKNOWN if of_kind["unknown"] or not found else fixed or found[0]


def reads_clock(project: Project, node: Node) -> bool:
    return any(
        calls_role(project, each, "monotonic-clock", "wall-clock") for each in origins(node, 3)
    )


def _named(project: Project, node: Name | Attr) -> Limit:
    bindings = [
        b
        for b in definitions(project, node)
        if b.value or b.kind == "declared" or isinstance(node, Name)
    ]
    if not bindings or all(isinstance(binding.node, Import) for binding in bindings):
        word = last_word(node)
        unsure = (
            _MAY_BE_TIME_LEFT.search(word)
            or _SENTINEL.search(word)
            or (isinstance(node, Name) and not bindings)
        )
        return UNKNOWN if unsure else Limit("fixed", node)
    if any(binding.kind == "update" for binding in bindings):
        spent = any(
            b.kind == "update" and b.value and reads_clock(project, b.value) for b in bindings
        )
        return Limit("derived", node) if spent else UNKNOWN
    limits = [(binding, _bound(project, binding, isinstance(node, Attr))) for binding in bindings]
    for binding, limit in limits:
        if limit.kind == "unlimited" and len(limits) > 1 and _holds_by_default(project, binding):
            return replace(limit, setting=True)
    found = either(limit for _, limit in limits)
    if found.kind == "derived" and any(_replaces_spent(project, *each) for each in limits):
        return replace(found, extended="replaced", raw=False)
    is_local = all(binding.node.scope.kind == "function" for binding in bindings) and isinstance(
        node, Name
    )
    if found.kind == "unknown" and all(
        binding.node.scope.kind != "function" and binding.value for binding in bindings
    ):
        is_marker = _SENTINEL.search(last_word(node)) or any(
            getattr(b.value, "name", "") == "object" for b in bindings
        )
        return (
            UNKNOWN if is_marker else Limit("fixed", bindings[0].node)
        )  # computed once, at import
    return (
        replace(found, setting=True)
        if found.kind == "unlimited" and not is_local and not last_word(node).isupper()
        else found
    )


def _replaces_spent(project: Project, binding: Binding, limit: Limit) -> bool:
    """As in `if left <= 0: left = 30`."""
    if limit.kind != "fixed" or (limit.seconds or 1) <= _NEAR_ZERO:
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
    if binding.value is None or binding.kind != "assign" or binding.unpacked:
        return UNKNOWN
    limit = limit_of(project, binding.value)
    return settled(project, limit) if stored else limit


def settled(project: Project, limit: Limit) -> Limit:
    """A parameter that was kept on an object or a client is fixed for every later call."""
    if limit.param is None:
        return limit
    given = [limit_of(project, each) for each in given_for(project, limit.param)]
    if derived := [each for each in given if each.kind == "derived"]:
        return replace(derived[0], raw=False, extended="")
    default = limit_of(project, limit.param.default) if limit.param.default else UNKNOWN
    if default.kind == "unlimited" and limit.otherwise:
        return limit.otherwise
    if default.kind == "unlimited" and all(each.kind == "unlimited" for each in given):
        return replace(default, setting=True)
    fixed = [each for each in (*given, default) if each.kind == "fixed"]
    return either(fixed) if fixed else Limit("fixed", limit.param)


def _holds_by_default(project: Project, binding: Binding) -> bool:
    """Whether this is the branch taken when an environment variable is not set."""
    tests = list(guards(binding.node))
    return bool(tests) and all(_when_unset(project, test) is wanted for test, wanted in tests)


def _when_unset(project: Project, test: Expr) -> bool | None:
    if inner := operands(test, "not"):
        truth = _when_unset(project, inner[0])
        return None if truth is None else not truth
    subject, *rest = operands(test, "==", "!=", "is", "is not") or [test]
    sources = [binding.value for binding in definitions(project, subject)]
    subject = (sources[0] if len(sources) == 1 else None) or subject
    subject = converted(subject) or subject
    if not calls_role(project, subject, "setting"):
        return None
    default = setting_default(subject)
    value = default.value if isinstance(default, Const) else None if default is None else "set"
    if not rest:
        return bool(value)
    return (
        (value == rest[0].value) is is_op(test, "==", "is") if isinstance(rest[0], Const) else None
    )


def _called(project: Project, node: Call) -> Limit:
    if inner := converted(node):
        limit = limit_of(project, inner)  # converting `None` would fail, so the setting is there
        return Limit("fixed", node) if limit.kind == "unlimited" else limit
    if has_role(project, node.func, "time-left"):
        cap = node.keyword("cap") or next(iter(node.positional), None)
        return Limit("derived", node, limit_of(project, cap).seconds if cap else None)
    if has_role(project, node.func, "raw-time-left"):
        return Limit("derived", node, raw=True)
    if dotted(node.func) in ("min", "max") and node.positional[1:]:
        parts = [limit_of(project, each) for each in node.positional]
        return _least(parts) if node.name == "min" else _greatest(parts)
    if holder := entry_for(project, node.func, project.catalog.timeouts):
        return _timeout_object(project, node, holder)
    if has_role(project, node.func, "duration"):
        return replace(
            either(limit_of(project, arg.value) for arg in node.args), seconds=number(project, node)
        )
    if callees := functions(project, node.func):
        found = either(_returned(project, node, each.scope, each.bound) for each in callees)
        if found.kind not in ("unknown", "unlimited") or not _is_setting(node):
            return found
        return Limit("fixed", node)
    return _setting(project, node)


def _returned(project: Project, call: Call, function: Scope, bound: bool) -> Limit:
    limit = either(limit_of(project, each) for each in results(function))
    if limit.param and function_of(limit.param) is function:
        return as_called(project, limit, call, bound)
    return replace(limit, origin=call) if limit.kind == "derived" else limit


def as_called(project: Project, limit: Limit, call: Call, bound: bool) -> Limit:
    """What a limit that is a function's parameter becomes at one call to that function."""
    assert limit.param is not None
    given = passed_for(call, limit.param, bound)
    if given is None and any(arg.star for arg in call.args):
        return UNKNOWN
    value = given or limit.param.default
    found = limit_of(project, value) if value else UNKNOWN
    if found.kind == "parameter" and not found.otherwise:
        return replace(found, otherwise=limit.otherwise)
    return (
        limit.otherwise
        if limit.otherwise
        and (found.kind == "unlimited" or (found.kind == "unknown" and not given))
        else found
    )


def _is_setting(node: Call) -> bool:
    """A read with no arguments from a constant, such as `TIMEOUT.get()`."""
    return isinstance(node.func, Attr) and not node.args and last_word(node.func.value).isupper()


def _setting(project: Project, node: Call) -> Limit:
    """A read such as `getenv("X", 5)` or `config.get("x")`. Another mapping may hold anything."""
    holder = node.positional[0] if node.name == "getattr" and node.positional else receiver_of(node)
    is_variable = has_role(project, node.func, "setting")
    is_config = is_variable or bool(holder and _CONFIG.search(dotted(holder) or holder.text))
    param, default = own_parameter(holder), setting_default(node)
    if (param and param.kind == "**") or _MAY_BE_TIME_LEFT.search(node.text):
        return UNKNOWN
    if is_none(default) or (default is None and is_variable):
        return Limit("unlimited", node, setting=True) if is_config else UNKNOWN
    if default is not None:
        found = limit_of(project, default)
        return replace(found, origin=node) if found.kind == "fixed" else UNKNOWN
    return Limit("fixed", node) if is_config or _is_setting(node) else UNKNOWN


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
    return _least(finite) if finite else limits[0]


def _least(parts: list[Limit]) -> Limit:
    cap = min((each.seconds for each in parts if each.seconds is not None), default=None)
    derived = [each for each in parts if each.kind == "derived"]
    if derived:
        found = min(derived, key=lambda each: bool(each.extended))
        return replace(found, seconds=cap, raw=found.raw and len(parts) == 1)
    found = either(parts)
    return replace(found, seconds=cap) if found.kind == "fixed" else found


def _greatest(parts: list[Limit]) -> Limit:
    found = either(parts)
    floor = max((each.seconds or 0 for each in parts if each.kind == "fixed"), default=0)
    if found.kind == "derived" and floor / (1000 if found.scaled else 1) > _NEAR_ZERO:
        return replace(found, extended="floored", raw=False)
    return found


def _operation(project: Project, node: Op) -> Limit:
    if node.op == "[]":
        return (
            UNKNOWN
            if _MAY_BE_TIME_LEFT.search(node.text) or own_parameter(node.operands[0])
            else Limit("fixed", node)
        )
    if (
        node.op == "-"
        and reads_clock(project, node.operands[1])
        and limit_of(project, node.operands[1]).kind != "fixed"
    ):
        return Limit("derived", node)
    parts = [limit_of(project, each) for each in node.operands[:: 2 if node.op == "if" else 1]]
    if node.op == "tuple" and parts:  # connect, then read: a stall ends only at the second
        return (
            parts[-1]
            if parts[-1].kind != "fixed"
            else replace(parts[-1], seconds=sum(each.seconds or 0 for each in parts) or None)
        )
    if node.op in ("or", "if"):
        return _chosen(project, node, parts)
    if node.op == "await":
        return parts[0]
    found = either(parts)
    if node.op not in ("+", "-", "*", "/", "//", "**"):
        return UNKNOWN
    if found.kind == "fixed":
        return Limit("fixed", node, number(project, node))
    if found.kind != "derived":
        return UNKNOWN if found.kind == "unlimited" else replace(found, scaled=True)
    other = max((each.seconds or 1 for each in parts if each.kind == "fixed"), default=0)
    if (node.op == "+" and other > _NEAR_ZERO) or (node.op == "*" and 1 < other < 1000):
        return replace(found, extended="padded", raw=False)
    same = node.op in ("*", "/", "//") and other in (1000, 0.001)
    return replace(
        found,
        raw=found.raw and same,
        scaled=found.scaled or (node.op == "*" and other >= 1000),
        seconds=None,
    )


def _chosen(project: Project, node: Op, parts: list[Limit]) -> Limit:
    found = either(parts)
    fallback = max((each.seconds or 1 for each in parts if each.kind == "fixed"), default=0)
    if node.op == "if":
        test = node.operands[1]
        if (unset := _when_unset(project, test)) is not None and parts[
            not unset
        ].kind == "unlimited":
            return replace(parts[not unset], setting=True)
        on_zero = limit_of(project, test).kind == "derived" or (
            is_op(test, ">", "<=", "<", ">=")
            and any(
                (number(project, each) or 0) <= _NEAR_ZERO and isinstance(each, Const)
                for each in operands(test, ">", "<=", "<", ">=")
            )
        )
        if not on_zero or not words(test) & (words(node.operands[0]) | words(node.operands[2])):
            return replace(found, raw=False)
    elif parts[0].kind != "derived":
        return found
    return (
        replace(found, extended="replaced", raw=False)
        if found.kind == "derived" and fallback > _NEAR_ZERO
        else found
    )
