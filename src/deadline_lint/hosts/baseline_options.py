"""The baseline options of `deadline-lint check`."""

import argparse
import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from deadline_lint.engine import Options
from deadline_lint.errors import UsageError
from deadline_lint.findings import Finding, Report
from deadline_lint.report.paths import shown_path
from deadline_lint.report.terminal import counted
from deadline_lint.run.baseline import Baseline, Coverage, Fingerprint, group_by_configured_baseline
from deadline_lint.run.selection import expand_codes, locate
from deadline_lint.settings.config import find_root

STALE_ENTRIES_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--baseline", metavar="FILE", type=Path, help="report only findings that are not in FILE")
    add("--write-baseline", metavar="FILE", type=Path, help="accept today's findings into FILE")
    add("--no-baseline", action="store_true", help="pass over the baseline that the config names")
    parser.add_argument(
        "--prune-baseline", action="store_true", help="drop stale entries, and accept nothing new"
    )


def apply(
    arguments: argparse.Namespace,
    paths: Sequence[Path],
    options: Options,
    report: Report,
    wanted: Callable[[Finding], bool],
) -> tuple[list[Finding], list[str]]:
    """The findings that no baseline accepts, and notices. Only `wanted` ones are written."""
    paths = [locate(path) for path in paths]
    groups = _group(arguments, {find_root(path) for path in paths}, report.findings)
    if arguments.prune_baseline and not any(groups):
        raise UsageError("--prune-baseline needs --baseline, or `baseline` in the config")
    new = []
    notices = []
    for baseline, findings in groups.items():
        if baseline is None:
            new += findings
            continue
        name = shown_path(baseline.file)
        stale = baseline.stale(report.findings, _coverage(paths, options, report))
        if arguments.write_baseline or arguments.prune_baseline:
            accepted = filter(wanted, baseline.new(findings)) if arguments.write_baseline else ()
            added = baseline.count(accepted)
            baseline.save(baseline.entries - stale + added)
            change = f"{added.total():,} added, {stale.total():,} removed"
            notices.append(
                f"Wrote {name}: {counted(baseline.entries.total(), 'finding')}, {change}."
            )
        elif stale:
            notices += _describe(stale, name)
        new += baseline.new(findings)
    return sorted(new, key=lambda each: (each.path, each.line, each.column, each.code)), notices


def _group(
    arguments: argparse.Namespace, roots: set[Path], findings: list[Finding]
) -> dict[Baseline | None, list[Finding]]:
    if arguments.no_baseline:
        return {None: findings}
    if file := arguments.baseline or arguments.write_baseline:
        return {Baseline(file, roots, must_exist=not arguments.write_baseline): findings}
    return group_by_configured_baseline(findings, roots)


def _coverage(paths: Sequence[Path], options: Options, report: Report) -> Coverage:
    analysed = set(report.files).difference(report.unanalysed)
    selected = expand_codes(options.select or ["DL"]) - expand_codes(options.ignore)

    def covers(path: str, code: str) -> bool:
        return code in selected and (path in analysed or was_deleted(path))

    def was_deleted(path: str) -> bool:
        return not os.path.lexists(path) and any(map(Path(path).is_relative_to, paths))

    return covers


def _describe(stale: Counter[Fingerprint], name: str) -> list[str]:
    entries = counted(stale.total(), "stale entry", "stale entries")
    lines = [f"{name} has {entries}, no longer found; remove with --prune-baseline:"]
    places = Counter(
        f"{entry.path}: {entry.code} in {entry.function or 'module-level code'}"
        for entry in sorted(stale.elements())
    )
    shown = [*places.items()][:STALE_ENTRIES_SHOWN]
    lines += [f"  {place}" + f" ({count} times)" * (count > 1) for place, count in shown]
    left_out = stale.total() - sum(count for _, count in shown)
    return [*lines, f"  and {left_out:,} more"] if left_out else lines
