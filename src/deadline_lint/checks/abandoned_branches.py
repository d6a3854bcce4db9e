"""DL403: a race whose losers keep running."""

from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule, Trigger
from deadline_lint.program.callees import functions
from deadline_lint.program.callers import edges_into
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role, calls_with_role
from deadline_lint.semantics.queues import hand_offs as queues
from deadline_lint.semantics.queues.task_uses import fates
from deadline_lint.syntax.flow import (
    assigned_to,
    following,
    guards,
    is_awaited,
    is_endless,
    loops_around,
    origins,
    passed_to,
    suspends,
)
from deadline_lint.syntax.nodes import (
    Call,
    Loop,
    Name,
    Node,
    dotted,
    is_none,
    is_op,
    jumps,
    last_word,
    operands,
)
from deadline_lint.syntax.stores import additions


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for race in calls_with_role(project, nodes, "race"):
        if race.args and (reason := _returns_early(race)):
            spawns = _spawned_here(project, race.args[0].value)
            loose = [
                each
                for each in spawns
                if not _is_looked_after(project, each) and not _awaited_later(each, race)
            ]
            if not loose or _rest_is_used(project, race) or _is_drained(race, spawns):
                continue
            if not _ends_the_loop(project, race):
                message = f"the tasks that are unfinished {reason} are never cancelled"
                yield Hit(
                    race, message, [(loose[0], "this task can be left running")], subject=race
                )


def _returns_early(call: Call) -> str | None:
    when, timeout = call.keyword("return_when"), call.keyword("timeout")
    if when and any("FIRST" in each.text for each in origins(when, 2)):
        return "when the first one ends"
    return "at the timeout" if timeout and not is_none(timeout) else None


def _spawned_here(project: Project, tasks: Node) -> list[Call]:
    """Tasks that were handed in belong to the caller."""
    added = (e for name in origins(tasks) if isinstance(name, Name) for e in additions(name))
    sources = [each for root in (tasks, *added) for each in origins(root)]
    calls = [each for each in sources if isinstance(each, Call) and each.scope is tasks.scope]
    spawns = filter(None, (queues.handoff(project, each) for each in calls))
    # Before Python 3.11, the wait itself makes a task of each coroutine.
    bare = (
        call
        for call in calls
        if passed_to(call) is passed_to(tasks)
        and any(each.scope.node.is_async for each in functions(project, call.func))
    )
    return [*(e.node for e in spawns if e.spec.kind == "task" and not e.spec.supervised), *bare]


def _is_looked_after(project: Project, spawn: Call) -> bool:
    found = queues.handoff(project, spawn)
    return found is not None and bool(queues.outcome(project, found) - {"waited"})


def _awaited_later(spawn: Call, race: Call) -> bool:
    names = {last_word(target) for target in assigned_to(spawn)}
    uses = (use for name in names for use in race.scope.uses(name) if use.start > race.end)
    uses = (use for use in uses if not _is_among_the_done(use, race))
    return any(
        is_awaited(use)
        or ((taker := passed_to(use)) and taker.name in ("gather", "wait", "wait_for"))
        for use in uses
    )


def _is_among_the_done(task: Node, race: Call) -> bool:
    """It stands behind `if task in done`, so to await it there does nothing for a loser."""
    done = {dotted(e) for target in assigned_to(race) for e in operands(target, "tuple")[:1]}
    sides = (operands(test, "in" if holds else "not in") for test, holds in guards(task))
    return any(e and dotted(e[0]) == dotted(task) and dotted(e[1]) in done for e in sides)


def _rest_is_used(project: Project, race: Call) -> bool:
    """Whether the unfinished set is cancelled, handed on, or waited for somewhere else."""
    for target in assigned_to(race):
        rest, *_ = operands(target, "tuple")[1:] or [target]
        for use in race.scope.uses(last_word(rest)):
            if use is not rest and passed_to(use) is not race and fates(project, use):
                return True
    return False


def _ends_the_loop(project: Project, race: Call) -> bool:
    """It is the last wait of what `asyncio.run` is given, which then cancels every task."""
    if loops_around(race) or any(suspends(e) for each in following(race) for e in each.walk()):
        return False
    takers = [passed_to(edge.call or edge.site) for edge in edges_into(project, race.scope).edges]
    return bool(takers) and all(calls_role(project, each, "whole-loop") for each in takers)


def _starts_afresh(loop: Loop, race: Call, spawns: list[Call]) -> bool:
    """Each turn races new tasks, and so loses those of the turn before."""
    return is_op(race.args[0].value, "list", "set", "tuple") and any(
        race.contains(each) or each.parent in loop.body.statements for each in spawns
    )


def _is_drained(race: Call, spawns: list[Call]) -> bool:
    """Whether a loop waits again and again until no task is left."""
    for loop in loops_around(race):
        if loop.target is None and not _starts_afresh(loop, race, spawns):
            if not jumps(loop.body.walk(), "return", "break"):
                return True
            stops_at_first = race.keyword("return_when") and not is_endless(loop)
            if not stops_at_first and not any(map(loop.contains, spawns)):
                return True
    return False


RULE = Rule(
    code="DL403",
    name="abandoned-branches",
    severity="error",
    scope="any",
    summary="`asyncio.wait` returns early, and its unfinished tasks are never cancelled.",
    why=(
        "`asyncio.wait` cancels nothing, so the losers keep their connections and run on after"
        " the answer has gone out."
    ),
    advice="Cancel the unfinished tasks in a `finally`, or use `deadlines.hedge`.",
    fix="Unsafe: cancels the unfinished tasks after the wait.",
    bad="""\
import asyncio


async def fastest(mirrors):
    tasks = [asyncio.create_task(mirror.fetch()) for mirror in mirrors]
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    return done.pop().result()
""",
    good="""\
import asyncio


async def fastest(mirrors):
    tasks = [asyncio.create_task(mirror.fetch()) for mirror in mirrors]
    done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    return done.pop().result()
""",
    triggers=(Trigger(calls=("race",), beside=(("FIRST", "timeout"),)),),
    find=find,
)
