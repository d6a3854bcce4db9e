"""DL406: a loop that can outlast the request."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from deadline_lint.checks.rule import Hit, Rule, Trigger
from deadline_lint.program.bounds import MOST_HAND_ONS
from deadline_lint.program.callbacks import uses_of
from deadline_lint.program.callees import functions
from deadline_lint.program.callers import edges_into, given_for
from deadline_lint.program.constants import number
from deadline_lint.program.project import Project
from deadline_lint.program.resolver.evaluation import evaluate, libraries
from deadline_lint.program.roles import calls_role, calls_with_role, has_role
from deadline_lint.program.values import Given
from deadline_lint.semantics.call_kinds import is_incidental, is_used_up
from deadline_lint.semantics.entry_points.request_paths import request_path
from deadline_lint.semantics.queues.hand_offs import handoff, outcome
from deadline_lint.semantics.retries.finding import retry_at
from deadline_lint.semantics.retries.loop_bounds import turns_over
from deadline_lint.semantics.retries.loops import speaks_of
from deadline_lint.semantics.timeouts.deadline_contexts import is_interrupted, minds_time
from deadline_lint.semantics.timeouts.outbound_calls import outbound, outbound_places
from deadline_lint.settings.catalog import snake_case
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import (
    assigned_to,
    enclosing_clause,
    exits,
    goes_round,
    is_awaited,
    origins,
    own_nodes,
    passed_to,
    reaching,
    suspends,
)
from deadline_lint.syntax.nodes import (
    Assign,
    Call,
    Expr,
    If,
    Item,
    Loop,
    Name,
    Node,
    Op,
    Suite,
    dotted,
    jumps,
    operands,
)
from deadline_lint.syntax.scopes import Scope

# Seconds of sleep, in all, that are not worth a check.
_BRIEF = 0.5
_DRIP = "this streamed read never checks the budget, so a slow drip outlasts it"


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for hit in _unchecked(project, nodes):
        function = hit.node.scope
        if function.kind != "function" or not function.yields:
            yield hit
        elif drained := next(_drains(project, function), None):
            yield replace(hit, place=drained, evidence=[(drained, "it is run to its end here")])


def _drains(project: Project, generator: Scope, hops: int = MOST_HAND_ONS) -> Iterator[Call]:
    """The calls that use it up. Others may stream a response, which the budget does not cover."""
    for call in filter(None, (each.call for each in edges_into(project, generator).edges)):
        caller = call.scope
        if caller.kind != "function" or not any(_runs_through(project, e) for e in uses_of(call)):
            continue
        if caller.yields:
            yield from _drains(project, caller, hops - 1) if hops else ()
        elif request_path(project, call):
            yield call


def _runs_through(project: Project, items: Node) -> bool:
    loop = items.parent
    if not (isinstance(loop, Loop) and loop.body.statements):
        return is_used_up(items)
    is_exempt = _is_checked(project, loop) or _is_relayed(project, loop, loop.scope.nodes)
    return goes_round(exits(loop.body.statements)) and not is_exempt


def _is_checked(project: Project, loop: Loop) -> bool:
    return any(minds_time(project, e) for e in loop.walk() if isinstance(e, Call | Op))


def _is_relayed(project: Project, loop: Loop, nodes: list[Node]) -> bool:
    earlier = (node for node in nodes if node.end < loop.start) if loop.is_async else ()
    return bool(calls_with_role(project, earlier, "streaming-response"))


def _unchecked(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for read in (each for each in nodes if isinstance(each, Call) and _is_drained(project, each)):
        is_async = suspends(read.parent or read)
        yield Hit(read, _DRIP, unless=is_interrupted if is_async else _is_not_waited_for)
    for loop in (node for node in nodes if isinstance(node, Loop) and node.body.statements):
        if _is_relayed(project, loop, nodes):
            continue
        own = own_nodes(loop)
        stepped = (e for e in own if isinstance(e, Call) and dotted(e.func) in ("next", "anext"))
        reading = [
            *(each for call in stepped for each in origins(call, 2)),
            *(origins(loop.source, 2) if loop.target else loop.source.walk()),
            *(own if loop.target is None else ()),
        ]
        if _is_a_streamed_answer(project, loop.source) or any(
            _is_drawn_by(loop, each) and _is_streamed(project, each)
            for each in reading
            if isinstance(each, Call) and _is_stream_read(project, each)
        ):
            message = _DRIP
        elif _polls(project, loop, own):
            message = "this blocking poll never checks the budget"
        else:
            continue
        if not _is_checked(project, loop) and not _leaves_requests_to_a_twin(project, loop):
            cover = is_interrupted if loop.is_async else _is_not_waited_for
            yield Hit(loop, message, unless=cover, subject=loop)


def _is_drained(project: Project, call: Call) -> bool:
    """A whole stream is read with no loop statement: joined, copied, or in a comprehension."""
    if has_role(project, call.func, "stream-copy"):
        sources = (e for each in call.positional[:1] for e in libraries(project, each))
        return any(f"{each.name}.read" in project.catalog.role("stream-read") for each in sources)
    return is_used_up(call) and _reads_on(project, call)


def _is_stream_read(project: Project, call: Call) -> bool:
    """Also on a response that the function, or its object, is handed."""
    reads = project.catalog.role("stream-read")
    values = evaluate(project, call.func) if call.name in reads.words else ()
    return has_role(project, call.func, "stream-read") or any(
        response.name + each.suffix in reads and _is_held_open(given)
        for each in values
        if isinstance(each, Given)
        for given in given_for(project, each.param)
        for response in libraries(project, given)
    )


def _is_held_open(response: Node) -> bool:
    makers = (each for each in origins(response, 2) if isinstance(each, Call))
    return any(each.name in ("stream", "urlopen") or each.keyword("stream") for each in makers)


def _reads_on(project: Project, call: Call) -> bool:
    is_lazy = call.name != "read" and _is_stream_read(project, call)
    return is_lazy and _is_streamed(project, call)


def _is_a_streamed_answer(project: Project, source: Expr) -> bool:
    """What an SDK gives for `stream=True`."""
    values = [e.value for e in reaching(source)] if isinstance(source, Name) else [source]
    calls = (e for each in values if each for e in operands(each, "await") or [each])
    return any(
        getattr(each.keyword("stream"), "value", None) is True and outbound(project, each)
        for each in calls
        if isinstance(each, Call)
    )


def _is_drawn_by(loop: Loop, read: Call) -> bool:
    """An iterator that is kept in a variable reads nothing until it is looped over."""
    return loop.contains(read) or (bool(assigned_to(read)) and read.name != "read")


def _is_streamed(project: Project, read: Call) -> bool:
    """Some clients have read the whole body by now, unless the call asked them not to."""
    if not has_role(project, read.func, "streamed-on-request"):
        return True
    params = filter(None, map(own_parameter, origins(read.func, 2)))
    given = [each for param in params for each in given_for(project, param)]
    sources = [e for each in (read.func, *given) for e in origins(each) if isinstance(e, Call)]
    makers = [each.scope for call in sources for each in functions(project, call.func)]
    places = (read.scope, *makers, *(each.scope for each in given))
    is_held_open = any(isinstance(each.parent, Item) for each in sources)
    return not sources or is_held_open or any(each.holds("stream") for each in places)


def _leaves_requests_to_a_twin(project: Project, loop: Loop) -> bool:
    """Coroutines serve the requests, and its function has a coroutine of the same name."""
    function = loop.scope
    name = {*snake_case(function.name).split("_")} - {"", "sync"}
    siblings = function.parent.nested if function.parent and not function.node.is_async else []
    for each in siblings:
        spelled = snake_case(each.name.lstrip("_")).split("_")
        is_twin = name in ({*spelled} - {"async"}, {spelled[0].removeprefix("a"), *spelled[1:]})
        if is_twin and each.node.is_async and (path := request_path(project, loop)):
            return path.handler.function.node.is_async
    return False


def _is_not_waited_for(project: Project, node: Node) -> bool:
    """No request waits for a loop in a thread of its own, or in a job that it leaves running."""
    taker = passed_to(node)
    job = taker and handoff(project, taker)
    return calls_role(project, taker, "own-thread") or bool(job and not outcome(project, job))


def _polls(project: Project, loop: Loop, own: list[Node]) -> bool:
    """Whether it sleeps until something is so. To sleep after a failure is to retry."""
    sleeps = [call for call in calls_with_role(project, own, "sleep") if not is_awaited(call)]
    waits = calls_with_role(
        project, own if loop.target else [*loop.source.walk(), *own], "pausing-wait"
    )
    # One whose answer is looked at in the body may be the wait's whole limit.
    sleeps += (e for e in waits if e.args and (isinstance(e.parent, Suite) or e not in own))
    counts = isinstance(loop.source, Call) and loop.source.name in ("range", "count")
    if not sleeps or (loop.target and not (counts and jumps(own, "break", "return"))):
        return False
    if not exits([loop]) & {"next", "return"} or _is_brief(project, loop, sleeps):
        return False
    is_after_failure = all(enclosing_clause(each, loop) for each in sleeps)
    is_other = is_after_failure or speaks_of(project, loop, "retry-word") or _advances(own, sleeps)
    return not retry_at(project, loop) and (not is_other or speaks_of(project, loop, "state-word"))


def _advances(own: list[Node], sleeps: list[Call]) -> bool:
    """Each turn works on what it has fetched or stepped, as a throttled walk over pages does."""
    fresh = {dotted(each.targets[0]) for each in own if isinstance(each, Assign)} - {""}
    tested = {e for branch in own if isinstance(branch, If) for e in origins(branch.test, 2)}
    calls = (e for e in own if isinstance(e, Call) and e not in tested and e not in sleeps)
    given = (arg.value for call in calls if not is_incidental(call) for arg in call.args)
    return not fresh.isdisjoint(map(dotted, given))


def _is_brief(project: Project, loop: Loop, sleeps: list[Call]) -> bool:
    turns = turns_over(project, loop.source) if loop.target else None
    lengths = [number(project, next(iter(each.positional), None)) for each in sleeps]
    total = sum(math.inf if each is None else each for each in lengths)
    return all(e.positional and e.positional[0].text == "0" for e in sleeps) or (
        turns is not None and turns * total < _BRIEF
    )


RULE = Rule(
    code="DL406",
    name="unchecked-loop",
    severity="warning",
    scope="request",
    summary="A blocking poll or a streamed read never checks the budget.",
    why=(
        "Most clients time each read, not the whole response, and nothing can interrupt a"
        " thread, so the loop runs on long after the caller has gone."
    ),
    advice="Call `deadlines.check()` on each turn.",
    fix="Safe: adds the check to a `for` or `while` statement.",
    bad="""\
import deadlines
import requests
from flask import Flask

app = Flask(__name__)


@app.get("/size")
def size():
    reply = requests.get("https://files.internal/big", stream=True, timeout=deadlines.remaining(5))
    total = 0
    for chunk in reply.iter_content(4096):
        total += len(chunk)
    return {"bytes": total}
""",
    good="""\
import deadlines
import requests
from flask import Flask

app = Flask(__name__)


@app.get("/size")
def size():
    reply = requests.get("https://files.internal/big", stream=True, timeout=deadlines.remaining(5))
    total = 0
    for chunk in reply.iter_content(4096):
        deadlines.check()
        total += len(chunk)
    return {"bytes": total}
""",
    triggers=(
        Trigger(calls=("sleep", "stream-read"), beside=(("while ", "for "),)),
        Trigger(calls=("pausing-wait",), beside=(("while ", "range("),)),
        Trigger(
            calls=("stream-read", "stream-copy"),
            beside=(("join(", "list(", "copyfileobj", "yield from"),),
        ),
        Trigger(places=outbound_places, beside=(("stream=", "stream ="), ("for ",))),
    ),
    sees_whole_function=True,
    find=find,
)
