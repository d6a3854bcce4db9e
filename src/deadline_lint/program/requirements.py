"""Reads the guards around a place as facts about its function's variables."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from deadline_lint.program.facts import (
    NEVER,
    Clause,
    Fact,
    Test,
    classes,
    constant_of,
    either,
    holds,
    plain_class,
)
from deadline_lint.program.project import Project
from deadline_lint.program.receivers import may_be_of
from deadline_lint.program.resolver import definitions, evaluate, libraries
from deadline_lint.program.values import Function, Written
from deadline_lint.settings.pack_schema import Argument
from deadline_lint.source.search import occurrences
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import entries, own_parameter
from deadline_lint.syntax.bindings import Binding
from deadline_lint.syntax.flow import dominates, guards, reaching
from deadline_lint.syntax.nodes import (
    Arg,
    Attr,
    Call,
    Comp,
    Const,
    Expr,
    Handler,
    Name,
    Node,
    Op,
    Param,
    Try,
    calls_in,
    is_op,
    last_word,
    operands,
    receiver_of,
)
from deadline_lint.syntax.stores import ADDERS

_NONE = Const(0, 0, None)
_HEAD = re.compile(r"""^[a-zA-Z]*["']+([^"'{\\]*)""")


@remembered([])
def guarded(project: Project, site: Node) -> list[Clause]:
    tests = [
        clause
        for test, outcome in _conditions(site)
        for clause in require(project, test, (), Test("true", outcome))
    ]
    # `except NotImplementedError` runs only for a class that lacks the method that was tried.
    for clause in (each for each in site.ancestors() if isinstance(each, Handler)):
        if last_word(clause.type) == "NotImplementedError" and isinstance(clause.parent, Try):
            for call in calls_in(clause.parent.body)[:1]:
                lacks = Test("implements", False, frozenset([call.name]))
                tests += of_variable(holder, (), lacks) if (holder := receiver_of(call)) else []
    return [e for e in tests if not any(_may_change(fact, site) for fact in e)]


def _conditions(site: Node) -> Iterator[tuple[Node, bool]]:
    """As `guards`, with those inside an expression."""
    yield from guards(site)
    for outer in site.ancestors():
        if (parts := operands(outer, "if")) and not parts[1].contains(site):
            yield parts[1], parts[0].contains(site)
        elif isinstance(outer, Op) and outer.op in ("and", "or"):
            yield from ((e, outer.op == "and") for e in outer.operands if e.end <= site.start)
        elif isinstance(outer, Comp) and outer.element.contains(site):
            yield from ((each, True) for each in outer.tests)


def _may_change(fact: Fact, site: Node) -> bool:
    """Before `site`, a collection may be added to, and a field set by a store or a method."""
    kind, root, scope = fact.test.kind, next(iter(fact.root), None), site.scope
    changes = [rf"\.(?:{'|'.join(sorted(ADDERS))})\("] * (kind == "holding")
    if fact.attributes and kind != "implements":
        changes.append(rf"[\w.]*\.{fact.attributes[-1]}\b[^=(\n]*[^=!<>]=[^=]")
        changes += [r"\.\w+\("] * (kind != "instance")  # a method seldom changes a field's class
    name = root.name if isinstance(root, Param) else last_word(root)
    code, end = scope.module.code, site.start
    starts = occurrences(code, name, scope.body_start, end) if name and changes else []
    return any(re.compile(e).match(code, at + len(name), end) for at in starts for e in changes)


@remembered([])
def require(project: Project, node: Node, below: tuple[str, ...], test: Test) -> list[Clause]:
    """What must hold for the test of `node`, or of an attribute below it, to come out so."""
    if not below and (is_so := _decided(project, node, test)) is not None:
        return [] if is_so else NEVER
    if not below and test.kind == "true" and (found := _of_test(project, node, test)) is not None:
        return found
    if isinstance(node, Call) and node.name == "cast" and node.positional[1:]:
        return require(project, node.positional[1], below, test)
    if not below and (option := _of_option(node, test)):
        return [frozenset([option])]
    if not below and (whole := _of_piece(project, node, test)):
        return whole
    if choices := _choices(node):
        return either(
            [
                require(project, chooser, (), Test("true", outcome))
                + require(project, value, below, test)
                for value, chooser, outcome in choices
            ]
        )
    bindings = reaching(node) if isinstance(node, Name) and node.scope.kind == "function" else []
    ways = [_of_binding(project, each, node, below, test) for each in bindings]
    return of_variable(node, below, test) + (either(ways) if ways else [])


def _decided(project: Project, node: Node, test: Test) -> bool | None:
    if (value := constant_of(project, node, test)) is not None:
        return holds(test, value[0])
    if test.kind == "starts" and not all(holds(test, e) or test.outcome for e in _heads(node)):
        return False
    if test.kind == "starts" and (texts := _named_texts(project, node, test)):
        return None if any(holds(test, each) for each in texts) else False
    if test.kind == "async" and _is_coroutine_function(project, node):
        return test.outcome
    if test.kind == "instance" and test.outcome:
        return None if any(may_be_of(project, node, each) for each in classes(test)) else False
    if test.kind == "exactly" and isinstance(node, Call):
        made = {each.name for each in libraries(project, node.func)}
        is_class = made and all(each.rpartition(".")[2][:1].isupper() for each in made)
        return False if is_class and made.isdisjoint(test.options) else None
    if not is_op(node, "list", "tuple", "set", "dict", "format"):
        return None
    if test.kind == "among" and test.options == {None}:
        return not test.outcome
    # A collection that is kept in a variable may be added to.
    items = [constant_of(project, each, test) for each in operands(node, "list", "tuple", "set")]
    if test.kind == "holding" and items and None not in items and isinstance(node.parent, Arg):
        return any(each and each[0] in test.options for each in items) is test.outcome
    return None


def _is_coroutine_function(project: Project, node: Node) -> bool:
    values = evaluate(project, node)
    found = [e.scope for e in values if isinstance(e, Function) and not e.scope.decorator_words]
    return 0 < len(found) == len(values) and all(e.node.is_async and not e.yields for e in found)


def _heads(node: Node) -> list[str]:
    """The text that an f-string or a sum of strings begins with."""
    first = next(iter(operands(node, "+")), node)
    is_text = isinstance(first, Const) or is_op(first, "format")
    return _HEAD.findall(first.text) if is_text else []


def _texts(project: Project, node: Node, test: Test) -> list[object]:
    """A literal, or a global that holds one or a tuple of them."""
    is_global = isinstance(node, Name) and not node.scope.bindings(node.id)
    named = [each.value for each in definitions(project, node)] if is_global else [node]
    items = operands(named[0], "tuple") or named if len(named) == 1 else []
    found = [each and constant_of(project, each, test) for each in items]
    return [each[0] for each in found if each] if all(found) else []


def _of_head(project: Project, call: Node | None, test: Test) -> list[Clause]:
    """The first piece of `text.split(...)` can pass only if the text starts as it does."""
    is_split = isinstance(call, Call) and call.name in ("split", "partition") and call.positional
    text = receiver_of(call) if isinstance(call, Call) and is_split else None
    if text is None or test.kind not in ("among", "starts") or not test.outcome:
        return []
    are_texts = all(isinstance(each, str) for each in test.options)
    return require(project, text, (), replace(test, kind="starts")) if are_texts else []


def _of_piece(project: Project, node: Node, test: Test) -> list[Clause]:
    """What the test of a piece of a string asks of the whole."""
    if (parts := operands(node, "[]"))[1:] and parts[1].text == "0":
        return _of_head(project, parts[0], test)
    if isinstance(node, Call) and node.name == "removeprefix" and test.kind == "starts":
        cut = [text for each in node.positional for text in _texts(project, each, test)]
        if test.outcome and cut and (text := receiver_of(node)):
            options = test.options | {f"{cut[0]}{each}" for each in test.options}
            return require(project, text, (), replace(test, options=options))
    return []


def _named_texts(project: Project, node: Node, test: Test) -> list[object]:
    """What a global constant stands for, or the variable of a loop over one."""
    bindings = reaching(node) if isinstance(node, Name) else []
    if len(bindings) != 1:
        return []
    source = bindings[0].value if bindings[0].kind == "element" else None
    values = evaluate(project, source or node)
    written = [e.node for e in values if isinstance(e, Written) and e.node.scope.kind == "module"]
    if len(values) != 1 or not written:
        return []
    found = [
        constant_of(project, e, test)
        for e in (operands(written[0], "tuple") if source else written)
    ]
    return [each[0] for each in found if each] if all(found) else []


def _of_option(node: Node, test: Test) -> Fact | None:
    """`kwargs.get("name")` is as good as a parameter of that name."""
    if not isinstance(node, Call) or node.name not in ("get", "pop") or not node.positional:
        return None
    holder, (key, *default) = receiver_of(node), node.positional
    if (
        not holder
        or not (param := own_parameter(holder))
        or param.kind != "**"
        or not isinstance(key, Const)
    ):
        return None
    if (held := entries(holder, str(key.value))).values or held.opaque:
        return None
    return Fact((param,), (), test, Argument(keyword=str(key.value)), [*default, _NONE][0])


def _choices(node: Node) -> list[tuple[Node, Node, bool]]:
    """Each value of `a if b else c` or of `a or b`, with the test and outcome that choose it."""
    if parts := operands(node, "if"):
        return [(parts[0], parts[1], True), (parts[2], parts[1], False)]
    parts = operands(node, "or")
    return [(parts[0], parts[0], True), (parts[1], parts[0], False)] if len(parts) == 2 else []


def _of_binding(
    project: Project, binding: Binding, use: Node, below: tuple[str, ...], test: Test
) -> list[Clause]:
    """What must hold for this to be the binding that `use` reads, and to pass the test."""
    node, value = binding.node, binding.value
    if isinstance(node, Param):
        return [frozenset([Fact((node,), below, test)])]
    is_outer = node.scope in [*use.scope.functions_outwards()][1:]
    if not is_outer and (node.scope is not use.scope or binding.at > use.start):
        return []
    is_plain = binding.kind == "assign" and not binding.unpacked
    passing = require(project, value, below, test) if value and is_plain else []
    if binding.kind == "assign" and binding.unpacked == (0,) and not below:
        passing = _of_head(project, value, test)
    return passing if dominates(node, use) else passing + guarded(project, node)


def _of_test(project: Project, node: Node, test: Test) -> list[Clause] | None:
    if isinstance(node, Call) and node.name in ("isinstance", "hasattr") and node.positional[1:]:
        subject, wanted = node.positional[:2]
        if isinstance(wanted, Const):
            has = Test("implements", test.outcome, frozenset([wanted.value]))
            return of_variable(subject, (), has)
        types = operands(wanted, "tuple", "|") or [wanted]
        return _is_one_of(project, subject, types, test.outcome)
    if isinstance(node, Call) and node.name == "startswith" and len(node.positional) == 1:
        given = operands(node.positional[0], "tuple") or node.positional
        prefixes = [_texts(project, each, test) for each in given]
        starts = Test("starts", test.outcome, frozenset().union(*prefixes))
        text = receiver_of(node)
        return require(project, text, (), starts) if text and all(prefixes) else []
    if isinstance(node, Call) and node.positional and _tests_for_coroutine(project, node):
        return require(project, node.positional[0], (), Test("async", test.outcome))
    if not isinstance(node, Op):
        return None
    if node.op == "not":
        return require(project, node.operands[0], (), replace(test, outcome=not test.outcome))
    if node.op in ("and", "or"):
        ways = [require(project, each, (), test) for each in node.operands]
        is_each = (node.op == "and") is test.outcome
        return [clause for way in ways for clause in way] if is_each else either(ways)
    if node.op in ("==", "!=", "is", "is not", "in", "not in") and len(node.operands) == 2:
        left, right = node.operands
        among = Test("among", test.outcome is (node.op in ("==", "is", "in")))
        options = operands(right, "tuple", "list", "set") if node.op.endswith("in") else [right]
        if not options and (item := constant_of(project, left, among)):
            return require(project, right, (), Test("holding", among.outcome, frozenset(item)))
        typed = [e.value for e in reaching(left)] if isinstance(left, Name) else [left]
        if len(typed) == 1 and isinstance(call := typed[0], Call) and call.name == "type":
            return _is_exactly(project, call, options) if among.outcome and call.positional else []
        values = [constant_of(project, each, among) for each in options]
        if values and None not in values:
            among = replace(among, options=frozenset(each[0] for each in values if each))
            return require(project, left, (), among)
    return []


def _tests_for_coroutine(project: Project, call: Call) -> bool:
    return call.scope.module.unaliased(call.name) in project.catalog.words("coroutine-test")


def _is_exactly(project: Project, typed: Call, types: list[Expr]) -> list[Clause]:
    found = [libraries(project, each) for each in types]
    if not (found and all(found)):
        return _is_one_of(project, typed.positional[0], types, True)
    names = frozenset(each.name for group in found for each in group)
    return require(project, typed.positional[0], (), Test("exactly", True, names))


def _is_one_of(project: Project, node: Node, types: list[Expr], outcome: bool) -> list[Clause]:
    named = frozenset(plain_class(project, each) for each in types)
    is_known = named and None not in named
    return require(project, node, (), Test("instance", outcome, named)) if is_known else []


def of_variable(node: Node, below: tuple[str, ...], test: Test) -> list[Clause]:
    while isinstance(node, Attr):
        below = (node.attr, *below)
        node = node.value
    bindings = reaching(node) if isinstance(node, Name) else []
    name = node.scope.module.unaliased(last_word(node))
    if (name, *below) in (("request", "method"), ("self", "request", "method")):
        is_made = any(each.kind != "declared" for each in bindings)
        return [frozenset([Fact((), (), test)])] if test.kind == "among" and not is_made else []
    root = tuple(each.node for each in bindings)
    is_local = root and all(isinstance(e, Param) or e.scope.kind == "function" for e in root)
    return [frozenset([Fact(root, below, test)])] if is_local else []
