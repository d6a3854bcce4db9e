"""Finds the calls to functions that only pass a timeout, or a piece of work, on to a library."""

from collections.abc import Callable, Iterable

from deadline_lint.program.callers import possible_calls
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
        for mention in possible_calls(project, function) if is_wrapper(function) else ():
            found.setdefault(mention.module.path, []).append(mention.end)
    return found


def through_wrappers(
    first: Iterable[Calls], step: Callable[[str, tuple[int, ...]], Calls]
) -> Calls:
    """The `first` calls to wrappers, the calls to the wrappers around those, and so on."""
    found: dict[str, set[int]] = {}
    batches = list(first)
    while batches:
        fresh: dict[str, set[int]] = {}
        for path, calls in (item for batch in batches for item in batch.items()):
            fresh.setdefault(path, set()).update({*calls} - found.setdefault(path, set()))
            found[path].update(calls)
        batches = [step(path, tuple(sorted(calls))) for path, calls in fresh.items() if calls]
    return {path: sorted(calls) for path, calls in found.items()}
