"""The limit that a call has without a `timeout` argument, written so that it can be the cap."""

from deadline_lint.facts.arguments import passed
from deadline_lint.facts.nodes import Attr, Call, Const, Node, Op, dotted
from deadline_lint.fixes.draft import Draft
from deadline_lint.fixes.edits import Declined
from deadline_lint.fixes.layout import number_text
from deadline_lint.fixes.naming import means_the_same
from deadline_lint.model.calls import OutboundCall
from deadline_lint.model.limits import Limit
from deadline_lint.project.resolver import libraries

_UNIT_FACTOR = {"s": 1, "whole-s": 1, "ms": 1000}


def inherited_cap(draft: Draft, call: OutboundCall, limit: Limit) -> str | None:
    """None where there is no limit. A timeout argument replaces the client's, so it must be exact."""
    project, spec, node = draft.project, call.spec, call.node
    if client := _client_attribute(draft, node):
        return client
    if spec.client_timeout and "()" in call.target.name and not call.target.origins:
        raise Declined("its client is made elsewhere, and may have a stricter timeout")
    configured = [
        given
        for maker in call.target.origins
        for argument in spec.client_timeout
        if not (given := passed(maker, argument)).absent
    ]
    if configured:
        values = configured[-1].values
        if len(values) != 1 or not is_portable(values[0], node):
            raise Declined("its client's timeout cannot be named here, so it cannot be kept")
        return values[0].text
    if call.source == "client" or (limit.origin and not spec.socket_default):
        raise Declined("its session sets timeouts by itself: bound them there")
    if spec.socket_default and not project.config.default_timeout:
        setters = project.catalog.role("process-timeout").names
        getter = next(filter(None, map(draft.known.counterparts.get, setters)))
        return f"{draft.name(node, getter)}()"
    if name := draft.known.default_timeouts.get(call.target.name):
        return draft.name(node, name)
    if _shows_timeout(draft, call):
        raise Declined("its client has no name here, so the client's timeout cannot be kept")
    return number_text(limit.seconds * _UNIT_FACTOR[spec.unit]) if limit.seconds else None


def _shows_timeout(draft: Draft, call: OutboundCall) -> bool:
    return any(call.target.name.startswith(name) for name in draft.known.timeout_attributes.names)


def client_of(draft: Draft, call: Call) -> tuple[Node, str] | None:
    """The part of the callee that is a client which shows its timeout, and that attribute."""
    part: Node = call.func
    while isinstance(part, Attr):
        part = part.value
        for value in libraries(draft.project, part):
            if attribute := draft.known.timeout_attributes.get(value.name):
                return part, attribute
    return None


def _client_attribute(draft: Draft, call: Call) -> str | None:
    client, attribute = client_of(draft, call) or (None, "")
    return f"{dotted(client)}.{attribute}" if dotted(client) else None


def is_portable(value: Node, place: Node) -> bool:
    """Whether a copy of the expression would mean the same at `place`."""
    if "\n" in value.text:
        return False
    if isinstance(value, Op) and value.op in ("tuple", "+", "-", "*", "/"):
        return all(is_portable(each, place) for each in value.operands)
    return isinstance(value, Const) or means_the_same(value, place)
