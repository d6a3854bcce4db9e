"""The budget report as JSON. A null figure is unbounded."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

from deadline_lint.budget.causes import Cause
from deadline_lint.budget.costs import Site
from deadline_lint.budget.summary import HandlerBudget, Share
from deadline_lint.report.budget_wording import cause_advice, cause_title, cost_note
from deadline_lint.report.paths import shown_path


def budget_document(
    causes: Sequence[Cause], handlers: Sequence[HandlerBudget], unanalysed: Sequence[str]
) -> dict[str, Any]:
    return {
        "causes": [
            {
                **cause_fields(cause),
                "handlers": len(cause.handlers),
                "cures": len(cause.cured),
                "endpoints": [each.name for each in cause.handlers],
                **{
                    field: [each.name for each in getattr(cause, field)]
                    for field in ("cured", "perhaps", "at_first_use")
                },
                "calls": [{"name": cost.label, **site_fields(cost.site)} for cost in cause.costs],
            }
            for cause in causes
        ],
        "handlers": [
            {
                **handler_fields(handler),
                "calls": [_call(share) for share in handler.shares],
                "most_attempted": handler.most_attempted and _call(handler.most_attempted),
                "first_use": [_call(share) for share in handler.first_use],
                "unresolved": [
                    {"name": cost.label, **site_fields(cost.site), "note": cost.doubt}
                    for cost in handler.unresolved
                ],
            }
            for handler in handlers
        ],
        "unanalysed": [shown_path(path) for path in unanalysed],
    }


def cause_fields(cause: Cause) -> dict[str, Any]:
    return {
        "name": cause_title(cause),
        "kind": cause.culprit.kind,
        **site_fields(cause.culprit.site),
        "status": "unbounded" if cause.is_endless else "over budget",
        "advice": cause_advice(cause),
        "hooks": cause.hooks,
    }


def handler_fields(handler: HandlerBudget) -> dict[str, Any]:
    return {
        "name": handler.name,
        "routes": handler.routes,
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
