"""Recognises work that only touches local files."""

import io
import sys
from functools import cache
from pathlib import Path
from typing import Literal

from deadline_lint.program.bounds import LONGEST_REQUEST_PATH
from deadline_lint.program.callees import Descent, functions
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate, is_abstract, libraries
from deadline_lint.program.roles import calls_with_role, has_role, says
from deadline_lint.program.values import Class, Function, Given, Library
from deadline_lint.semantics.timeouts.outbound_calls import may_call_out, outbound
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.flow import called_as
from deadline_lint.syntax.nodes import Attr, Call, Node, dotted, is_on_self, receiver_of

_Deed = Literal["files", "more"]


def is_local_work(project: Project, work: Node | None) -> bool:
    """Whether the work only touches local files."""
    if isinstance(work, Call) and work.name == "partial" and work.positional:
        work = work.positional[0]
    return work is not None and _deeds(project, work, LONGEST_REQUEST_PATH) == {"files"}


def is_file_work(project: Project, work: Node | None) -> bool:
    """More loosely: it opens or changes a file, and nothing in sight waits for anything else."""
    if work is None or is_local_work(project, work):
        return work is not None
    if isinstance(work, Attr) and work.attr in project.catalog.words("file-method"):
        return all(isinstance(each, Given) for each in evaluate(project, work))
    own = [each.scope for each in functions(project, work)]
    calls = [call for function in own for call in function.calls]
    calls += [e for call in calls for f in functions(project, call.func) for e in f.scope.calls]
    return bool(calls_with_role(project, calls, "file-access")) and not (
        any(_may_wait(project, each.func) or _may_be_remote(project, each) for each in calls)
        or any(outbound(project, call) for call, _ in Descent(project, (), own, may_call_out))
    )


def _may_be_remote(project: Project, call: Call) -> bool:
    """A call on something that the object keeps, or that is named as a client is."""
    receiver = receiver_of(call)
    if receiver is None or is_plain(project, call) or functions(project, call.func):
        return False
    is_kept = isinstance(receiver, Attr) and is_on_self(receiver)
    return is_kept or says(project, dotted(receiver), "client-word")


@remembered(frozenset())
def _deeds(project: Project, func: Node, depth: int) -> frozenset[_Deed]:
    """What a call to it does, other than compute."""
    if _may_wait(project, func):
        return frozenset({"more"})
    if has_role(project, func, "local-work"):
        return frozenset({"files"})
    call = called_as(func)
    is_own = any(isinstance(each, Function) for each in evaluate(project, func))
    if call and not is_own and is_plain(project, call):
        return frozenset()
    own = [each.scope for each in functions(project, func)] if depth else []
    found: set[_Deed] = set() if own and not any(map(is_abstract, own)) else {"more"}
    for inner in (each for function in own for each in function.calls):
        if "more" not in found:
            found |= _deeds(project, inner.func, depth - 1)
    return frozenset(found)


def _may_wait(project: Project, func: Node) -> bool:
    catalog = project.catalog
    tables = (catalog.calls, catalog.resources, catalog.waits, catalog.role("sleep"))
    return any(each.name in table for each in libraries(project, func) for table in tables)


@cache
def _plain_methods() -> frozenset[str]:
    from logging import Logger  # slow to import, and many runs never ask

    kinds = (str, bytes, list, dict, set, io.BytesIO, Logger, Path)
    return frozenset(name for kind in kinds for name in dir(kind))


def is_plain(project: Project, call: Call) -> bool:
    """A call to a library that only computes, or to a method that built-in types have."""
    if call.name in _plain_methods():
        return not any(each.name in project.catalog.calls for each in libraries(project, call.func))
    found = evaluate(project, call.func)
    if has_role(project, call.func, "never-waits") or any(isinstance(v, Class) for v in found):
        return True
    return bool(found) and all(
        isinstance(v, Library)
        and v.name.partition(".")[0] in sys.stdlib_module_names
        and v.name not in project.catalog.calls
        for v in found
    )
