"""Finds the calls to functions that only pass a timeout, or a piece of work, on to a library."""

from collections.abc import Callable, Iterable

from deadline_lint.program.callers import possible_calls
from deadline_lint.program.other_names import indirect_uses
from deadline_lint.program.project import Project
from deadline_lint.syntax.scopes import Scope

# For each file, where the name ends in each of some calls.
Calls = dict[str, list[int]]


def calls_to_wrappers(
    project: Project, path: str, calls: Iterable[int], is_wrapper: Callable[[Scope], object]
) -> Calls:
    """To those of the functions around these calls that prove to be wrappers."""
    module, found = project.module(path), Calls()
    inner = [module.scope.scope_at(end - 1) for end in calls] if module else []
    for function in dict.fromkeys(each for scope in inner for each in scope.functions_outwards()):
        if is_wrapper(function):
            for mention in (*possible_calls(project, function), *indirect_uses(project, function)):
                found.setdefault(mention.module.path, []).append(mention.end)
    return found


def through_wrappers(
    project: Project, paths: Iterable[str], above: Callable[[Project, str, tuple[int, ...]], Calls]
) -> Calls:
    """The calls to the wrappers in these files, the calls to the wrappers around those, and so on.

    `above` gets no calls for the first step.
    """
    found: dict[str, set[int]] = {}
    asked: dict[str, set[int]] = {path: set() for path in paths}
    while asked:
        steps = [above(project, e, tuple(sorted(asked[e]))) for e in project.nearest_first(asked)]
        asked = {}
        for path, calls in (item for step in steps for item in step.items()):
            if fresh := {*calls} - found.setdefault(path, set()):
                asked.setdefault(path, set()).update(fresh)
                found[path] |= fresh
    return {path: sorted(calls) for path, calls in found.items()}
