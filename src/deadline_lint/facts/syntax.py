"""Whether a whole file is valid, including the parts that no rule needs."""

import symtable
import warnings

from deadline_lint.facts.module import Module
from deadline_lint.facts.scopes import Scope
from deadline_lint.source.outline import Block

_VALID = "valid"


def check_syntax(module: Module) -> None:
    """Raise `UnreadableSource` unless LibCST can parse the file.

    The running Python's parser is ten times faster, so whatever it accepts is taken as valid.
    It knows nothing of newer syntax, so only LibCST can reject.
    """
    if _VALID not in module.parts:
        if not _host_accepts(module.text):
            _check_blocks(module.scope)
            module.remember(_VALID, b"")
        elif module.parts:  # not worth a cache entry of its own
            module.remember(_VALID, b"")


def _check_blocks(scope: Scope) -> None:
    module = scope.module
    for block in scope.blocks:
        text = module.text[block.start : block.end]
        if _host_accepts(f"if 1:\n{text}" if scope.parent else text):
            continue
        if block.kind == "class" and scope.inner(block).blocks:
            module.read(block.start, block.body, header=True)
            _check_blocks(scope.inner(block))
        else:
            module.read(block.start, block.end)
    if scope.parent is None and _starts_indented(scope.blocks, module):
        module.read(0, len(module.text))


def _starts_indented(blocks: list[Block], module: Module) -> bool:
    return not blocks or module.text[blocks[0].start] in " \t"


def _host_accepts(text: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            symtable.symtable(text, "<source>", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
