"""One source file, and the parts of it that have been parsed."""

import re
from contextlib import suppress
from functools import cached_property
from typing import Protocol

from msgspec import msgpack

from deadline_lint.errors import UnreadableSource
from deadline_lint.source.limits import check_part
from deadline_lint.source.masking import Masked, mask
from deadline_lint.source.noqa import Noqa
from deadline_lint.source.outline import Block, outline
from deadline_lint.source.text import Lines
from deadline_lint.syntax.nodes import Attr, Def, Name, Node, Stmt
from deadline_lint.syntax.scopes import Scope, scope_of

_STATEMENTS = msgpack.Decoder(list[Stmt])
_IMPORTED = re.compile(r"import\b[ \t]*(?:\([^)]*|.*)")
_AFTER_AS = re.compile(r"as[\s\\]++(?=(\w+))")
_ALIAS = re.compile(r"\b(\w+)\s+as\s+(\w+)")
# A longer part can take hundreds of megabytes, and LibCST aborts its process if it gets none.
_LONGEST_IN_PROCESS = 200_000


class Parts(Protocol):
    """Where what has been parsed is kept, encoded."""

    def get(self, key: bytes) -> bytes | None: ...
    def put(self, key: bytes, data: bytes) -> None: ...


class Module:
    def __init__(
        self, path: str, text: str, parts: Parts | None = None, *, sliced: bool = True
    ) -> None:
        self.path = path
        self.text = text if text.endswith("\n") else text + "\n"
        self.lines = Lines(self.text)
        self._parts = parts
        # Why each part that was wanted could not be parsed.
        self.failures: list[UnreadableSource] = []
        self._sliced = sliced
        self.scope = Scope(self, None, Block(0, len(self.text)))

    def __repr__(self) -> str:
        return f"<{self.path}>"

    @cached_property
    def masked(self) -> Masked:
        return mask(self.text)

    @cached_property
    def code(self) -> str:
        """The text with comments and strings blanked, for searching."""
        return self.masked.code if self.masked.reliable else self.text

    @cached_property
    def noqa(self) -> Noqa:
        return Noqa(self.text, self.lines)

    def unaliased(self, word: str) -> str:
        """What `word` is called where it comes from, if it is imported with `as`."""
        return self.aliases.get(word, word) if word in self._words_after_as else word

    @cached_property
    def _words_after_as(self) -> frozenset[str]:
        """A look at the bare text spares masking each file that is only searched for a word."""
        return frozenset(_AFTER_AS.findall(self.text))

    @cached_property
    def aliases(self) -> dict[str, str]:
        imports = (found[0] for found in _IMPORTED.finditer(self.code) if "as" in found[0])
        return {alias: name for each in imports for name, alias in _ALIAS.findall(each)}

    @property
    def is_outlined(self) -> bool:
        """If not, the whole file is one block."""
        return self._sliced and self.masked.reliable

    def top_blocks(self) -> list[Block]:
        end = len(self.text)
        return outline(self.code, 0, end) if self.is_outlined else [Block(0, end)]

    def read(self, start: int, end: int, header: bool = False) -> list[Stmt]:
        """Parse a part, or raise `UnreadableSource`."""
        key = b"%d:%d:%d" % (start, end, header)
        if self._parts and (stored := self._parts.get(key)):
            return _STATEMENTS.decode(stored)
        check_part(self.text, self.masked.code, start, end)
        if end - start > _LONGEST_IN_PROCESS:
            from deadline_lint.syntax.isolated import parse_in_subprocess

            statements = _STATEMENTS.decode(parse_in_subprocess(self.text, start, end, header))
        else:
            from deadline_lint.syntax.parsing import parse_part

            statements = parse_part(self.text, start, end, header=header)
        if self._parts:
            with suppress(RecursionError):  # deeper than this Python's C stack allows: not cached
                self._parts.put(key, msgpack.encode(statements))
        return statements

    def parse(self, start: int, end: int, header: bool = False) -> list[Stmt]:
        """As `read`, but a broken part tells nothing. Its file gets DL001 when it is checked."""
        try:
            return self.read(start, end, header)
        except UnreadableSource as error:
            self.failures.append(error)
            return []

    def node_at(self, offset: int, word: str) -> Node | None:
        """The name or attribute that spells `word` at `offset`."""
        scope = self.scope.scope_at(offset)
        statements, end = scope.statements_at(offset), offset + len(word)
        if not scope.blocks and statements and statements[0].scope is scope:
            for node in scope.uses(word):
                if node.end == end:
                    return node
        return _find(statements, offset, end)


def _find(statements: list[Stmt], start: int, end: int) -> Node | None:
    stack: list[Node] = [*statements]
    while stack:
        node = stack.pop()
        if isinstance(node, Def):
            stack += [*node.children(), *(scope_of(node).body if node.kind == "lambda" else ())]
        elif node.start <= start and end <= node.end:
            if isinstance(node, Name | Attr) and node.end == end:
                return node
            stack += node.children()
    return None
