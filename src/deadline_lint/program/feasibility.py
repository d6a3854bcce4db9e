"""Whether a chain of calls can run as written.

A chain is read from its end upwards. The guards around each call ask something of the function's
parameters, and each caller meets that, contradicts it, or asks the same of its own.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from deadline_lint.program.callees import Chain, edges_from
from deadline_lint.program.callers import may_be_of, may_overlap, receiver_above
from deadline_lint.program.edges import Edge
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import (
    definitions,
    evaluate,
    library_bases,
    lineage,
    members,
    subclasses,
)
from deadline_lint.program.values import Class
from deadline_lint.settings.pack_schema import Argument
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.arguments import argument_for, as_bound, own_parameter, passed
from deadline_lint.syntax.bindings import Binding
from deadline_lint.syntax.flow import dominates, guards, reaching
from deadline_lint.syntax.nodes import (
    Arg,
    Attr,
    Call,
    Comp,
    Const,
    Def,
    Expr,
    Handler,
    Name,
    Node,
    Op,
    Param,
    Try,
    calls_in,
    dotted,
    is_op,
    is_super,
    last_word,
    operands,
    receiver_of,
    words,
)
from deadline_lint.syntax.scopes import Scope, function_of, scope_of
from deadline_lint.syntax.stores import ADDERS, own_members

_PLAIN_DECORATORS = frozenset(
    {"staticmethod", "classmethod", "override", "contextmanager", "asynccontextmanager"}
)
_MOST_CLAUSES = 32
_NONE = Const(0, 0, None)


class _Test(Struct, frozen=True):
    # Whether a value is true, is among constants, holds one, is of some class, or has a method.
    kind: Literal["true", "among", "holding", "instance", "implements"]
    outcome: bool
    options: frozenset[object] = frozenset()


class _Fact(Struct, frozen=True):
    """A test of a variable, or of an attribute below it."""

    # The variable's bindings. A request's verb has none, as it is the same all the way.
    root: tuple[Node, ...]
    attributes: tuple[str, ...]
    test: _Test
    # For what travels in `*args` or `**kwargs`: where callers put it, and its default further down.
    argument: Argument | None = None
    default: Node | None = None


# One fact of each clause must hold, so an empty clause cannot be met.
_Clause = frozenset[_Fact]
Needs = frozenset[_Clause]
_NEVER: list[_Clause] = [frozenset()]


class Passage(NamedTuple):
    """What a function's callers must meet for the chain to be taken from there."""

    needs: Needs
    # A default rules the chain out, unless options that cannot be read replace it.
    is_unlikely: bool = False


ANY = Passage(Needs())


def can_run(project: Project, chain: Chain, place: Node) -> bool:
    """Whether the guards and arguments down a chain of calls leave a way to `place`."""
    needs, receiver = needs_at(project, place), None
    for call, callee in reversed(chain):
        edge = next((each for each in edges_from(project, call) if each.callee is callee), None)
        if needs is None or edge is None:
            break
        above, receivers = (
            through(project, edge, needs, receiver),
            receiver_above(project, edge, receiver),
        )
        if not (above and receivers):
            return False
        needs, receiver = above.needs, receivers[0]
    return needs is not None


def needs_at(project: Project, site: Node, carried: Iterable[_Clause] = ()) -> Needs | None:
    """`None` if the guards around `site` contradict what is `carried` up from below it."""
    clauses = {*carried, *_guarded(project, site)}
    known = [fact for clause in clauses if len(clause) == 1 for fact in clause]
    left = {
        frozenset(e for e in clause if not any(_conflict(project, e, fact) for fact in known))
        for clause in clauses
    }
    return None if frozenset() in left else frozenset(e for e in left if all(map(_is_callers, e)))


def _is_callers(fact: _Fact) -> bool:
    return not fact.root[1:] and all(isinstance(each, Param) for each in fact.root)


def allows_verbs(needs: Needs, verbs: Iterable[str]) -> bool:
    """Whether a request with one of these HTTP methods can meet them."""
    clauses = [clause for clause in needs if not any(fact.root for fact in clause)]
    return any(all(any(_holds(e.test, verb) for e in each) for each in clauses) for verb in verbs)


@cached
def through(project: Project, edge: Edge, needs: Needs, receiver: Scope | None) -> Passage | None:
    """`needs` are the callee's, and `receiver` is the class that its `self` must be of."""
    carried: list[_Clause] = []
    is_unlikely = False
    for clause in needs:
        ways = [_at_call(project, edge, fact) for fact in clause]
        if all(way is None or _NEVER[0] in way for way in ways) and None in ways:
            is_unlikely = True
        carried += _either([way or [] for way in ways])
    if (cls := edge.callee.owner) and isinstance(edge.node, Attr) and not edge.table:
        is_one = _Test("instance", True, frozenset([receiver or cls]))
        carried += _require(project, edge.node.value, (), is_one) if dotted(edge.node) else []
    above = needs_at(project, edge.site, carried)
    return None if above is None else Passage(above, is_unlikely)


