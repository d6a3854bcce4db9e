"""Loops that are right to go on through any failure: daemons, and waits for a start."""

from deadline_lint.program.callers import edges_into
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import library_bases
from deadline_lint.program.roles import calls_role, says
from deadline_lint.semantics.call_kinds import is_incidental
from deadline_lint.semantics.entry_points.request_paths import request_path
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.semantics.retries.resending import attempted
from deadline_lint.semantics.retries.retry import Retry
from deadline_lint.settings.catalog import snake_case
from deadline_lint.syntax.flow import passed_to, results
from deadline_lint.syntax.nodes import Call, Loop, is_op, words
from deadline_lint.syntax.scopes import Scope


def is_daemon(project: Project, retry: Retry) -> bool:
    """Whether it is endless by design: a thread's own loop, or one that keeps a connection up."""
    # A job that keeps coming back crowds out the others.
    if retry.bounded or retry.kind == "request":
        return False
    function = retry.decorated or retry.node.scope
    attempted = retry.repeated
    names = [node.name for node in attempted if isinstance(node, Call) and "Error" not in node.name]
    connects = any(says(project, each, "connect-word") for each in (function.name, *names))
    connects |= says(project, " ".join(words(retry.node)), "reconnect-word")
    connects |= any(isinstance(each, Loop) and each.is_async for each in attempted)  # it consumes
    return _has_own_thread(project, function) or (
        connects and (_is_spawned(project, function) or request_path(project, retry.place) is None)
    )


def is_probe(project: Project, retry: Retry) -> bool:
    """It waits for something to come up, and until then any error means "not yet"."""
    if retry.kind != "loop":
        return False
    function, nodes = retry.node.scope, attempted(retry)
    name, answers = snake_case(function.name), {each.text for each in results(function)}
    tried = [each for each in nodes if isinstance(each, Call) and not is_incidental(each)]
    spelled = (" ".join([each.name, *(url.text for url in each.positional[:1])]) for each in tried)
    return (
        name.startswith("wait_")
        or (says(project, name, "wait-word") and "_and_" not in name)
        or (name in project.catalog.role("idle-name") and answers == {"True", "False"})
        or (any(is_op(e, "assert") for e in nodes) and is_offline_file(project, function.module))
        or (bool(tried) and all(says(project, each, "probe-word") for each in spelled))
    )


def _has_own_thread(project: Project, function: Scope) -> bool:
    if function.name == "run" and function.owner:
        return any(
            base in project.catalog.role("own-thread")
            for base in library_bases(project, function.owner)
        )
    found = [
        calls_role(project, passed_to(edge.node), "own-thread")
        for edge in edges_into(project, function).edges
    ]
    return bool(found) and all(found)


def _is_spawned(project: Project, function: Scope) -> bool:
    return {edge.kind for edge in edges_into(project, function).edges} == {"spawn"}
