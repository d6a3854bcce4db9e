"""Findings as problems, in the order in which to repair them."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from deadline_lint.checks import RULES
from deadline_lint.findings import Finding, Step
from deadline_lint.report.terminal import counted

# What can hang, duplicate or lose something with or without a budget, by how surely it does: a
# stalled peer is enough for the first, and the others need a second fault or a cancellation.
HARM = {
    **dict.fromkeys(("DL102", "DL109", "DL110", "DL201", "DL202"), 3),
    **dict.fromkeys(("DL303", "DL407"), 2),
    **dict.fromkeys(("DL401", "DL403"), 1),
}
# These say, place by place, that the service has no budget yet.
MIGRATED = ("DL101", "DL203", "DL301", "DL302", "DL404", "DL406")
# Until these are repaired, the rest of the report leaves something out.
_FIRST = ("DL001", "DL108")


class Problem(Struct):
    """Findings that one repair resolves. The first is the best example."""

    findings: list[Finding]
    endpoints: list[Step]

    @property
    def reach(self) -> str:
        if self.endpoints:
            return counted(len(self.endpoints), "endpoint")
        return "at first use" if self.findings[0].at_first_use else ""

    @property
    def code(self) -> str:
        return self.findings[0].code

    @property
    def is_pressing(self) -> bool:
        first = self.findings[0]
        return self.code in _FIRST or (_harm(first) > 0 and (_is_sure(first) or not first.is_local))


def problems(findings: Iterable[Finding], by: str = "cause") -> list[Problem]:
    """Worst first. Findings are gathered `by` their "cause", also by "function", or not at all."""
    groups: defaultdict[object, list[Finding]] = defaultdict(list)
    for index, each in enumerate(findings):
        place = each.cause or each
        if by == "function" and each.is_local:
            groups[each.code, place.path].append(each)
        else:
            function = by == "function" and each.function and (each.path, each.function)
            groups[each.code, (by and each.cause) or function or index].append(each)
    found = [
        Problem(
            sorted(group, key=lambda each: (_rank(each), -len(each.endpoints))),
            list(dict.fromkeys(step for each in group for step in each.endpoints)),
        )
        for group in groups.values()
    ]
    return sorted(found, key=lambda e: (_rank(e.findings[0]), -len(e.endpoints), -len(e.findings)))


def _harm(finding: Finding) -> int:
    """Nothing, unless it is in the service's own code and can hurt with no budget set."""
    # A rule lowers a finding's severity where it does little harm, or its path is in doubt.
    is_lowered = finding.severity != RULES[finding.code].severity and not finding.is_doubtful
    # Where no request is seen to wait, as in a worker, trying for ever is usually the intent.
    is_intended = finding.code == "DL202" and not finding.on_request_path
    if (
        is_lowered
        or is_intended
        or finding.is_mild
        or finding.in_offline_file
        or finding.is_vendored
    ):
        return 0
    harm = HARM.get(finding.code, 0)
    return min(harm, 1) if finding.is_local else harm - 2 * finding.is_deliberate


def _is_sure(finding: Finding) -> bool:
    return finding.on_request_path and not (finding.is_doubtful or finding.is_unreached)


def _rank(finding: Finding) -> tuple[int, ...]:
    harm, is_sure = _harm(finding), _is_sure(finding)
    return (
        finding.code not in _FIRST,
        finding.in_offline_file,
        finding.code in MIGRATED,
        finding.is_vendored,
        not harm,
        finding.is_local,
        -(harm + is_sure),
        not is_sure,
        not finding.on_request_path,
        not harm and finding.severity != "error",
    )
