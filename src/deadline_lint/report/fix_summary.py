"""The closing summary: what was fixed, what was left and why, and what to do next."""

import json
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from deadline_lint.checks import RULES
from deadline_lint.fixes.editing.edits import Settings
from deadline_lint.fixes.migration import Choice, Left, Migration
from deadline_lint.fixes.strategies import STEPS
from deadline_lint.fixes.strategies.ingress import BUDGET
from deadline_lint.report.fix_install import runtime_source
from deadline_lint.report.paths import shown_path
from deadline_lint.report.terminal import Painter, counted, table

_MOST_ROUTES = 30
_ADMITTED = "writes admitted that still have no timeout"


def summary_lines(
    unwritten: dict[Migration, dict[str, str]], settings: Settings, is_dry_run: bool, paint: Painter
) -> Iterator[str]:
    """`unwritten` has each project's migration, and those of its files that could not be saved."""
    applied = [
        (migration, choice)
        for migration, failed in unwritten.items()
        for choice in migration.applied
        if choice.fix.paths.isdisjoint(failed)
    ]
    left = [(migration, each) for migration in unwritten for each in migration.left()]
    yield from _left_lines(left, paint)
    for migration, failed in unwritten.items():
        for verb, files in ("Not read", migration.unread), ("Not written", failed):
            for path, reason in sorted(files.items()):
                yield f"{paint(verb, 'error')} {paint(f'{_shown(migration, path)}: {reason}')}"
    files_changed = sum(len(each.contents) - len(failed) for each, failed in unwritten.items())
    yield from _fixed_lines(applied, files_changed, is_dry_run, paint)
    yield from _exemption_lines(unwritten, paint)
    doors = [door for migration in unwritten for door in migration.doors]
    if steps := list(_next_steps(applied, left, doors, settings, is_dry_run)):
        yield from ["", paint("Next", "bold"), *(paint(f"  {step}") for step in steps)]


def _shown(migration: Migration, path: str) -> str:
    return shown_path(migration.project.root / path)


def _left_lines(left: list[tuple[Migration, Left]], paint: Painter) -> Iterator[str]:
    groups: dict[str, list[str]] = defaultdict(list)
    for migration, each in left:
        proposal = each.proposal
        if each.reason:
            title = "Left, as the fix is unsafe" if each.needs_unsafe else "Left to fix by hand"
            place = f"{_shown(migration, proposal.path)}:{proposal.line}"
            groups[title].append(
                f"  {paint(place, 'accent')} {proposal.code}: {paint(each.reason)}"
            )
    for title, lines in sorted(groups.items()):
        yield from [paint(title, "bold"), *lines, ""]


def _fixed_lines(
    applied: list[tuple[Migration, Choice]], files: int, is_dry_run: bool, paint: Painter
) -> Iterator[str]:
    if not files:
        yield paint("No file would change." if is_dry_run else "No file changed.", "bold")
        return
    counts = Counter(each.proposal.code for _, each in applied if not each.fix.keeps_finding)
    findings = sum(count for code, count in counts.items() if code in RULES)
    verb = "Would fix" if is_dry_run else "Fixed"
    yield paint(
        f"{verb} {counted(findings, 'finding')}, changing {counted(files, 'file')}.", "good"
    )
    rows = [
        ["", f"{count:,}", f"{code} {RULES[code].name}" if code in RULES else STEPS[code].summary]
        for code, count in sorted(counts.items())
        if code in RULES or STEPS[code].summary
    ]
    if admitted := sum(each.fix.keeps_finding for _, each in applied):
        rows.append(["", f"{admitted:,}", _ADMITTED])
    if guards := {(migration, each) for migration, choice in applied for each in choice.fix.guards}:
        rows.append(
            ["", f"{len(guards):,}", "guards, so that cleanup finishes and no fallback is stored"]
        )
    yield from table(rows, right=[1])


def _exemption_lines(migrations: Iterable[Migration], paint: Painter) -> Iterator[str]:
    found = sorted(
        (
            (each, _shown(migration, each.path))
            for migration in migrations
            for each in migration.exemptions
        ),
        key=lambda pair: (
            pair[0].route.count("*"),
            -pair[0].seconds,
            pair[0].route,
        ),  # the first match wins
    )
    rows: dict[str, str] = {}
    for each, path in found:  # of two endpoints with one pattern, the slower comes first
        rows.setdefault(each.route, f"{each.seconds},  # {path}:{each.line}")
    if rows:
        yield from ["", paint("Routes whose fixed waits cannot fit the budget", "bold")]
    if len(rows) > _MOST_ROUTES:
        yield f"  There are {len(rows):,}: too many for a table, and likely to share a few waits."
        yield "  `deadline-lint budget` names the waits, and `check --select DL106` the routes."
    elif rows:
        yield "  Shorten the waits, or give the middleware these (Django: DEADLINE_ROUTES):"
        yield "  routes={"
        yield from (paint(f"      {json.dumps(route)}: {rest}") for route, rest in rows.items())
        yield "  }"


def _next_steps(
    applied: list[tuple[Migration, Choice]],
    left: list[tuple[Migration, Left]],
    doors: list[bool],
    settings: Settings,
    is_dry_run: bool,
) -> Iterator[str]:
    codes = {choice.proposal.code for _, choice in applied}
    if applied and is_dry_run:
        yield "Run it again without --diff and --check to write the changes."
    if any(choice.fix.uses_runtime for _, choice in applied):
        yield f"Add the runtime to the service: pip install {shlex.quote(runtime_source())}"
    if not doors and (settings.budget or settings.propagate_to or settings.trust_callers):
        yield "No app or server is built in these paths: add the runtime's middleware by hand."
    elif applied and not settings.budget and not all(doors or [False]):
        yield "The fixes take effect once a deadline starts: deadline-fix --budget SECONDS"
    elif BUDGET.label in codes and not settings.propagate_to:
        yield "Pass the time left to your own services: deadline-fix --propagate-to HOST"
    elif applied and settings.propagate_to and not settings.trust_callers:
        yield "In services that only your own call, believe it: deadline-fix --trust-callers"
    if BUDGET.label in codes:
        yield "Deploy with DEADLINES_MODE=observe first, to log what would be cut: docs/rollout.md"
    if unsafe := sum(each.needs_unsafe for _, each in left):
        fixes = counted(unsafe, "unsafe fix", "unsafe fixes")
        yield f"Review {fixes}: deadline-fix --unsafe --diff"
    if remaining := sum(each.proposal.code in RULES for _, each in left):
        yield f"See {counted(remaining, 'remaining finding')}: deadline-lint check"
