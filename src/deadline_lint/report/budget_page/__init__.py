"""The budget report as one self-contained HTML page."""

import base64
import hashlib
import json
import linecache
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from importlib.resources import files
from string import Template
from typing import Any

from deadline_lint.budget.causes import Cause
from deadline_lint.budget.costs import Cost, Site
from deadline_lint.budget.summary import HandlerBudget, Share
from deadline_lint.report.budget_json import cause_fields, figure, handler_fields, site_fields
from deadline_lint.report.budget_outline import costliest_path, outline
from deadline_lint.report.budget_wording import cost_duration, cost_note, handler_cells, share_total
from deadline_lint.report.paths import shown_path
from deadline_lint.report.terminal import printable

LINES_BEFORE, LINES_AFTER = 2, 4
LONGEST_LINE = 200
_PARTS = ("page.html", "page.css", "elements.js", "waterfall.js", "details.js", "page.js")


def budget_page(
    causes: Sequence[Cause],
    handlers: Sequence[HandlerBudget],
    unanalysed: Sequence[str],
    project: str,
) -> str:
    table = _CostTable()
    numbers = {id(handler): number for number, handler in enumerate(handlers)}
    for cause in causes:
        table.quote(cause.culprit.site)
    data = {
        "project": project,
        "date": date.today().isoformat(),
        "causes": [
            {
                **cause_fields(cause),
                "calls": [table.index(outline(cost)) for cost in cause.costs],
                **{
                    field: [numbers[id(handler)] for handler in getattr(cause, field)]
                    for field in ("handlers", "cured", "perhaps", "at_first_use")
                },
            }
            for cause in causes
        ],
        "handlers": [_handler(handler, table) for handler in handlers],
        "costs": table.rows,
        "sources": table.sources,
        "unanalysed": [shown_path(path) for path in unanalysed],
    }
    page, style, *scripts = (files(__name__).joinpath(name).read_text("utf-8") for name in _PARTS)
    script = "\n".join(scripts)
    return Template(page).substitute(
        # With no `<` in it, users' text cannot end the element that holds it.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        script=script,
        style=style,
        script_hash=_policy_hash(script),
        style_hash=_policy_hash(style),
    )


class _CostTable:
    """Each distinct subtree once, however many handlers reach it, with the source it shows."""

    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self.sources: defaultdict[str, dict[int, str]] = defaultdict(dict)
        self._by_identity: dict[Cost, int] = {}
        self._by_value: dict[tuple[object, ...], int] = {}

    def index(self, cost: Cost) -> int:
        if cost not in self._by_identity:
            children = tuple(map(self.index, cost.children))
            value = (
                cost.kind,
                cost.label,
                cost.site,
                cost.span,
                cost_note(cost),
                cost.times,
                children,
            )
            if value not in self._by_value:
                self._by_value[value] = len(self.rows)
                self._add(cost, children)
            self._by_identity[cost] = self._by_value[value]
        return self._by_identity[cost]

    def _add(self, cost: Cost, children: tuple[int, ...]) -> None:
        self.rows.append(
            {
                **site_fields(cost.site),
                "kind": cost.kind,
                "label": cost.label,
                "note": cost_note(cost),
                "doubt": cost.doubt,
                "duration": cost_duration(cost),
                "seconds": figure(cost.span.seconds),
                "finite_s": figure(cost.span.finite),
                "times": figure(cost.times),
                "children": children,
                "rows": 1
                + (cost.kind != "unresolved") * sum(self.rows[i]["rows"] for i in children),
            }
        )
        self.quote(cost.site)

    def quote(self, site: Site) -> None:
        excerpts = self.sources[shown_path(site.path)]
        for line in range(site.line - LINES_BEFORE, site.line + LINES_AFTER + 1):
            if line not in excerpts and (text := linecache.getline(site.path, line)):
                excerpts[line] = printable(text.rstrip().expandtabs(4)[:LONGEST_LINE])


def _handler(handler: HandlerBudget, table: _CostTable) -> dict[str, Any]:
    def listed(shares: Sequence[Share]) -> list[tuple[int, str]]:
        return [(table.index(outline(each.cost)), share_total(each)) for each in shares]

    tree, most = outline(handler.tree), handler.most_attempted
    return {
        **handler_fields(handler),
        **handler_cells(handler)._asdict(),
        "tree": table.index(tree),
        "costliest_path": [table.index(cost) for cost in costliest_path(tree, handler.shares)],
        "calls": listed(handler.shares),
        "first_use": listed(handler.first_use),
        "most_attempted": most and table.index(outline(most.cost)),
        "unresolved": [table.index(outline(cost)) for cost in handler.unresolved],
    }


def _policy_hash(content: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()
