"""The tree of a handler's waits. It holds no syntax, so it can leave a worker process."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from deadline_lint.budget.spans import Span, longest, one_after_another

# A `call` goes over the network; a `wait` is a sleep, or a wait for work that runs elsewhere.
Leaf = Literal["call", "wait", "unresolved"]
Group = Literal["sequence", "either", "parallel"]

# Pickling and drawing a tree recurse, within Python's usual limit.
_DEEPEST = 120


class Site(Struct, frozen=True, order=True):
    path: str
    line: int
    # The offset, and the file as the project names it.
    start: int
    module: str
    # The dotted name, within its file, of the function that it is in.
    function: str


class Recursion(NamedTuple):
    # The functions that were called while they were still running.
    into: frozenset[Site]
    # The functions on the way that have turned out to wait for nothing themselves.
    idle: frozenset[Site] = frozenset()


class Cost(Struct, frozen=True, eq=False):
    """A wait, or a group of them. The callers of a function share its subtree."""

    kind: Leaf | Group
    label: str
    site: Site
    span: Span = Span()
    note: str = ""
    children: tuple["Cost", ...] = ()
    # How often the children run, or how many requests a call sends.
    times: float = 1
    # What could not be worked out here, which makes the figures a lower bound.
    doubt: str = ""
    # Whether there is no doubt here or below.
    complete: bool = True
    # The budget that a `within` declares for the children.
    budget: float | None = None
    depth: int = 1
    # Set if it holds nothing but recursion.
    recursion: Recursion | None = None
    # Where the client is made, for a call that has its limit from there or could.
    client: Site | None = None
    # The children run once in a process, so their time is no part of this node's.
    once: bool = False


def group(kind: Group, label: str, site: Site, children: Sequence[Cost], note: str = "") -> Cost:
    spans = [child.span for child in children]
    span = one_after_another(spans) if kind == "sequence" else longest(spans)
    complete = all(child.complete for child in children)
    depth = 1 + max((child.depth for child in children), default=0)
    if depth > _DEEPEST:
        doubt = "its time is counted, but its calls are nested too deeply to list"
        return Cost("wait", label, site, span, doubt=doubt, complete=False)
    return Cost(
        kind,
        label,
        site,
        span,
        note,
        tuple(children),
        complete=complete,
        depth=depth,
        recursion=only_recursion(children),
    )


def only_recursion(costs: Sequence[Cost]) -> Recursion | None:
    parts = [cost.recursion for cost in costs if cost.recursion]
    if not parts or len(parts) < len(costs):
        return None
    return Recursion(*(frozenset().union(*sites) for sites in zip(*parts, strict=True)))


def recursion(label: str, site: Site, found: Recursion) -> Cost:
    return replace(unresolved(label, site, "recursion, counted once"), recursion=found)


def unresolved(label: str, site: Site, doubt: str, kind: Leaf = "unresolved") -> Cost:
    return Cost(kind, label, site, doubt=doubt, complete=False)


def descendants(
    tree: Cost, where: Callable[[Cost], bool] = lambda cost: True, into_lazy: bool = True
) -> list[Cost]:
    """The tree's nodes, each once, without the subtrees that fail `where`."""
    found: dict[Cost, None] = {}
    pending = [tree]
    while pending:
        if (cost := pending.pop()) not in found and where(cost):
            found[cost] = None
            pending += reversed(cost.children) if into_lazy or not cost.once else ()
    return list(found)
