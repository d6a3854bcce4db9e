"""DL110, DL301 and DL303 with `--budget`: where the ingress ends the wait, it is the whole fix.

These are the edits that `--budget` makes anyway. The file's name puts them before the others.
"""

from collections.abc import Iterator

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.fixes.strategies.ingress import Door, doors_in, install
from deadline_lint.fixes.strategies.write_marks import watch_connection
from deadline_lint.fixes.strategy import Strategy
from deadline_lint.program.project import Project
from deadline_lint.semantics.entry_points.applications import apps_of
from deadline_lint.semantics.entry_points.request_handler import RequestHandler
from deadline_lint.semantics.entry_points.request_paths import request_path
from deadline_lint.semantics.queues.hand_offs import Handoff
from deadline_lint.semantics.queues.pools import is_thread_pool
from deadline_lint.semantics.resources.database_uses import use_by_request
from deadline_lint.semantics.resources.databases import SetUp, is_watched, opens_unseen
from deadline_lint.semantics.resources.ingress import is_under_ingress
from deadline_lint.semantics.resources.waits import ResourceWait
from deadline_lint.syntax.nodes import Call, Node


def bound_queries(draft: Draft, set_up: SetUp) -> None:
    if not is_watched(draft.project, set_up):
        raise Declined("the runtime cannot end this driver's statements: set a limit here")
    if use := use_by_request(draft.project, set_up, is_under_ingress):
        if draft.settings.budget is None:
            raise Declined("give `--budget`: the ingress bounds every query")
        _start_deadline(draft, use)
    if isinstance(set_up.node, Call) and opens_unseen(draft.project, set_up):
        watch_connection(draft, set_up.node)


def carry_into_pool(draft: Draft, found: Handoff) -> None:
    if draft.settings.budget and is_thread_pool(draft.project, found):
        _start_deadline(draft, found.node)


def bound_resource(draft: Draft, wait: ResourceWait) -> None:
    if draft.settings.budget and wait.spec.watched:
        _start_deadline(draft, wait.node)


def _start_deadline(draft: Draft, node: Node) -> None:
    path = request_path(draft.project, node, is_under_ingress)
    for door in _doors_of(draft.project, path.handler) if path else ():
        if not door.has_deadline:
            install(draft, door)
    if not draft.edits:
        raise Declined("no place was found to start its requests' deadline")


def _doors_of(project: Project, handler: RequestHandler) -> Iterator[Door]:
    recipe = library_facts(project).ingress.get(handler.framework)
    if recipe and recipe.settings:
        member = project.member(handler.function.module)
        paths = project.beside(member, project.mentioning(recipe.settings[0]))
        for module in project.modules(paths):
            yield from (each for each in doors_in(project, module) if each.recipe is recipe)
    for app in apps_of(project, handler):
        yield from (e for e in doors_in(project, app.node.scope.module) if e.node is app.node)


FIXES = [
    Strategy(("DL110",), SetUp, bound_queries),
    Strategy(("DL301",), Handoff, carry_into_pool),
    Strategy(("DL303",), ResourceWait, bound_resource),
]
