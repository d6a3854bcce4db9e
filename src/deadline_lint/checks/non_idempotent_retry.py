"""DL201: a retry that can do something twice."""

from collections.abc import Iterator

from deadline_lint.checks.rule import RETRIES, Hit, Rule, Trigger
from deadline_lint.program.callees import Chain, Descent
from deadline_lint.program.callers import given_for
from deadline_lint.program.constants import literals, strings
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import libraries
from deadline_lint.program.roles import has_role
from deadline_lint.semantics.declarations import is_declared
from deadline_lint.semantics.effects.idempotency_keys import fresh_parts, is_key_name, keys_of
from deadline_lint.semantics.effects.remote_writes import (
    ANY_REQUEST,
    WRITING_METHODS,
    Effect,
    effect_of,
    is_for_another_verb,
    is_named_as_repeatable,
)
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.queues.hand_offs import queueing_places
from deadline_lint.semantics.retries import finding as retries
from deadline_lint.semantics.retries.failure_kinds import only_rejections, only_rollbacks
from deadline_lint.semantics.retries.helpers import (
    as_calls,
    handed_in,
    helper_places,
    repeated_functions,
    uses_of_helpers,
)
from deadline_lint.semantics.retries.loop_bounds import is_step
from deadline_lint.semantics.retries.recursion import retry_written_twice
from deadline_lint.semantics.retries.resending import can_resend, minds_the_verb
from deadline_lint.semantics.retries.retry import Retry
from deadline_lint.semantics.timeouts.client_defaults import built_in_attempts
from deadline_lint.semantics.timeouts.outbound_calls import (
    may_call_out,
    outbound,
    outbound_calls,
    outbound_places,
)
from deadline_lint.semantics.wording import Evidence, chain_evidence
from deadline_lint.source.search import quoted_keys
from deadline_lint.storage.word_index import vocabulary
from deadline_lint.syntax.arguments import own_parameter, passed
from deadline_lint.syntax.flow import enclosing_clause, exclusive, origins
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import (
    Assign,
    Call,
    Const,
    Expr,
    Loop,
    Node,
    dotted,
    is_op,
    last_word,
    operands,
    receiver_of,
    words,
)
from deadline_lint.syntax.scopes import Scope

# What can be repeated, in words, and the evidence.
Repeated = tuple[str, list[Evidence]]

_UNSETTLED: Repeated = ("", [])
_NO_KEY = "with no idempotency key"


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    yield from _resent_by_client(project, nodes)
    twice = filter(
        None, (retry_written_twice(project, e.node) for e in outbound_calls(project, nodes))
    )
    for retry in (*retries.retries(project, nodes), *uses_of_helpers(project, nodes), *twice):
        places = (retry.node, retry.decorated or retry.node.scope)
        if any(is_declared(project, "idempotent", each) for each in places):
            continue
        if only_rejections(project, retry.failures) or _is_callers_choice(project, retry):
            continue
        kinds = [_transport] if retry.kind == "transport" else [_handler, _next_handler, _repeated]
        found = next(filter(None, (each(project, retry) for each in kinds)), None)
        if found and not minds_the_verb(project, retry.inner or retry):
            message = f"this retry can repeat {found[0]}, {retry.times}"
            hit = Hit(retry.node, message, found[1], place=retry.place, subject=retry)
            hit.is_settled = found is not _UNSETTLED
            yield hit


