"""Whether a whole file is valid, including the parts that no rule needs."""

import symtable
import warnings

from deadline_lint.errors import UnreadableSource
from deadline_lint.facts.module import Module
from deadline_lint.facts.scopes import Scope
from deadline_lint.source.limits import check_part
from deadline_lint.source.outline import bracket_balance

# Parsing all of a larger project would take longer than analysing it. There, a file is checked
# in full only if it has a finding or looks broken; otherwise just the parts that rules need.
MOST_FILES_FULLY_CHECKED = 500

_VALID = "valid"
# Python's parser takes about 100 bytes of memory a character, so it gets long files in pieces.
_LONGEST_AT_ONCE = 500_000


def check_syntax(module: Module) -> None:
    """Raise `UnreadableSource` unless the file is valid Python.

    The running Python's parser is ten times faster, so whatever it accepts is taken as valid.
    It knows nothing of newer syntax, so only LibCST can reject.
    """
    if _VALID not in module.parts:
        if len(module.text) > _LONGEST_AT_ONCE or not _host_accepts(module.text):
            _check_in_parts(module)
            module.remember(_VALID, b"")
        elif module.parts:  # not worth a cache entry of its own
            module.remember(_VALID, b"")


def looks_whole(module: Module) -> bool:
    """A test that costs next to nothing: brackets and quotes pair up, and no merge is pending."""
    text = module.text
    if "\n<<<<<<< " in text or "\0" in text:
        return False
    if not bracket_balance(text, 0, len(text)) and text.count('"') % 2 == 0:
        return True
    return module.masked.reliable and not bracket_balance(module.code, 0, len(text))


def _check_in_parts(module: Module) -> None:
    try:
        _check_suite(module.scope, 0)
    except UnreadableSource as error:
        # A statement that is cut short fails at the next one, which its own part does not show.
        if "Expected" in error.cause and len(module.text) <= _LONGEST_AT_ONCE:
            module.read(0, len(module.text))
        raise


def _check_suite(scope: Scope, start: int) -> None:
    """Each statement in turn, so that LibCST sees only those that the host does not accept."""
    module = scope.module
    for block in scope.blocks:
        text = ("class _:\n" if scope.parent else "") + module.text[start : block.end]
        if len(text) > _LONGEST_AT_ONCE or not _host_accepts(text):
            if block.kind == "class" and scope.inner(block).blocks:
                module.read(start, block.body, header=True)
                _check_suite(scope.inner(block), block.body)
            else:
                check_part(module.text, module.masked.code, start, block.end)
                if len(text) <= _LONGEST_AT_ONCE or not _host_accepts(text):
                    module.read(start, block.end)
        start = block.end
    if start < scope.end:
        module.read(start, scope.end)


def _host_accepts(text: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            symtable.symtable(text, "<source>", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
