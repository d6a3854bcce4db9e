"""A long run's findings on a few screens: the worst in full, the rest by rule and by cause."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from deadline_lint.checks.rule import Rule
from deadline_lint.findings import Finding
from deadline_lint.report.paths import shown_path
from deadline_lint.report.ranking import MIGRATED, Problem, problems
from deadline_lint.report.terminal import Painter, counted, some, table
from deadline_lint.report.text import Writer, location

# More findings than this do not fit a tall terminal.
SCREENFUL = 10
# It leaves room for the summary within 300 lines.
_MOST_LINES = 295
_IN_FULL = 10
_ROWS_IN_FULL = 5


def digest_lines(
    findings: Sequence[Finding], rules: Mapping[str, Rule], paint: Painter
) -> list[str]:
    writer = Writer(rules, paint)
    ranked = problems((each for each in findings if each.code not in MIGRATED), by="function")
    pressing = [each for each in ranked if each.is_pressing]
    # A second fault at one place, as of a retry that is both endless and unsafe, gets one line.
    firsts: dict[str, Problem] = {}
    for each in pressing:
        if len(firsts) < _IN_FULL:
            firsts.setdefault(location(each.findings[0]), each)
    rest = [each for each in pressing if firsts.get(location(each.findings[0])) is not each]
    worst = [line for each in firsts.values() for line in writer.in_full(each, _ROWS_IN_FULL)]
    ending = [
        *_lesser([e for each in ranked if not each.is_pressing for e in each.findings], writer),
        *_migration([each for each in findings if each.code in MIGRATED], writer),
        "`--all` shows every finding in full, and `--select CODE` those of one rule.",
    ]
    return [*worst, *_by_rule(rest, _MOST_LINES - len(worst) - len(ending), writer), *ending]


def _by_rule(ranked: list[Problem], room: int, writer: Writer) -> Iterator[str]:
    """One line a problem, for as many of the worst as there is room for."""
    paint, rows = writer.paint, defaultdict(list)
    for problem in ranked:
        rows[problem.code].append(problem)
    room -= 3 * len(rows)
    advice = {code: [*writer.explanation(code)] for code in rows}
    if (length := sum(map(len, advice.values()))) > room // 2:
        advice, length = {}, 0
    # Each rule's worst problem, then the rest by their rank.
    order = sorted(ranked, key=lambda each: each is not rows[each.code][0])
    shown = Counter(each.code for each in order[: max(0, room - length)])
    for code, group in rows.items():
        first = group[0].findings[0]
        heading = paint(f"{first.severity} {code}", first.severity)
        yield f"{heading} {paint(first.name, 'dim')}: {counted(len(group), 'more problem')}"
        yield from advice.get(code, ())
        yield from table([_row(each, paint) for each in group[: shown[code]]], right={0})
        if left_out := len(group) - shown[code]:
            yield paint(f"  and {left_out:,} more", "dim")
        yield ""


def _row(problem: Problem, paint: Painter) -> tuple[str, str]:
    first, *others = problem.findings
    also = paint(f" (and {len(others):,} like it)", "dim") if others else ""
    return f"  {problem.reach}", f"{paint(location(first), 'bold')}: {paint(first.message)}{also}"


def _lesser(ranked: list[Finding], writer: Writer) -> Iterator[str]:
    if ranked:
        yield writer.paint(f"{counted(len(ranked), 'less pressing finding')}:", "bold")
        for code in dict.fromkeys(each.code for each in ranked):
            places = [location(each) for each in ranked if each.code == code]
            yield from _tally(code, len(places), places, writer)
        yield ""


def _migration(findings: list[Finding], writer: Writer) -> Iterator[str]:
    if not findings:
        return
    explained = counted(len(findings), "finding")
    yield writer.paint(f"No request has a budget yet, which explains {explained}:", "bold")
    for code, number in Counter(each.code for each in findings).most_common():
        places = Counter(_cause_or_file(each) for each in findings if each.code == code)
        causes = [f"{count:,} from {place}" for place, count in places.most_common()]
        yield from _tally(code, number, causes, writer)
        if not writer.rules[code].fix:
            yield f"         Each needs a decision: see `deadline-lint rule {code}`."
    fix = "`deadline-fix --budget SECONDS` sets one and makes the safe fixes. Try `--diff` first."
    yield from writer.labelled("Fix", [fix])
    yield ""


def _tally(code: str, number: int, places: list[str], writer: Writer) -> Iterator[str]:
    paint, rule = writer.paint, writer.rules[code]
    yield f"{number:7,}  {paint(code, rule.severity)} {paint(rule.name, 'dim')}: {rule.summary}"
    yield f"         {paint(some(places), 'dim')}"


def _cause_or_file(finding: Finding) -> str:
    cause = finding.cause
    return f"{shown_path(cause.path)}:{cause.line}" if cause else shown_path(finding.path)
