"""Which waits keep one handler from being bounded, or from fitting its budget."""

from collections.abc import Iterable, Set
from math import inf
from typing import Literal, NamedTuple

from msgspec.structs import astuple

from deadline_lint.budget.costs import Cost, Site, descendants
from deadline_lint.budget.spans import Span, exceeds, longest, one_after_another, repeated


class Culprit(NamedTuple):
    """The one place to edit."""

    kind: Literal["call", "wait", "client", "database", "policy"]
    site: Site


class Blame(NamedTuple):
    culprit: Culprit
    # The waits that it answers for.
    costs: list[Cost]
    # Whether the rest is bounded, and fits the budget, without it.
    cures: bool
    # If not, the way to it may be one that the request cannot take.
    is_sure: bool = True


def culprit_of(cost: Cost) -> Culprit:
    if cost.client:
        return Culprit("client" if cost.kind == "call" else "database", cost.client)
    if cost.label in ("retry", "backoff"):
        return Culprit("policy", cost.site)
    return Culprit("call" if cost.kind == "call" else "wait", cost.site)


def blame(tree: Cost, budget: float | None, waits: Iterable[Cost]) -> list[Blame]:
    """What has no end, and the longest of the fixed `waits`, until the rest fit the budget.

    `waits` come costliest first. One that obeys the deadline is never to blame for an overrun.
    """

    def fits(gone: Set[Culprit]) -> bool:
        seconds = _without(tree, {cost for each in gone for cost in costs[each]}, {})
        return not exceeds(seconds.under(budget or inf), budget or 1e99)

    def is_endless(cost: Cost) -> bool:
        return cost.span.under(budget or inf) == inf

    costs: dict[Culprit, list[Cost]] = {}
    if fits(set()):
        return []
    endless = [
        cost
        for cost in descendants(tree, is_endless)
        if cost.times == inf or not any(map(is_endless, cost.children))
    ]
    fixed = [cost for cost in waits if budget and cost.span.heedless]
    # One wait can stand in the tree several times, with different limits.
    places = {(cost.site, cost.label) for cost in fixed}
    nodes = descendants(tree, lambda cost: cost.span.heedless > 0) if budget else []
    retries = [cost for cost in nodes if cost.label == "retry" and 1 < cost.times < inf]
    alike = [cost for cost in nodes if (cost.site, cost.label) in places]
    for cost in dict.fromkeys([*endless, *fixed, *alike, *retries]):
        costs.setdefault(culprit_of(cost), []).append(cost)

    certain = set(map(culprit_of, endless))
    gone = certain | set(map(culprit_of, fixed))
    for each in reversed(dict.fromkeys(map(culprit_of, fixed))):
        if each not in certain and fits(gone - {each}):
            gone.remove(each)
    policies = {each for each in map(culprit_of, retries) if not certain and fits({each})}
    return [
        Blame(each, costs[each], each in policies or gone == {each})
        for each in costs
        if each in gone or each in policies
    ]


def _without(cost: Cost, gone: Set[Cost], known: dict[Cost, Span]) -> Span:
    """The span if these waits took no time, and these retries made one attempt."""
    if cost in gone and cost.label != "retry":
        return Span()
    if not (cost.children and cost.span.seconds):
        return cost.span
    if cost not in known:
        before = [child.span for child in cost.children]
        after = [_without(child, gone, known) for child in cost.children]
        known[cost] = cost.span
        if after != before or cost in gone:
            combine = one_after_another if cost.kind == "sequence" else longest
            # Work that is fanned out has its `times` side by side.
            repeats = cost.times == inf or cost.span.finite > combine(before).finite
            span = repeated(combine(after), cost.times if repeats and cost not in gone else 1)
            # A limit around the children holds as it did.
            known[cost] = Span(*map(min, astuple(span), astuple(cost.span)))
    return known[cost]
