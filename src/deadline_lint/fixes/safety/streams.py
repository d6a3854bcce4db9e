"""Streams and uploads, which a limit on a call's total time would cut off."""

from collections.abc import Iterator

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.safety.fallbacks import callers_in
from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role
from deadline_lint.syntax.flow import assigned_to, origins, passed_to
from deadline_lint.syntax.nodes import Attr, Call, Comp, Jump, Loop, Name, Node, is_op, last_word

_ITERATING = ("next", "anext", "list", "iter", "aiter")


def spare_streams(draft: Draft, call: Call) -> None:
    """For a timeout that stays in force when the start of the response lifts the deadline."""
    if _is_streamed(draft, call, hops=2):
        draft.unsafe("its response may be streamed, and a total limit would cut that off")
    spare_uploads(draft, call)


def spare_uploads(draft: Draft, call: Call) -> None:
    bodies = [arg.value for arg in call.args if arg.keyword in draft.facts.words("body")]
    is_rpc = call.name[:1].isupper()
    parts = (each for body in bodies + call.positional[:1] * is_rpc for each in origins(body, 3))
    if any(_is_lazy(draft.project, call, part) for part in parts):
        draft.unsafe("it uploads a stream, and a total limit would cut that off")


def _is_lazy(project: Project, call: Call, node: Node) -> bool:
    if isinstance(node, Call):
        return node.name in ("open", "iter", "stream") or _is_generator(project, node)
    return isinstance(node, Comp) and node.kind == "generator" and passed_to(node) in (None, call)


def _is_generator(project: Project, call: Call) -> bool:
    return any(each.scope.yields for each in functions(project, call.func))


def _uses(call: Node) -> Iterator[Node]:
    """The call's value, and each use of a variable that holds it."""
    yield call.parent if call.parent and is_op(call.parent, "await") else call
    for target in assigned_to(call):
        spelled = (use for inner in call.scope.family() for use in inner.uses(last_word(target)))
        yield from (use for use in spelled if type(use) is type(target) and use is not target)


def _is_handed_back(use: Node) -> bool:
    parent = use.parent.parent if use.parent and is_op(use.parent, "tuple") else use.parent
    return (isinstance(parent, Jump) and parent.kind == "return") or is_op(parent, "yield")


def is_kept(call: Call) -> bool:
    """Whether the result can outlive the function."""
    is_local = all(isinstance(t, Name) and call.scope.bindings(t.id) for t in assigned_to(call))
    return not is_local or not all(isinstance(use.parent, Attr) for use in [*_uses(call)][1:])


def _is_streamed(draft: Draft, call: Node, hops: int) -> bool:
    if any(_is_read_in_pieces(draft.project, use) for use in _uses(call)):
        return True
    is_returned = hops and any(map(_is_handed_back, _uses(call)))
    links = callers_in(draft, call.scope).into.get(call.scope, []) if is_returned else []
    return any(_is_streamed(draft, link.node, hops - 1) for link in links if link.is_call)


def _is_read_in_pieces(project: Project, use: Node) -> bool:
    parent, taker = use.parent, passed_to(use)
    if taker is not None:
        is_relayed = calls_role(project, taker, "streaming-response")
        return is_relayed or taker.name in _ITERATING or _is_generator(project, taker)
    return getattr(parent, "attr", "") == "content" or (
        isinstance(parent, Loop) and parent.source is use
    )
