"""Evidence and figures, in the words that findings share."""

from deadline_lint.program.callees import Chain
from deadline_lint.semantics.entry_points.request_paths import RequestPath
from deadline_lint.semantics.timeouts.direct_calls import OutboundCall
from deadline_lint.syntax.nodes import Node

Evidence = tuple[Node, str]


def seconds(value: float) -> str:
    return f"{value:g} s"


def path_evidence(path: RequestPath) -> list[Evidence]:
    found: list[Evidence] = [(path.handler.function.node, path.handler.name)]
    for edge, caveat in zip(path.edges, path.caveats, strict=True):
        note = f"{'calls' if edge.call else 'uses'} {edge.callee.qualname}"
        found.append((edge.site, f"{note} ({caveat})" if caveat else note))
    return found


def chain_evidence(chain: Chain) -> list[Evidence]:
    return [(call, f"calls {function.qualname}") for call, function in chain]


def limit_source(call: OutboundCall) -> tuple[list[Evidence], Evidence | None]:
    """Where a call's limit comes from, and the cause that it shares with other calls."""
    origin, found = call.limit.origin, []
    if origin is not None and not call.node.contains(origin):
        found.append((origin, "the timeout is set here"))
    if call.source != "call" and call.inner:
        inner = call.inner
        while inner.inner:
            inner = inner.inner
        found.append((inner.node, "the wrapper's call"))
    elif (
        call.source != "call"
        and call.target.origins
        and not call.node.contains(call.target.origins[0])
    ):
        found.append((call.target.origins[0], "the client is made here"))
    is_shared = call.source != "call" or call.limit.setting
    return found, found[-1] if found and is_shared else None
