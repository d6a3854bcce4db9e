"""Streams, uploads and kept connections, which last longer than the request's own work."""

from deadline_lint.facts.flow import assigned_to, called_as, origins, passed_to
from deadline_lint.facts.nodes import (
    Arg,
    Attr,
    Call,
    Comp,
    Const,
    Item,
    Jump,
    Loop,
    Name,
    Node,
    is_none,
    is_op,
    last_word,
    words,
)
from deadline_lint.fixes.draft import Draft
from deadline_lint.fixes.routes import is_generator
from deadline_lint.model.calls import OutboundCall
from deadline_lint.project.callees import functions
from deadline_lint.project.project import Project
from deadline_lint.project.resolver import definitions
from deadline_lint.project.roles import calls_role, entry_for

_BODY_KEYWORDS = ("data", "content", "body", "Body", "file", "files")


def spare_streams(draft: Draft, call: OutboundCall) -> None:
    """Marks the fix as unsafe where a shorter timeout would break a transfer that now finishes."""
    project, node = draft.project, call.node
    if call.spec.total:
        if _is_streamed(draft, node, hops=2) or _has_no_total(project, call):
            draft.unsafe("its response may be streamed, and a total limit would cut that off")
        spare_uploads(draft, node)
    elif _asks_for_stream(draft, node) and _outlives_request_work(project, node):
        draft.unsafe("its stream may be read after the response has started")
    if call.target.name in draft.known.lasting_timeouts and is_kept(node):
        draft.unsafe("the connection is kept, and would keep this request's timeout")


def spare_uploads(draft: Draft, call: Call) -> None:
    if _uploads(draft.project, call):
        draft.unsafe("it uploads a stream, and a total limit would cut that off")


def result_uses(call: Node) -> list[Node]:
    """The call's value, and each use of the variables that hold it."""
    value = call.parent if call.parent and is_op(call.parent, "await") else call
    found = [value]
    for target in assigned_to(call):
        uses = (use for scope in call.scope.family() for use in scope.uses(last_word(target)))
        found += [use for use in uses if use is not target and type(use) is type(target)]
    return found


def is_kept(call: Call) -> bool:
    """Whether the result can outlive the function."""
    targets = assigned_to(call)
    if any(not isinstance(each, Name) or not call.scope.bindings(each.id) for each in targets):
        return True
    return any(
        _is_handed_back(use)
        or isinstance(use.parent, Arg)
        or (use is not call and assigned_to(use))
        for use in result_uses(call)
        if not isinstance(use.parent, Item) and not is_op(use, "await")
    )


def _is_handed_back(use: Node) -> bool:
    parent = use.parent.parent if use.parent and is_op(use.parent, "tuple") else use.parent
    return (isinstance(parent, Jump) and parent.kind == "return") or is_op(parent, "yield")


def _is_streamed(draft: Draft, call: Node, hops: int) -> bool:
    project, uses = draft.project, result_uses(call)
    for use in uses:
        parent = use.parent
        if isinstance(parent, Loop) and parent.source is use:
            return True
        if isinstance(parent, Attr) and parent.attr == "content":
            return True
        taker = passed_to(use)
        if taker and (
            calls_role(project, taker, "streaming-response") or _reads_on(project, taker)
        ):
            return True
    if not hops or not any(map(_is_handed_back, uses)):
        return False
    callers = draft.routes(call.scope).into.get(call.scope, ())
    return any(_is_streamed(draft, link.node, hops - 1) for link in callers if link.is_call)


def _reads_on(project: Project, taker: Call) -> bool:
    """Whether the response is given to a function that iterates, or reads its body in pieces."""
    if taker.name in ("next", "anext", "list", "iter", "aiter"):
        return True
    return any(
        "yield" in each.scope.code or ".content" in each.scope.code
        for each in functions(project, taker.func)
    )


def _has_no_total(project: Project, call: OutboundCall) -> bool:
    """A timeout object that limits only each read was written for a long transfer."""
    for argument in [*call.node.args, *(a for maker in call.target.origins for a in maker.args)]:
        if argument.keyword != (call.argument and call.argument.keyword):
            continue
        values = [argument.value, *(each.value for each in definitions(project, argument.value))]
        for value in (each for each in values if isinstance(each, Call)):
            if holder := entry_for(project, value.func, project.catalog.timeouts):
                total = value.keyword(holder.limits[0].keyword or "") or next(
                    iter(value.positional), None
                )
                return total is None or is_none(total)
        return False
    return False


def _uploads(project: Project, call: Call) -> bool:
    bodies = [arg.value for arg in call.args if arg.keyword in _BODY_KEYWORDS]
    is_rpc = call.name[:1].isupper()
    for part in (
        each for body in bodies + call.positional[:1] * is_rpc for each in origins(body, 3)
    ):
        if isinstance(part, Comp) and part.kind == "generator" and not passed_to(part):
            return True
        if isinstance(part, Call) and (
            part.name in ("open", "iter", "stream")
            or any("yield" in each.scope.code for each in functions(project, part.func))
        ):
            return True
    return False


def _asks_for_stream(draft: Draft, call: Call) -> bool:
    marks = draft.known.stream_words
    for arg in call.args:
        is_off = isinstance(arg.value, Const) and arg.value.value is (arg.keyword != "stream")
        if arg.keyword and arg.keyword in marks and not is_off:
            return True
    reads = (called_as(use.parent) for use in result_uses(call) if isinstance(use.parent, Attr))
    return any(word in marks for word in words(call.func)) or any(
        each and each.args and calls_role(draft.project, each, "stream-read") for each in reads
    )


def _outlives_request_work(project: Project, call: Call) -> bool:
    family = call.scope.family()
    return (
        is_kept(call)
        or any(map(is_generator, family))
        or any(calls_role(project, each, "streaming-response") for each in call.scope.calls)
    )
