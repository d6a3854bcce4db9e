"""The `deadline-lint` command."""

import argparse
from collections.abc import Sequence

from deadline_lint.hosts import budget_command, check_command, rule_command
from deadline_lint.hosts.command_line import Parser, add_version_argument, run

_COMMANDS = {"check": check_command, "budget": budget_command, "rule": rule_command}


def main(argv: Sequence[str] | None = None) -> int:
    return run(build_parser(), lambda arguments: arguments.run(arguments), argv)


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="deadline-lint",
        description="Finds the timeouts, retries and queues that let a slow service stall a chain.",
        epilog="Exit status: 0 nothing to report, 1 findings, 2 the command or config is wrong.",
    )
    add_version_argument(parser)
    commands = parser.add_subparsers(title="commands", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.SUMMARY, description=module.SUMMARY)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser
