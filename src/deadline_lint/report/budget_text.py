"""The budget report for a terminal: a ranked table, then a tree for each handler."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import inf
from textwrap import shorten
from typing import NamedTuple

from deadline_lint.budget.costs import Cost, Site, descendants
from deadline_lint.budget.spans import duration
from deadline_lint.budget.summary import HandlerBudget, Share
from deadline_lint.report.budget_outline import Outliner, costliest_path
from deadline_lint.report.paths import shown_path
from deadline_lint.report.terminal import Painter, Tone, counted, table

_TONES: dict[str, Tone] = {
    "unbounded": "error",
    "over budget": "warning",
    "within budget": "good",
}
LONGEST_NAME = 44
LONGEST_NOTE = 90
FIGURE_WIDTH = 11
LARGEST_OPEN_TREE = 40
MOST_BRANCHES = 3


class Cells(NamedTuple):
    worst_case: str
    budget: str
    attempts: str


def handler_cells(handler: HandlerBudget) -> Cells:
    attempts = handler.max_attempts
    return Cells(
        _at_least(handler.worst_case, complete=not handler.unresolved),
        duration(handler.budget) if handler.budget else "-",
        "no limit" if attempts == inf else f"{attempts:,.0f}" if attempts else "-",
    )


def share_total(share: Share) -> str:
    total = _at_least(share.seconds, share.cost.complete)
    if share.attempts == inf:
        return f"{total}, with no limit on attempts"
    return f"{total} over {share.attempts:,.0f} attempts" if share.attempts > 1 else total


def cost_note(cost: Cost) -> str:
    return "; ".join(filter(None, (cost.note, cost.doubt)))


def cost_duration(cost: Cost) -> str:
    if cost.span.heedless < cost.span.seconds == inf:
        return "time left"
    return _at_least(cost.span.seconds, cost.complete)


def budget_lines(
    handlers: Sequence[HandlerBudget], unanalysed: Sequence[str], paint: Painter, top: int
) -> Iterator[str]:
    waiting = [handler for handler in handlers if handler.status != "no waits"]
    shown = waiting[:top]
    if shown:
        yield from _ranking(shown, paint)
        yield ""
    outliner = Outliner()
    for handler in shown:
        yield from _tree(handler, outliner, paint)
        yield ""
    statuses = Counter(handler.status for handler in handlers)
    tally = ", ".join(f"{number:,} {status}" for status, number in statuses.items())
    tally = tally.replace("no waits", "with no waits") or "name yours in the `handlers` setting"
    yield paint(f"{counted(len(handlers), 'handler')}: {tally}.", "bold")
    if len(shown) < len(waiting):
        yield f"Showing the worst {len(shown):,}; `--top` shows more, and `--format html` all."
    if any(handler.unresolved for handler in shown):
        yield "`?` marks what could not be resolved, and `+` a figure that leaves it out."
    for path in unanalysed:
        yield paint(f"Not analysed: {shown_path(path)}", "warning")


def _at_least(seconds: float, complete: bool) -> str:
    if complete or seconds == inf:
        return duration(seconds)
    return f"{duration(seconds)}+" if seconds else "?"


def _place(site: Site) -> str:
    return f"{shown_path(site.path)}:{site.line}"


def _ranking(handlers: Sequence[HandlerBudget], paint: Painter) -> list[str]:
    headings = "Worst case", "Budget", "Attempts", "Handler", "", "Costs most"
    rows = [[paint(heading, "bold") for heading in headings]]
    for handler in handlers:
        worst_case, *figures = handler_cells(handler)
        name = handler.name
        name = name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 3]}..."
        costliest = [
            f"{each.cost.label} at {_place(each.cost.site)}" for each in handler.shares[:1]
        ]
        place = paint(_place(handler.site), "dim")
        worst_case = paint(worst_case, _TONES.get(handler.status))
        rows.append([worst_case, *figures, paint(name), place, paint("".join(costliest))])
    return table(rows, right={0, 1, 2})


def _tree(handler: HandlerBudget, outliner: Outliner, paint: Painter) -> Iterator[str]:
    cells = handler_cells(handler)
    budget = f", budget {cells.budget} ({handler.budget_source})" if handler.budget else ""
    yield (
        f"{paint(handler.name, 'bold')}: {paint(cells.worst_case, _TONES.get(handler.status))}"
        f"{paint(budget)}  {paint(_place(handler.site), 'dim')}"
    )
    tree = outliner.outline(handler.tree)
    # A large tree is opened only along its costliest path.
    is_small = len(descendants(tree, lambda cost: cost.kind != "unresolved")) <= LARGEST_OPEN_TREE
    path = costliest_path(tree, handler.shares)
    opened: set[Cost] = set()

    def branches(parent: Cost, indent: str) -> Iterator[str]:
        ranked = sorted(parent.children, key=lambda cost: (cost not in path, -cost.span.seconds))
        kept = ranked if is_small else ranked[:MOST_BRANCHES]
        shown = [cost for cost in parent.children if cost in kept]
        for number, cost in enumerate(shown, 1):
            last = number == len(parent.children)
            yield _branch_line(cost, indent + ("`- " if last else "|- "), cost in opened, paint)
            can_open = cost.children and cost.kind != "unresolved" and cost not in opened
            if can_open and (is_small or cost in path):
                opened.add(cost)
                yield from branches(cost, indent + ("   " if last else "|  "))
        if left_out := len(parent.children) - len(shown):
            yield " " * (FIGURE_WIDTH + 2) + paint(f"{indent}`- {left_out} smaller", "dim")

    yield from branches(tree, "")
    yield from _doubt_lines(handler.unresolved, paint)


def _branch_line(cost: Cost, twig: str, repeated: bool, paint: Painter) -> str:
    note = "as above" if repeated else shorten(cost_note(cost), LONGEST_NOTE, placeholder=" ...")
    tone: Tone | None = "error" if cost.span.heedless == inf else None
    seconds = paint(cost_duration(cost).rjust(FIGURE_WIDTH), tone)
    label = paint(f"{cost.label}: {note}" if note else cost.label)
    return f"{seconds}  {paint(twig, 'dim')}{label}  {paint(_place(cost.site), 'dim')}"


def _doubt_lines(doubts: Sequence[Cost], paint: Painter) -> Iterator[str]:
    """One line for each reason, with its first place."""
    reasons = Counter(cost.doubt for cost in doubts)
    for reason, count in reasons.most_common():
        first = next(cost for cost in doubts if cost.doubt == reason)
        more = f" and {count - 1:,} more" if count > 1 else ""
        place = paint(_place(first.site) + more, "dim")
        yield f"{'?':>{FIGURE_WIDTH}}  {paint(f'{first.label}: {reason}')}  {place}"