def _resent_by_client(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for node in (each for each in nodes if isinstance(each, Call)):
        call = outbound(project, node)
        if call and call.spec.resends_writes and (effect := effect_of(project, node)):
            attempts, setting = built_in_attempts(project, call.node, call.target, call.spec)
            if setting and attempts != 1 and not any(keys_of(project, effect)):
                times = f"up to {attempts} times" if attempts else "several times"
                message = f"the client can repeat this write {_NO_KEY}, {times}"
                yield Hit(node, message, [(setting, "its retries are switched on here")])


def _next_handler(project: Project, retry: Retry) -> Repeated | None:
    """Middleware, or a transport, that passes the request on again."""
    kinds = project.catalog.handler_kinds
    onward = {each for kind in kinds for each in (kind.next_handler, kind.next_parameter)}
    below = project.catalog.words("passes-on") & {retry.node.scope.name}
    for call in (each for each in retry.nodes if isinstance(each, Call) and each.args):
        is_onward = call.name in onward and handler_of(project, call.scope)
        if (is_onward or call.name in below) and not _sets_a_key(project, call.scope.module):
            what = "a whole handler of any method" if is_onward else f"{ANY_REQUEST} {_NO_KEY}"
            return what, [(call, "the request is passed on here")]
    return None


def _is_callers_choice(project: Project, retry: Retry) -> bool:
    """A flag such as `retry=False` lets each caller say whether its request may be repeated."""
    header = retry.node.source.walk() if isinstance(retry.node, Loop) else ()
    deciding = (each for test in retry.failures.filters for each in origins(test, 3))
    return any(own_parameter(test) for each in header for test in operands(each, "if")[1:2]) or any(
        own_parameter(each) and is_key_name(project, last_word(each)) for each in deciding
    )


def _transport(project: Project, retry: Retry) -> Repeated | None:
    assert retry.policy is not None and isinstance(retry.node, Call)
    for argument in retry.policy.methods:
        for given in _as_passed(project, passed(retry.node, argument).values):
            is_any = _is_empty(given) or any(
                isinstance(each, Const) and not each.value for each in literals(project, given)
            )
            methods = {
                text.upper() for each in origins(given) for text in strings(project, each)
            } & WRITING_METHODS
            if (is_any or methods) and not _sets_a_key(project, retry.node.scope.module):
                what = ANY_REQUEST if is_any else f"a {max(methods)}"
                return f"{what} {_NO_KEY}", [(given, "the methods that it repeats")]
    return None


def _as_passed(project: Project, values: list[Expr]) -> Iterator[Expr]:
    """A factory's parameter is what its callers pass, or else its default."""
    for value in values:
        if param := own_parameter(value):
            yield from given_for(project, param) or ([param.default] if param.default else [])
        else:
            yield value


def _is_empty(node: Node) -> bool:
    """`[]`, `set()` and `frozenset([])`."""
    if isinstance(node, Call) and node.name in ("set", "frozenset", "list", "tuple"):
        return all(_is_empty(arg.value) for arg in node.args)
    return is_op(node, "list", "tuple", "dict") and not operands(node, "list", "tuple", "dict")


def _sets_a_key(project: Project, module: Module) -> bool:
    """A transport resends the same headers, so a key set anywhere near it is stable."""
    keys = quoted_keys(module.text) | {word for word in vocabulary(module.code) if word.isupper()}
    return any(is_key_name(project, word.removesuffix("_HEADER")) for word in keys)


def _handler(project: Project, retry: Retry) -> Repeated | None:
    function = retry.decorated
    handler = handler_of(project, function) if function else None
    if function is None or handler is None or handler.is_hook:
        return None
    methods = WRITING_METHODS.intersection(handler.methods)
    is_undone = function.holds("atomic") and only_rollbacks(project, retry)
    if is_undone or is_named_as_repeatable(project, function.name):
        return None
    has_key = "idempoten" in function.module.text[function.start : function.end].lower()
    # A retry that is applied after the route was registered never runs.
    route = handler.declaration
    is_outside = route and route.parent is retry.node.parent and route.start > retry.node.start
    if not methods or has_key or is_outside:
        return None
    return f"a whole {max(methods)} handler", []


def _repeated(project: Project, retry: Retry) -> Repeated | None:
    for call in as_calls(project, handed_in(project, retry)):
        general = _library_call_passed(project, call.func)
        is_harmless = call.positional and outbound(project, call) and not effect_of(project, call)
        if general and not is_harmless and not any(keys_of(project, Effect(call, (), general))):
            return general, [(call.func, "this is passed in to be repeated")]
    repeated = repeated_functions(project, retry)
    for call, chain in (below := Descent(project, retry.nodes, repeated, _may_have_an_effect)):
        effect = effect_of(project, call, chain) or _committed_insert(project, call, chain)
        if (
            effect
            and not is_declared(project, "idempotent", call.scope)
            and not is_for_another_verb(project, effect)
            and can_resend(project, retry, effect)
        ):
            keys = list(keys_of(project, effect))
            evidence = [*chain_evidence(chain), (call, f"{effect.what} is sent here")]
            if not keys:
                return f"{effect.what} {_NO_KEY}", evidence
            again = {*repeated, *(function for _, function in chain)}
            if all(_is_made_anew(project, retry, again, *each) for each in keys):
                evidence.append((keys[0][0], "the key"))
                return f"{effect.what} with a key that is new on each attempt", evidence
    return None if below.complete else _UNSETTLED


def _may_have_an_effect(project: Project, function: Scope) -> bool:
    places = queueing_places(project, function.module)
    return may_call_out(project, function) or any(
        function.start < at < function.end for at in places
    )


def _library_call_passed(project: Project, argument: Node) -> str | None:
    """A client's own method, such as `session.post` or `super().send`, handed to a helper."""
    for value in libraries(project, argument):
        spec = project.catalog.calls.get(value.name)
        verb = value.name.rpartition(".")[2].upper()
        if spec and spec.effect == "by-method" and (verb in WRITING_METHODS or not spec.url):
            what = f"a {verb}" if spec.url else ANY_REQUEST
            return f"{what} {_NO_KEY}"
        if spec and spec.effect == "write" and spec.keyed_by is None:
            return f"`{last_word(argument)}` {_NO_KEY}"
    return None


def _committed_insert(project: Project, call: Call, chain: Chain) -> Effect | None:
    """A row that is stored for good, before a later step of the same attempt that can fail."""
    calls = call.scope.calls
    added = (each for each in calls if each.name in ("add", "add_all") and each.end < call.start)
    commits = call.name == "commit" and any(
        dotted(receiver_of(each)) == dotted(receiver_of(call)) for each in added
    )
    if not commits and not (
        has_role(project, call.func, "insert") and not call.scope.holds("atomic")
    ):
        return None
    later: list[Node] = [e for e in calls if e.start > call.end and not exclusive(call, e)]
    effect = Effect(call, chain, "a committed insert", is_insert=True)
    return effect if any(outbound_calls(project, later)) else None


def _is_made_anew(
    project: Project, retry: Retry, again: set[Scope], key: Node, value: Node, helper: Call | None
) -> bool:
    """It holds the attempt's number, or a fresh value from code that runs `again` each time."""
    loop = retry.node
    counter = words(loop.target) if isinstance(loop, Loop) and loop.target else set()
    steps = (e for e in loop.walk() if isinstance(e, Assign) and is_step(e))
    counter |= {dotted(e.targets[0]) for e in steps if enclosing_clause(e, loop)} - {""}
    for each in origins(value, 2):
        if (loop.contains(each) and dotted(each) in counter) or dotted(each).endswith(
            "request.retries"
        ):
            return True
    made = (helper if helper and e.scope is key.scope else e for e in fresh_parts(project, value))
    return any(each in retry.nodes or each.scope in again for each in made)


RULE = Rule(
    code="DL201",
    name="non-idempotent-retry",
    severity="error",
    scope="any",
    summary="A retry repeats an effect with no key that is stable across attempts.",
    why=(
        "A timeout or a dropped connection does not mean that the first attempt failed, so the"
        " charge, message or row can be made twice."
    ),
    advice=(
        "Make an idempotency key once, outside the retry, and send it with every attempt; or"
        " retry only errors that prove that nothing was sent. If repeating is harmless, say so"
        " with `# deadline: idempotent`."
    ),
    bad="""\
import requests


def charge(order, timeout):
    for _ in range(3):
        try:
            return requests.post("https://pay.internal/charges", json=order, timeout=timeout)
        except requests.Timeout:
            continue
""",
    good="""\
import uuid

import requests


def charge(order, timeout):
    key = {"Idempotency-Key": str(uuid.uuid4())}
    for _ in range(3):
        try:
            return requests.post(
                "https://pay.internal/charges", json=order, headers=key, timeout=timeout
            )
        except requests.Timeout:
            continue
""",
    triggers=(
        RETRIES,
        Trigger(places=helper_places),
        Trigger(places=outbound_places, beside=(("retries", "except", "status"),)),
    ),
    find=find,
)
