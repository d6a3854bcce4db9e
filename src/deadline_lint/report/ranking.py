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
    def at_first_use(self) -> bool:
        return all(each.at_first_use for each in self.findings if each.endpoints)

    @property
    def reach(self) -> str:
        once = " at first use" if self.at_first_use else ""
        count = "at least " * self.has_more + counted(len(self.endpoints), "endpoint")
        return count + once if self.endpoints else ""

    @property
    def has_more(self) -> bool:
        return any(each.has_more_endpoints for each in self.findings)

    @property
    def code(self) -> str:
        return self.findings[0].code


def problems(findings: Iterable[Finding], by: str = "cause") -> list[Problem]:
    """Worst first. Findings are gathered `by` their "cause", also by "function", or not at all."""
    groups: defaultdict[object, list[Finding]] = defaultdict(list)
    for index, each in enumerate(findings):
        function = by == "function" and each.function and (each.path, each.function)
        groups[each.code, (by and each.cause) or function or index].append(each)
    found = [
        Problem(
            sorted(group, key=lambda each: (-len(each.endpoints), not each.on_request_path)),
            list(dict.fromkeys(step for each in group for step in each.endpoints)),
        )
        for group in groups.values()
    ]
    return sorted(found, key=_urgency)


def _urgency(problem: Problem) -> tuple[object, ...]:
    first, code = problem.findings[0], problem.code
    # A rule lowers a finding's severity where it does little harm.
    harm = HARM.get(code, 0) if first.severity == RULES[code].severity else 0
    return (
        code not in _FIRST,
        first.in_offline_file,
        not harm,
        code in MIGRATED,
        not first.on_request_path,
        -harm,
        first.severity,
        problem.at_first_use and not problem.has_more,
        not problem.has_more,
        -len(problem.endpoints),
        -len(problem.findings),
    )
