"""What a worker reports of one file: its findings, and what could be done about them."""

from collections import Counter

from msgspec import Struct

from deadline_lint.fixes.editing.edits import Proposal, Settings
from deadline_lint.fixes.planning import propose
from deadline_lint.fixes.setting_up import set_up_proposals
from deadline_lint.fixes.strategies.ingress import doors_in
from deadline_lint.program.project import Project
from deadline_lint.run.analysis import faults_in
from deadline_lint.run.selection import Options, codes_for
from deadline_lint.syntax.module import Module


class Survey(Struct):
    proposals: list[Proposal]
    # The findings by function and code, those that are not to be fixed included.
    counts: Counter[tuple[str, str]]
    # For each place where requests come in, whether a deadline starts there.
    doors: list[bool]


def survey(options: Options, settings: Settings, project: Project, module: Module) -> Survey:
    wanted = codes_for(project, options, module.path)
    # A fix may not add a finding of any rule that the project checks, selected for this run or not.
    faults = faults_in(project, module, wanted | codes_for(project, Options(), module.path))
    proposals = [
        propose(project, module, fault, settings)
        for fault in faults
        if fault.finding.code in wanted and not fault.finding.noqa
    ]
    doors = list(doors_in(project, module))
    proposals += set_up_proposals(project, module, settings, doors)
    counts = Counter((each.finding.function, each.finding.code) for each in faults)
    return Survey(proposals, counts, [door.has_deadline for door in doors])
