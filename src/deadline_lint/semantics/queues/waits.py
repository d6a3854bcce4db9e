"""Waits for work that runs elsewhere, and what limits each."""

from collections.abc import Iterator

from msgspec import Struct

from deadline_lint.program.constants import is_false
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import libraries
from deadline_lint.program.roles import calls_role, entry_for, has_role
from deadline_lint.semantics.library_uses import is_use
from deadline_lint.semantics.queues.hand_offs import handoff, own_limit
from deadline_lint.semantics.timeouts.direct_calls import library_targets
from deadline_lint.semantics.timeouts.limit import Limit
from deadline_lint.settings.catalog import names
from deadline_lint.settings.pack_schema import Wait
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.arguments import own_parameter, written
from deadline_lint.syntax.flow import (
    dominates,
    following,
    guards,
    loops_around,
    origins,
    own_nodes,
    reaching,
)
from deadline_lint.syntax.nodes import (
    Call,
    Comp,
    Expr,
    Item,
    Loop,
    Name,
    Node,
    With,
    dotted,
    jumps,
    operands,
    receiver_of,
    words,
)

_STATE_WORDS = frozenset(
    {"done", "ready", "successful", "failed", "cancelled", "state", "status", "empty", "qsize"}
)


class Waiting(Struct, frozen=True):
    node: Call
    spec: Wait
    limit: Limit
    # The future, the futures or the queue.
    subject: Expr | None


@remembered(None)
def waiting(project: Project, call: Call) -> Waiting | None:
    table = project.catalog.waits
    if not table.may_end_in(call.scope.module.unaliased(call.name)):
        return None
    # An everyday word, such as `get`, needs resolving only on what is known to be a queue.
    may_wait = call.name not in _everyday_words(project) or is_use(project, "queueing", call)
    spec = next((e for _, e in library_targets(project, call, table)), None) if may_wait else None
    spec = spec or _on_receipt(project, call)
    if spec is None and (call.keyword("timeout") or call.name == "wait"):
        spec = entry_for(project, call.func, table)
    if spec is None or is_false(project, written(call, spec.block)):
        return None
    if spec.needs and not written(call, spec.needs):
        return None
    subject = written(call, spec.subject) if spec.subject else receiver_of(call)
    return Waiting(call, spec, own_limit(project, call, spec), subject)


def _on_receipt(project: Project, call: Call) -> Wait | None:
    """A wait for what a pool of unknown class gave."""
    subject = receiver_of(call) if call.name not in _everyday_words(project) else None
    made = [each.value for each in reaching(subject)] if isinstance(subject, Name) else [subject]
    found = (handoff(project, each) for each in made if isinstance(each, Call))
    given = (f"{each.spec.gives}.{call.name}" for each in found if each and each.spec.gives)
    return next(filter(None, map(project.catalog.waits.get, given)), None)


@cached
def _everyday_words(project: Project) -> frozenset[str]:
    """Not those of waits for a thread or a process, which are not followed from their library."""
    others = names(name for name, wait in project.catalog.waits.names.items() if not wait.queued)
    return project.catalog.words("everyday-verb") - others.words


def waitings(project: Project, nodes: list[Node]) -> Iterator[Waiting]:
    return (found for node in nodes if isinstance(node, Call) and (found := waiting(project, node)))


def is_finished(project: Project, wait: Waiting) -> bool:
    """Whether the future is known to be done, so that asking for its result does not wait."""
    subject = wait.subject
    if subject is None:
        return False
    # A future that is handed in on its own is taken for the argument of a done callback.
    is_handed_in = own_parameter(subject) and any(
        "Future" in each.name for each in libraries(project, subject)
    )
    return (
        bool(is_handed_in and not wait.spec.subject)
        or _is_tested_first(wait.node, subject)
        or _was_polled(wait.node, subject)
        or _was_waited_for(project, wait, subject)
        or _outlasts_its_pool(project, wait.node, subject)
    )


def _is_tested_first(wait: Call, subject: Expr) -> bool:
    tests = [test for test, _ in guards(wait)]
    tests += [test for outer in wait.ancestors() if isinstance(outer, Comp) for test in outer.tests]
    tests += [loop.source for loop in loops_around(wait) if loop.target is None]
    chains = (operands(outer, "and", "or") for outer in wait.ancestors())
    tests += [test for chain in chains for test in chain if test.end <= wait.start]
    tests += [test for outer in wait.ancestors() for test in operands(outer, "if")[1:2]]
    if any("EAGER" in test.text.upper() for test in tests):  # the job ran in this process
        return True
    completed = (
        call for call in wait.scope.calls if call.name == "set_result" and call.end < wait.start
    )
    if any(dotted(receiver_of(call)) == dotted(subject) for call in completed):
        return True
    return any(words(test) & words(subject) and words(test) & _STATE_WORDS for test in tests)


def _was_polled(wait: Call, subject: Expr) -> bool:
    """After `while not future.done():`, with no other way on."""
    asked = {f"{dotted(subject)}.{word}" for word in ("done", "ready")}
    return any(
        isinstance(test, Call) and dotted(test.func) in asked
        for loop in wait.scope.nodes
        if isinstance(loop, Loop) and dominates(loop, wait) and not jumps(own_nodes(loop), "break")
        for test in operands(loop.source, "not")
    )


def _was_waited_for(project: Project, wait: Waiting, subject: Expr) -> bool:
    """It comes out of a wait for many, or was given to one that cannot have ended early."""
    sources = [each for each in origins(subject) if each is not wait.node]
    if not wait.spec.subject and any(each.spec.subject for each in waitings(project, sources)):
        return True
    variables = {each.id for each in sources if isinstance(each, Name)}
    before: list[Node] = [call for call in wait.node.scope.calls if dominates(call, wait.node)]
    return any(
        words(each.subject) & variables
        and (each.limit.kind == "unlimited" or _raises_if_cut_short(project, each))
        for each in waitings(project, before)
        if each.subject and each.spec.subject and each.spec.queued
    )


def _outlasts_its_pool(project: Project, wait: Call, subject: Expr) -> bool:
    makers = (each.origins[0] for each in libraries(project, subject) if each.origins)
    blocks = (joining_block(project, maker) for maker in makers if maker.scope is wait.scope)
    return any(block and not block.contains(wait) for block in blocks)


def _raises_if_cut_short(project: Project, wait: Waiting) -> bool:
    """It gets all the time left, and the next statement checks the budget."""
    is_whole = wait.limit.kind == "derived" and wait.limit.seconds is None
    return is_whole and calls_role(project, next(following(wait.node), None), "budget-check")


def joining_block(project: Project, maker: Call) -> With | None:
    """The `with` that waits for all of a pool's work when it ends."""
    item = maker.parent
    if (
        isinstance(item, Item)
        and isinstance(item.parent, With)
        and has_role(project, maker, "joining-pool")
    ):
        return item.parent
    return None
