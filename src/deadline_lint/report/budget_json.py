"""The budget report as JSON. A null figure is unbounded."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

from deadline_lint.budget.costs import Site
from deadline_lint.budget.summary import HandlerBudget, Share
from deadline_lint.report.budget_text import cost_note
from deadline_lint.report.paths import shown_path


def budget_document(handlers: Sequence[HandlerBudget], unanalysed: Sequence[str]) -> dict[str, Any]:
    return {
        "handlers": [
            {
                **handler_fields(handler),
                "calls": [_call(share) for share in handler.shares],
                "unresolved": [
                    {"name": cost.label, **site_fields(cost.site), "note": cost.doubt}
                    for cost in handler.unresolved
                ],
            }
            for handler in handlers
        ],
        "unanalysed": [shown_path(path) for path in unanalysed],
    }


def handler_fields(handler: HandlerBudget) -> dict[str, Any]:
    return {
        "name": handler.name,
        "function": handler.function,
        **site_fields(handler.site),
        "status": handler.status,
        "budget_s": handler.budget,
        "budget_source": handler.budget_source or None,
        "worst_case_s": figure(handler.worst_case),
        "max_attempts": figure(handler.max_attempts),
    }


def site_fields(site: Site) -> dict[str, Any]:
    return {"path": shown_path(site.path), "line": site.line}


def figure(number: float) -> float | None:
    return round(number, 6) if isfinite(number) else None


def _call(share: Share) -> dict[str, Any]:
    return {
        "name": share.cost.label,
        "kind": share.cost.kind,
        **site_fields(share.cost.site),
        "note": cost_note(share.cost),
        "attempts": figure(share.attempts),
        "worst_case_s": figure(share.seconds),
    }
