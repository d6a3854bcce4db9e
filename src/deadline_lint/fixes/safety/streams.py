"""Streams, uploads and kept connections, which last longer than the request's own work."""

from collections.abc import Callable

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import definitions
from deadline_lint.program.roles import calls_role, entry_for
from deadline_lint.semantics.timeouts.outbound_calls import OutboundCall
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.flow import assigned_to, called_as, origins, passed_to
from deadline_lint.syntax.nodes import (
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
from deadline_lint.syntax.scopes import Scope

_UseTest = Callable[[Project, Node], bool]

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
    if call.target.name in draft.known.lasting_timeouts and is_kept(project, node):
        draft.unsafe("the connection is kept, and would keep this request's timeout")


def spare_uploads(draft: Draft, call: Call) -> None:
    if _uploads(draft.project, call):
        draft.unsafe("it uploads a stream, and a total limit would cut that off")


def _any_use(project: Project, call: Node, test: _UseTest) -> bool:
    """Whether the call's value passes the test, or any use of a variable that holds it."""
    value = call.parent if call.parent and is_op(call.parent, "await") else call
    return test(project, value) or any(
        _any_use_of(project, call.scope, last_word(target), type(target), test)
        for target in assigned_to(call)
    )


@remembered(False)
def _any_use_of(project: Project, scope: Scope, word: str, kind: type, test: _UseTest) -> bool:
    """One variable may hold the results of many calls in turn."""
    uses = (use for inner in scope.family() for use in inner.uses(word))
    return any(test(project, use) for use in uses if type(use) is kind)


def is_kept(project: Project, call: Call) -> bool:
    """Whether the result can outlive the function."""
    targets = assigned_to(call)
    if any(not isinstance(each, Name) or not call.scope.bindings(each.id) for each in targets):
        return True
    return _any_use(project, call, _escapes)


def _escapes(project: Project, use: Node) -> bool:
    is_copied = (
        isinstance(use, Name) and not isinstance(use.parent, Item) and bool(assigned_to(use))
    )
    return _is_handed_back(project, use) or isinstance(use.parent, Arg) or is_copied


def _is_handed_back(project: Project, use: Node) -> bool:
    parent = use.parent.parent if use.parent and is_op(use.parent, "tuple") else use.parent
    return (isinstance(parent, Jump) and parent.kind == "return") or is_op(parent, "yield")


def _is_streamed(draft: Draft, call: Node, hops: int) -> bool:
    if _any_use(draft.project, call, _is_read_in_pieces):
        return True
    if not hops or not _any_use(draft.project, call, _is_handed_back):
        return False
    callers = draft.routes(call.scope).into.get(call.scope, ())
    return any(_is_streamed(draft, link.node, hops - 1) for link in callers if link.is_call)


def _is_read_in_pieces(project: Project, use: Node) -> bool:
    parent, taker = use.parent, passed_to(use)
    if isinstance(parent, Loop) and parent.source is use:
        return True
    if isinstance(parent, Attr) and parent.attr == "content":
        return True
    return taker is not None and (
        calls_role(project, taker, "streaming-response") or _reads_on(project, taker)
    )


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
    return any(word in marks for word in words(call.func)) or _any_use(
        draft.project, call, _has_a_piece_read
    )


def _has_a_piece_read(project: Project, use: Node) -> bool:
    read = called_as(use.parent) if isinstance(use.parent, Attr) else None
    return bool(read and read.args) and calls_role(project, read, "stream-read")


def _outlives_request_work(project: Project, call: Call) -> bool:
    family = call.scope.family()
    return (
        is_kept(project, call)
        or any(each.yields for each in family)
        or any(calls_role(project, each, "streaming-response") for each in call.scope.calls)
    )
