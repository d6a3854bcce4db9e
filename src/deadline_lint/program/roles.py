"""Looks up what the rule packs and the config say of the thing that an expression names."""

from collections.abc import Iterable
from itertools import pairwise
from typing import TypeVar

from deadline_lint.program.imports import module_name
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate
from deadline_lint.program.values import Class, Function, Library
from deadline_lint.settings.catalog import Table, snake_case
from deadline_lint.settings.pack_schema import Role
from deadline_lint.syntax.nodes import Attr, Call, Expr, Node, last_word
from deadline_lint.syntax.scopes import Scope

T = TypeVar("T")


def has_role(project: Project, node: Node, *roles: Role) -> bool:
    """Whether `node` names something that a rule pack gives one of these roles."""
    return entry_for(project, node, project.catalog.role(*roles)) is not None


def says(project: Project, text: str, role: Role) -> bool:
    """Whether a whole word of the text, or two in a row, has the role."""
    table, words = project.catalog.role(role), snake_case(text).split("_")
    return any(each in table for each in (*words, *map("_".join, pairwise(words))))


def calls_role(project: Project, node: Node | None, *roles: Role) -> bool:
    return isinstance(node, Call) and has_role(project, node.func, *roles)


def calls_with_role(project: Project, nodes: Iterable[Node], *roles: Role) -> list[Call]:
    return [
        node for node in nodes if isinstance(node, Call) and has_role(project, node.func, *roles)
    ]


def entry_for(project: Project, node: Node, table: Table[T]) -> T | None:
    """What a rule pack's table says of the thing that `node` names."""
    if isinstance(node, Attr) and isinstance(node.parent, Call) and node.parent.func is node:
        if not table.may_end_in(node.attr) and node.attr not in project.catalog.spellings(table):
            return None
    return next((found for name in names_of(project, node) if (found := table.get(name))), None)


def decorators_that_may_be(project: Project, function: Scope, table: Table[T]) -> list[Expr]:
    """The function's decorators, unless their names show that the table has none of them."""
    module, words = function.module, function.decorator_words
    is_named = any(module.unaliased(word) in project.catalog.spellings(table) for word in words)
    if words and (is_named or not project.sliced or project.words_in(module, table.open_libraries)):
        return function.decorators
    return []


def has_decorator(project: Project, function: Scope, *roles: Role) -> bool:
    decorators = decorators_that_may_be(project, function, project.catalog.role(*roles))
    return any(has_role(project, getattr(each, "func", each), *roles) for each in decorators)


def names_of(project: Project, node: Node) -> list[str]:
    """The dotted names by which a rule pack or the config may know `node`."""
    found = []
    for value in evaluate(project, node):
        if isinstance(value, Library):
            found.append(value.name)
        elif isinstance(value, Function | Class):
            found.append(qualified_name(project, value.scope))
    if isinstance(node, Attr) and not any(isinstance(v, Function) for v in evaluate(project, node)):
        found.append(f"?.{last_word(node.value) or '_'}.{node.attr}")
    return found


def qualified_name(project: Project, scope: Scope) -> str:
    return f"{module_name(project, scope.module)}.{scope.qualname}"
