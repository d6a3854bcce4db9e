"""Reads LibCST expressions into nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from sys import intern
from typing import Any, Literal

from deadline_lint.syntax.cursor import Cursor
from deadline_lint.syntax.native_parser import cst
from deadline_lint.syntax.nodes import (
    Arg,
    Assign,
    Attr,
    Call,
    Comp,
    Const,
    Def,
    Expr,
    Jump,
    Loop,
    Name,
    Op,
    Param,
    Suite,
)

# The runtime's marks return their callee, so a marked call is kept as the call that it is.
_MARKS = ("reading", "writing", "sending", "watched")
_KEPT_CHARACTERS = 200
_CONSTANTS = {"None": None, "True": True, "False": False}
_ASSOCIATIVE = frozenset({"+", "|", "and", "or"})
_ARITHMETIC = {
    "Add": "+",
    "Subtract": "-",
    "Multiply": "*",
    "Divide": "/",
    "FloorDivide": "//",
    "Modulo": "%",
    "Power": "**",
    "LeftShift": "<<",
    "RightShift": ">>",
    "BitOr": "|",
    "BitAnd": "&",
    "BitXor": "^",
    "MatrixMultiply": "@",
}
_OPERATORS = {
    **_ARITHMETIC,
    **{f"{name}Assign": f"{token}=" for name, token in _ARITHMETIC.items()},
    "Plus": "+",
    "Minus": "-",
    "BitInvert": "~",
    "Not": "not",
    "And": "and",
    "Or": "or",
    "LessThan": "<",
    "GreaterThan": ">",
    "LessThanEqual": "<=",
    "GreaterThanEqual": ">=",
    "Equal": "==",
    "NotEqual": "!=",
    "In": "in",
    "NotIn": "not in",
    "Is": "is",
    "IsNot": "is not",
}
_COMPREHENSIONS: dict[type, tuple[Literal["list", "set", "dict", "generator"], str]] = {
    cst.ListComp: ("list", "[]"),
    cst.SetComp: ("set", "{}"),
    cst.DictComp: ("dict", "{}"),
    cst.StarredDictComp: ("dict", "{}"),
    cst.GeneratorExp: ("generator", ""),
}


class ExpressionReader(Cursor):
    """Every method consumes its tokens in source order; that is how offsets are known."""

    # Where the expression that was read last starts, with its parentheses.
    outer = 0

    def expr(self, node: Any) -> Expr:
        if not node.lpar:
            result = _READERS[type(node)](self, node)
            self.outer = result.start
            return result
        opened = [self.take("(") for _ in node.lpar]
        result = _READERS[type(node)](self, node)
        for _ in opened:
            self.take(")")
        self.outer = opened[0]
        if isinstance(node, cst.Tuple | cst.GeneratorExp):
            result.start, result.end = self.outer, self.at
        return result

    def optional(self, node: cst.BaseExpression | None) -> Expr | None:
        return None if node is None else self.expr(node)

    def annotation(self, node: cst.Annotation | None) -> Expr | None:
        return None if node is None else self.expr(node.annotation)

    def suite(self) -> Suite:
        return Suite(self.at, self.at, [])

    def _name(self, node: cst.Name) -> Expr:
        start = self.word(name := intern(node.value))
        if name in _CONSTANTS:
            return Const(start, self.at, _CONSTANTS[name])
        return Name(start, self.at, name)

    def _attribute(self, node: cst.Attribute) -> Expr:
        value = self.expr(node.value)
        self.take(name := intern(node.attr.value))
        return Attr(self.outer, self.at, value, name)

    def _call(self, node: cst.Call) -> Expr:
        func, start = self.expr(node.func), self.outer
        self.take("(")
        args = [self.arg(arg) for arg in node.args]
        self.take(")")
        if isinstance(func, Call) and func.name in _MARKS and func.positional:
            return Call(start, self.at, func.args.pop(0).value, args, func)
        return Call(start, self.at, func, args)

    def arg(self, node: cst.Arg) -> Arg:
        keyword = node.keyword.value if node.keyword else None
        start = self.take(lead) if (lead := keyword or node.star) else None
        value = self.expr(node.value)
        return Arg(self.outer if start is None else start, self.at, value, keyword, node.star)

    def _number(self, node: cst.Integer | cst.Float | cst.Imaginary) -> Expr:
        start = self.take(node.value)
        if isinstance(node, cst.Imaginary) or len(node.value) > _KEPT_CHARACTERS:
            return Op(start, self.at, "number", [])
        value = int(node.value, 0) if isinstance(node, cst.Integer) else node.value
        return Const(start, self.at, float(value))

    def _string(self, node: cst.SimpleString) -> Expr:
        quoted = node.value.lstrip("bBrRuU")
        quotes = 3 if quoted.startswith(('"""', "'''")) else 1
        return Const(self.take(node.value), self.at, quoted[quotes:-quotes][:_KEPT_CHARACTERS])

    def _concatenated(self, node: cst.ConcatenatedString) -> Expr:
        parts = [self.expr(node.left), self.expr(node.right)]
        pieces = [each for part in parts for each in getattr(part, "operands", [part])]
        if all(isinstance(part, Const) for part in parts):
            joined = "".join(str(piece.value) for piece in pieces)
            return Const(parts[0].start, self.at, joined[:_KEPT_CHARACTERS])
        return Op(parts[0].start, self.at, "format", pieces)

    def _formatted(self, node: cst.FormattedString | cst.TemplatedString) -> Expr:
        start = self.take(node.end) - len(node.start) + len(node.end)  # the prefix may be reworded
        parts = self._fields(node.parts)
        self.take(node.end)
        return Op(start, self.at, "format", parts)

    def _fields(self, parts: Sequence[Any]) -> list[Expr]:
        found: list[Expr] = []
        for part in parts:
            if isinstance(part, cst.FormattedStringText | cst.TemplatedStringText):
                found.append(Const(self.take(part.value), self.at, part.value[:_KEPT_CHARACTERS]))
                continue
            self.take("{")
            found.append(self.expr(part.expression))
            if part.format_spec is not None:
                self.take(":")
                found += self._fields(part.format_spec)
            self.take("}")
        return found

    def _binary(self, node: cst.BinaryOperation | cst.BooleanOperation) -> Expr:
        left, start = self.expr(node.left), self.outer
        op = self.operator(node.operator)
        right = self.expr(node.right)
        if op in _ASSOCIATIVE and isinstance(left, Op) and left.op == op and left.start == start:
            left.operands.append(right)
            left.end = self.at
            return left
        return Op(start, self.at, op, [left, right])

    def _comparison(self, node: cst.Comparison) -> Expr:
        parts, start, ops = [self.expr(node.left)], self.outer, []
        for comparison in node.comparisons:
            ops.append(self.operator(comparison.operator))
            parts.append(self.expr(comparison.comparator))
        return Op(start, self.at, ops[0], parts)

    def operator(self, node: Any) -> str:
        spelled = _OPERATORS[type(node).__name__]
        for token in spelled.split():
            self.take(token)
        return spelled

    def prefixed(self, token: str, op: str, *parts: cst.BaseExpression | None) -> Op:
        start = self.take(token)
        read = [self.expr(part) for part in parts if part is not None]
        return Op(start, self.at, op, read)

    def _unary(self, node: cst.UnaryOperation) -> Expr:
        token = _OPERATORS[type(node.operator).__name__]
        return self.prefixed(token, "neg" if token == "-" else token, node.expression)

    def _yield(self, node: cst.Yield) -> Expr:
        value = node.value.item if isinstance(node.value, cst.From) else node.value
        return self.prefixed("yield", "yield", value)

    def _conditional(self, node: cst.IfExp) -> Expr:
        result, start = self.expr(node.body), self.outer
        self.take("if")
        test = self.expr(node.test)
        self.take("else")
        parts = [result, test, self.expr(node.orelse)]
        return Op(start, self.at, "if", parts)

    def _named(self, node: cst.NamedExpr) -> Expr:
        target, value = self.expr(node.target), self.expr(node.value)
        return Assign(target.start, self.at, [target], None, value, ":=")

    def _subscript(self, node: cst.Subscript) -> Expr:
        parts, start = [self.expr(node.value)], self.outer
        self.take("[")
        for element in node.slice:
            index: Any = element.slice
            if isinstance(index, cst.Index):
                parts.append(self.expr(index.value))
            else:
                at = self.at
                ends = [self.expr(end) for end in (index.lower, index.upper, index.step) if end]
                parts.append(Op(at, self.at, "slice", ends))
        self.take("]")
        return Op(start, self.at, "[]", parts)

    def _element(self, node: Any) -> Expr:
        if isinstance(node, cst.Element):
            return self.expr(node.value)
        if isinstance(node, cst.StarredElement):
            return self.expr(node)
        if isinstance(node, cst.StarredDictElement | cst.StarredDictComp):
            return self.prefixed("**", "spread", node.value)
        key, start = self.expr(node.key), self.outer
        pair = [key, self.expr(node.value)]
        return Op(start, self.at, "pair", pair)

    def _display(self, node: cst.List | cst.Set | cst.Dict) -> Expr:
        opening, closing = "[]" if isinstance(node, cst.List) else "{}"
        start = self.take(opening)
        elements = [self._element(element) for element in node.elements]
        self.take(closing)
        return Op(start, self.at, type(node).__name__.lower(), elements)

    def _tuple(self, node: cst.Tuple) -> Expr:
        elements = [self._element(element) for element in node.elements[:1]]
        start = self.outer
        elements += [self._element(element) for element in node.elements[1:]]
        return Op(start, self.at, "tuple", elements)

    def _comprehension(self, node: Any) -> Expr:
        kind, brackets = _COMPREHENSIONS[type(node)]
        opened = self.take(brackets[0]) if brackets else None
        element = self._element(node) if kind == "dict" else self.expr(node.elt)
        start = self.outer if opened is None else opened
        loops, tests, clause = [], [], node.for_in
        while clause is not None:
            keyword, target = self.word("for"), self.expr(clause.target)
            self.take("in")
            source, is_async = self.expr(clause.iter), clause.asynchronous is not None
            loops.append(
                Loop(keyword, self.at, target, source, self.suite(), self.suite(), is_async)
            )
            for condition in clause.ifs:
                self.take("if")
                tests.append(self.expr(condition.test))
            clause = clause.inner_for_in
        if brackets:
            self.take(brackets[1])
        return Comp(start, self.at, kind, element, loops, tests)

    def _lambda(self, node: cst.Lambda) -> Expr:
        start, params = self.take("lambda"), self.params(node.params)
        self.take(":")
        header_end, value = self.at, self.expr(node.body)
        result = Jump(value.start, value.end, "return", value)
        return Def(start, self.at, "lambda", "", False, [], params, [], None, header_end, [result])

    def params(self, node: cst.Parameters) -> list[Param]:
        found = [self._param(each, "positional") for each in (*node.posonly_params, *node.params)]
        if isinstance(node.star_arg, cst.Param):
            found.append(self._param(node.star_arg, "*"))
        found += [self._param(each, "keyword") for each in node.kwonly_params]
        if node.star_kwarg is not None:
            found.append(self._param(node.star_kwarg, "**"))
        return found

    def _param(self, node: cst.Param, kind: Literal["positional", "keyword", "*", "**"]) -> Param:
        start = self.take(node.name.value)
        annotation, default = self.annotation(node.annotation), self.optional(node.default)
        return Param(start, self.at, node.name.value, kind, annotation, default)


