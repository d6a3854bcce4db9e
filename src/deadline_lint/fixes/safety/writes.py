"""Which calls are known only to read. What is unknown counts as a write."""

import sys
from collections.abc import Iterable
from typing import Literal

from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.program.callees import Descent, functions
from deadline_lint.program.constants import strings
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate
from deadline_lint.program.roles import calls_role, entry_for, names_of
from deadline_lint.program.values import Given, Library, Written
from deadline_lint.semantics.call_kinds import is_logging
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.semantics.timeouts.direct_calls import OutboundCall
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.settings.catalog import snake_case
from deadline_lint.settings.pack_schema import Argument
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.arguments import entries, own_parameter, passed, written
from deadline_lint.syntax.flow import reaching
from deadline_lint.syntax.nodes import Attr, Call, Const, Name, Node, is_none, last_word, operands

# `fetch` is a read that shows as one on the wire; `read` has to be marked as one, as a search by
# POST does; `either` is an HTTP request whose method is chosen at run time.
Effect = Literal["fetch", "read", "write", "either"]

_READING_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_WRITING_METHODS = frozenset({"POST", "PUT", "PATCH", "DELETE"})
_METHOD = Argument(keyword="method")
_PLAIN_METHODS = frozenset(name for kind in (str, bytes, list, dict, set) for name in dir(kind))


def innermost(call: OutboundCall) -> OutboundCall:
    """The library's own call, below any of the project's wrappers."""
    return innermost(call.inner) if call.inner else call


def effect_of(project: Project, call: OutboundCall) -> Effect:
    """It is decided from the call alone, since a helper may gain a caller that writes."""
    call, facts = innermost(call), library_facts(project)
    if call.target.name in facts.lasting_timeouts:
        return "write"  # whatever is sent later gets this timeout
    if call.spec.effect == "by-name":
        name = call.target.name.rpartition("()")[2].strip(".").partition(".")[0]
        first, *rest = snake_case(name).split("_")
        is_read = first in facts.words("read") and {"and", "or"}.isdisjoint(rest)
        return "read" if is_read else "write"
    if call.spec.effect != "by-method":
        return "read" if call.spec.effect == "read" else "write"
    methods = _methods(project, call)
    if methods and methods <= _READING_METHODS:
        return "fetch"
    if methods == {"POST"} and _is_reading_post(project, call):
        return "read"
    return "write" if methods and methods <= _WRITING_METHODS else "either"


def _methods(project: Project, call: OutboundCall) -> set[str]:
    """The HTTP methods that the call can use; none unless all are known."""
    node, spec = call.node, call.spec
    if (own := call.target.name.rpartition(".")[2].upper()) in _READING_METHODS | _WRITING_METHODS:
        return {each.rpartition(".")[2].upper() for each in names_of(project, node.func)} | {own}
    senders, url = [node], _value_of(written(node, spec.url))
    if spec.body and isinstance(url, Call) and url.name.endswith("Request"):
        holders = (use.parent for use in node.scope.uses("data") + node.scope.uses("get_method"))
        senders += [url]
        if any(holders) or node.scope.bindings(".method"):  # it is changed after it is made
            return set()
    elif spec.body and not _is_text(project, url):
        return set()
    if any(arg.star == "*" for each in senders for arg in each.args):
        return set()
    named = [passed(each, spec.method or _METHOD) for each in senders]
    if not spec.body or not all(each.absent for each in named):
        texts = [_texts(project, value) for each in named for value in each.values]
        return {text.upper() for each in texts for text in each} if all(texts) else set()
    bodies = [body for each in senders if (body := written(each, spec.body)) and not is_none(body)]
    return {"GET"} if not bodies else set() if own_parameter(bodies[0]) else {"POST"}


def _value_of(node: Node | None) -> Node | None:
    """The expression that a variable was assigned, if it has only one."""
    found = reaching(node) if isinstance(node, Name) else []
    is_plain = len(found) == 1 and found[0].kind == "assign" and not found[0].unpacked
    return (
        _value_of(found[0].value) if is_plain and found[0].at <= getattr(node, "start", 0) else node
    )


def _is_text(project: Project, node: Node | None) -> bool:
    values = evaluate(project, node) if node else ()
    return bool(values) and all(
        isinstance(each, Written) or getattr(each, "name", "") == "builtins.str()"
        for each in values
    )


