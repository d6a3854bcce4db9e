"""`deadline-lint budget`: each handler's worst-case wait."""

import argparse
import io
import sys
from functools import partial
from pathlib import Path

from deadline_lint import engine
from deadline_lint.atomic_files import write_atomically
from deadline_lint.findings import Finding
from deadline_lint.hosts.command_line import (
    CLEAN,
    add_engine_arguments,
    engine_options,
    notice,
    seconds,
    whole_number,
    write_lines,
)
from deadline_lint.hosts.progress import progress_bar
from deadline_lint.report.json_format import dumps
from deadline_lint.report.terminal import Painter, counted
from deadline_lint.settings.config import find_root

SUMMARY = "show each endpoint's worst-case wait, and its causes"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--budget", metavar="SECONDS", type=seconds, help="for handlers whose code declares none")
    add("--format", choices=("text", "json", "html"), help="default: by --output's suffix, or text")
    add("--output", metavar="FILE", type=Path, help="write here instead of to stdout")
    add("--top", metavar="N", type=whole_number, default=25, help="rows of each list in text (25)")
    add_engine_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    # `check` should not pay for importing these.
    from deadline_lint.budget.causes import causes_of
    from deadline_lint.budget.handlers import file_budgets
    from deadline_lint.budget.summary import worst_first
    from deadline_lint.report.budget_json import budget_document
    from deadline_lint.report.budget_page import budget_page
    from deadline_lint.report.budget_text import budget_lines

    job = partial(file_budgets, default=arguments.budget)
    unread: list[Finding] = []
    with progress_bar("Adding up") as progress:
        results = engine.map_files(
            arguments.paths, engine_options(arguments), job, progress, unread
        )
    ranked = worst_first(results)
    causes, handlers = causes_of(ranked), [each for each in ranked if not each.is_hook]
    unanalysed = sorted(finding.path for finding in unread)

    output = None if arguments.output == Path("-") else arguments.output
    match arguments.format or (output and output.suffix[1:].lower()):
        case "json":
            lines = [dumps(budget_document(causes, handlers, unanalysed))]
        case "html" | "htm":
            project = find_root(arguments.paths[0].resolve()).name
            lines = [budget_page(causes, handlers, unanalysed, project)]
        case _:
            paint = Painter(io.StringIO() if output else sys.stdout)
            lines = list(budget_lines(causes, handlers, unanalysed, paint, arguments.top))
    if output:
        write_atomically(output, "".join(f"{line}\n" for line in lines).encode())
        notice(f"Wrote {output}: {counted(len(handlers), 'handler')}.")
    else:
        write_lines(lines)
    return CLEAN
