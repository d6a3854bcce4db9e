"""The budget report for a terminal: causes, a table of handlers, then a tree for each."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from math import inf
from textwrap import shorten

from deadline_lint.budget.causes import Cause
from deadline_lint.budget.costs import Cost, descendants
from deadline_lint.budget.summary import HandlerBudget
from deadline_lint.report.budget_outline import costliest_path, outline
from deadline_lint.report.budget_wording import (
    cause_advice,
    cause_title,
    cost_duration,
    cost_note,
    handler_cells,
    place,
)
from deadline_lint.report.paths import shown_path
from deadline_lint.report.terminal import Painter, Tone, counted, some, table

_TONES: dict[str, Tone] = {
    "unbounded": "error",
    "over budget": "warning",
    "slow first use": "warning",
    "within budget": "good",
}
LONGEST_NAME = 60
LONGEST_NOTE = 90
FIGURE_WIDTH = 11
LARGEST_OPEN_TREE = 40
MOST_BRANCHES = 3
MOST_REASONS = 5
_LEADS = {"one of": ("either ", "or "), "in turn": ("", "then ")}


def budget_lines(
    causes: Sequence[Cause],
    handlers: Sequence[HandlerBudget],
    unanalysed: Sequence[str],
    paint: Painter,
    top: int,
) -> Iterator[str]:
    if causes:
        yield paint(f"{counted(len(causes), 'cause')}, worst first", "bold")
        yield from _causes(causes[:top], paint)
        yield ""
    waiting = [handler for handler in handlers if handler.shares or handler.first_use]
    shown = waiting[:top]
    if shown:
        yield from _ranking(shown, paint)
        yield ""
    for handler in shown:
        yield from _tree(handler, paint)
        yield ""
    yield from _unknowns(handlers, paint)
    statuses = Counter(handler.status for handler in handlers)
    tally = ", ".join(f"{number:,} {status}" for status, number in statuses.items())
    tally = re.sub("no waits|slow first use", r"with \g<0>", tally)
    tally = tally or "give the paths that hold yours, or name them in the `handlers` setting"
    yield paint(f"{counted(len(handlers), 'handler')}: {tally}.", "bold")
    if top < max(len(waiting), len(causes)):
        yield f"Showing the worst {top:,}; `--top` shows more, and `--format html` all."
    if any(handler.unresolved for handler in handlers):
        yield "`?` marks what could not be resolved, and `+` a figure that leaves it out."
    for path in unanalysed:
        yield paint(f"Not analysed: {shown_path(path)}", "warning")


def _causes(causes: Sequence[Cause], paint: Painter) -> list[str]:
    rows = [[paint(heading, "bold") for heading in ("Hurts", "Cures", "Cause")]]
    advised: set[str] = set()
    for cause in causes:
        hurts = paint(f"{len(cause.handlers):,}", "error" if cause.is_endless else "warning")
        where = paint(place(cause.culprit.site), "dim")
        rows.append([hurts, f"{len(cause.cured):,}", f"{paint(cause_title(cause))}  {where}"])
        leads = {
            "": cause.handlers,
            "perhaps: ": cause.perhaps,
            "at first use only: ": cause.at_first_use,
        }
        for lead, hurt in leads.items():
            if hurt:
                rows.append(["", "", paint(f"  {lead}{some([each.name for each in hurt])}")])
        if cause.hooks:
            rows.append(["", "", paint(f"  for endpoints that are not known: {some(cause.hooks)}")])
        if (advice := cause_advice(cause)) not in advised:
            advised.add(advice)
            rows.append(["", "", f"  {paint('Do', 'accent')} {advice}"])
    key = "Hurts: endpoints made unbounded or put over budget. Cures: those that need no other fix."
    return [*table(rows, right={0, 1}), paint(key, "dim")]


def _unknowns(handlers: Sequence[HandlerBudget], paint: Painter) -> Iterator[str]:
    reasons = Counter(doubt for each in handlers for doubt in {c.doubt for c in each.unresolved})
    if ranked := sorted(reasons.items(), key=lambda pair: (-pair[1], pair[0])):
        yield paint("Not resolved, by the endpoints that it leaves in doubt", "bold")
        yield from (f"{count:5,}  {paint(doubt)}" for doubt, count in ranked[:MOST_REASONS])
        if left_out := len(ranked[MOST_REASONS:]):
            yield paint(f"       and {counted(left_out, 'more reason')}", "dim")
        yield ""


def _ranking(handlers: Sequence[HandlerBudget], paint: Painter) -> list[str]:
    headings = "Worst case", "Budget", "Attempts", "Handler", "", "Costs most"
    rows = [[paint(heading, "bold") for heading in headings]]
    for handler in handlers:
        worst_case, *figures = handler_cells(handler)
        name = handler.name
        name = name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 3]}..."
        costliest = [f"{each.cost.label} at {place(each.cost.site)}" for each in handler.shares[:1]]
        where = paint(place(handler.site), "dim")
        worst_case = paint(worst_case, _TONES.get(handler.status))
        rows.append([worst_case, *figures, paint(name), where, paint("".join(costliest))])
    return table(rows, right={0, 1, 2})


def _tree(handler: HandlerBudget, paint: Painter) -> Iterator[str]:
    cells = handler_cells(handler)
    budget = f", budget {cells.budget} ({handler.budget_source})" if handler.budget else ""
    yield (
        f"{paint(handler.name, 'bold')}: {paint(cells.worst_case, _TONES.get(handler.status))}"
        f"{paint(budget)}  {paint(place(handler.site), 'dim')}"
    )
    if handler.routes[1:]:
        yield f"{'also':>{FIGURE_WIDTH}}  {paint(some(handler.routes[1:], MOST_REASONS))}"
    if (share := handler.most_attempted) and share.attempts > 1:
        call = f"{cells.attempts}, by {share.cost.label}"
        yield f"{'attempts':>{FIGURE_WIDTH}}  {paint(call)}  {paint(place(share.cost.site), 'dim')}"
    tree = outline(handler.tree)
    # A large tree is opened only along its costliest path.
    is_small = len(descendants(tree, lambda cost: cost.kind != "unresolved")) <= LARGEST_OPEN_TREE
    path = costliest_path(tree, handler.shares)
    opened: set[Cost] = set()

    def branches(parent: Cost, indent: str) -> Iterator[str]:
        rows = [row for child in parent.children for row in _flattened(child)]
        ranked = sorted(rows, key=lambda row: (row[1] not in path, -row[1].span.seconds))
        kept = ranked if is_small else ranked[:MOST_BRANCHES]
        shown = [row for row in rows if row in kept]
        for number, (lead, cost) in enumerate(shown, 1):
            last = number == len(rows)
            twig = indent + ("`- " if last else "|- ") + lead
            yield _branch_line(cost, twig, cost in opened, paint)
            can_open = cost.children and cost.kind != "unresolved" and cost not in opened
            if can_open and (is_small or cost in path):
                opened.add(cost)
                yield from branches(cost, indent + ("   " if last else "|  "))
        if left_out := len(rows) - len(shown):
            yield " " * (FIGURE_WIDTH + 2) + paint(f"{indent}`- {left_out} more", "dim")

    yield from branches(tree, "")
    yield from _doubt_lines(handler.unresolved, paint)


def _flattened(cost: Cost, lead: str = "") -> Iterator[tuple[str, Cost]]:
    """Alternatives, and the steps of one, get a word before them in place of a row above."""
    if cost.label not in _LEADS:
        yield lead, cost
        return
    first, later = _LEADS[cost.label]
    for index, child in enumerate(cost.children):
        yield from _flattened(child, " " * len(lead) + later if index else lead + first)


def _branch_line(cost: Cost, twig: str, repeated: bool, paint: Painter) -> str:
    note = "as above" if repeated else shorten(cost_note(cost), LONGEST_NOTE, placeholder=" ...")
    tone: Tone | None = "error" if cost.span.heedless == inf else None
    seconds = paint(cost_duration(cost).rjust(FIGURE_WIDTH), tone)
    label = paint(f"{cost.label}: {note}" if note else cost.label)
    return f"{seconds}  {paint(twig, 'dim')}{label}  {paint(place(cost.site), 'dim')}"


def _doubt_lines(doubts: Sequence[Cost], paint: Painter) -> Iterator[str]:
    """One line for each reason, with its first place."""
    reasons = Counter(cost.doubt for cost in doubts)
    for reason, count in reasons.most_common(MOST_BRANCHES):
        first = next(cost for cost in doubts if cost.doubt == reason)
        more = f" and {count - 1:,} more" if count > 1 else ""
        where = paint(place(first.site) + more, "dim")
        yield f"{'?':>{FIGURE_WIDTH}}  {paint(f'{first.label}: {reason}')}  {where}"
    if (left_out := len(reasons) - MOST_BRANCHES) > 0:
        yield f"{'?':>{FIGURE_WIDTH}}  {paint('and ' + counted(left_out, 'more reason'), 'dim')}"
