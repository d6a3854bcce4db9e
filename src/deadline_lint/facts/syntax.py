"""Whether a whole file is valid, including the parts that no rule needs."""

from deadline_lint.errors import UnreadableSource
from deadline_lint.facts.module import Module
from deadline_lint.facts.native_parser import accepts
from deadline_lint.facts.scopes import Scope
from deadline_lint.source.limits import check_part

# Deep nesting costs the parser far more than its length, so longer text has its limits checked.
_LONGEST_UNCHECKED = 100_000
_LONGEST_REREAD = 500_000


def check_syntax(module: Module) -> None:
    """Raise `UnreadableSource` unless the file is valid Python."""
    if len(module.text) <= _LONGEST_UNCHECKED and accepts(module.text):
        return
    try:
        _check_suite(module.scope, 0)
    except UnreadableSource as error:
        # A statement that is cut short fails at the next one, which its own part does not show.
        if "Expected" in error.cause and len(module.text) <= _LONGEST_REREAD:
            module.read(0, len(module.text))
        raise


def _check_suite(scope: Scope, start: int) -> None:
    """Each statement in turn. One that is refused is read, which explains it or rewords it."""
    module = scope.module
    for block in scope.blocks:
        text = ("class _:\n" if scope.parent else "") + module.text[start : block.end]
        if len(text) > _LONGEST_UNCHECKED or not accepts(text):
            if block.kind == "class" and scope.inner(block).blocks:
                module.read(start, block.body, header=True)
                _check_suite(scope.inner(block), block.body)
            else:
                check_part(module.text, module.masked.code, start, block.end)
                if not accepts(text):
                    module.read(start, block.end)
        start = block.end
    if start < scope.end:
        module.read(start, scope.end)
