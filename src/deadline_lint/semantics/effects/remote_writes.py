"""Calls that change something elsewhere, and so must not be repeated without a key."""

from itertools import takewhile

from msgspec import Struct

from deadline_lint.program.bounds import MOST_HAND_ONS
from deadline_lint.program.callees import Chain
from deadline_lint.program.callers import edges_into, given_for
from deadline_lint.program.constants import strings
from deadline_lint.program.project import Project
from deadline_lint.program.resolver.namespaces import definitions
from deadline_lint.program.roles import says
from deadline_lint.semantics.call_kinds import given_at, is_bound
from deadline_lint.semantics.declarations import is_declared, matches_any
from deadline_lint.semantics.entry_points.request_handler import HTTP_METHODS
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.semantics.timeouts.direct_calls import OutboundCall
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.settings.catalog import snake_case
from deadline_lint.settings.pack_schema import Argument, Role
from deadline_lint.syntax.arguments import argument_for, as_bound, own_parameter, passed, written
from deadline_lint.syntax.flow import guards, origins
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    Const,
    Expr,
    Name,
    Node,
    dotted,
    is_none,
    last_word,
    operands,
)
from deadline_lint.syntax.scopes import function_of

ANY_REQUEST = "a request of any method"
WRITING_METHODS = frozenset({"POST", "PATCH"})


class Effect(Struct, frozen=True):
    node: Call
    chain: Chain
    # Such as "a POST", for the message.
    what: str
    call: OutboundCall | None = None
    is_insert: bool = False


def effect_of(project: Project, node: Call, chain: Chain = ()) -> Effect | None:
    if is_declared(project, "idempotent", node) or any(
        is_declared(project, "idempotent", place) for link in chain for place in link
    ):
        return None
    if (queued := handoff(project, node)) and queued.spec.kind == "broker":
        return Effect(node, chain, "an enqueue", outbound(project, node))
    call = outbound(project, node)
    if (
        call is None
        or call.inner
        or call.spec.effect in ("read", "idempotent")
        or not passed(call.node, call.spec.keyed_by).absent
        or matches_any(call.node.name, project.settings(node.scope.module).idempotent_operations)
    ):
        return None
    if call.spec.effect == "by-method":
        what = _writing_request(project, call, chain)
        return Effect(node, chain, what, call) if what else None
    # The operation may be followed by a way to call it, as in `stub.GetUser.with_call`.
    operation = call.target.name.rpartition("()")[2].split(".")[-2:]
    chosen = _chosen_at_run_time(project, call, chain)
    if call.spec.effect == "by-name":
        spelled = [snake_case(word) for word in chosen or operation]
        verbs = (*spelled, *(word.partition("_")[0] for word in spelled))
        if "?" in (chosen or operation) or any(
            v in project.catalog.role("read-verb") for v in verbs
        ):
            return None
    return Effect(node, chain, f"`{next(iter(chosen), call.node.name)}`", call)


def _chosen_at_run_time(project: Project, call: OutboundCall, chain: Chain) -> list[str]:
    """The names that `getattr(client, name)(...)` is given."""
    makers = (each for each in origins(call.node.func, 2) if isinstance(each, Call))
    choosers = (
        each for each in makers if dotted(each.func) == "getattr" and call.target.name[-1] == "?"
    )
    return [
        t for each in choosers for t in _texts_given(project, each, Argument(position=1), chain)
    ]


def http_methods(project: Project, call: OutboundCall, chain: Chain = ()) -> set[str]:
    """The methods that the call can use; none where that is not known."""
    node, spec = call.node, call.spec
    for name in (node.name, call.target.name.rpartition(".")[2]):
        if name.upper() in HTTP_METHODS:
            return {name.upper()}
    named = _texts_given(project, node, spec.method, chain)
    named += _chosen_at_run_time(project, call, chain)
    first = written(node, spec.url) or next(iter(node.positional), None)
    calls = (each for each in (origins(first, 2) if first else ()) if isinstance(each, Call))
    unaliased = node.scope.module.unaliased
    requests = [each for each in calls if unaliased(each.name).lower().endswith("request")]
    for place in (0, 1):  # the project's own builder may take the client first
        verb = Argument(keyword="method", position=place)
        named += (text for each in requests for text in _texts_given(project, each, verb, chain))
    if _methods_among(named) or not spec.body:
        return _methods_among(named)
    bodies = (written(each, spec.body) for each in (node, *requests))
    has_body = any(body and not is_none(body) and not own_parameter(body) for body in bodies)
    return {"POST" if has_body else "GET"}


