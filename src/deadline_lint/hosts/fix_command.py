"""`deadline-fix`: plan and verify the fixes, then write them or show them."""

import argparse
import re
import sys
from collections.abc import Sequence

from deadline_lint.errors import UsageError
from deadline_lint.fixes.editing.edits import Settings
from deadline_lint.fixes.migration import Migration
from deadline_lint.fixes.permission import Permission
from deadline_lint.fixes.saving import save
from deadline_lint.hosts import command_line
from deadline_lint.hosts.command_line import CLEAN, FAILED, FINDINGS, seconds, write_lines
from deadline_lint.hosts.progress import progress_bar
from deadline_lint.report.fix_diff import write_diff
from deadline_lint.report.fix_summary import summary_lines
from deadline_lint.report.terminal import Painter
from deadline_lint.run.selection import select_files

_HOST = re.compile(r"(?:\*\.)?\w[\w.-]*(?::(\d{1,5}))?|\[[0-9a-f:.]+\](?::(\d{1,5}))?", re.A | re.I)


def main(argv: Sequence[str] | None = None) -> int:
    parser = command_line.Parser(
        prog="deadline-fix", description="Rewrite a service so that it keeps its deadline."
    )
    command_line.add_version_argument(parser)
    add = parser.add_argument
    add("--diff", action="store_true", help="show the changes, and write nothing")
    add("--check", action="store_true", help="write nothing; exit 1 if there is something to fix")
    add("--unsafe", action="store_true", help="also apply fixes that may change behaviour")
    command_line.add_selection_arguments(parser)
    add("--budget", metavar="SECONDS", type=seconds, help="start a deadline for each request")
    add("--trust-callers", action="store_true", help="let a caller's header shorten the budget")
    add(
        "--propagate-to",
        metavar="HOST",
        type=_hosts,
        action="extend",
        help="send the time left to this host: name, name:port or *.suffix; can be repeated",
    )
    add("--default-timeout", metavar="SECONDS", type=seconds, help="cap calls that have no timeout")
    command_line.add_engine_arguments(parser)
    return command_line.run(parser, _run, argv)


def _hosts(text: str) -> list[str]:
    hosts = [each.strip() for each in text.split(",")]
    for host in hosts:
        found = _HOST.fullmatch(host)
        if found is None or int(found[1] or found[2] or 0) >= 2**16:
            raise argparse.ArgumentTypeError(f"`{host}` is not a name, name:port or *.suffix")
    return hosts


def _run(arguments: argparse.Namespace) -> int:
    settings = Settings(
        unsafe=arguments.unsafe,
        budget=arguments.budget,
        trust_callers=arguments.trust_callers,
        propagate_to=tuple(dict.fromkeys(arguments.propagate_to or ())),
        default_timeout=arguments.default_timeout,
    )
    migrations = _migrate(arguments, settings)
    obstacles = {each for migration in migrations for each in migration.obstacles}
    reasons = {each.reason for migration in migrations for each in migration.left()}
    if all(obstacles) and obstacles & reasons:
        raise UsageError(min(obstacles))
    is_dry_run = arguments.diff or arguments.check
    unwritten = {each: {} if is_dry_run else save(each) for each in migrations}
    for migration in migrations if arguments.diff else ():
        for path, content in sorted(migration.contents.items()):
            write_diff(migration.project.root / path, migration.originals[path], content)
    stream = sys.stderr if arguments.diff else sys.stdout
    write_lines(summary_lines(unwritten, settings, is_dry_run, Painter(stream)), stream)
    if any(unwritten.values()):
        return FAILED
    return FINDINGS if is_dry_run and any(each.contents for each in migrations) else CLEAN


def _migrate(arguments: argparse.Namespace, settings: Settings) -> list[Migration]:
    options = command_line.engine_options(arguments)
    selections = select_files(arguments.paths, options)
    migrations = [
        Migration(each, Permission(each, arguments.paths), options, settings) for each in selections
    ]
    with progress_bar("Fixing") as progress:
        for migration in migrations:
            migration.run(progress)
    return migrations
