"""Recognises work that only touches local files."""

import io
import sys
from functools import cache
from pathlib import Path

from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate
from deadline_lint.program.roles import has_role
from deadline_lint.program.values import Class, Library
from deadline_lint.syntax.nodes import Call, Node


def is_local_work(project: Project, work: Node | None, depth: int = 2) -> bool:
    """Whether the work only touches local files."""
    if isinstance(work, Call) and work.name == "partial" and work.positional:
        work = work.positional[0]
    if work is None or has_role(project, work, "local-work"):
        return work is not None
    calls = (
        [call for each in functions(project, work) for call in each.scope.calls] if depth else []
    )
    local = [call for call in calls if is_local_work(project, call.func, depth - 1)]
    others = (call for call in calls if call not in local)
    return bool(local) and all(is_plain(project, call) for call in others)


@cache
def _plain_methods() -> frozenset[str]:
    from logging import Logger  # slow to import, and many runs never ask

    kinds = (str, bytes, list, dict, set, io.BytesIO, Logger, Path)
    return frozenset(name for kind in kinds for name in dir(kind))


def is_plain(project: Project, call: Call) -> bool:
    """A call to the standard library, a logger, or a method that built-in types have."""
    if call.name in _plain_methods():
        return True
    found = evaluate(project, call.func)
    if any(isinstance(value, Class) for value in found):
        return True
    return bool(found) and all(
        isinstance(v, Library)
        and v.name.partition(".")[0] in sys.stdlib_module_names
        and v.name not in project.catalog.calls
        for v in found
    )
