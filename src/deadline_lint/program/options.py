"""Keyword arguments that come from a dict: kept on an object, or made or filled in by a helper."""

import re
from collections.abc import Iterator

from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import definitions
from deadline_lint.settings.pack_schema import Argument
from deadline_lint.syntax.arguments import Passed, argument_for, as_bound, entries, passed, written
from deadline_lint.syntax.flow import guards, passed_to, reaching, results
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    Const,
    Def,
    Expr,
    Name,
    Suite,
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
    found.values += _filled_in(project, call, argument.keyword)
    for node in unread:
        if _read_result(project, node, argument.keyword, found):
            continue
        sources = _made_by(project, node, argument.keyword)
        inner = [entries(each, argument.keyword) for each in sources]
        if not inner or any(each.opaque or each.forwarded for each in inner):
            found.opaque.append(node)
        else:
            found.values += (value for each in inner for value in each.values)
    return found


def _filled_in(project: Project, call: Call, key: str) -> Iterator[Expr]:
    """What a helper stores in the dict before it is unpacked: `self.prepare(options)`."""
    spread = (arg.value for arg in call.args if arg.star == "**")
    uses = (use for each in spread if isinstance(each, Name) for use in call.scope.uses(each.id))
    for use in (each for each in uses if each.end < call.start):
        taker = passed_to(use)
        if taker and isinstance(taker.parent, Suite | None):
            for helper in (e for e in functions(project, taker.func) if e.scope.holds(key)):
                for param in helper.scope.params:
                    if written(taker, argument_for(param, helper.bound)) is use:
                        last = [e for e in helper.scope.uses(param.name) if isinstance(e, Name)]
                        yield from entries(last[-1], key).values if last else ()


def _read_result(project: Project, node: Expr, key: str, found: Passed) -> bool:
    """Reads a dict that a helper is given and gives back. Says whether it is one."""
    bindings = reaching(node) if isinstance(node, Name) else []
    made, places = (bindings[0].value, bindings[0].unpacked) if len(bindings) == 1 else (node, ())
    call = next(iter(operands(made, "await", "yield")), made)
    helpers = functions(project, call.func) if isinstance(call, Call) else []
    returned = results(helpers[0].scope) if len(helpers) == 1 else []
    if len(returned) != 1 or not isinstance(call, Call):
        return False
    result = returned[0]
    for place in places:
        if len(parts := operands(result, "tuple")) <= place:
            return False
        result = parts[place]
    inner = entries(result, key)
    if inner.opaque or inner.onward is None:
        return False
    outer = passed(call, as_bound(inner.onward, helpers[0].bound))
    found.values += (*outer.values, *inner.values)
    found.opaque += outer.opaque
    for param in outer.forwarded:
        found.forward(node, param, outer.onward or Argument(keyword=key))
    return True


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
