"""Code that no request waits for, and cleanup that must run whatever time is left."""

import re

from deadline_lint.program.callees import functions
from deadline_lint.program.callers import confirm
from deadline_lint.program.candidates import candidates
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate, libraries, library_bases, lineage, task_of
from deadline_lint.program.roles import calls_role, entry_for, has_decorator, has_role
from deadline_lint.program.values import Class
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import passed_for
from deadline_lint.syntax.flow import called_as, passed_to
from deadline_lint.syntax.nodes import Attr, Call, If, Name, Node, last_word, words
from deadline_lint.syntax.scopes import Scope

_CLEANUP_METHODS = frozenset({"__exit__", "__aexit__", "__del__"})


@remembered(False)
def is_offline(project: Project, scope: Scope) -> bool:
    """Whether the scope is offline by what it is, whoever calls it."""
    if scope.kind != "function" or is_offline_file(project, scope.module):
        return True
    if has_decorator(project, scope, "offline-decorator", "start-up-hook"):
        return True
    if task_of(project, scope):
        return not _is_run_inline(project, scope)
    if scope.owner and any(
        base in project.catalog.role("offline-base") for base in library_bases(project, scope.owner)
    ):
        return True
    return scope.holds(*project.catalog.words("command-line")) and any(
        calls_role(project, call, "command-line") for call in scope.calls
    )


def _is_run_inline(project: Project, task: Scope) -> bool:
    verbs = project.catalog.words("runs-task-inline")
    for each in candidates(project, task).found:
        after = (each.mention.dotted_name() or ([], []))[1]
        seems_so = not after or not verbs.isdisjoint(after)
        if seems_so and not is_offline_file(project, each.caller.module):
            if (edge := confirm(project, task, each)) and not _is_queued(project, edge.node):
                return True
    return False


def _is_queued(project: Project, reference: Node) -> bool:
    """Whether it names a broker's task, other than to run it here and now."""
    named = reference.func if isinstance(reference, Call) else reference
    values = libraries(project, named) if isinstance(named, Name | Attr) else []
    if not any(each.owner and each.owner.kind == "function" for each in values):
        return False
    if called_as(named):
        return entry_for(project, named, project.catalog.enqueues) is not None
    if taker := passed_to(named):
        return not _calls_its_argument(project, taker, named)
    return last_word(named.parent) not in project.catalog.words("runs-task-inline")


def _calls_its_argument(project: Project, taker: Call, argument: Node) -> bool:
    """The project's function does, or the object that its constructor keeps it on."""
    classes = [each.scope for each in evaluate(project, taker.func) if isinstance(each, Class)]
    family = [each for cls in classes for each in lineage(project, cls)]
    for callee in functions(project, taker.func):
        for param in callee.scope.params:
            if passed_for(taker, param, callee.bound) is argument:
                homes = family or [callee.scope]
                store = re.compile(rf"(self\.\w+)\s*=[\s(]*{param.name}\b")
                kept = (each for home in homes for each in store.findall(home.code))
                return any(homes[0].find(f"{each}(") for each in (param.name, *kept))
    return False


def is_registered_offline(project: Project, reference: Node) -> bool:
    """Whether a function is being passed on as a start-up hook, a command or a broker's job."""
    if _is_queued(project, reference):
        return True
    if (taker := passed_to(reference)) is None:
        return False
    if isinstance(taker.func, Call) and has_role(project, taker.func.func, "task"):
        return True  # as in `app.task()(function)`
    queueing = entry_for(project, taker.func, project.catalog.enqueues)
    return has_role(project, taker.func, "offline-registration", "start-up-hook") or bool(
        queueing and queueing.kind == "broker"
    )


def under_main_guard(node: Node) -> bool:
    return any(
        isinstance(outer, If) and "__name__" in words(outer.test) for outer in node.ancestors()
    )


def is_cleanup_function(function: Scope) -> bool:
    return function.name in _CLEANUP_METHODS
