"""Proposes the steps that `--budget` and `--propagate-to` ask for, which no finding stands for."""

from collections.abc import Callable, Iterator
from functools import partial

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import INGRESS, PROPAGATION, SHIELD, Proposal, Settings
from deadline_lint.fixes.planning import attempt
from deadline_lint.fixes.safety.stopping import shield
from deadline_lint.fixes.strategies.ingress import Door, install, propagate
from deadline_lint.fixes.strategies.time_left import require_runtime
from deadline_lint.program.project import Project
from deadline_lint.semantics.entry_points.request_paths import request_path
from deadline_lint.semantics.timeouts.outbound_calls import outbound_calls_in
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Node


def set_up_proposals(
    project: Project, module: Module, settings: Settings, doors: list[Door]
) -> Iterator[Proposal]:
    def proposed(step: str, node: Node, build: Callable[[Draft], None]) -> list[Proposal]:
        def checked(draft: Draft) -> None:
            require_runtime(draft)
            build(draft)

        result = attempt(Draft(project, module, settings), checked)
        proposal = Proposal(module.path, node.line, step, node.scope.named.qualname, [])
        if isinstance(result, str):
            proposal.reason = result
        else:
            proposal.fixes.append(result)
        return [proposal] if result else []

    for door in doors if settings.budget else ():
        if not door.has_deadline:
            yield from proposed(INGRESS, door.node, partial(install, door=door))
    for door in doors[:1] if settings.propagate_to else ():
        yield from proposed(PROPAGATION, door.node, partial(propagate, door=door))
    # The next hop may turn down a call that brings too little time, and expiry cancels an await.
    for call in (
        outbound_calls_in(project, module) if settings.budget or settings.propagate_to else ()
    ):
        is_exposed = bool(settings.propagate_to and not call.spec.connected) or call.interruptible
        if (
            is_exposed
            and not project.settings(module).time_left_function
            and request_path(project, call.node)
        ):
            build = partial(shield, call=call.node, second_writes=bool(settings.propagate_to))
            yield from proposed(SHIELD, call.node, build)
