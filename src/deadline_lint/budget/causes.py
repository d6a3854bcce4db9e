"""Turns the handlers' blame around: each place to edit, with the endpoints that it hurts."""

from collections import defaultdict
from collections.abc import Iterable
from math import inf

from msgspec import Struct

from deadline_lint.budget.blame import Culprit
from deadline_lint.budget.costs import Cost
from deadline_lint.budget.summary import HandlerBudget


class Cause(Struct):
    culprit: Culprit
    # One of each of its waits, the longest first.
    costs: list[Cost] = []
    # Those that it makes unbounded or puts over budget, and those of them that need no other fix.
    handlers: list[HandlerBudget] = []
    cured: list[HandlerBudget] = []
    # Those whose way to it is in doubt.
    perhaps: list[HandlerBudget] = []
    # Those that it only hurts when they are the first to need something.
    at_first_use: list[HandlerBudget] = []
    # The names of the hooks that it hurts, if no known endpoint runs them.
    hooks: list[str] = []

    @property
    def is_endless(self) -> bool:
        return any(cost.span.seconds == inf for cost in self.costs)


def causes_of(handlers: Iterable[HandlerBudget]) -> list[Cause]:
    """Worst first."""
    found: dict[Culprit, Cause] = {}
    for handler in sorted(handlers, key=lambda each: each.is_hook):
        usual = {each.culprit for each in handler.blamed}
        at_first = [each for each in handler.blamed_at_first_use if each.culprit not in usual]
        for culprit, costs, cures, is_sure in [*handler.blamed, *at_first]:
            cause = found.setdefault(culprit, Cause(culprit))
            if handler.is_hook and (cause.handlers or cause.perhaps or cause.at_first_use):
                continue
            cause.costs += costs
            if handler.is_hook:
                cause.hooks.append(handler.name)
            elif culprit not in usual:
                cause.at_first_use.append(handler)
            else:
                (cause.handlers if is_sure else cause.perhaps).append(handler)
                cause.cured += [handler] * (cures and is_sure)
    causes = _by_function(found.values())
    for cause in causes:
        waits = sorted(cause.costs, key=lambda cost: (cost.span.seconds, cost.label == "retry"))
        cause.costs = [*{cost.site: cost for cost in waits}.values()]
        cause.costs.sort(key=lambda cost: (-cost.span.seconds, cost.site))
    return sorted(causes, key=_urgency)


def _by_function(causes: Iterable[Cause]) -> list[Cause]:
    """One function's waits with no limit are one cause, if they hurt the same endpoints."""
    groups: dict[object, list[Cause]] = defaultdict(list)
    for each in sorted(causes, key=lambda each: each.culprit.site):
        kind, site = each.culprit
        is_loose = kind in ("call", "wait") and each.is_endless
        hurt = tuple(tuple(map(id, e)) for e in (each.handlers, each.perhaps, each.at_first_use))
        groups[(kind, site.path, site.function, hurt) if is_loose else each.culprit].append(each)
    for first, *others in (group for group in groups.values() if group[1:]):
        culprits = {each.culprit for each in (first, *others)}
        first.costs += (cost for each in others for cost in each.costs)
        first.cured = [e for e in first.handlers if all(b.culprit in culprits for b in e.blamed)]
    return [group[0] for group in groups.values()]


def _urgency(cause: Cause) -> tuple[object, ...]:
    return (
        -len(cause.handlers),
        not (cause.handlers or cause.perhaps),
        not cause.is_endless,
        -len(cause.cured),
        -len(cause.perhaps),
        -len(cause.at_first_use),
        cause.culprit.kind == "policy",
        cause.culprit.site,
    )
