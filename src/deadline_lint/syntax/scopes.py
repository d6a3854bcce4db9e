"""Modules, classes and functions as scopes, whose statements are parsed when first needed."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Literal

from deadline_lint.source.outline import Block, outline
from deadline_lint.source.search import WORD, occurrences
from deadline_lint.syntax.bindings import BINDERS, Binding, bindings_in, parameter
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    Const,
    Declare,
    Def,
    Name,
    Node,
    Param,
    Stmt,
    is_op,
)

if TYPE_CHECKING:
    from deadline_lint.syntax.module import Module

_START = attrgetter("start")
_PLAIN_TARGETS = re.compile(r"\s*(\w+)\s*(?::[^=\n]*)?=(?!=)(?![^(\[{\n]*=)")
# Each starts with its word, not with a boundary, which makes the search ten times faster.
_DEFINITIONS = (
    re.compile(r"def\s(?<!\w....)", re.DOTALL),
    re.compile(r"class\s(?<!\w.{6})", re.DOTALL),
)
_BINDERS = frozenset({Declare, *BINDERS})
_COMPOUND = frozenset({"if", "try", "with", "for", "while", "match", "else"})


class Scope:
    """Either outlined, with `blocks` that are parsed one by one, or parsed in one piece."""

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
        self._bindings: dict[str, list[Binding]] = defaultdict(list)
        self._complete: dict[str, list[Binding]] = {}
        self._escaping: set[str] = set()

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

    @property
    def header_code(self) -> str:
        """The masked text of the decorators and the signature, without parsing them."""
        source = self._source
        end = source.header_end if isinstance(source, Def) else source.body
        return self.module.code[self.start : end]

    @property
    def owner(self) -> Scope | None:
        """The class, if this is a method."""
        return self.parent if self.parent and self.parent.kind == "class" else None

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
        source = self._source
        if self.parent is None:
            return self.module.top_blocks()
        if isinstance(source, Block) and self.kind == "class" and source.body < source.end:
            return outline(self.module.code, source.body, source.end)
        return []

    @cached_property
    def body(self) -> list[Stmt]:
        """The statements of a scope that is parsed in one piece, as every function is."""
        if self.parent is None or self.blocks:
            return []
        source = self._source
        statements = self.node.body
        if isinstance(source, Block) and source.body < source.end:
            statements = self.module.parse(source.body, source.end)
        for param in self.params:
            self._bindings[param.name].append(parameter(param))
        self._nodes = self._adopt(statements)
        return statements

    @property
    def is_parsed(self) -> bool:
        return "body" in vars(self)

    @property
    def nodes(self) -> list[Node]:
        """Every node of `body` in source order, without the bodies of nested definitions."""
        return self._nodes if self.body else []

    @cached_property
    def calls(self) -> list[Call]:
        return [node for node in self.nodes if isinstance(node, Call)]

    @cached_property
    def yields(self) -> list[Node]:
        return [node for node in self.nodes if is_op(node, "yield")]

    def uses(self, name: str) -> list[Node]:
        """The names and attributes in `body` that are spelled `name`."""
        return self._spellings.get(name, [])

    @cached_property
    def _spellings(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            if isinstance(node, Name):
                found[node.id].append(node)
            elif isinstance(node, Attr):
                found[node.attr].append(node)
        return found

    @cached_property
    def nested(self) -> list[Scope]:
        """The functions, lambdas and classes that are written directly in this scope."""
        found = [self.inner(node) for node in self.nodes if isinstance(node, Def)]
        for block in self.blocks:
            if block.kind != "other":
                found.append(self.inner(block))
            elif self._may_define(block):
                nodes = (node for each in self.load(block) for node in each.walk())
                found += [self.inner(node) for node in nodes if isinstance(node, Def)]
        return found

    def family(self) -> list[Scope]:
        """This scope and all that are nested in it."""
        return [self, *(scope for inner in self.nested for scope in inner.family())]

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
        index = bisect_right(self.blocks, offset, key=_START)
        return self.blocks[index - 1] if index else None

    def statement_start(self, offset: int) -> int | None:
        """Where the statement of a module or class starts."""
        block = self.block_at(offset)
        if block and not self.module.is_outlined:
            return next((each.start for each in self.load(block) if offset < each.end), None)
        return block.start if block else None

    def outlined_at(self, offset: int) -> Scope:
        """As `scope_at`, but a function stands for those nested in it, which spares a parse."""
        block = self.block_at(offset)
        if block and block.kind != "other":
            return self.inner(block).outlined_at(offset)
        return self.scope_at(offset)._outermost_function() if block else self

    def _outermost_function(self) -> Scope:
        """Or this scope, if it is in no function."""
        outer = self.parent._outermost_function() if self.parent else self
        return outer if outer.kind == "function" else self

    def scope_at(self, offset: int) -> Scope:
        """The innermost named scope at `offset`, which a function's header counts towards."""
        if block := self.block_at(offset):
            if block.kind != "other":
                return self.inner(block).scope_at(offset)
            if not self._may_define(block):
                return self
        elif self.blocks or not self._has_definitions:
            return self
        index = bisect_right(self._named_nested, offset, key=_START)
        if index and offset < self._named_nested[index - 1].end:
            return self._named_nested[index - 1].scope_at(offset)
        return self

    @cached_property
    def _named_nested(self) -> list[Scope]:
        return [scope for scope in self.nested if scope.name]

    @cached_property
    def _has_definitions(self) -> bool:
        source = self._source
        start = source.header_end if isinstance(source, Def) else source.body
        return self._may_define(Block(start, self.end))

    def _may_define(self, block: Block) -> bool:
        if block.defines is None:
            code = self.module.code
            block.defines = any(each.search(code, block.start, block.end) for each in _DEFINITIONS)
        return block.defines

    def statements_at(self, offset: int) -> list[Stmt]:
        """The piece that is parsed for `offset`: this scope's header, one block, or its body."""
        if self.parent and offset < self.node.header_end:
            return [self.node]
        block = self.block_at(offset)
        return self.load(block) if block else self.body

    def bindings(self, name: str) -> list[Binding]:
        """Every binding of `name` that belongs to this scope, in order."""
        if name not in self._complete:
            if self.blocks:
                for block in self._binders.get(name.strip(".[]").rpartition(".")[2] or name, ()):
                    self.load(block)
            elif not self.body:
                return []
            found = [] if name in self._escaping else self._bindings.get(name, [])
            found = found + self._declared_below.get(name, [])
            self._complete[name] = sorted(found, key=lambda binding: binding.at)
        return self._complete[name]

    @cached_property
    def _binders(self) -> dict[str, list[Block]]:
        """For each word, the blocks that could bind it."""
        code, found = self.module.code, defaultdict(list)
        for block in self.blocks:
            text = code[block.start : block.end] if block.kind == "other" else ""
            plain = _PLAIN_TARGETS.match(text) if self.module.is_outlined else None
            if block.kind != "other":
                names = {block.name}
            elif plain and plain[1] not in _COMPOUND and ";" not in text and ":=" not in text:
                names = {plain[1]}
            else:
                names = {*WORD.findall(text), *("*" if "import" in text and "*" in text else "")}
            for name in names:
                found[name].append(block)
        return found

    @cached_property
    def _declared_below(self) -> dict[str, list[Binding]]:
        """Bindings made by nested functions through `global` or `nonlocal`."""
        found: dict[str, list[Binding]] = defaultdict(list)
        keyword = "global" if self.parent is None else "nonlocal"
        if self.kind != "class":
            offsets = occurrences(self.module.code, keyword, self.start, self.end)
            for scope in dict.fromkeys(self.scope_at(offset) for offset in offsets):
                for node in scope.nodes if scope is not self else ():
                    if isinstance(node, Declare) and node.kind == keyword:
                        for name in node.names:
                            found[name] += scope._bindings.get(name, [])
        return found

    def _adopt(self, statements: list[Stmt]) -> list[Node]:
        nodes: list[Node] = []
        stack: list[Node] = [*reversed(statements)]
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
        return nodes

    def _bind(self, node: Node) -> None:
        if isinstance(node, Declare) and self.kind == "function":
            self._escaping.update(node.names)
        for name, binding in bindings_in(node):
            self._bindings[name].append(binding)


def scope_of(definition: Def) -> Scope:
    """The scope that a definition opens."""
    return definition.scope.inner(definition)


def function_of(param: Param) -> Scope:
    assert isinstance(param.parent, Def)
    return scope_of(param.parent)
