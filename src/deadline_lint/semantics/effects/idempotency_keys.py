"""The idempotency keys that go with an effect, and whether they stay the same."""

from collections.abc import Iterator

from deadline_lint.program.callees import Chain, functions
from deadline_lint.program.constants import strings
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import definitions
from deadline_lint.program.roles import calls_with_role
from deadline_lint.semantics.call_kinds import is_bound
from deadline_lint.semantics.effects.remote_writes import Effect
from deadline_lint.semantics.timeouts.outbound_calls import may_call_out
from deadline_lint.settings.catalog import snake_case
from deadline_lint.syntax.arguments import own_parameter, passed_for
from deadline_lint.syntax.flow import origins, passed_to, results
from deadline_lint.syntax.nodes import (
    Arg,
    Assign,
    Attr,
    Call,
    Const,
    Name,
    Node,
    Suite,
    dotted,
    is_op,
    last_word,
    operands,
    receiver_of,
)
from deadline_lint.syntax.scopes import function_of

_MERGES = frozenset({"update", "setdefault", "add_header"})


def keys_of(project: Project, effect: Effect) -> Iterator[tuple[Node, Node, Call | None]]:
    """The name and value of each key that may be sent, and the call to a helper that sets it."""
    calls = [effect.node, *(call for call, _ in effect.chain)]
    arguments: list[Node] = [arg for call in calls for arg in call.args]
    sources = [node for arg in arguments for node in origins(arg)]
    added = [each for node in sources for each in _additions(project, node)]
    for key, value in _keys_in(project, [*arguments, *added]):
        yield key, _as_given(project, value, effect.chain), None
    variables = {node.id: node.scope for node in sources if isinstance(node, Name)}
    fillers = (passed_to(use) for name, scope in variables.items() for use in scope.uses(name))
    statements = (each for each in fillers if each and isinstance(each.parent, Suite | None))
    for call in dict.fromkeys([*sources, *statements]):
        for helper in functions(project, call.func) if isinstance(call, Call) else ():
            if isinstance(call, Call) and not may_call_out(project, helper.scope):
                for key, value in _keys_in(project, [*helper.scope.body]):
                    given = _as_given(project, value, (*effect.chain, (call, helper.scope)))
                    yield key, given, call if given is value else None


def _as_given(project: Project, value: Node, chain: Chain) -> Node:
    """A key that is a parameter is whatever the call that led here passes."""
    for call, function in reversed(chain):
        if (param := own_parameter(value)) and function_of(param) is function:
            value = passed_for(call, param, is_bound(project, call)) or value
    return value


def _keys_in(project: Project, roots: list[Node]) -> Iterator[tuple[Node, Node]]:
    for node in (each for root in dict.fromkeys(roots) for each in origins(root)):
        if isinstance(node, Arg) and node.keyword and is_key_name(project, node.keyword):
            yield node, node.value
        elif isinstance(node, Const | Name | Attr) and (value := _value_under(node)):
            if any(
                is_key_name(project, text) for text in (*strings(project, node), last_word(node))
            ):
                yield node, value


def _additions(project: Project, node: Node) -> Iterator[Node]:
    """The code, away from the call, that fills a mapping such as its headers."""
    if not isinstance(node, Name | Attr):
        return
    yield from filter(None, (e.node.parent for e in node.scope.bindings(f"{dotted(node)}[]")))
    merges = (call for call in node.scope.calls if call.name in _MERGES)
    yield from (call for call in merges if dotted(receiver_of(call)) == dotted(node))
    if isinstance(node, Attr):
        yield from (
            e.value for e in definitions(project, node) if e.value and is_op(e.value, "dict")
        )


def _value_under(key: Node) -> Node | None:
    """The value in `{key: value}`, `mapping[key] = value` or `add(key, value)`."""
    parent, outer = key.parent, key.parent.parent if key.parent else None
    if (pair := operands(parent, "pair")) and pair[0] is key:
        return pair[1]
    if isinstance(outer, Assign) and operands(parent, "[]")[1:] == [key]:
        return outer.value
    if isinstance(outer, Call) and len(outer.positional) > 1 and outer.positional[0] is key:
        return outer.positional[1]
    return None


def is_key_name(project: Project, name: str) -> bool:
    return " " not in name and snake_case(name) in project.catalog.role("idempotency-key")


def fresh_parts(project: Project, value: Node) -> list[Node]:
    """The calls that make a value new each time they run, themselves or through a helper."""
    return [node for node in origins(value) if isinstance(node, Call) and _is_fresh(project, node)]


def _is_fresh(project: Project, call: Call) -> bool:
    returned = (result for each in functions(project, call.func) for result in results(each.scope))
    sources = (node for result in returned for node in origins(result, 2))
    return bool(calls_with_role(project, [call, *sources], "fresh-value"))
