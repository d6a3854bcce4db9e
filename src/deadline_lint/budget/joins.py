"""Work that a function starts in one place and waits for in another."""

from collections.abc import Iterator

from msgspec import Struct

from deadline_lint.program.project import Project
from deadline_lint.program.roles import has_role
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.semantics.queues.pools import is_private, pool_makers
from deadline_lint.semantics.queues.waits import joining_block, waiting
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.flow import called_as, dominates, is_awaited, reaching
from deadline_lint.syntax.nodes import Attr, Call, Comp, Name, Node, Op, With, operands
from deadline_lint.syntax.scopes import Scope
from deadline_lint.syntax.stores import COPIES, FILLERS, VIEWS

_SAME_WORK = COPIES | VIEWS | {"shield", "wrap_future"}


class Joins(Struct):
    # For each `await`, gather, wait or `with`, the started work whose time is spent there.
    work: dict[Node, list[Call]]
    started: set[Call]


@remembered(Joins({}, set()))
def joins_in(project: Project, function: Scope) -> Joins:
    """Work runs side by side, so the first wait answers for all that was started before it."""
    waits = (node for node in function.nodes if type(node) in (With, Call, Op))
    found = {node: work for node in waits if (work := _waited_at(project, node))}
    in_order = sorted(found, key=lambda join: join.end)
    joins = Joins({}, {call for work in found.values() for call in work})
    for index, join in enumerate(in_order):
        later = (each for each in in_order[index + 1 :] if _precedes(join, each))
        running = [call for each in later for call in found[each] if call.end <= join.end]
        spent = {
            call for each, work in joins.work.items() if _precedes(each, join) for call in work
        }
        joins.work[join] = [c for c in dict.fromkeys(found[join] + running) if c not in spent]
    return joins


def _precedes(first: Node, second: Node) -> bool:
    return second.contains(first) or dominates(first, second)


def _waited_at(project: Project, node: Node) -> list[Call]:
    if isinstance(node, With):
        return [
            each
            for each in node.body.walk()
            if isinstance(each, Call) and _ends_with(project, each, node)
        ]
    subjects: list[Node] = [each for each in operands(node, "await") if not isinstance(each, Call)]
    if isinstance(node, Call) and (wait := waiting(project, node)) and wait.subject:
        if wait.spec.asynchronous:
            subjects = [wait.subject] if wait.spec.subject else []
        else:
            # Behind a shared pool's queue, the work says nothing of how long the wait is.
            jobs = (handoff(project, call) for call in _makers(wait.subject, set()))
            return [job.node for job in jobs if job and is_private(project, job)]
    elif isinstance(node, Call) and has_role(project, node.func, "gather"):
        subjects = [arg.value for arg in node.args if not arg.keyword]
    made = (call for subject in subjects for call in _makers(subject, set()))
    return [call for call in made if not waiting(project, call) and not is_awaited(call)]


def _ends_with(project: Project, call: Call, block: With) -> bool:
    """Whether leaving the block waits for the work, as a task group or a pool does."""
    job = handoff(project, call)
    if job is None or is_awaited(call):
        return False
    return any(
        joining_block(project, maker) is block
        or (job.spec.supervised and any(item.contains(maker) for item in block.items))
        for maker in pool_makers(project, job)
    )


def _makers(node: Node, seen: set[Node]) -> Iterator[Call]:
    """The calls, in the same function, whose results `node` is or holds."""
    if node in seen:
        return
    seen.add(node)
    parts: list[Node] = []
    if isinstance(node, Name):
        parts += [b.value for b in reaching(node) if b.value and b.node.scope is node.scope]
        parts += [each.value for each in node.scope.bindings(f"{node.id}[]") if each.value]
        for use in node.scope.uses(node.id):
            adder = called_as(use.parent) if isinstance(use.parent, Attr) else None
            parts += adder.positional if adder and adder.name in FILLERS else ()
    elif isinstance(node, Comp):
        parts.append(node.element)
    elif isinstance(node, Op) and node.op != "await":
        parts += node.operands[:1] if node.op == "[]" else node.operands
    elif isinstance(node, Call) and node.name in _SAME_WORK:
        parts += node.positional or [getattr(node.func, "value", node)]
    elif isinstance(node, Call):
        yield node
    for part in parts:
        yield from _makers(part, seen)