def is_for_another_verb(project: Project, effect: Effect) -> bool:
    """Whether it stands in a branch such as `if verb == "POST"`, which no caller asks for."""
    for test, holds in guards(effect.node):
        sides = operands(test, "==", "in")
        wanted = _methods_among(strings(project, sides[1])) if len(sides) == 2 else set()
        given = _methods_among(_texts(project, sides[0], effect.chain)) if wanted else set()
        if given and (given.isdisjoint(wanted) if holds else given <= wanted):
            return bool(effect.chain)  # at the retry itself, only some callers were read
    return False


def _methods_among(texts: list[str]) -> set[str]:
    return {text.upper() for text in texts} & {*HTTP_METHODS}


def _texts_given(
    project: Project, call: Call, argument: Argument | None, chain: Chain
) -> list[str]:
    """The strings in an argument, which may only pass through `*args` or `**kwargs` here."""
    given = passed(call, argument)
    found = [text for each in given.values for text in _texts(project, each, chain)]
    if given.onward and chain and chain[-1][1] is call.scope:
        outer = chain[-1][0]
        onward = as_bound(given.onward, is_bound(project, outer))
        found += _texts_given(project, outer, onward, chain[:-1])
    return found


def _texts(project: Project, node: Expr, chain: Chain, hops: int = MOST_HAND_ONS) -> list[str]:
    """The strings that `node` can be, with a parameter read from the call that led here."""
    if isinstance(node, Call) and node.name in ("upper", "lower") and isinstance(node.func, Attr):
        node = node.func.value
    param = own_parameter(node)
    if param is None:
        return (
            strings(project, node)
            or [last_word(node).rpartition("_")[2]] * last_word(node).isupper()
        )
    for index, (call, function) in enumerate(chain):
        if function is function_of(param):
            argument = argument_for(param, is_bound(project, call))
            default = None if passed(call, argument).values else param.default
            usual = strings(project, default) if default else []
            return _texts_given(project, call, argument, chain[:index]) or usual
    above = (*given_for(project, param), param.default) if hops else ()
    return [text for each in above if each for text in _texts(project, each, (), hops - 1)]


def _writing_request(project: Project, call: OutboundCall, chain: Chain) -> str:
    verb = written(call.node, call.spec.method)
    if verb and any(map(_is_a_requests_verb, origins(verb, 2))):
        return ANY_REQUEST
    methods = http_methods(project, call, chain)
    if not methods:
        is_general = call.spec.method is None or own_parameter(verb)
        is_sender = is_general and not chain and not _url_texts(project, _url(call), chain)
        return ANY_REQUEST if is_sender else ""
    if not methods & WRITING_METHODS or _is_harmless(project, call, chain):
        return ""
    return "" if _no_caller_writes(project, call, chain) else f"a {max(methods & WRITING_METHODS)}"


def _is_a_requests_verb(node: Node) -> bool:
    """As `request.method` is in a proxy, or in a client that is handed whole requests."""
    return dotted(node).split(".")[-2:] in (["request", "method"], ["req", "method"])


def _no_caller_writes(project: Project, call: OutboundCall, chain: Chain) -> bool:
    """A shared sender is told its URL, so each caller's method is judged with that caller's URL."""
    url = None if chain else _url(call)
    if url is None or not any(map(own_parameter, origins(url, 2))):
        return False
    edges, complete = edges_into(project, call.node.scope)
    links = [((each.call, each.callee),) for each in edges if each.call]
    return (complete and 0 < len(links) == len(edges)) and all(
        http_methods(project, call, e) and not _writing_request(project, call, e) for e in links
    )


def _url(call: OutboundCall) -> Expr | None:
    """The URL, or else the request object that holds it."""
    is_first = call.spec.url is None or call.target.name.endswith("?")  # no verb comes before it
    given = passed(call.node, Argument(keyword="url", position=0) if is_first else call.spec.url)
    return None if given.values[1:] else next(iter(given.values), None)


