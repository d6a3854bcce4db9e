"""`deadline-lint rule`: the rules, or one of them in full."""

import argparse
import sys
from difflib import get_close_matches

from deadline_lint.errors import UsageError
from deadline_lint.hosts.command_line import CLEAN, write_lines
from deadline_lint.report.terminal import Painter

SUMMARY = "list the rules, or explain one"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "code", metavar="CODE", nargs="?", default="", help="a code, prefix or name"
    )


def run(arguments: argparse.Namespace) -> int:
    from deadline_lint.checks import RULES
    from deadline_lint.report.rule_text import index_lines, rule_lines

    paint = Painter(sys.stdout)
    known = {key.lower(): rule for rule in RULES.values() for key in (rule.code, rule.name)}
    wanted = arguments.code.lower()
    family = [RULES[code] for code in sorted(RULES) if code.lower().startswith(wanted)]
    if family and wanted not in known:
        write_lines(index_lines(family, paint))
        return CLEAN
    if wanted not in known:
        nearest = [known[key] for key in get_close_matches(wanted, known, n=1)]
        hint = f"did you mean {nearest[0].code} ({nearest[0].name})?" if nearest else None
        raise UsageError(
            f"unknown rule `{arguments.code}`; {hint or '`deadline-lint rule` lists them all'}"
        )
    write_lines(rule_lines(known[wanted], paint))
    return CLEAN
