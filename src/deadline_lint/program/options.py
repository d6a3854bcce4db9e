"""Keyword arguments that come from a dict: kept on an object, made by a function, or filled in."""

import re

from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import definitions
from deadline_lint.settings.pack_schema import Argument
from deadline_lint.syntax.arguments import Passed, entries, passed
from deadline_lint.syntax.flow import guards, passed_to, results
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    Const,
    Def,
    Expr,
    Name,
    is_op,
    last_word,
    operands,
)
from deadline_lint.syntax.scopes import scope_of

# An item under another literal key leaves this one as it is, and so does a literal without it.
_CHANGED = (
    r"""{0}\s*(?:\[(?!\s*["'](?!{1}["'])\w+["']\s*\])|\.\s*setdefault\b"""
    r"""|\.\s*update\b(?!\(\s*\{{(?:(?!{1}|\*\*)[^{{}}])*\}}[\s,]*\)))"""
)


def given_to(project: Project, call: Call, argument: Argument | None) -> Passed:
    """As `passed`, and also through `**self.options` and `**self.options()`."""
    found = passed(call, argument)
    if argument is None or argument.keyword is None or argument.inside or found.values:
        return found
    unread, found.opaque = found.opaque, []
    for node in unread:
        sources = _made_by(project, node, argument.keyword)
        inner = [entries(each, argument.keyword) for each in sources]
        if not inner or any(each.opaque or each.forwarded for each in inner):
            found.opaque.append(node)
        else:
            found.values += (value for each in inner for value in each.values)
    return found


def is_only_a_default(given: Passed, argument: Argument | None) -> bool:
    """Whether the function fills its callers' `**kwargs` in only where they leave the key out."""
    key = argument.keyword if argument else None
    return bool(given.forwarded and not given.opaque) and all(
        _yields_to_callers(value, key) for value in given.values
    )


def _yields_to_callers(value: Expr, key: str | None) -> bool:
    if (taker := passed_to(value)) and taker.name == "setdefault":
        return True
    if is_op(value.parent, "pair") and value.parent:
        items = operands(value.parent.parent, "dict")
        return any(is_op(each, "spread") and each.start > value.start for each in items)
    tests = (part for test, _ in guards(value) for part in test.walk())
    return any(isinstance(each, Const) and each.value == key for each in tests)


def _made_by(project: Project, node: Expr, key: str) -> list[Expr]:
    """Every expression that the dict can come from; none unless all are known."""
    if isinstance(node, Call):
        return [each for callee in functions(project, node.func) for each in results(callee.scope)]
    found: list[Expr] = []
    spelled = (r"\." if isinstance(node, Attr) else r"\b") + last_word(node)
    for binding in definitions(project, node):
        modules = (node.scope.module, binding.node.scope.module)
        is_imported = isinstance(node, Name) and modules[0] is not modules[1]
        # A subclass, or the settings, may replace a class's or a module's own attribute.
        is_final = is_imported or (isinstance(node, Attr) and binding.node.scope.kind == "function")
        if any(re.search(_CHANGED.format(spelled, key), each.text) for each in modules):
            return []
        if isinstance(binding.node, Def):
            found += results(scope_of(binding.node))
        elif binding.value and binding.kind == "assign" and is_final:
            found.append(binding.value)
        else:
            return []
    return found
