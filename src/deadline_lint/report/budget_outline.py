"""Shortens a tree of waits for reading. In real services most of it is plumbing."""

from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from deadline_lint.budget.costs import Cost
from deadline_lint.budget.summary import Share, share_of

SHORTEST_FOLDED_CHAIN = 3


# This and `_without_chain` remember their work, so that subtrees that were shared stay shared.
@cache
def outline(cost: Cost) -> Cost:
    """Branches with no known wait come last, as one `unresolved` node."""
    children = [outline(_without_chain(child)) for child in cost.children]
    unknown = [child for child in children if child.kind == "unresolved"]
    known = [child for child in children if child.kind != "unresolved"]
    if children and not known and not cost.span.seconds:
        is_filler = cost.label in ("one of", "in turn")
        label = f"{len(children)} with no known wait" if is_filler else cost.label
        return replace(cost, kind="unresolved", label=label, children=tuple(children))
    return replace(cost, children=(*known, *([_together(unknown)] if unknown[1:] else unknown)))


def costliest_path(tree: Cost, shares: Sequence[Share]) -> list[Cost]:
    """The nodes that lead down to the wait that costs most."""
    path = [tree]
    for wanted in shares[:1]:
        while below := [each for each in path[-1].children if share_of(wanted.cost, each)]:
            path.append(max(below, key=lambda each: each.span.seconds))
    return path


def _together(unknown: list[Cost]) -> Cost:
    label = f"{len(unknown)} more with no known wait"
    return Cost("unresolved", label, unknown[0].site, children=tuple(unknown), complete=False)


@cache
def _without_chain(cost: Cost) -> Cost:
    """Functions that do nothing but call the next become one node."""
    chain = [cost]
    while _is_function(chain[-1]) and len(below := chain[-1].children) == 1:
        if not _is_function(below[0]):
            break
        chain.append(below[0])
    if len(chain) < SHORTEST_FOLDED_CHAIN:
        return cost
    note = "through " + ", ".join(each.label for each in chain[1:-1])
    label = f"{cost.label} to {chain[-1].label}"
    return replace(cost, label=label, note=note, children=chain[-1].children)


def _is_function(cost: Cost) -> bool:
    return cost.label.endswith("()") and not (cost.note or cost.doubt)
