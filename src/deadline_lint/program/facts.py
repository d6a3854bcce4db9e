"""What a guard can ask of a value, and which such facts cannot hold together."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from deadline_lint.program.project import Project
from deadline_lint.program.receivers import has_heirs, may_overlap
from deadline_lint.program.resolver import (
    definitions,
    evaluate,
    library_bases,
    lineage,
    members,
)
from deadline_lint.program.values import Class
from deadline_lint.settings.pack_schema import Argument
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.nodes import Attr, Const, Def, Name, Node, last_word, words
from deadline_lint.syntax.scopes import Scope, scope_of
from deadline_lint.syntax.stores import own_members

_MOST_CLAUSES = 32


class Test(Struct, frozen=True):
    # Whether a value is true, is among constants, holds one, starts with one, is of some class, is
    # of exactly one of some libraries' classes, has a method, or is a coroutine function.
    kind: Literal[
        "true", "among", "holding", "starts", "instance", "exactly", "implements", "async"
    ]
    outcome: bool
    options: frozenset[object] = frozenset()


class Fact(Struct, frozen=True):
    """A test of a variable, or of an attribute below it."""

    # The variable's bindings. A request's verb has none, nor has what a decorator is put on.
    root: tuple[Node, ...]
    attributes: tuple[str, ...]
    test: Test
    # For what travels in `*args` or `**kwargs`: where callers put it, and its default further down.
    argument: Argument | None = None
    default: Node | None = None


# One fact of each clause must hold, so an empty clause cannot be met.
Clause = frozenset[Fact]
NEVER: list[Clause] = [frozenset()]


def either(ways: list[list[Clause]]) -> list[Clause]:
    found = NEVER
    for way in ways:
        found = [*dict.fromkeys(first | second for first in found for second in way)]
        if len(found) > _MOST_CLAUSES:
            return []
    return found


def holds(test: Test, value: object) -> bool:
    if test.kind in ("implements", "holding", "exactly", "async"):
        return True
    if test.kind == "starts":
        return str(value).startswith(tuple(map(str, test.options))) is test.outcome
    found = bool(value) if test.kind == "true" else test.kind == "among" and value in test.options
    return found is test.outcome


def constant_of(project: Project, node: Node, test: Test) -> tuple[object] | None:
    """A literal's value or, in a comparison, that of an enum's member."""
    if isinstance(node, Const):
        # Only the start of a string is kept, with its escapes as written.
        is_whole = not isinstance(node.value, str) or node.text[1:-1] == node.value
        return (node.value,) if is_whole else None
    is_compared = test.kind in ("among", "holding")
    if is_compared and isinstance(node, Attr) and last_word(node.value)[:1].isupper():
        cls = plain_class(project, node.value)
        if cls and any(each.startswith("enum.") for each in library_bases(project, cls)):
            for each in definitions(project, node)[:1]:
                return constant_of(project, each.value or each.node, test) or (each.node,)
    return None


def plain_class(project: Project, node: Node) -> Scope | None:
    """A class of the project, unless others can be its instances without inheriting from it."""
    values = evaluate(project, node) if isinstance(node, Name | Attr) else ()
    if len(values) != 1 or not isinstance(cls := values[0], Class):
        return None
    return None if "Protocol" in {w for e in cls.scope.node.bases for w in words(e)} else cls.scope


def conflict(project: Project, fact: Fact, known: Fact) -> bool:
    """Both are of one variable."""
    if fact.attributes == known.attributes:
        return _excludes(project, fact.test, known.test) or _excludes(
            project, known.test, fact.test
        )
    is_field = fact.attributes[:-1] == known.attributes and known.test.outcome
    if not is_field or known.test.kind != "instance" or fact.test.kind not in ("true", "among"):
        return False
    flags = (_flag(project, cls, fact.attributes[-1]) for cls in classes(known.test))
    values = (each and constant_of(project, each, fact.test) for each in flags)
    return all(each and not holds(fact.test, each[0]) for each in values)


@cached
def _flag(project: Project, cls: Scope, name: str) -> Node | None:
    """A value by which a class differs from its base, and that no object or heir changes."""
    family = lineage(project, cls)
    if sum(bool(each.bindings(name)) for each in family) < 2:
        return None
    found = [each for above in family for each in own_members(above, name)]
    is_final = all(each.node.scope.kind == "class" for each in found) and not found[0].annotation
    return found[0].value if is_final and not has_heirs(project, cls, name) else None


def classes(test: Test) -> list[Scope]:
    return [each for each in test.options if isinstance(each, Scope)]


def _excludes(project: Project, known: Test, other: Test) -> bool:
    if known.kind == "among" and known.outcome:
        return not any(holds(other, value) for value in known.options)
    if known.kind == other.kind == "starts" and known.outcome:
        is_open = other.outcome and any(holds(known, prefix) for prefix in other.options)
        return not is_open and not any(holds(other, prefix) for prefix in known.options)
    if known.kind == "instance" and known.outcome:
        return not any(_may_pass(project, cls, other) for cls in classes(known))
    return known == replace(other, outcome=not other.outcome)


def _may_pass(project: Project, cls: Scope, test: Test) -> bool:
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
    others = classes(test)
    if not test.outcome:
        return {*others}.isdisjoint(lineage(project, cls))
    return any(may_overlap(project, cls, other) for other in others)
