"""Why a call that is no known wait could still be one."""

import re
import sys

from deadline_lint.budget.steps import (
    called_at,
    is_stub,
)
from deadline_lint.program.callees import callees
from deadline_lint.program.constants import strings
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate
from deadline_lint.program.roles import has_role, says
from deadline_lint.program.values import Class, Container, Library, Written
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import is_awaited
from deadline_lint.syntax.nodes import Attr, Call

NOT_KNOWN = "what it runs is not known"


def doubt_about(project: Project, call: Call) -> str:
    """Nothing, if it cannot wait."""
    func, catalog = call.func, project.catalog
    values = evaluate(project, func)
    # A callable parameter is counted where it is passed, and the next handler as an endpoint.
    if own_parameter(func) or passes_request_on(project, call):
        return ""
    if (job := handoff(project, call)) and job.spec.kind == "broker":
        return "how long the broker takes to accept it is not known"
    if callees(project, call):
        targets = called_at(project, call)
        return NOT_KNOWN if targets and all(map(is_stub, targets)) else ""
    if any(isinstance(each, Class) for each in values) or has_role(project, func, "never-waits"):
        return ""
    names = sorted(each.name for each in values if isinstance(each, Library))
    for name in names:
        plain, package = re.sub(r"\(\)|\.\?", "", name), name.partition(".")[0].removesuffix("()")
        if plain in catalog.role("never-waits"):
            continue
        if plain in catalog.role("may-wait"):
            return f"how long {'.'.join(plain.split('.')[:2])} waits is not known"
        if package not in catalog.libraries and package not in sys.stdlib_module_names:
            return f"no rule pack describes {package}"
        # A pack describes its library's objects, not whatever a program has hung on them.
        if package in catalog.libraries and name.partition("()")[2].count(".") > 1:
            return "" if _is_on_data(project, call) else NOT_KNOWN
    return "" if names or call.name.startswith("__") or _is_on_data(project, call) else NOT_KNOWN


def passes_request_on(project: Project, call: Call) -> bool:
    kinds = project.catalog.handler_kinds
    return bool(call.name) and any(call.name in (e.next_handler, e.next_parameter) for e in kinds)


def _is_on_data(project: Project, call: Call) -> bool:
    """A method of a literal, or a look-up by a word in what is not named as a client is."""
    if not isinstance(func := call.func, Attr):
        return False
    receivers = evaluate(project, func.value)
    if receivers and all(isinstance(each, Written | Container) for each in receivers):
        return True
    keys = strings(project, call.positional[0]) if call.positional else []
    return (
        func.attr in ("get", "pop")
        and bool(keys)
        and all(re.fullmatch(r"[\w-]+", each) for each in keys)
        and not (is_awaited(call) or says(project, func.value.text, "client-word"))
    )
