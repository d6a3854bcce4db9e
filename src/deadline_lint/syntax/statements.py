"""Reads LibCST statements into nodes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from deadline_lint.syntax.expressions import ExpressionReader
from deadline_lint.syntax.native_parser import cst
from deadline_lint.syntax.nodes import (
    Assign,
    Declare,
    Def,
    Expr,
    Handler,
    If,
    Import,
    Item,
    Jump,
    Loop,
    Op,
    Stmt,
    Suite,
    Try,
    With,
)

# What any kind of `case` pattern can hold, in the order of the source.
_PATTERN_FIELDS = ("cls", "key", "value", "pattern", "patterns", "elements", "kwds", "rest", "name")


class StatementReader(ExpressionReader):
    def __init__(self, text: str, start: int, *, bodies: bool) -> None:
        super().__init__(text, start)
        self._bodies = bodies

    def statements(self, nodes: Iterable[Any]) -> list[Stmt]:
        found: list[Stmt] = []
        for node in nodes:
            kind = type(node).__name__
            if kind == "SimpleStatementLine":
                found += self.statements(node.body)
            elif kind in ("Import", "LazyImport"):
                found += self._imports(node, "import", None)
            elif kind in ("ImportFrom", "LazyImportFrom"):
                module = _dotted(node.module) if node.module else ""
                found += self._imports(node, "from", "." * len(node.relative) + module)
            else:
                found.append(getattr(self, f"_read_{kind.lower()}")(node))
        return found

    def _imports(self, node: Any, keyword: str, module: str | None) -> list[Import]:
        """Each name spans the whole statement."""
        start = self.word("lazy" if type(node).__name__.startswith("Lazy") else keyword)
        for word in filter(None, [*(module or "").split("."), module and "import"]):
            self.word(word)
        names: list[tuple[str, str | None]] = []
        if isinstance(node.names, cst.ImportStar):
            self.take("*")
            names.append(("*", None))
        else:
            for alias in node.names:
                self.expr(alias.name)
                self._bound_name(alias.asname)
                names.append((_dotted(alias.name), alias.asname and alias.asname.name.value))
        if module is not None and node.rpar:
            self.take(")")
        if module is None:
            return [Import(start, self.at, name, "", alias) for name, alias in names]
        return [Import(start, self.at, module, name, alias) for name, alias in names]

    def _bound_name(self, node: cst.AsName | None) -> Expr | None:
        if node is None:
            return None
        self.take("as")
        return self.expr(node.name)

    def _block(self, node: Any) -> Suite:
        """The suite after a header. It starts at the colon's end."""
        self.take(":")
        start, statements = self.at, self.statements(node.body) if self._bodies else []
        return Suite(start, self.at, statements)

    def _clause(self, keyword: str, node: cst.Else | cst.Finally | None) -> Suite:
        if node is None:
            return self.suite()
        self.take(keyword)
        return self._block(node.body)

    def _opening(self, node: Any, keyword: str) -> int:
        start = self.take("async") if node.asynchronous else None
        found = self.take(keyword)
        return found if start is None else start

    def _read_expr(self, node: cst.Expr) -> Stmt:
        return self.expr(node.value)

    def _read_assign(self, node: cst.Assign) -> Stmt:
        targets, start = [self.expr(node.targets[0].target)], self.outer
        targets += [self.expr(each.target) for each in node.targets[1:]]
        value = self.expr(node.value)
        return Assign(start, self.at, targets, None, value)

    def _read_annassign(self, node: cst.AnnAssign) -> Stmt:
        target, start = self.expr(node.target), self.outer
        annotation, value = self.annotation(node.annotation), self.optional(node.value)
        return Assign(start, self.at, [target], annotation, value)

    def _read_augassign(self, node: cst.AugAssign) -> Stmt:
        target, start = self.expr(node.target), self.outer
        op, value = self.operator(node.operator), self.expr(node.value)
        return Assign(start, self.at, [target], None, value, op)

    def _read_typealias(self, node: cst.TypeAlias) -> Stmt:
        start, target = self.take("type"), self.expr(node.name)
        self._type_parameters(node.type_parameters)
        value = self.expr(node.value)
        return Assign(start, self.at, [target], None, value)

    def _type_parameters(self, node: cst.TypeParameters | None) -> None:
        if node is not None:
            for each in node.params:
                self.expr(each.param.name)
                self.optional(getattr(each.param, "bound", None))
                self.optional(each.default)
            self.take("]")

    def _read_return(self, node: cst.Return) -> Stmt:
        start, value = self.take("return"), self.optional(node.value)
        return Jump(start, self.at, "return", value)

    def _read_raise(self, node: cst.Raise) -> Stmt:
        start, value = self.take("raise"), self.optional(node.exc)
        cause = self.optional(node.cause.item if node.cause else None)
        return Jump(start, self.at, "raise", value, cause)

    def _read_break(self, _: cst.Break) -> Stmt:
        return Jump(self.take("break"), self.at, "break")

    def _read_continue(self, _: cst.Continue) -> Stmt:
        return Jump(self.take("continue"), self.at, "continue")

    def _read_pass(self, _: cst.Pass) -> Stmt:
        return Jump(self.take("pass"), self.at, "pass")

    def _read_assert(self, node: cst.Assert) -> Stmt:
        return self.prefixed("assert", "assert", node.test, node.msg)

    def _read_del(self, node: cst.Del) -> Stmt:
        return self.prefixed("del", "del", node.target)

    def _read_global(self, node: cst.Global | cst.Nonlocal) -> Stmt:
        is_global = isinstance(node, cst.Global)
        start = self.take("global" if is_global else "nonlocal")
        names = tuple(each.name.value for each in node.names)
        for name in names:
            self.take(name)
        return Declare(start, self.at, "global" if is_global else "nonlocal", names)

    def _read_nonlocal(self, node: cst.Nonlocal) -> Stmt:
        return self._read_global(node)

    def _read_if(self, node: cst.If, keyword: str = "if") -> Stmt:
        start, test, body = self.take(keyword), self.expr(node.test), self._block(node.body)
        if isinstance(node.orelse, cst.If):
            chained = self._read_if(node.orelse, "elif")
            return If(start, self.at, test, body, Suite(chained.start, self.at, [chained]))
        orelse = self._clause("else", node.orelse)
        return If(start, self.at, test, body, orelse)

    def _read_while(self, node: cst.While) -> Stmt:
        start, test, body = self.take("while"), self.expr(node.test), self._block(node.body)
        orelse = self._clause("else", node.orelse)
        return Loop(start, self.at, None, test, body, orelse)

    def _read_for(self, node: cst.For) -> Stmt:
        start, target = self._opening(node, "for"), self.expr(node.target)
        self.take("in")
        source, body = self.expr(node.iter), self._block(node.body)
        orelse = self._clause("else", node.orelse)
        return Loop(start, self.at, target, source, body, orelse, node.asynchronous is not None)

    def _read_try(self, node: cst.Try | cst.TryStar) -> Stmt:
        start, body, handlers = self.take("try"), self._block(node.body), []
        for each in node.handlers:
            keyword, caught = self.take("except"), self.optional(each.type)
            name, suite = self._bound_name(each.name), self._block(each.body)
            handlers.append(Handler(keyword, self.at, caught, name, suite))
        orelse, final = self._clause("else", node.orelse), self._clause("finally", node.finalbody)
        return Try(start, self.at, body, handlers, orelse, final)

    def _read_trystar(self, node: cst.TryStar) -> Stmt:
        return self._read_try(node)

    def _read_with(self, node: cst.With) -> Stmt:
        start, items = self._opening(node, "with"), []
        if isinstance(node.lpar, cst.LeftParen):
            self.take("(")
        for each in node.items:
            value, outer, target = self.expr(each.item), self.outer, self._bound_name(each.asname)
            items.append(Item(outer, self.at, value, target))
        body = self._block(node.body)
        return With(start, self.at, items, body, node.asynchronous is not None)

    def _read_match(self, node: cst.Match) -> Stmt:
        start, subject = self.take("match"), [self.expr(node.subject)]
        cases = []
        for case in node.cases:
            keyword = self.take("case")
            parts = [*subject, *self._pattern(case.pattern)]
            parts += [self.expr(case.guard)] if case.guard else []
            test = Op(start if subject else keyword, self.at, "case", parts)
            cases.append((test, self._block(case.body)))
            subject = []
        last: Any = node.cases[-1]
        catches_all = isinstance(last.pattern, cst.MatchAs) and not last.pattern.pattern
        rest = cases.pop()[1] if catches_all and not last.guard and cases[1:] else self.suite()
        for test, body in reversed(cases):
            rest = Suite(test.start, self.at, [If(test.start, self.at, test, body, rest)])
        return rest.statements[0]

    def _pattern(self, node: Any) -> list[Expr]:
        if isinstance(node, tuple):
            return [part for each in node for part in self._pattern(each)]
        if not type(node).__name__.startswith("Match"):
            return [self.expr(node)]
        for _ in node.lpar or ():
            self.take("(")
        parts = self._pattern(tuple(filter(None, map(vars(node).get, _PATTERN_FIELDS))))
        if isinstance(node, cst.MatchMapping):
            self.take("}")
        return parts

    def _read_functiondef(self, node: cst.FunctionDef) -> Stmt:
        decorators = [self.expr(each.decorator) for each in node.decorators]
        start, name = self._opening(node, "def"), node.name.value
        self.take(name)
        self._type_parameters(node.type_parameters)
        self.take("(")
        params, returns = self.params(node.params), self.annotation(node.returns)
        body, is_async = self._block(node.body), node.asynchronous is not None
        return Def(
            start,
            self.at,
            "def",
            name,
            is_async,
            decorators,
            params,
            [],
            returns,
            body.start,
            body.statements,
        )

    def _read_classdef(self, node: cst.ClassDef) -> Stmt:
        decorators = [self.expr(each.decorator) for each in node.decorators]
        start, name = self.take("class"), node.name.value
        self.take(name)
        self._type_parameters(node.type_parameters)
        if isinstance(node.lpar, cst.LeftParen):
            self.take("(")
        bases = [self.arg(each) for each in (*node.bases, *node.keywords)]
        body = self._block(node.body)
        return Def(
            start,
            self.at,
            "class",
            name,
            False,
            decorators,
            [],
            bases,
            None,
            body.start,
            body.statements,
        )


def _dotted(name: Any) -> str:
    if isinstance(name, cst.Name):
        return name.value
    return f"{_dotted(name.value)}.{name.attr.value}"
