"""What `deadline-lint` and `deadline-fix` share: arguments, notices and how a run ends."""

import argparse
import atexit
import gc
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, TextIO

from deadline_lint import engine
from deadline_lint.errors import UsageError
from deadline_lint.report.terminal import printable

CLEAN, FINDINGS, FAILED = 0, 1, 2
# What a shell reports for a program that SIGINT or SIGPIPE ended.
INTERRUPTED, PIPE_CLOSED = 130, 141
_HERE = [Path()]


class Parser(argparse.ArgumentParser):
    """Reports a wrong command line as any other usage error: in one line."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(parser.prog, installed_version())
        parser.exit()


def installed_version() -> str:
    # Slow to import, and rarely wanted.
    from importlib.metadata import version

    return version("deadline-lint")


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1e9:
            return float(text)
    raise argparse.ArgumentTypeError(f"`{text}` is not a number of seconds above zero")


def whole_number(text: str) -> int:
    with suppress(ValueError):
        if int(text) > 0:
            return int(text)
    raise argparse.ArgumentTypeError(f"`{text}` is not a whole number above zero")


def _folder(text: str) -> Path:
    if os.path.exists(text) and not os.path.isdir(text):
        raise argparse.ArgumentTypeError(f"`{text}` is not a folder")
    return Path(text)


def _codes(text: str) -> list[str]:
    if codes := re.findall(r"[^,\s]+", text):
        return codes
    raise argparse.ArgumentTypeError("expected codes, such as DL101,DL2")


def add_version_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version")


def add_selection_arguments(parser: argparse.ArgumentParser) -> None:
    for flag, purpose in [
        ("--select", "only these codes or prefixes, such as DL102,DL2; replaces the config's"),
        ("--ignore", "leave out these codes or prefixes"),
    ]:
        parser.add_argument(flag, metavar="CODES", type=_codes, action="extend", help=purpose)


def add_engine_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds `paths`, and the options that change how a run goes but never its answer."""
    add = parser.add_argument
    add("paths", metavar="PATH", type=Path, nargs="*", default=_HERE, help="default: .")
    add("--no-cache", action="store_true", help="neither read nor write the cache")
    add("--cache-dir", metavar="DIR", type=_folder, help="keep the cache here, not in the project")
    add("--jobs", metavar="N", type=whole_number, help="worker processes (default: one a core)")


def engine_options(arguments: argparse.Namespace) -> engine.Options:
    select = getattr(arguments, "select", None)
    return engine.Options(
        select=tuple(select) if select else None,
        ignore=tuple(getattr(arguments, "ignore", None) or ()),
        use_cache=not arguments.no_cache,
        cache_dir=arguments.cache_dir and arguments.cache_dir.absolute(),
        jobs=arguments.jobs,
    )


def write_lines(lines: Iterable[str], stream: TextIO | None = None) -> None:
    """Writes lines that are already printable, after whatever has gone to stdout."""
    sys.stdout.flush()
    (stream or sys.stdout).writelines(f"{line}\n" for line in lines)


def notice(text: str) -> None:
    write_lines([printable(text)], sys.stderr)


def run(
    parser: argparse.ArgumentParser,
    command: Callable[[argparse.Namespace], int],
    argv: Sequence[str] | None,
) -> int:
    """Runs a command to its exit status. Only a bug of ours ends in a traceback."""
    atexit.register(gc.freeze)  # or Python frees all that was parsed, object by object
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            return command(_parsed(parser, argv))
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return _fail(parser, "interrupted", INTERRUPTED)
    except BrokenPipeError:
        _discard_unwritten_output()
        return PIPE_CLOSED
    except UsageError as error:
        return _fail(parser, f"error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _fail(parser, f"error: {place}{error.strerror or error}")
    except Exception:
        # Python's own status would be 1, which callers read as "findings".
        sys.excepthook(*sys.exc_info())
        return _fail(parser, "error: this is a bug; please report it with the lines above")


def _parsed(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> argparse.Namespace:
    """Paths may stand on both sides of an option, as when pre-commit adds its files to `args`."""
    arguments, rest = parser.parse_known_args(argv)
    if unknown := [each for each in rest if each.startswith("-") or "paths" not in arguments]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if rest:
        given = [] if arguments.paths is _HERE else arguments.paths
        arguments.paths = [*given, *map(Path, rest)]
    return arguments


def _fail(parser: argparse.ArgumentParser, text: str, status: int = FAILED) -> int:
    try:
        sys.stdout.flush()
    except OSError:
        _discard_unwritten_output()
    with suppress(OSError):
        notice(f"{parser.prog}: {text}")
    return status


def _discard_unwritten_output() -> None:
    """Otherwise the interpreter tries to write it again at exit, and complains."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