def _texts(project: Project, node: Node) -> list[str]:
    """The strings that `node` can be; none unless all are known."""
    values = evaluate(project, node)
    is_known = all(isinstance(v, Written) and isinstance(v.node, Const) for v in values)
    return strings(project, node) if is_known else []


def _is_reading_post(project: Project, call: OutboundCall) -> bool:
    """By the last segment of its URL, or by a GraphQL query or an OAuth grant that is in sight."""
    url, facts = _value_of(written(call.node, call.spec.url)), library_facts(project)
    while parts := operands(url, "+", "format"):
        url = _value_of(parts[-1])
    ends = {text.partition("?")[0].rstrip("/") for text in _texts(project, url)} if url else set()
    paths = tuple(f"/{word}" for word in facts.words("read-path"))
    queries, grants = (_in_body(project, call.node, key) for key in ("query", "grant_type"))
    is_query = (q.startswith(("query", "{")) and "{" in q and "mutation" not in q for q in queries)
    return (
        (bool(ends) and all(end.endswith(paths) for end in ends))
        or (bool(queries) and all(is_query))
        or (bool(grants) and facts.words("read-grant").issuperset(grants))
    )


def _in_body(project: Project, call: Call, key: str) -> list[str]:
    """The strings that the body can hold under a key; none unless all are known."""
    bodies = [entries(arg.value, key) for arg in call.args if arg.keyword in ("json", "data")]
    texts = [_texts(project, value) for each in bodies for value in each.values]
    return [text.lstrip() for each in texts for text in each] if all(texts) else []


def may_write(project: Project, nodes: Iterable[Node], *, or_unknown: bool = False) -> bool:
    """Whether these nodes, or the functions that they call or name, may write.

    With `or_unknown`, so may a call into code that neither the project nor a pack describes.
    """
    below = Descent(project, list(nodes))
    found = (is_write(project, c) or (or_unknown and _is_unknown(project, c)) for c, _ in below)
    return any(found) or not below.complete


def work_may_write(project: Project, start: Call, work: Node | None) -> bool:
    """For a function or coroutine that `start` hands to a pool, a thread or a task."""
    if work is None or isinstance(work, Call) or functions(project, work):
        return work is None or may_write(project, [start, *work.walk()], or_unknown=True)
    # A library's own function, as in `pool.submit(requests.get, url)`.
    spec = entry_for(project, work, project.catalog.calls)
    is_fetch = spec and (spec.effect == "read" or last_word(work).upper() in _READING_METHODS)
    return not (is_fetch or any(name.startswith("builtins.") for name in names_of(project, work)))


@cached
def is_write(project: Project, call: Call) -> bool:
    facts = library_facts(project)
    if sent := outbound(project, call):
        return not sent.inner and effect_of(project, sent) in ("write", "either")
    if call.name == "open":
        modes = [*call.positional[not isinstance(call.func, Attr) :][:1], call.keyword("mode")]
        return any(not (isinstance(m, Const) and m.value in ("r", "rb", "rt")) for m in modes if m)
    if call.name in facts.words("statement") and call.positional:
        return not is_select(project, call.positional[0])
    queued = handoff(project, call)
    return bool(
        (queued and queued.spec.kind == "broker")
        or calls_role(project, call, "insert")
        or entry_for(project, call.func, facts.stores)
    )


def is_select(project: Project, statement: Node) -> bool:
    """Whether it is SQL, as text or from a builder, that starts with `select`."""
    start = next(filter(_is_leaf, (_value_of(statement) or statement).walk()), statement)
    if start.text == "text" and isinstance(start.parent, Call) and start.parent.positional:
        return is_select(project, start.parent.positional[0])
    texts = _texts(project, start) or [start.text]
    return all(text.lstrip().lower().startswith("select") for text in texts)


def _is_leaf(node: Node) -> bool:
    return isinstance(node, Name | Const)


def _is_unknown(project: Project, call: Call) -> bool:
    values, known = evaluate(project, call.func), project.catalog.libraries
    tops = {each.name.partition(".")[0] for each in values if isinstance(each, Library)}
    if tops - known - sys.stdlib_module_names or tops & project.catalog.stores:
        return True
    is_vague = not values or any(isinstance(each, Given) for each in values)
    return is_vague and call.name not in _PLAIN_METHODS and not is_logging(call)