_READERS: dict[type, Callable[[ExpressionReader, Any], Expr]] = {
    cst.Name: ExpressionReader._name,
    cst.Attribute: ExpressionReader._attribute,
    cst.Call: ExpressionReader._call,
    cst.SimpleString: ExpressionReader._string,
    cst.ConcatenatedString: ExpressionReader._concatenated,
    cst.Comparison: ExpressionReader._comparison,
    cst.UnaryOperation: ExpressionReader._unary,
    cst.Yield: ExpressionReader._yield,
    cst.IfExp: ExpressionReader._conditional,
    cst.NamedExpr: ExpressionReader._named,
    cst.Subscript: ExpressionReader._subscript,
    cst.Tuple: ExpressionReader._tuple,
    cst.Lambda: ExpressionReader._lambda,
    cst.Await: lambda reader, node: reader.prefixed("await", "await", node.expression),
    cst.StarredElement: lambda reader, node: reader.prefixed("*", "star", node.value),
    cst.Ellipsis: lambda reader, _: reader.prefixed("...", "..."),
    **dict.fromkeys((cst.Integer, cst.Float, cst.Imaginary), ExpressionReader._number),
    **dict.fromkeys((cst.FormattedString, cst.TemplatedString), ExpressionReader._formatted),
    **dict.fromkeys((cst.BinaryOperation, cst.BooleanOperation), ExpressionReader._binary),
    **dict.fromkeys((cst.List, cst.Set, cst.Dict), ExpressionReader._display),
    **dict.fromkeys(_COMPREHENSIONS, ExpressionReader._comprehension),
}
