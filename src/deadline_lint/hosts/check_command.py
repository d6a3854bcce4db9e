"""`deadline-lint check`: run the engine, apply the baseline and the filters, print."""

import argparse
import sys
from collections.abc import Iterable
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from deadline_lint import engine
from deadline_lint.checks import RULES
from deadline_lint.errors import UsageError
from deadline_lint.findings import Finding, Report
from deadline_lint.hosts import baseline_options
from deadline_lint.hosts.command_line import (
    CLEAN,
    FINDINGS,
    add_engine_arguments,
    add_selection_arguments,
    engine_options,
    installed_version,
    notice,
    write_lines,
)
from deadline_lint.hosts.progress import progress_bar
from deadline_lint.report import github, json_format, text
from deadline_lint.report.digest import SCREENFUL, digest_lines
from deadline_lint.report.ranking import HARM, MIGRATED
from deadline_lint.report.statistics import statistics_lines
from deadline_lint.report.terminal import Painter
from deadline_lint.run.baseline import UNANALYSED

SUMMARY = "report deadline faults"
FORMATS = ("text", "concise", "json", "sarif", "github")
STDIN = Path("-")
# The text format as it is, with `--all`, and folded.
_TEXTS = ("text", "all", "digest")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection_arguments(parser)
    add = parser.add_argument
    add("--min-severity", choices=("error", "warning"), default="warning", help="default: warning")
    add("--request-paths-only", action="store_true", help="only what a handler is shown to reach")
    add("--format", choices=FORMATS, default="text", help="default: text")
    add("--all", action="store_true", help="show every finding in full, in the text format")
    add("--statistics", action="store_true", help="count findings by rule, and show coverage")
    baseline_options.add_arguments(parser)
    add_engine_arguments(parser)
    add("--stdin-filename", metavar="NAME", type=Path, help="check stdin as if it were this file")


def run(arguments: argparse.Namespace) -> int:
    buffers = _read_stdin(arguments)
    paths = list(buffers) or arguments.paths
    shows_fixes = arguments.statistics or arguments.format in ("text", "json", "sarif")
    needs_paths = shows_fixes or arguments.request_paths_only or arguments.format != "concise"
    options = replace(engine_options(arguments), with_fixes=shows_fixes, with_traces=needs_paths)
    if arguments.format == "text" and not arguments.statistics:
        options = replace(options, with_reach=tuple(HARM))
    brief = MIGRATED if _may_fold(arguments) and not buffers else ()
    with progress_bar("Checking") as progress:
        report = engine.check(
            paths, replace(options, brief=brief), buffers=buffers, progress=progress
        )

    def wanted(finding: Finding) -> bool:
        # Nobody knows whether an unreadable file is on a request path.
        reached = finding.on_request_path or finding.code == UNANALYSED
        severe = finding.severity == "error" or arguments.min_severity == "warning"
        return severe and (reached or not arguments.request_paths_only)

    new, notices = baseline_options.apply(arguments, paths, options, report, wanted)
    shown = replace(report, findings=list(filter(wanted, new)))
    baselined = sum(map(wanted, report.findings)) - len(shown.findings)
    folds = bool(brief) and not report.has_budget
    if folds and len(shown.findings) <= SCREENFUL:
        shown.findings, folds = _in_detail(shown.findings, options), False
    form = "digest" if folds else arguments.format
    _print(
        shown, baselined, "all" if arguments.all and form == "text" else form, arguments.statistics
    )
    for line in notices:
        notice(line)
    return FINDINGS if shown.findings else CLEAN


def _may_fold(arguments: argparse.Namespace) -> bool:
    narrowed = (
        arguments.select or arguments.request_paths_only or any(map(Path.is_file, arguments.paths))
    )
    return arguments.format == "text" and not (arguments.all or arguments.statistics or narrowed)


def _in_detail(findings: list[Finding], options: engine.Options) -> list[Finding]:
    """With the traces and fixes that were left out in case there would be many."""
    place = attrgetter("path", "line", "column", "code")
    files = sorted({Path(each.path) for each in findings if each.code in MIGRATED})
    detailed = (
        {place(each): each for each in engine.check(files, options).findings} if files else {}
    )
    return [detailed.get(place(each), each) for each in findings]


def _read_stdin(arguments: argparse.Namespace) -> dict[Path, bytes]:
    name = arguments.stdin_filename
    if name is None and STDIN not in arguments.paths:
        return {}
    if arguments.paths not in ([STDIN], [Path()], [name]):
        raise UsageError("stdin cannot be checked together with other paths")
    if name and name.is_dir():
        raise UsageError(f"--stdin-filename: `{name}` is a folder, not a file")
    return {name or Path("stdin.py"): sys.stdin.buffer.read()}


def _print(report: Report, baselined: int, form: str, statistics: bool) -> None:
    for_people = form in (*_TEXTS, "concise")
    if not (for_people and statistics):
        write_lines(_findings_as(form, report, baselined, statistics))
    if statistics and form != "json":
        stream = sys.stdout if for_people else sys.stderr
        write_lines(statistics_lines(report, Painter(stream)), stream)
    if form not in ("json", "sarif"):
        # Every line of the one-line formats is a finding.
        stream = sys.stdout if form in _TEXTS else sys.stderr
        write_lines(text.summary_lines(report, baselined, RULES, Painter(stream)), stream)


def _findings_as(form: str, report: Report, baselined: int, statistics: bool) -> Iterable[str]:
    match form:
        case "json":
            return [json_format.dumps(json_format.findings_document(report, baselined, statistics))]
        case "sarif":
            from deadline_lint.report.sarif import sarif_document

            return [json_format.dumps(sarif_document(report, RULES, installed_version()))]
        case "github":
            return github.annotation_lines(report.findings)
        case "text" | "all":
            by = "cause" if form == "text" else ""
            return text.full_lines(report.findings, RULES, Painter(sys.stdout), by)
        case "digest":
            return digest_lines(report.findings, RULES, Painter(sys.stdout))
        case _:
            return text.concise_lines(report.findings, Painter(sys.stdout))