def _url_texts(project: Project, url: Expr | None, chain: Chain) -> list[str]:
    """The literal pieces of the URL in order, and those that are passed down to it."""
    found: list[str] = []
    for node in origins(url, 2) if url else ():
        if isinstance(node, Const | Attr):
            found += _texts(project, node, chain)
        elif (param := own_parameter(node)) and chain and chain[-1][1] is function_of(param):
            found += _url_texts(project, given_at(project, chain[-1][0], param), chain[:-1])
        elif isinstance(node, Name):
            found += _from_afar(project, node)
    return found


def _from_afar(project: Project, name: Name) -> list[str]:
    """The pieces of an imported constant, or of the one thing that is passed for a parameter."""
    if param := own_parameter(name):
        values = given_for(project, param)
    else:
        bound = (each.value for each in definitions(project, name))
        values = [each for each in bound if each and each.scope.module is not name.scope.module]
    parts = origins(values[0], 3) if len(values) == 1 else ()
    return [text for each in parts if isinstance(each, Const) for text in strings(project, each)]


def _name_at_source(project: Project, url: Expr | None, chain: Chain) -> str:
    """What the URL is called by the function that passes it down."""
    param = own_parameter(url)
    if not (param and chain and chain[-1][1] is function_of(param)):
        return last_word(url)
    outer = chain[-1][0]
    given = passed(outer, argument_for(param, is_bound(project, outer))).values
    return _name_at_source(project, given[0], chain[:-1]) if len(given) == 1 else ""


def _is_harmless(project: Project, call: OutboundCall, chain: Chain) -> bool:
    texts = _url_texts(project, _url(call), chain)
    declared = project.settings(call.node.scope.module).idempotent_operations
    if any(matches_any(text, declared) for text in (*texts, "".join(texts))):
        return True
    url = _url(call)
    ends = [
        text.partition("?")[0].rstrip("/").rpartition("/")[2]
        for text in texts
        if "://" not in text or text.rstrip("/").count("/") > 2
    ]
    named = {word for end in (*ends, last_word(url)) for word in snake_case(end).split("_")}
    # With no text to go by, `token_endpoint` says what `/token` does.
    purpose, _, kind = snake_case(_name_at_source(project, url, chain)).rpartition("_")
    lasts = ends or [purpose] * says(project, kind, "url-word")
    if any(snake_case(e).split("_")[-1] in project.catalog.role("repeatable-url") for e in lasts):
        return True
    # A shared sender's own name says nothing of what it is told to send.
    is_shared = url is None or any(map(own_parameter, origins(url, 2)))
    names = [*ends, *([] if is_shared else [call.node.scope.named.name])]
    if any(_starts_with(project, name, "getter-word") for name in names):
        return True
    senders = (each.scope.named.name for each in (call.node, *(step for step, _ in chain)))
    if any(is_named_as_repeatable(project, name) for name in senders):
        return True
    sent = [
        each.value
        for arg in call.node.args
        for each in origins(arg.value)
        if isinstance(each, Const) and isinstance(each.value, str)
    ]
    if any(text.lstrip().startswith("mutation") for text in sent):
        return False
    bodies = project.catalog.role("read-body").names
    if any({*each.split()} <= {*sent} for each in bodies):
        return True
    if "jsonrpc" in sent and "method" in sent[:-1]:
        return _starts_with(project, sent[sent.index("method") + 1], "read-verb")
    return any(word in project.catalog.role("read-url") for word in named)


def is_named_as_repeatable(project: Project, name: str) -> bool:
    """`search_orders` and `cancel_job` are, and `charge_for_download` is not."""
    role = project.catalog.role
    spelled = snake_case(name).split("_")
    doing = takewhile(lambda word: word not in role("preposition"), spelled)
    return _starts_with(project, name, "repeatable-url") or says(
        project, "_".join(doing), "read-name"
    )


def _starts_with(project: Project, name: str, verb: Role) -> bool:
    """Whether the name says only that, unlike `get_or_create`."""
    first, *others = snake_case(name).split("_")
    return first in project.catalog.role(verb) and {"and", "or"}.isdisjoint(others)
