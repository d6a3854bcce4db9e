"""What is kept of parsed code: small records with offsets, and no layout.

They are plain data, so they can be cached, and passed from one process to another. Offsets
count characters of the decoded file. Parentheses belong to a tuple or a generator, and to
whatever encloses any other expression.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import astuple

if TYPE_CHECKING:
    from deadline_lint.syntax.scopes import Scope

    Owner = Scope
    Parent: TypeAlias = "Node | None"
else:
    Owner = Parent = Any


class Linked(Struct, array_like=True, eq=False, tag=True, tag_field="_", kw_only=True):
    """Set when a scope takes the node in, and never stored. They are the last two fields."""

    parent: Parent = None
    scope: Owner = None  # type: ignore[assignment]


class Node(Linked):
    start: int
    end: int

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.start}:{self.end}>"

    @property
    def text(self) -> str:
        return self.scope.module.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.scope.module.lines.line(self.start)

    def contains(self, other: Node) -> bool:
        within = self.start <= other.start and other.end <= self.end
        return within and self.scope.module is other.scope.module

    def children(self) -> list[Node]:
        """The parts that run in this node's scope, so not the body of a definition."""
        found: list[Node] = []
        for field in astuple(self)[2:-2]:
            if type(field) is list:
                found += field
            elif isinstance(field, Node):
                found.append(field)
        return found

    def walk(self) -> Iterator[Node]:
        """This node and all below it in the same scope, in source order."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            if type(node) is not Name:
                stack += node.children()[::-1]

    def ancestors(self) -> Iterator[Node]:
        """The enclosing nodes of the same scope, innermost first."""
        node = self.parent
        while node is not None:
            yield node
            node = node.parent


class Name(Node):
    id: str

    def children(self) -> list[Node]:
        return []


class Const(Node):
    """A number, a flag, `None`, or the start of a string with its escapes as written."""

    value: bool | float | str | None

    def children(self) -> list[Node]:
        return []


class Attr(Node):
    value: Expr
    attr: str

    def children(self) -> list[Node]:
        return [self.value]


class Arg(Node):
    value: Expr
    keyword: str | None = None
    star: str = ""

    def children(self) -> list[Node]:
        return [self.value]


class Call(Node):
    func: Expr
    args: list[Arg]
    # In `deadlines.writing(func)(args)`, the call to `writing`, less its first argument.
    mark: Call | None = None

    def children(self) -> list[Node]:
        return [self.func, self.mark, *self.args] if self.mark else [self.func, *self.args]

    @property
    def name(self) -> str:
        """The last word of what is called, as it is spelled."""
        return last_word(self.func)

    @property
    def positional(self) -> list[Expr]:
        return [arg.value for arg in self.args if not arg.keyword and not arg.star]

    def keyword(self, name: str) -> Expr | None:
        return next((arg.value for arg in self.args if arg.keyword == name), None)


class Op(Node):
    """Any other expression, or a statement that only evaluates its operands.

    `op` is a Python operator or keyword (`+`, `and`, `not in`, `await`, `yield`, `assert`),
    `neg`, `[]` (value, then indices), `if` (result, test, alternative), `star`, `format` (an
    f-string), `tuple`, `list`, `set`, `dict`, `pair` (key, value) or `spread` (`**` in a dict).
    A run of one associative operator is one node.
    """

    op: str
    operands: list[Expr]

    def children(self) -> list[Node]:
        return [*self.operands]


class Comp(Node):
    """A comprehension. Its loops have empty bodies, and their conditions are in `tests`."""

    kind: Literal["list", "set", "dict", "generator"]
    element: Expr
    loops: list[Loop]
    tests: list[Expr]


class Assign(Node):
    """`op` is `=`, `:=` or an augmented operator such as `+=`."""

    targets: list[Expr]
    annotation: Expr | None
    value: Expr | None
    op: str = "="


class Param(Node):
    name: str
    kind: Literal["positional", "keyword", "*", "**"]
    annotation: Expr | None
    default: Expr | None


class Def(Node):
    """A function, lambda or class, from its keyword. `body` is empty until it is needed."""

    kind: Literal["def", "lambda", "class"]
    name: str
    is_async: bool
    decorators: list[Expr]
    params: list[Param]
    bases: list[Arg]
    returns: Expr | None
    header_end: int
    body: list[Stmt]

    def children(self) -> list[Node]:
        returns = [self.returns] if self.returns else []
        return [*self.decorators, *self.params, *self.bases, *returns]


class Import(Node):
    """One imported name. `name` is empty for `import a.b`, and `module` keeps leading dots."""

    module: str
    name: str
    alias: str | None

    @property
    def bound(self) -> str:
        return self.alias or self.name or self.module.partition(".")[0]


class Jump(Node):
    kind: Literal["return", "raise", "break", "continue", "pass"]
    value: Expr | None = None
    cause: Expr | None = None


class Declare(Node):
    kind: Literal["global", "nonlocal"]
    names: tuple[str, ...]


class Suite(Node):
    """The statements of one branch. An empty suite stands for a missing clause."""

    statements: list[Stmt]

    def children(self) -> list[Node]:
        return [*self.statements]


class If(Node):
    """Also each `case` of a `match`, whose test is an `Op` named `case`."""

    test: Expr
    body: Suite
    orelse: Suite

    def children(self) -> list[Node]:
        return [self.test, self.body, self.orelse]


class Loop(Node):
    """`source` is what a `for` iterates over, or the test of a `while`, which has no target."""

    target: Expr | None
    source: Expr
    body: Suite
    orelse: Suite
    is_async: bool = False


class Handler(Node):
    type: Expr | None
    name: Expr | None
    body: Suite


class Try(Node):
    body: Suite
    handlers: list[Handler]
    orelse: Suite
    finalbody: Suite


class Item(Node):
    value: Expr
    target: Expr | None


class With(Node):
    items: list[Item]
    body: Suite
    is_async: bool


Expr = Name | Const | Attr | Call | Op | Comp | Assign | Def
Stmt = Expr | Import | Jump | Declare | If | Loop | Try | With


def last_word(node: Node | None) -> str:
    if isinstance(node, Attr):
        return node.attr
    return node.id if isinstance(node, Name) else ""


def dotted(node: Node | None) -> str:
    """`a.b.c` as it is spelled, or nothing if the expression is not a chain of names."""
    if isinstance(node, Attr):
        base = dotted(node.value)
        return base and f"{base}.{node.attr}"
    return node.id if isinstance(node, Name) else ""


def operands(node: Node | None, *ops: str) -> list[Expr]:
    """The operands of `node` if it is one of these operations."""
    return node.operands if isinstance(node, Op) and node.op in ops else []


def is_op(node: Node | None, *ops: str) -> bool:
    return isinstance(node, Op) and node.op in ops


def is_none(node: Node | None) -> bool:
    return isinstance(node, Const) and node.value is None


def words(node: Node) -> set[str]:
    """The names and attributes that `node` mentions."""
    return {word for each in node.walk() if (word := last_word(each))}


def jumps(nodes: Iterable[Node], *kinds: str) -> list[Jump]:
    return [node for node in nodes if isinstance(node, Jump) and node.kind in kinds]


def calls_in(node: Node) -> list[Call]:
    return [each for each in node.walk() if isinstance(each, Call)]


def receiver_of(call: Call) -> Expr | None:
    """`a.b` in `a.b.c()`."""
    return call.func.value if isinstance(call.func, Attr) else None


def is_super(node: Node) -> bool:
    return isinstance(node, Call) and node.name == "super"


def is_on_self(node: Node) -> bool:
    """Whether `node` is `self.name`."""
    return isinstance(node, Attr) and isinstance(node.value, Name) and node.value.id == "self"


def is_negated(test: Node) -> bool:
    return any(is_op(each, "not", "!=", "not in") for each in test.walk())
