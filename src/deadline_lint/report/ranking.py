"""Findings as problems, in the order in which to repair them."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from deadline_lint.findings import Finding, Step
from deadline_lint.report.terminal import counted

# What can hang, duplicate or lose something with or without a budget.
_HANGS_OR_REPEATS = ("DL102", "DL303", "DL202", "DL201", "DL110", "DL109")
_HARMFUL = (*_HANGS_OR_REPEATS, "DL407", "DL401", "DL403")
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
        return counted(len(self.endpoints), "endpoint") + once if self.endpoints else ""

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
    is_harmful = code in _HARMFUL and (first.severity == "error" or code in ("DL110", "DL407"))
    return (
        code not in _FIRST,
        not is_harmful,
        code in MIGRATED,
        not first.on_request_path,
        first.severity != "error" and not is_harmful,
        code not in _HANGS_OR_REPEATS,
        problem.at_first_use,
        -len(problem.endpoints),
        _HARMFUL.index(code) if is_harmful else 0,
        -len(problem.findings),
    )
