"""Modules, classes and functions as scopes, whose statements are parsed when first needed."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Literal

from deadline_lint.source.outline import Block, outline
from deadline_lint.source.search import each_offset, occurrences
from deadline_lint.syntax.bindings import BINDERS, Binding, bindings_in, parameter
from deadline_lint.syntax.nodes import (
    Call,
    Const,
    Declare,
    Def,
    Expr,
    Name,
    Node,
    Param,
    Stmt,
    is_op,
    last_word,
)

if TYPE_CHECKING:
    from deadline_lint.syntax.module import Module

_START = attrgetter("start")
_BINDERS = frozenset({Declare, *BINDERS})


class Scope:
    """Its statements are `blocks` of text until something asks about them."""

    def __init__(self, module: Module, parent: Scope | None, source: Block | Def) -> None:
        self.module = module
        self.parent = parent
        self.name = source.name
        self.end = source.end
        self.start = source.start
        if isinstance(source, Def) and source.decorators:
            self.start = source.decorators[0].start
        self.kind: Literal["module", "class", "function"] = (
            "module" if parent is None else "class" if source.kind == "class" else "function"
        )
        self._source = source
        self._inner: dict[Block | Def, Scope] = {}
        self._loaded: dict[Block, list[Stmt]] = {}
        self._complete: dict[str, list[Binding]] = {}
        self._escaping: tuple[str, ...] = ()
        self._bindings: dict[str, list[Binding]] = {}
        self._nodes: dict[Node, list[Node]] = {}
        self.body_start = source.header_end if isinstance(source, Def) else source.body

    def __repr__(self) -> str:
        return f"<{self.module.path}:{self.qualname}>"

    @cached_property
    def qualname(self) -> str:
        if self.parent is None:
            return ""
        return ".".join(filter(None, (self.parent.qualname, self.name)))

    @property
    def code(self) -> str:
        return self.module.code[self.start : self.end]

    def holds(self, *words: str) -> bool:
        """Whether any of the words is written in it."""
        return any(occurrences(self.module.code, word, self.start, self.end) for word in words)

    def find(self, *fragments: str) -> list[int]:
        """Where these stand in the body's text, as words or inside them."""
        code, start = (
            self.module.code,
            self.body_start if self.body_start < self.end else self.start,
        )
        return [at for e in fragments for at in each_offset(code, e, start, self.end)]

    def header_holds(self, *fragments: str) -> bool:
        return any(self.module.code.find(e, self.start, self.body_start) >= 0 for e in fragments)

    @cached_property
    def decorator_words(self) -> list[str]:
        """The last word of each decorator's name, which costs no parse."""
        if isinstance(self._source, Def):
            return [last_word(getattr(each, "func", each)) for each in self._source.decorators]
        return [word for word, _ in self.module.names.decorators(self.start, self.body_start)]

    @property
    def decorators(self) -> list[Expr]:
        is_plain = self.module.code.find("@", max(0, self.start - 1), self.body_start) < 0
        return [] if is_plain and isinstance(self._source, Block) else self.node.decorators

    @cached_property
    def takes_self(self) -> bool:
        return bool(occurrences(self.module.code, "self", self.start, self.body_start))

    @property
    def owner(self) -> Scope | None:
        """The class, if this is a method."""
        return self.parent if self.parent and self.parent.kind == "class" else None

    @property
    def enclosing_class(self) -> Scope | None:
        return self if self.kind == "class" else self.parent and self.parent.enclosing_class

    def functions_outwards(self) -> Iterator[Scope]:
        """This function, then those that it is nested in."""
        if self.kind == "function" and self.parent:
            yield self
            yield from self.parent.functions_outwards()

    @property
    def named(self) -> Scope:
        """This scope, or for a lambda the one that it is written in."""
        return self if self.name or self.parent is None else self.parent.named

    @cached_property
    def node(self) -> Def:
        """The header of a function or class."""
        if isinstance(self._source, Def):
            return self._source
        assert self.parent is not None
        header = next(iter(self.parent.load(self._source)), None)
        if not isinstance(header, Def):  # it has a syntax error, so nothing is known of it
            header = Def(self.start, self.start, "def", self.name, False, [], [], [], None, 0, [])
            header.scope = self.parent
            self.parent._inner[header] = self
        return header

    @property
    def params(self) -> list[Param]:
        return self.node.params if self.kind == "function" else []

    @cached_property
    def blocks(self) -> list[Block]:
        """None in a scope that was parsed along with the statement around it."""
        source = self._source
        if self.parent is None:
            return self.module.top_blocks()
        if isinstance(source, Block) and source.body < source.end:
            return outline(self.module.code, source.body, source.end)
        return []

    @cached_property
    def body(self) -> list[Stmt]:
        """All the statements of a function. A module or a class is only ever read in parts."""
        if self.parent is None or (self.kind == "class" and self.blocks):
            return []
        if not self.blocks:
            self._adopt(self.node.body)
            return self.node.body
        for is_wanted, run in groupby(self.blocks, self._is_unparsed_statement):
            if is_wanted:  # one parse of a run costs less than one of each statement
                blocks = [*run]
                self._loaded.update({block: [] for block in blocks})
                self._adopt(statements := self.module.parse(blocks[0].start, blocks[-1].end))
                for statement in statements:
                    self._loaded[self.block_at(statement.start) or blocks[0]].append(statement)
        return [statement for block in self.blocks for statement in self.load(block)]

    def _is_unparsed_statement(self, block: Block) -> bool:
        return block.kind == "other" and block not in self._loaded

    @property
    def is_touched(self) -> bool:
        """Whether any of its statements has been parsed."""
        return bool(self._nodes)

    def nodes_of(self, statements: Iterable[Stmt]) -> list[Node]:
        return [
            node
            for statement in statements
            for node in self._nodes.get(statement) or statement.walk()
        ]

    @cached_property
    def nodes(self) -> list[Node]:
        """Every node of `body` in source order, without the bodies of nested definitions."""
        return self.nodes_of(self.body)

    @cached_property
    def calls(self) -> list[Call]:
        return [node for node in self.nodes if isinstance(node, Call)]

    @cached_property
    def yields(self) -> list[Node]:
        return [node for node in self.nodes if is_op(node, "yield")] if self.holds("yield") else []

    def uses(self, name: str) -> list[Node]:
        """The names and attributes of this scope that are spelled `name`, in order."""
        if name not in self._uses:
            blocks = dict.fromkeys(self._blocks_with(name))
            statements = [each for block in blocks for each in self.load(block)]
            nodes = self.nodes_of(statements) if self.blocks else self.nodes
            self._uses[name] = [node for node in nodes if name and last_word(node) == name]
        return self._uses[name]

    @cached_property
    def _uses(self) -> dict[str, list[Node]]:
        return {}

    def _blocks_with(self, word: str, binding: bool = False) -> Iterator[Block]:
        if not self.blocks:
            _ = self.body
            return
        may_bind = self.module.names.may_bind
        for at in occurrences(self.module.code, word, self.body_start, self.end):
            block = self.block_at(at)
            if block and (block.kind == "other" or at < block.body):
                if not binding or block in self._loaded or may_bind(block, at, at + len(word)):
                    yield block

    @cached_property
    def nested(self) -> list[Scope]:
        """The named functions and classes that are written directly in this scope."""
        if not self.blocks:
            return self._defined_in(self.body)
        found = []
        for block in self.blocks:
            if block.kind != "other":
                found.append(self.inner(block))
            elif self._may_define(block):
                found += self._defined_in(self.load(block))
        return found

    def _defined_in(self, statements: list[Stmt]) -> list[Scope]:
        nodes = self.nodes_of(statements)
        return [self.inner(node) for node in nodes if isinstance(node, Def) and node.name]

    def family(self) -> list[Scope]:
        """This scope and all that are nested in it."""
        lambdas = [self.inner(e) for e in self.nodes if isinstance(e, Def) and not e.name]
        return [self, *(scope for inner in (*self.nested, *lambdas) for scope in inner.family())]

    def inner(self, source: Block | Def) -> Scope:
        if source not in self._inner:
            self._inner[source] = Scope(self.module, self, source)
        return self._inner[source]

    def load(self, block: Block) -> list[Stmt]:
        """One statement of an outlined scope; of a definition, only the header."""
        if block not in self._loaded:
            header = block.kind != "other" and block.body < block.end
            statements = self.module.parse(block.start, block.body if header else block.end, header)
            self._loaded[block] = statements
            self._adopt(statements)
            if block.kind != "other" and statements and isinstance(statements[0], Def):
                self._inner[statements[0]] = self.inner(block)
        return self._loaded[block]

    def block_at(self, offset: int) -> Block | None:
        index = bisect_right(self._block_starts, offset)
        return self.blocks[index - 1] if index else None

    @cached_property
    def _block_starts(self) -> list[int]:
        return [block.start for block in self.blocks]

    def scope_at(self, offset: int) -> Scope:
        """The innermost named scope at `offset`, which a definition's header counts towards."""
        if offset < self.body_start or (self.kind == "function" and not self._has_definitions):
            return self
        block = self.block_at(offset)
        if block and block.kind != "other":
            return self.inner(block).scope_at(offset)
        if self.blocks and not (block and self._may_define(block)):
            return self
        if block not in self._nested_in:
            self._nested_in[block] = self._defined_in(self.load(block) if block else self.body)
        nested = self._nested_in[block]
        index = bisect_right(nested, offset, key=_START)
        return (
            nested[index - 1].scope_at(offset) if index and offset < nested[index - 1].end else self
        )

    @cached_property
    def _nested_in(self) -> dict[Block | None, list[Scope]]:
        return {}

    @cached_property
    def _has_definitions(self) -> bool:
        return self.module.names.may_define(self.body_start, self.end)

    def _may_define(self, block: Block) -> bool:
        if block.defines is None:
            block.defines = self.module.names.may_define(block.start, block.end)
        return block.defines

    def statements_at(self, offset: int) -> list[Stmt]:
        """The least that can be parsed for `offset`: this scope's header, or one statement."""
        if offset < self.body_start and offset < self.node.header_end:
            return [self.node]
        block = self.block_at(offset)
        return self.load(block) if block else [] if self.blocks else self.body

    def bindings(self, name: str) -> list[Binding]:
        """Every binding of `name` that belongs to this scope, in order."""
        if name not in self._complete:
            word = name.strip(".[]").rpartition(".")[2] or name
            is_listed = self.kind != "function" and self.blocks
            for block in (
                self._binders(word) if is_listed else self._blocks_with(word, word == name)
            ):
                self.load(block)
            found = [] if name in self._escaping else self._bindings.get(name, [])
            if self.kind == "function" and name in self.module.text[self.start : self.body_start]:
                found = found + [parameter(each) for each in self.params if each.name == name]
            found = found + self._declared_below(name)
            self._complete[name] = sorted(found, key=lambda binding: binding.at)
        return self._complete[name]

    def _binders(self, word: str) -> Iterator[Block]:
        """The statements of a module or a class that could bind the word."""
        plain, others = self._by_name
        yield from plain.get(word, ())
        span = (next(iter(others)).start, next(reversed(others)).end) if others else (0, 0)
        for at in occurrences(code := self.module.code, word, *span):
            if (block := self.block_at(at)) and block in others:
                if word != "*" or code.find("import", block.start, at) >= 0:
                    yield block

    @cached_property
    def _by_name(self) -> tuple[dict[str, list[Block]], dict[Block, None]]:
        """The statements that plainly bind one name, and the others."""
        index, plain, others = self.module.names, defaultdict(list), dict[Block, None]()
        for block in self.blocks:
            if only := block.name or (self.module.is_outlined and index.only_target(block)):
                plain[only].append(block)
            else:
                others[block] = None
        return plain, others

    def _declared_below(self, name: str) -> list[Binding]:
        """Bindings made by nested functions through `global` or `nonlocal`."""
        found: list[Binding] = []
        for scope, declaration in self._declarations:
            if name in declaration.names:
                scope.uses(name)
                found += scope._bindings.get(name, [])
        return found

    @cached_property
    def _declarations(self) -> list[tuple[Scope, Declare]]:
        keyword = "global" if self.parent is None else "nonlocal"
        offsets = occurrences(self.module.code, keyword, self.start, self.end)
        places = {at: self.scope_at(at) for at in offsets if self.kind != "class"}
        return [
            (scope, node)
            for at, scope in places.items()
            if scope is not self and at >= scope.body_start
            for node in scope.nodes_of(scope.statements_at(at))
            if isinstance(node, Declare) and node.start == at
        ]

    def _adopt(self, statements: list[Stmt]) -> None:
        for statement in statements:
            nodes = self._nodes[statement] = []
            stack: list[Node] = [statement]
            while stack:
                node = stack.pop()
                node.scope = self
                nodes.append(node)
                if (kind := type(node)) is not Name and kind is not Const:
                    for child in reversed(node.children()):
                        child.parent = node
                        stack.append(child)
                    if kind in _BINDERS:
                        self._bind(node)

    def _bind(self, node: Node) -> None:
        if isinstance(node, Declare) and self.kind == "function":
            self._escaping += node.names
        for name, binding in bindings_in(node):
            self._bindings.setdefault(name, []).append(binding)


def scope_of(definition: Def) -> Scope:
    """The scope that a definition opens."""
    return definition.scope.inner(definition)


def function_of(param: Param) -> Scope:
    assert isinstance(param.parent, Def)
    return scope_of(param.parent)
