"""LibCST's native parser, building plain records in place of LibCST's own node classes.

The parser looks each class up in the `libcst` module as it goes. Those classes take longer to
import than the rest of this tool, and building them is two fifths of a parse, for trees that are
read once and dropped. So a stand-in takes the module's place for the length of each call, which
is why a plugin never parses in its host's process. That rests on how one minor version of LibCST
works, so it is pinned; a test compares the records with LibCST's own trees.
"""

import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from threading import Lock
from types import FunctionType, ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

# The parser leaves these out where the code has no such part.
_OPTIONAL_FIELDS = (
    *("annotation", "asname", "asynchronous", "bound", "cause", "default", "exc", "finalbody"),
    *("format_spec", "guard", "inner_for_in", "keyword", "lower", "lpar", "module", "msg", "name"),
    *("orelse", "pattern", "rest", "returns", "rpar", "star_arg", "star_kwarg", "step", "type"),
    *("type_parameters", "upper", "value"),
)
# Half of all nodes. Nothing reads them, as offsets come from the text.
LAYOUT = (
    *("SimpleWhitespace", "ParenthesizedWhitespace", "TrailingWhitespace", "Newline", "EmptyLine"),
    *("Comment", "Comma", "Dot", "AssignEqual"),
)


class InvalidSyntax(Exception):
    def __init__(self, message: str, *, lines: object, raw_line: int, raw_column: int) -> None:
        self.message, self.line, self.column = message, raw_line, raw_column + 1


def _record_class(name: str) -> type:
    if not name[0].isupper():
        raise AttributeError(name)
    made = type(name, (SimpleNamespace,), dict.fromkeys(_OPTIONAL_FIELDS))
    setattr(_STAND_IN, name, made)
    return made


_STANDING_IN = Lock()
_STAND_IN = ModuleType("libcst")
vars(_STAND_IN).update(
    dict.fromkeys(LAYOUT, "".format),  # the cheapest call that takes any keywords
    ParserSyntaxError=InvalidSyntax,
    __getattr__=_record_class,
    # An import is slow to find that this is missing.
    __spec__=SimpleNamespace(_initializing=False),
)

if TYPE_CHECKING:
    import libcst as cst
else:
    cst = _STAND_IN

__all__ = ["LAYOUT", "InvalidSyntax", "accepts", "cst", "parse"]


def parse(text: str) -> Any:
    """A record with the fields of `libcst.Module`, or `InvalidSyntax`."""
    with _STANDING_IN:
        native, real = _native(), sys.modules.get("libcst")
        sys.modules["libcst"] = _STAND_IN
        try:
            return native(text)
        finally:
            if real is None:
                del sys.modules["libcst"]
            else:
                sys.modules["libcst"] = real


def accepts(text: str) -> bool:
    """Whether the text is valid Python, at a twentieth of the cost of its tree.

    The parser builds no tree once it has met an error, so it is given one after the last line.
    """
    if text.endswith("\\\n"):  # the line that is added would complete it
        return False
    try:
        parse(f"{text}\n=")
    except InvalidSyntax as error:
        return error.line == text.count("\n") + 2 and "Expected a statement" in error.message
    return False


@cache
def _native() -> Callable[[str], Any]:
    """The compiled module alone: an import would run the whole package."""
    package = find_spec("libcst")
    spec = package and PathFinder.find_spec("libcst.native", package.submodule_search_locations)
    if not (spec and spec.loader):
        raise ModuleNotFoundError("No module named 'libcst.native'")
    spec.loader.exec_module(native := module_from_spec(spec))
    # Each node imports `libcst` through its caller's `__import__`, and then takes it from
    # `sys.modules`. One that does nothing saves a sixth of a parse.
    scope = {"__builtins__": {"__import__": "".format}, "parse": native.parse_module}
    return FunctionType((lambda text: parse(text, None)).__code__, scope)  # type: ignore[call-arg]
