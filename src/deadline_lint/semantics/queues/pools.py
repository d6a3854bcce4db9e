"""The pool or queue that work is handed to: where it is made, and whether it can fill up."""

from deadline_lint.program.constants import is_false, number
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import libraries
from deadline_lint.program.roles import names_of
from deadline_lint.semantics.collection_sizes import is_small
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.queues.hand_offs import Handoff
from deadline_lint.semantics.queues.waits import waitings
from deadline_lint.syntax.arguments import written
from deadline_lint.syntax.flow import assigned_to, guards, is_awaited, loops_around, origins
from deadline_lint.syntax.nodes import Call, Loop, Name, dotted, words


def pool_makers(project: Project, found: Handoff) -> list[Call]:
    """The calls that made the pool or queue, where they are known."""
    found = found.innermost
    pools = [found.target] if found.target else []
    if found.spec.pool:
        given = written(found.node, found.spec.pool)
        pools = libraries(project, given) if given else []
    return [pool.origins[-1] for pool in pools if pool.origins]


def is_thread_pool(project: Project, found: Handoff) -> bool:
    """Whether the runtime carries the deadline into it. An unknown executor is taken for one."""
    found, role = found.innermost, project.catalog.role
    given = written(found.node, found.spec.pool)
    names = names_of(project, found.node.func) + (names_of(project, given) if given else [])
    if found.spec.kind != "pool" or any(name in role("process-pool") for name in names):
        return False
    names += [found.target.name] if found.target else []
    return found.spec.copies_context or any(name in role("thread-pool") for name in names)


def is_private(project: Project, found: Handoff) -> bool:
    """Whether the pool is this operation's own, with a worker for each piece of work."""
    for maker in pool_makers(project, found):
        if _is_made_for(project, maker, found.innermost.node):
            size = written(maker, found.spec.size)
            items = {word for loop in loops_around(found.node) for word in words(loop.source)}
            measures = (each for each in origins(size) if isinstance(each, Call)) if size else ()
            is_sized = any(
                each.name == "len" or not items.isdisjoint(map(dotted, each.positional))
                for each in measures
            )
            is_mapped = found.spec.timeout is not None
            is_many = is_mapped or not all(
                is_small(project, loop.source) or loop.contains(maker) or _drains(project, loop)
                for loop in loops_around(found.node)
            )
            return is_sized or not is_many
    return False


def _drains(project: Project, loop: Loop) -> bool:
    """Whether each turn waits for its work, so that none piles up."""
    return any(each.spec.queued for each in waitings(project, [*loop.walk()]))


def _is_made_for(project: Project, maker: Call, use: Call) -> bool:
    """A local of this function, or of one around it that is not an app's factory."""
    home, user = maker.scope, use.scope.named
    if (
        home.kind != "function"
        or home.module is not user.module
        or not home.start <= use.start < home.end
    ):
        return False
    is_kept = any(
        not isinstance(target, Name) or not home.bindings(target.id)
        for target in assigned_to(maker)
    )
    return not is_kept and (home is user or handler_of(project, user) is None)


def is_bounded_put(project: Project, found: Handoff) -> bool:
    """Whether a put can block: the queue has a size, and the call is not told to fail at once."""
    kind = found.target.name.partition("(")[0] if found.target else ""
    given = (written(maker, found.spec.size) for maker in pool_makers(project, found))
    # In `defaultdict(Queue)`, what stands in the size's place is the class.
    sizes = [number(project, e) for e in given if e and kind not in names_of(project, e)]
    has_size = any(size is None or size > 0 for size in sizes)
    waits = found.spec.block or is_awaited(found.node) or found.node.scope.node.is_async
    is_tested = any("full" in words(test) for test, _ in guards(found.node))
    return (
        has_size
        and bool(waits)
        and not is_tested
        and not is_false(project, written(found.node, found.spec.block))
    )
