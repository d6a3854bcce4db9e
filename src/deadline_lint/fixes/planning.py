"""Proposes the fixes for one file. Nothing here changes a file."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from deadline_lint.findings import Replacement
from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined, Fix, Proposal, Settings
from deadline_lint.fixes.editing.import_lines import additions
from deadline_lint.fixes.editing.splicing import in_order
from deadline_lint.fixes.prerequisites import runtime_obstacle
from deadline_lint.fixes.strategies import STEPS, STRATEGIES
from deadline_lint.fixes.strategies.ingress import doors_in
from deadline_lint.fixes.strategy import Step, Strategy
from deadline_lint.program.project import Project
from deadline_lint.run.analysis import Fault, faults_in
from deadline_lint.run.selection import Options, codes_for
from deadline_lint.syntax.module import Module

# A check follows fewer callers than the fixer, so it may call a fix unsafe that proves safe.
_QUICK = Settings(most_callers=20)


class Plan(Struct):
    """What a worker reports of one file."""

    proposals: list[Proposal]
    # The findings by function and code, those that are not to be fixed included.
    counts: Counter[tuple[str, str]]
    # For each place where requests come in, whether a deadline starts there.
    doors: list[bool]
    # What keeps the file from importing the runtime, if anything.
    obstacle: str


def plan_file(options: Options, settings: Settings, project: Project, module: Module) -> Plan:
    wanted = codes_for(project, options, module.path)
    # A fix may not add a finding of any rule that the project checks, selected for this run or not.
    checked = wanted | codes_for(project, Options(), module.path)
    faults = faults_in(project, module, checked, untraced=checked)
    proposals = [
        _for_finding(project, module, fault, settings)
        for fault in faults
        if fault.finding.code in wanted and not fault.finding.noqa
    ]
    return Plan(
        [*proposals, *_for_steps(project, module, settings)],
        Counter((each.finding.function, each.finding.code) for each in faults),
        [door.has_deadline for door in doors_in(project, module)],
        runtime_obstacle(project, module),
    )


def describe_fixes(project: Project, module: Module, faults: list[Fault]) -> None:
    """Fills in each finding's `fix`, and its `replacements` if they are all in its own file."""
    for fault in faults:
        fixes = _for_finding(project, module, fault, _QUICK).fixes
        if not fixes or fixes[0].keeps_finding:
            continue
        fix, position = fixes[0], module.lines.position
        fault.finding.fix = "unsafe" if fix.risk else "safe"
        if fix.paths == {module.path}:
            edits = in_order([*fix.edits, *additions(project, module, fix.imports)])
            fault.finding.replacements = [
                Replacement(*position(edit.start), *position(edit.end), edit.text) for edit in edits
            ]


def _for_finding(project: Project, module: Module, fault: Fault, settings: Settings) -> Proposal:
    finding, subject = fault.finding, fault.hit.subject if fault.hit else fault.directive
    proposal = Proposal(module.path, finding.line, finding.code, finding.function, [])
    for strategy in STRATEGIES:
        if finding.code in strategy.codes and isinstance(subject, strategy.subject):
            _attempt(proposal, Draft(project, module, settings, finding.message), strategy, subject)
            # One that edits another file needs a second choice, for a run that excludes that file.
            if any(not fix.risk and fix.paths == {module.path} for fix in proposal.fixes):
                break
    proposal.fixes.sort(key=lambda fix: bool(fix.risk))
    return proposal


def _for_steps(project: Project, module: Module, settings: Settings) -> Iterator[Proposal]:
    for step in STEPS.values():
        for node, subject in step.find(project, module, settings):
            proposal = Proposal(module.path, node.line, step.label, node.scope.named.qualname, [])
            _attempt(proposal, Draft(project, module, settings), step, subject)
            if proposal.fixes or proposal.reason:
                yield proposal


def _attempt(
    proposal: Proposal, draft: Draft, way: Strategy[Any] | Step[Any], subject: Any
) -> None:
    """Adds the fix to the proposal, or why there is none."""
    try:
        way.build(draft, subject)
        fix: Fix = draft.finish()
        proposal.fixes += [fix] if fix.edits and fix not in proposal.fixes else []
    except Declined as reason:
        proposal.reason = proposal.reason or str(reason)
    except Exception as error:  # a finding is still worth having without its fix
        if os.environ.get("DEADLINE_LINT_DEBUG") or isinstance(error, RecursionError):
            raise
        proposal.reason = f"a fault in deadline-fix ({error!r}); DEADLINE_LINT_DEBUG=1 shows where"
