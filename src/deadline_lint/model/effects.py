"""Calls that change something elsewhere, and so must not be repeated without a key."""

import re
from collections.abc import Iterator

from msgspec import Struct

from deadline_lint.catalog import snake_case
from deadline_lint.facts.arguments import own_parameter, passed, passed_for, written
from deadline_lint.facts.flow import origins, results
from deadline_lint.facts.nodes import (
    Arg,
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
from deadline_lint.facts.scopes import function_of
from deadline_lint.model.calls import OutboundCall, outbound
from deadline_lint.model.constants import strings
from deadline_lint.model.declarations import is_declared, matches_any
from deadline_lint.model.descent import Chain
from deadline_lint.model.handlers import HTTP_METHODS
from deadline_lint.model.queues import handoff
from deadline_lint.project.callees import functions
from deadline_lint.project.callers import given_for
from deadline_lint.project.project import Project
from deadline_lint.project.resolver import calls_role, definitions

ANY_REQUEST = "a request of any method"
WRITING_METHODS = frozenset({"POST", "PATCH"})
_GRAPHQL_QUERY = re.compile(r"\s*(?:query\b|\{)")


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
        or call.spec.effect == "read"
        or matches_any(node.name, project.config.idempotent_operations)
    ):
        return None
    if call.spec.effect == "by-method":
        what = _writing_request(project, call, chain)
        return Effect(node, chain, what, call) if what else None
    # The operation may be followed by a way to call it, as in `stub.GetUser.with_call`.
    operation = call.target.name.rpartition("()")[2].split(".")[-2:]
    verbs = (snake_case(word).partition("_")[0] for word in operation)
    if call.spec.effect == "by-name" and any(v in project.catalog.role("read-verb") for v in verbs):
        return None
    return Effect(node, chain, f"`{node.name}`", call)


def http_methods(project: Project, call: OutboundCall, chain: Chain = ()) -> set[str]:
    """The methods that the call can use; none where that is not known."""
    node, spec = call.node, call.spec
    if node.name.upper() in HTTP_METHODS:
        return {node.name.upper()}
    if given := passed(node, spec.method).values:
        return {text.upper() for each in given for text in _texts(project, each, chain)} & {
            *HTTP_METHODS
        }
    if spec.body:
        url = written(node, spec.url)
        built = [
            each
            for each in (origins(url, 2) if url else ())
            if isinstance(each, Call) and each.scope.module.unaliased(each.name).endswith("Request")
        ]
        named = {
            text.upper()
            for each in built
            if (method := each.keyword("method"))
            for text in _texts(project, method, chain)
        }
        bodies = [written(each, spec.body) for each in (node, *built)]
        return named or (
            {"POST"}
            if any(body and not is_none(body) and not own_parameter(body) for body in bodies)
            else {"GET"}
        )
    return set()


def _texts(project: Project, node: Expr, chain: Chain) -> list[str]:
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
            bound = any(each.bound for each in functions(project, call.func))
            given = passed_for(call, param, bound) or param.default
            return _texts(project, given, chain[:index]) if given else []
    return [
        text
        for each in (*given_for(project, param), param.default)
        if each
        for text in strings(project, each)
    ]


def _writing_request(project: Project, call: OutboundCall, chain: Chain) -> str:
    methods = http_methods(project, call, chain)
    if not methods:
        is_general = (
            call.spec.method is None
            or own_parameter(written(call.node, call.spec.method)) is not None
        )
        return (
            ANY_REQUEST if is_general and not chain and not _url_texts(project, call, chain) else ""
        )
    if not methods & WRITING_METHODS or is_known_read(project, call, chain):
        return ""
    return f"a {max(methods & WRITING_METHODS)}"