def _at_call(project: Project, edge: Edge, fact: _Fact) -> list[_Clause] | None:
    """The same fact in the caller's terms. `None` if only unreadable options can make it hold."""
    callee, call, param = edge.callee, edge.call, next(iter(fact.root), None)
    if not isinstance(param, Param):
        return [frozenset([fact])]
    if (home := function_of(param)) is not callee:  # a closure's, from a function around it
        return [frozenset([fact])] if home in edge.caller.functions_outwards() else []
    is_bound = edge.bound or callee.name == "__init__"
    if is_bound and param is callee.params[0]:
        if edge.table or not isinstance(edge.node, Attr) or edge.node.attr != callee.name:
            return []
        own = edge.site.scope.params[:1] if is_super(edge.node.value) else []
        if own:
            return [frozenset([replace(fact, root=tuple(own))])]
        return _of_variable(edge.node.value, fact.attributes, fact.test)
    if call is None or (param.kind in ("*", "**") and not fact.argument):
        return []
    argument = as_bound(fact.argument or argument_for(param, False), is_bound)
    # A decorator may add arguments of its own.
    is_plain = _PLAIN_DECORATORS.issuperset(callee.decorator_words)
    given = passed(call, argument if is_plain else replace(argument, position=None))
    if given.values:
        is_sure = len(given.values) == 1 and given.values[0].parent in call.args
        return _require(project, given.values[0], fact.attributes, fact.test) if is_sure else []
    default = fact.default if fact.argument else param.default
    if not is_plain or fact.attributes:
        return []
    if given.onward and not (given.opaque or given.onward.inside):
        onward = replace(fact, root=(given.forwarded[0],), argument=given.onward, default=default)
        return [frozenset([onward])]
    by_default = _require(project, default, (), fact.test) if default else []
    return by_default if given.absent else None if by_default == _NEVER else []


@remembered([])
def _guarded(project: Project, site: Node) -> list[_Clause]:
    tests = [
        clause
        for test, outcome in conditions(site)
        for clause in _require(project, test, (), _Test("true", outcome))
    ]
    # `except NotImplementedError` runs only for a class that lacks the method that was tried.
    for clause in (each for each in site.ancestors() if isinstance(each, Handler)):
        if last_word(clause.type) == "NotImplementedError" and isinstance(clause.parent, Try):
            for call in calls_in(clause.parent.body)[:1]:
                lacks = _Test("implements", False, frozenset([call.name]))
                tests += _of_variable(holder, (), lacks) if (holder := receiver_of(call)) else []
    return [e for e in tests if not any(_may_change(fact, site) for fact in e)]


def conditions(site: Node) -> Iterator[tuple[Node, bool]]:
    """As `guards`, with those inside an expression."""
    yield from guards(site)
    for outer in site.ancestors():
        if (parts := operands(outer, "if")) and not parts[1].contains(site):
            yield parts[1], parts[0].contains(site)
        elif isinstance(outer, Op) and outer.op in ("and", "or"):
            yield from ((e, outer.op == "and") for e in outer.operands if e.end <= site.start)
        elif isinstance(outer, Comp) and outer.element.contains(site):
            yield from ((each, True) for each in outer.tests)


def _may_change(fact: _Fact, site: Node) -> bool:
    """Before `site`, a collection may be added to, and a field set by a store or a method."""
    kind, root, scope = fact.test.kind, next(iter(fact.root), None), site.scope
    changes = [rf"\.(?:{'|'.join(sorted(ADDERS))})\("] * (kind == "holding")
    if fact.attributes and kind != "implements":
        changes.append(rf"[\w.]*\.{fact.attributes[-1]}\b[^=(\n]*[^=!<>]=[^=]")
        changes += [r"\.\w+\("] * (kind != "instance")  # a method seldom changes a field's class
    name = root.name if isinstance(root, Param) else last_word(root)
    code, start = scope.module.code, scope.body_start
    return any(re.compile(rf"\b{name}{e}").search(code, start, site.start) for e in changes)


@remembered([])
def _require(project: Project, node: Node, below: tuple[str, ...], test: _Test) -> list[_Clause]:
    """What must hold for the test of `node`, or of an attribute below it, to come out so."""
    if not below and (holds := _decided(project, node, test)) is not None:
        return [] if holds else _NEVER
    if not below and test.kind == "true" and (found := _of_test(project, node, test)) is not None:
        return found
    if isinstance(node, Call) and node.name == "cast" and node.positional[1:]:
        return _require(project, node.positional[1], below, test)
    if not below and (option := _of_option(node, test)):
        return [frozenset([option])]
    if choices := _choices(node):
        return _either(
            [
                _require(project, chooser, (), _Test("true", outcome))
                + _require(project, value, below, test)
                for value, chooser, outcome in choices
            ]
        )
    bindings = reaching(node) if isinstance(node, Name) and node.scope.kind == "function" else []
    ways = [_of_binding(project, each, node, below, test) for each in bindings]
    return _of_variable(node, below, test) + (_either(ways) if ways else [])


