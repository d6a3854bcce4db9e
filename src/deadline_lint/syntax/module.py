"""One source file, and the parts of it that have been parsed."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Protocol

from msgspec import msgpack

from deadline_lint.errors import UnreadableSource
from deadline_lint.source.limits import check_part
from deadline_lint.source.masking import Masked, mask
from deadline_lint.source.names import FileNames
from deadline_lint.source.noqa import Noqa
from deadline_lint.source.outline import Block, outline
from deadline_lint.source.search import occurrences
from deadline_lint.source.text import Lines
from deadline_lint.syntax.flow import deep_walk
from deadline_lint.syntax.mentions import Mention
from deadline_lint.syntax.nodes import Call, Node, Stmt
from deadline_lint.syntax.scopes import Scope

_STATEMENTS = msgpack.Decoder(list[Stmt])
# A longer part can take hundreds of megabytes, and LibCST aborts its process if it gets none.
_LONGEST_IN_PROCESS = 200_000
# Most parts are shorter, and parsing one of those again costs less than storing it.
_SHORTEST_STORED = 1_000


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
        self.on_failure: Callable[[str], None] = lambda path: None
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

    @cached_property
    def names(self) -> FileNames:
        return FileNames(self.code)

    def unaliased(self, word: str) -> str:
        """What `word` is called where it comes from, if it is imported with `as`."""
        return self.names.aliases.get(word, word)

    def mentions(self, word: str, start: int = 0, end: int | None = None) -> list[Mention]:
        found = self.names.written(word, start, end or len(self.text))
        return [Mention(self, word, *each) for each in found]

    def outermost_holds(self, offset: int, fragments: Iterable[str]) -> bool:
        """Whether the outermost function, or other statement, around `offset` has any of them."""
        scope = self.scope
        while (
            (block := scope.block_at(offset))
            and block.kind == "class"
            and scope.inner(block).blocks
        ):
            scope = scope.inner(block)
        return not block or any(self.code.find(e, block.start, block.end) >= 0 for e in fragments)

    def calls_around(self, offsets: Iterable[int]) -> Iterator[Call]:
        """The calls of the statements at these offsets, in order. Each is parsed when reached."""
        seen: set[Node] = set()
        for offset in sorted(offsets):
            for statement in self.scope.scope_at(offset).statements_at(offset):
                if statement not in seen:
                    seen.add(statement)
                    yield from (each for each in deep_walk(statement) if isinstance(each, Call))

    def passes_a_parameter(self, opening: int) -> bool:
        """Whether the arguments that open here spell a word of their function's header."""
        function = self.scope.scope_at(opening)
        words = {*self.names.passed(opening)} - {"self", "cls", "None"}
        return any(occurrences(self.code, e, function.start, function.body_start) for e in words)

    def listings_of(self, word: str) -> Iterator[str]:
        """The globals whose list, tuple, set or dict has the word among its items."""
        found = (self.table_around(at) for at in occurrences(self.code, word))
        return filter(None, found)

    def table_around(self, offset: int) -> str | None:
        """The global whose list, tuple, set or dict the name at `offset` is an item of."""
        block = self.scope.block_at(offset)
        return self.names.table_around(block, offset) if block else None

    def node_at(self, offset: int, word: str) -> Node | None:
        """The name or attribute that spells `word` at `offset`."""
        return Mention(self, word, offset, "name", False).parse()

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
        parts = self._parts if end - start >= _SHORTEST_STORED else None
        if parts and (stored := parts.get(key)):
            return _STATEMENTS.decode(stored)
        check_part(self.text, self.masked.code, start, end)
        if end - start > _LONGEST_IN_PROCESS:
            from deadline_lint.syntax.isolated import parse_in_subprocess

            statements = _STATEMENTS.decode(parse_in_subprocess(self.text, start, end, header))
        else:
            from deadline_lint.syntax.parsing import parse_part

            statements = parse_part(self.text, start, end, header=header)
        if parts:
            with suppress(RecursionError):  # deeper than this Python's C stack allows: not cached
                parts.put(key, msgpack.encode(statements))
        return statements

    def parse(self, start: int, end: int, header: bool = False) -> list[Stmt]:
        """As `read`, but a broken part tells nothing. Its file gets DL001 when it is checked."""
        try:
            return self.read(start, end, header)
        except UnreadableSource as error:
            self.failures.append(error)
            self.on_failure(self.path)
            return []
