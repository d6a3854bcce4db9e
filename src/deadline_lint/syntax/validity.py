"""Whether a whole file is valid, including the parts that no rule needs."""

from deadline_lint.source.limits import check_part
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.native_parser import accepts
from deadline_lint.syntax.scopes import Scope

# Deep nesting costs the parser far more than its length, so longer text has its limits checked.
_LONGEST_UNCHECKED = 100_000
# The parser needs some fifty bytes a character, so it gets longer files a statement at a time.
_LONGEST_AT_ONCE = 500_000


def check_syntax(module: Module) -> None:
    """Raise `UnreadableSource` unless the file is valid Python."""
    if len(module.text) > _LONGEST_AT_ONCE:
        _check_suite(module.scope, 0)
    else:
        _check(module, 0, len(module.text))


def _check_suite(scope: Scope, start: int) -> None:
    module = scope.module
    for block in scope.blocks:
        if block.kind == "class" and scope.inner(block).blocks:
            module.read(start, block.body, header=True)
            _check_suite(scope.inner(block), block.body)
        else:
            _check(module, start, block.end, "class _:\n" if scope.parent else "")
        start = block.end
    _check(module, start, scope.end)


def _check(module: Module, start: int, end: int, opening: str = "") -> None:
    if end - start > _LONGEST_UNCHECKED:
        check_part(module.text, module.masked.code, start, end)
    if not accepts(opening + module.text[start:end]):
        module.read(start, end)  # this explains the error, or finds a spelling that LibCST takes