def _decided(project: Project, node: Node, test: _Test) -> bool | None:
    if (value := _constant(project, node, test)) is not None:
        return _holds(test, value[0])
    if test.kind == "instance" and test.outcome:
        return None if any(may_be_of(project, node, each) for each in _classes(test)) else False
    if not is_op(node, "list", "tuple", "set", "dict", "format"):
        return None
    if test.kind == "among" and test.options == {None}:
        return not test.outcome
    # A collection that is kept in a variable may be added to.
    items = [_constant(project, each, test) for each in operands(node, "list", "tuple", "set")]
    if test.kind == "holding" and items and None not in items and isinstance(node.parent, Arg):
        return any(each and each[0] in test.options for each in items) is test.outcome
    return None


def _of_option(node: Node, test: _Test) -> _Fact | None:
    """`kwargs.get("name")` is as good as a parameter of that name."""
    if not isinstance(node, Call) or node.name not in ("get", "pop") or not node.positional:
        return None
    param, (key, *default) = own_parameter(receiver_of(node)), node.positional
    if param is None or param.kind != "**" or not isinstance(key, Const):
        return None
    if re.search(rf"\b{param.name}(?:\[.*\] *=[^=]|\.update\(|\.setdefault\()", node.scope.code):
        return None
    return _Fact((param,), (), test, Argument(keyword=str(key.value)), [*default, _NONE][0])


def _choices(node: Node) -> list[tuple[Node, Node, bool]]:
    """Each value of `a if b else c` or of `a or b`, with the test and outcome that choose it."""
    if parts := operands(node, "if"):
        return [(parts[0], parts[1], True), (parts[2], parts[1], False)]
    parts = operands(node, "or")
    return [(parts[0], parts[0], True), (parts[1], parts[0], False)] if len(parts) == 2 else []


def _of_binding(
    project: Project, binding: Binding, use: Node, below: tuple[str, ...], test: _Test
) -> list[_Clause]:
    """What must hold for this to be the binding that `use` reads, and to pass the test."""
    node, value = binding.node, binding.value
    if isinstance(node, Param):
        return [frozenset([_Fact((node,), below, test)])]
    if node.scope is not use.scope or binding.at > use.start:
        return []
    is_plain = binding.kind == "assign" and not binding.unpacked
    passing = _require(project, value, below, test) if value and is_plain else []
    return passing if dominates(node, use) else passing + _guarded(project, node)


def _of_test(project: Project, node: Node, test: _Test) -> list[_Clause] | None:
    if isinstance(node, Call) and node.name in ("isinstance", "hasattr") and node.positional[1:]:
        subject, wanted = node.positional[:2]
        if isinstance(wanted, Const):
            has = _Test("implements", test.outcome, frozenset([wanted.value]))
            return _of_variable(subject, (), has)
        types = operands(wanted, "tuple", "|") or [wanted]
        return _is_one_of(project, subject, types, test.outcome)
    if not isinstance(node, Op):
        return None
    if node.op == "not":
        return _require(project, node.operands[0], (), replace(test, outcome=not test.outcome))
    if node.op in ("and", "or"):
        ways = [_require(project, each, (), test) for each in node.operands]
        is_each = (node.op == "and") is test.outcome
        return [clause for way in ways for clause in way] if is_each else _either(ways)
    if node.op in ("==", "!=", "is", "is not", "in", "not in") and len(node.operands) == 2:
        left, right = node.operands
        among = _Test("among", test.outcome is (node.op in ("==", "is", "in")))
        options = operands(right, "tuple", "list", "set") if node.op.endswith("in") else [right]
        if not options and (item := _constant(project, left, among)):
            return _require(project, right, (), _Test("holding", among.outcome, frozenset(item)))
        typed = [e.value for e in reaching(left)] if isinstance(left, Name) else [left]
        if len(typed) == 1 and isinstance(call := typed[0], Call) and call.name == "type":
            is_told = among.outcome and call.positional
            return _is_one_of(project, call.positional[0], options, True) if is_told else []
        values = [_constant(project, each, among) for each in options]
        if values and None not in values:
            among = replace(among, options=frozenset(each[0] for each in values if each))
            return _require(project, left, (), among)
    return []


