"""What a handler's tree of waits comes to: its worst case, and each call site's share."""

from collections.abc import Iterable
from functools import lru_cache
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from deadline_lint.budget.blame import Blame
from deadline_lint.budget.costs import Cost, Site, descendants
from deadline_lint.budget.spans import exceeds, scaled


class Share(Struct, frozen=True):
    """All that one wait can cost one inbound request."""

    cost: Cost
    attempts: float
    seconds: float


class HandlerBudget(Struct):
    name: str
    routes: list[str]
    function: str
    site: Site
    tree: Cost
    budget: float | None
    # Where the budget was declared, such as "middleware".
    budget_source: str
    worst_case: float
    # Those to blame first, then the costliest.
    shares: list[Share]
    unresolved: list[Cost]
    blamed: list[Blame]
    # The same, of the work behind lazy initialisers.
    first_use: list[Share]
    blamed_at_first_use: list[Blame]
    # It is no endpoint, and is only here for what it may be the one way to.
    is_hook: bool = False

    @property
    def most_attempted(self) -> Share | None:
        calls = (each for each in self.shares if each.cost.kind == "call")
        return max(calls, key=lambda each: each.attempts, default=None)

    @property
    def max_attempts(self) -> float:
        return share.attempts if (share := self.most_attempted) else 0

    @property
    def status(self) -> str:
        if self.worst_case == inf:
            return "unbounded"
        if self.budget is not None and exceeds(self.worst_case, self.budget):
            return "over budget"
        if self.blamed_at_first_use:
            return "slow first use"
        if self.unresolved:
            return "unresolved"
        if not (self.shares or self.first_use):
            return "no waits"
        return "bounded" if self.budget is None else "within budget"


def worst_first(handlers: Iterable[HandlerBudget]) -> list[HandlerBudget]:
    def badness(handler: HandlerBudget) -> tuple[object, ...]:
        return (
            handler.worst_case == inf,
            handler.status == "over budget",
            handler.status == "slow first use",
            handler.worst_case,
            sum(share.seconds == inf for share in handler.shares),
            handler.max_attempts,
            handler.tree.span.finite,
            len(handler.unresolved),
        )

    return sorted(sorted(handlers, key=lambda each: each.site), key=badness, reverse=True)


def leaf_shares(tree: Cost, budget: float = inf) -> list[Share]:
    """Each wait, with retries and repeated calls multiplied in. The costliest come first."""
    worst_case = tree.span.under(budget)
    shares = (
        replace(each, seconds=min(each.seconds, worst_case if each.cost.span.heedless else budget))
        for each in _shares(tree).values()
    )
    return sorted(shares, key=lambda each: (-each.seconds, -each.attempts))


def share_of(wait: Cost, tree: Cost) -> Share | None:
    return _shares(tree).get((wait.site, wait.label))


# Handlers share most of their subtrees.
@lru_cache(maxsize=20_000)
def _shares(cost: Cost) -> dict[tuple[Site, str], Share]:
    if cost.once or not cost.children:
        is_wait = cost.kind in ("call", "wait")
        share = Share(cost, cost.times, cost.span.seconds)
        return {(cost.site, cost.label): share} if is_wait else {}
    # Most nodes only pass their children's shares on, and a large tree has thousands of them.
    shares, *others = [_shares(child) for child in cost.children]
    for other in filter(None, others):
        both = {key: _merged(shares[key], other[key], cost) for key in shares.keys() & other.keys()}
        shares = shares | other | both
    if cost.span.seconds and not any(share.seconds for share in shares.values()):
        # Only its own limit is known, as with a timeout around an unknown await.
        shares = shares | {(cost.site, cost.label): Share(cost, 1, cost.span.seconds)}
    if cost.times == 1 and cost.span.seconds == inf:
        return shares
    return {
        key: Share(
            share.cost,
            scaled(share.attempts, cost.times),
            min(scaled(share.seconds, cost.times), cost.span.seconds),
        )
        for key, share in shares.items()
    }


def _merged(first: Share, second: Share, parent: Cost) -> Share:
    add_attempts = max if parent.kind == "either" else sum
    add_seconds = max if parent.kind in ("either", "parallel") else sum
    return replace(
        first,
        attempts=add_attempts((first.attempts, second.attempts)),
        seconds=add_seconds((first.seconds, second.seconds)),
    )


def doubts(tree: Cost) -> list[Cost]:
    """What makes the tree's figures a lower bound, once for each place."""
    found = descendants(tree, where=lambda cost: not cost.complete)
    return list({(cost.site, cost.doubt): cost for cost in found if cost.doubt}.values())
