"""Proposes the fixes for a file's findings. Nothing here changes a file."""

import os
from collections.abc import Callable
from functools import partial
from typing import Protocol

from deadline_lint.findings import Replacement
from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined, Fix, Proposal, Settings
from deadline_lint.fixes.editing.import_lines import additions
from deadline_lint.fixes.editing.splicing import in_order
from deadline_lint.fixes.strategies import (
    background,
    cancellation,
    checkpoints,
    clocks,
    directives,
    races,
    retries,
    reused_totals,
    time_left_misuse,
    timeouts,
    waits,
)
from deadline_lint.program.project import Project
from deadline_lint.run.analysis import Fault
from deadline_lint.syntax.module import Module


class Strategy(Protocol):
    def __call__(self, draft: Draft, fault: Fault) -> None:
        """Adds edits to the draft, raises `Declined`, or does neither where it does not apply."""


_TIMEOUTS = (
    timeouts.in_wrapper_by_default,
    timeouts.at_call,
    timeouts.in_wrapper,
    timeouts.by_interrupting,
    timeouts.by_capping,
)
STRATEGIES: dict[str, tuple[Strategy, ...]] = {
    "DL002": (directives.remove_idle,),
    "DL101": _TIMEOUTS,
    "DL102": (*_TIMEOUTS, timeouts.with_default_timeout),
    "DL103": (reused_totals.share_total,),
    "DL104": (time_left_misuse.stop_extending,),
    "DL105": (time_left_misuse.keep_margin,),
    "DL107": (clocks.use_monotonic,),
    "DL202": (retries.stop_at_deadline,),
    "DL203": (retries.stop_at_deadline,),
    "DL301": (checkpoints.check_before_enqueue,),
    "DL303": (waits.bound_wait,),
    "DL401": (cancellation.raise_again,),
    "DL403": (races.cancel_losers,),
    "DL404": (background.detach_work,),
    "DL406": (checkpoints.check_each_turn,),
}

# A check follows fewer callers than the fixer, so it may call a fix unsafe that proves safe.
_QUICK = Settings(most_callers=20)


def attempt(draft: Draft, build: Callable[[Draft], None]) -> Fix | str:
    """The fix, or why there is none."""
    try:
        build(draft)
    except Declined as reason:
        return str(reason)
    except Exception as error:  # a finding is still worth having without its fix
        if os.environ.get("DEADLINE_LINT_DEBUG") or isinstance(error, RecursionError):
            raise
        return f"a fault in deadline-fix ({error!r}); DEADLINE_LINT_DEBUG=1 shows where"
    return draft.finish() if draft.edits else ""


def propose(project: Project, module: Module, fault: Fault, settings: Settings) -> Proposal:
    finding = fault.finding
    proposal = Proposal(module.path, finding.line, finding.code, finding.function, [])
    for strategy in STRATEGIES.get(finding.code, ()):
        result = attempt(Draft(project, module, settings), partial(strategy, fault=fault))
        if isinstance(result, str):
            proposal.reason = proposal.reason or result
        elif result not in proposal.fixes:
            proposal.fixes.append(result)
            # One that edits another file needs a second choice, for a run that excludes that file.
            if not result.risk and result.paths == {module.path}:
                break
    proposal.fixes.sort(key=lambda fix: bool(fix.risk))
    return proposal


def describe_fixes(project: Project, module: Module, faults: list[Fault]) -> None:
    """Fills in each finding's `fix`, and its `replacements` if they are all in its own file."""
    for fault in (each for each in faults if each.finding.code in STRATEGIES):
        fixes = propose(project, module, fault, _QUICK).fixes
        if not fixes:
            continue
        fix, position = fixes[0], module.lines.position
        fault.finding.fix = "unsafe" if fix.risk else "safe"
        if fix.paths == {module.path}:
            edits = in_order([*fix.edits, *additions(project, module, fix.imports)])
            fault.finding.replacements = [
                Replacement(*position(edit.start), *position(edit.end), edit.text) for edit in edits
            ]