def _is_one_of(project: Project, node: Node, types: list[Expr], outcome: bool) -> list[_Clause]:
    classes = frozenset(_plain_class(project, each) for each in types)
    is_known = classes and None not in classes
    return _require(project, node, (), _Test("instance", outcome, classes)) if is_known else []


def _either(ways: list[list[_Clause]]) -> list[_Clause]:
    found = _NEVER
    for way in ways:
        found = [*dict.fromkeys(first | second for first in found for second in way)]
        if len(found) > _MOST_CLAUSES:
            return []
    return found


def _of_variable(node: Node, below: tuple[str, ...], test: _Test) -> list[_Clause]:
    while isinstance(node, Attr):
        below = (node.attr, *below)
        node = node.value
    bindings = reaching(node) if isinstance(node, Name) else []
    name = node.scope.module.unaliased(last_word(node))
    if (name, *below) in (("request", "method"), ("self", "request", "method")):
        is_made = any(each.kind != "declared" for each in bindings)
        return [frozenset([_Fact((), (), test)])] if test.kind == "among" and not is_made else []
    root = tuple(each.node for each in bindings)
    is_local = root and all(isinstance(e, Param) or e.scope.kind == "function" for e in root)
    return [frozenset([_Fact(root, below, test)])] if is_local else []


def _constant(project: Project, node: Node, test: _Test) -> tuple[object] | None:
    """A literal's value or, in a comparison, that of an enum's member."""
    if isinstance(node, Const):
        # Only the start of a string is kept, with its escapes as written.
        is_whole = not isinstance(node.value, str) or node.text[1:-1] == node.value
        return (node.value,) if is_whole else None
    is_compared = test.kind in ("among", "holding")
    if is_compared and isinstance(node, Attr) and last_word(node.value)[:1].isupper():
        cls = _plain_class(project, node.value)
        if cls and any(each.startswith("enum.") for each in library_bases(project, cls)):
            for each in definitions(project, node)[:1]:
                return _constant(project, each.value or each.node, test) or (each.node,)
    return None


def _plain_class(project: Project, node: Node) -> Scope | None:
    """A class of the project, unless others can be its instances without inheriting from it."""
    values = evaluate(project, node) if isinstance(node, Name | Attr) else ()
    if len(values) != 1 or not isinstance(cls := values[0], Class):
        return None
    return None if "Protocol" in {w for e in cls.scope.node.bases for w in words(e)} else cls.scope


def _holds(test: _Test, value: object) -> bool:
    if test.kind in ("implements", "holding"):
        return True
    found = bool(value) if test.kind == "true" else test.kind == "among" and value in test.options
    return found is test.outcome


def _conflict(project: Project, fact: _Fact, known: _Fact) -> bool:
    if (fact.root, fact.argument) != (known.root, known.argument):
        return False
    if fact.attributes == known.attributes:
        return _excludes(project, fact.test, known.test) or _excludes(
            project, known.test, fact.test
        )
    is_field = fact.attributes[:-1] == known.attributes and known.test.outcome
    if not is_field or known.test.kind != "instance" or fact.test.kind not in ("true", "among"):
        return False
    flags = (_flag(project, cls, fact.attributes[-1], fact.test) for cls in _classes(known.test))
    return all(each and not _holds(fact.test, each[0]) for each in flags)


def _flag(project: Project, cls: Scope, name: str, test: _Test) -> tuple[object] | None:
    """A constant by which a class differs from its base, and that no object or heir changes."""
    found = [each for above in lineage(project, cls) for each in own_members(above, name)]
    if len(found) < 2 or any(each.node.scope.kind != "class" for each in found):
        return None
    is_final = not found[0].annotation and not subclasses(project, cls, name)
    return _constant(project, found[0].value, test) if found[0].value and is_final else None


def _classes(test: _Test) -> list[Scope]:
    return [each for each in test.options if isinstance(each, Scope)]


def _excludes(project: Project, known: _Test, other: _Test) -> bool:
    if known.kind == "among" and known.outcome:
        return not any(_holds(other, value) for value in known.options)
    if known.kind == "instance" and known.outcome:
        return not any(_may_pass(project, cls, other) for cls in _classes(known))
    return known == replace(other, outcome=not other.outcome)


def _may_pass(project: Project, cls: Scope, test: _Test) -> bool:
    """Whether an object of the class, or of one below it, can."""
    if test.kind == "implements" and not test.outcome:
        found = [e.node for name in test.options for e in members(project, Class(cls), str(name))]
        return not any(
            isinstance(each, Def)
            and each.scope in lineage(project, cls)
            and not scope_of(each).holds("NotImplementedError")
            for each in found
        )
    if test.kind != "instance":
        return True
    others = _classes(test)
    if not test.outcome:
        return {*others}.isdisjoint(lineage(project, cls))
    return any(may_overlap(project, cls, other) for other in others)