def _url_texts(project: Project, call: OutboundCall, chain: Chain) -> list[str]:
    """The literal pieces of the URL in order, then those passed down to it."""
    url = written(call.node, call.spec.url)
    found: list[str] = []
    for node in origins(url, 2) if url else ():
        if isinstance(node, Const) and isinstance(node.value, str):
            found.append(node.value)
        elif isinstance(node, Attr) or own_parameter(node):
            found += _texts(project, node, chain) if isinstance(node, Attr) or chain else []  # type: ignore[arg-type]
    return found


def is_known_read(project: Project, call: OutboundCall, chain: Chain) -> bool:
    texts = _url_texts(project, call, chain)
    if any(
        matches_any(text, project.config.idempotent_operations) for text in (*texts, "".join(texts))
    ):
        return True
    url = written(call.node, call.spec.url)
    ends = [
        text.partition("?")[0].rstrip("/").rpartition("/")[2]
        for text in texts
        if "://" not in text or text.rstrip("/").count("/") > 2
    ]
    named = {word for end in (*ends, last_word(url)) for word in snake_case(end).split("_")}
    sent = [
        each.value
        for arg in call.node.args
        for each in origins(arg.value)
        if isinstance(each, Const) and isinstance(each.value, str)
    ]
    if any(text.lstrip().startswith("mutation") for text in sent):
        return False
    is_query = "query" in sent and any(_GRAPHQL_QUERY.match(text) and "{" in text for text in sent)
    return is_query or any(word in project.catalog.role("read-url") for word in named)


def keys_of(project: Project, effect: Effect) -> Iterator[tuple[Node, Node | None]]:
    """Each idempotency key that may go with the effect: its name, and its value if that shows."""
    calls = [effect.node, *(call for call, _ in effect.chain)]
    roots: list[Node] = [arg for call in calls for arg in call.args]
    for root in [*roots]:
        for node in origins(root):
            if isinstance(node, Name | Attr):
                roots += [
                    b.node.parent for b in node.scope.bindings(f"{dotted(node)}[]") if b.node.parent
                ]
                roots += [
                    use.parent.parent
                    for use in node.scope.uses(last_word(node))
                    if isinstance(use.parent, Attr)
                    and use.parent.attr in ("update", "setdefault", "add_header")
                    and use.parent.parent
                ]
            if isinstance(node, Attr):
                roots += [
                    b.value
                    for b in definitions(project, node)
                    if b.value and operands(b.value, "dict")
                ]
            elif isinstance(node, Call) and "header" in node.name.lower():
                roots += [
                    statement
                    for each in functions(project, node.func)
                    for statement in each.scope.body
                ]
    for node in (each for root in dict.fromkeys(roots) for each in origins(root)):
        if isinstance(node, Arg) and is_key_name(project, node.keyword):
            yield node, node.value
        elif (
            isinstance(node, Const | Name | Attr)
            and (value := _value_under(node))
            and any(
                is_key_name(project, text) for text in (*strings(project, node), last_word(node))
            )
        ):
            yield node, value


def _value_under(key: Node) -> Node | None:
    parent = key.parent
    if (pair := operands(parent, "pair")) and pair[0] is key:
        return pair[1]
    if operands(parent, "[]")[1:] == [key] and parent is not None:
        return getattr(parent.parent, "value", None)
    call = parent.parent if isinstance(parent, Arg) else None
    return (
        call.positional[1]
        if isinstance(call, Call) and call.positional[:1] == [key] and call.positional[1:]
        else None
    )


def is_key_name(project: Project, name: str | None) -> bool:
    return (
        bool(name)
        and " " not in str(name)
        and snake_case(str(name)) in project.catalog.role("idempotency-key")
    )


def fresh_parts(project: Project, value: Node) -> list[Node]:
    """The calls that make a value new each time they run."""
    calls = [node for node in origins(value) if isinstance(node, Call)]
    return [
        call
        for call in calls
        if calls_role(project, call, "fresh-value")
        or any(
            calls_role(project, inner, "fresh-value")
            for each in functions(project, call.func)
            for result in results(each.scope)
            for inner in origins(result, 2)
        )
    ]
