"""Tells cleanup and error handling from work, for the waits that no fix has looked at."""

import ast
import functools
import linecache
import sys
import traceback
from collections.abc import Iterable
from types import FrameType

from .._sites import is_library, waiting_frames

_EXITS = frozenset({"__exit__", "__aexit__"})
_TEARDOWN = frozenset({"do_teardown_appcontext", "do_teardown_request", "process_response"})
_INGRESSES = frozenset({"deadlines.asgi", "deadlines.django", "deadlines.wsgi"})


def is_handling_error() -> bool:
    error = sys.exception()
    while error is not None:
        # Django loads a related row inside `except KeyError`, which is no one's failure.
        is_miss = isinstance(error, LookupError | AttributeError) or "NotExist" in repr(type(error))
        passed = traceback.walk_tb(error.__traceback__)
        if not is_miss or not all(is_library(frame) for frame, _ in passed):
            return True
        error = error.__context__
    return False


def is_cleanup(
    frames: Iterable[FrameType], *, also: frozenset[str] = frozenset(), exits: bool = True
) -> bool:
    """Whether a stack is in `finally`, `except`, an exit, a teardown hook or one of `also`.

    This reads source files, so ask only when something is about to be cut.
    """
    is_own = False
    for frame in (*frames, *waiting_frames()):
        code, module = frame.f_code, frame.f_globals.get("__name__")
        if module in _INGRESSES:
            break
        # Only the service's own exits count: an ORM's flushes the request's work.
        resumes_own, is_own = is_own and module == "contextlib", not is_library(frame)
        if exits and code.co_name in _EXITS and (is_own or resumes_own):
            return True
        if is_own and frame.f_lineno in _cleanup_lines(code.co_filename):
            return True
        if not is_own and (code.co_name in _TEARDOWN or code.co_name in also):
            return True
    return False


@functools.cache
def _cleanup_lines(file: str) -> frozenset[int]:
    source = "".join(linecache.getlines(file))
    try:
        nodes: list[ast.AST] = [ast.parse(source if "try" in source else "")]
    except (SyntaxError, ValueError):
        return frozenset()
    lines: set[int] = set()
    for node in nodes:
        nodes += (each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr))
        if isinstance(node, ast.Try | ast.TryStar):
            blocks: list[ast.ExceptHandler | ast.stmt] = [*node.handlers, *node.finalbody]
            for block in blocks:
                lines.update(range(block.lineno, (block.end_lineno or block.lineno) + 1))
    return frozenset(lines)
