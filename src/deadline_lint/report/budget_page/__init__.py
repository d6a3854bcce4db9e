"""The budget report as one self-contained HTML page."""

import base64
import hashlib
import json
import linecache
from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files
from string import Template
from typing import Any

from deadline_lint.budget.costs import Cost
from deadline_lint.budget.summary import HandlerBudget
from deadline_lint.report.budget_json import figure, handler_fields, site_fields
from deadline_lint.report.budget_outline import Outliner, costliest_path
from deadline_lint.report.budget_text import cost_duration, cost_note, handler_cells, share_total
from deadline_lint.report.paths import shown_path
from deadline_lint.report.terminal import printable

LINES_BEFORE, LINES_AFTER = 2, 4
LONGEST_LINE = 200


def budget_page(handlers: Sequence[HandlerBudget], unanalysed: Sequence[str]) -> str:
    table, outliner = _CostTable(), Outliner()
    data = {
        "handlers": [_handler(handler, table, outliner) for handler in handlers],
        "costs": table.rows,
        "sources": table.sources,
        "unanalysed": [shown_path(path) for path in unanalysed],
    }
    page, script, style = (
        files(__name__).joinpath(f"page.{suffix}").read_text("utf-8")
        for suffix in ("html", "js", "css")
    )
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
        excerpts = self.sources[shown_path(cost.site.path)]
        for line in range(cost.site.line - LINES_BEFORE, cost.site.line + LINES_AFTER + 1):
            if line not in excerpts and (text := linecache.getline(cost.site.path, line)):
                excerpts[line] = printable(text.rstrip().expandtabs(4)[:LONGEST_LINE])


def _handler(handler: HandlerBudget, table: _CostTable, outliner: Outliner) -> dict[str, Any]:
    tree = outliner.outline(handler.tree)
    return {
        **handler_fields(handler),
        **handler_cells(handler)._asdict(),
        "tree": table.index(tree),
        "costliest_path": [table.index(cost) for cost in costliest_path(tree, handler.shares)],
        "calls": [
            [table.index(outliner.outline(share.cost)), share_total(share)]
            for share in handler.shares
        ],
        "unresolved": [table.index(outliner.outline(cost)) for cost in handler.unresolved],
    }


def _policy_hash(content: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()
