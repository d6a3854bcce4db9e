"""Turns the handlers' blame around: each place to edit, with the endpoints that it hurts."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf

from msgspec import Struct

from deadline_lint.budget.blame import Blame, Culprit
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
        return self.costs[0].span.seconds == inf


def causes_of(handlers: Sequence[HandlerBudget]) -> list[Cause]:
    """Worst first."""
    found: dict[object, Cause] = {}
    for handler in sorted(handlers, key=lambda each: each.is_hook):
        usual = _by_repair(handler.blamed)
        for key, blames in (_by_repair(handler.blamed_at_first_use) | usual).items():
            cause = found.setdefault(key, Cause(blames[0].culprit))
            if handler.is_hook and (cause.handlers or cause.perhaps or cause.at_first_use):
                continue
            cause.culprit = min(cause.culprit, *(each.culprit for each in blames))
            cause.costs += (cost for each in blames for cost in each.costs)
            if handler.is_hook:
                cause.hooks.append(handler.name)
            elif key not in usual:
                cause.at_first_use.append(handler)
            elif any(each.is_sure for each in blames):
                cause.handlers.append(handler)
                cause.cured += [handler] * (len(usual) == 1 or blames[0].cures)
            else:
                cause.perhaps.append(handler)
    for cause in found.values():
        waits = sorted(cause.costs, key=lambda cost: (cost.span.seconds, cost.label == "retry"))
        cause.costs = [*{cost.site: cost for cost in waits}.values()]
        cause.costs.sort(key=lambda cost: (-cost.span.seconds, cost.site))
    return sorted(found.values(), key=_urgency)


def _by_repair(blamed: list[Blame]) -> dict[object, list[Blame]]:
    """One function's waits with no limit are one cause, as they are one problem in `check`."""
    found: dict[object, list[Blame]] = defaultdict(list)
    for each in blamed:
        kind, site = each.culprit
        is_loose = kind in ("call", "wait") and each.costs[0].span.seconds == inf
        found[(kind, site.path, site.function) if is_loose else each.culprit].append(each)
    return found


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
