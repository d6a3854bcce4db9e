"""Finds where attributes and collections are given values, and classes heirs. It resolves none."""

from collections.abc import Iterator

from deadline_lint.program.bounds import (
    COMMON_NAME_FILES,
    MOST_SUBCLASSES,
    exceeds,
)
from deadline_lint.program.project import Project
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.bindings import Binding
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import (
    Attr,
    Expr,
    Node,
    Op,
    last_word,
)
from deadline_lint.syntax.scopes import Scope
from deadline_lint.syntax.stores import (
    additions_below,
    stores_from_outside,
    stores_to,
)


@remembered()
def filled_with(project: Project, table: Binding) -> list[Expr]:
    """What other functions put into a collection that a module or an object starts empty."""
    node, scope = table.node, table.node.scope
    home = scope.enclosing_class if isinstance(node, Attr) else scope
    is_empty = isinstance(table.value, Op) and not table.value.operands
    return (
        [*additions_below(home, last_word(node))]
        if is_empty and home and home.kind != "function"
        else []
    )


def stored_on(project: Project, word: str, name: str) -> Iterator[tuple[Binding, Node]]:
    """Each `holder.name = ...` outside tests, in the files that have the word too."""
    paths = project.mentioning(word, f".{name}")
    for module in () if exceeds(project, len(paths), MOST_SUBCLASSES) else project.modules(paths):
        if not any(map(module.names.imported_from, project.catalog.words("test-library"))):
            yield from stores_from_outside(module, name)


def may_inherit(module: Module, base: str) -> Iterator[Scope]:
    aliases = [alias for alias, name in module.names.aliases.items() if name == base]
    for mention in (each for word in (base, *aliases) for each in module.mentions(word)):
        if mention.is_read and mention.in_class_header:
            yield mention.scope


def shared_state(project: Project, node: Attr) -> list[Binding]:
    """An app's `state.client` is set in one place and read through any request."""
    holder = last_word(node.value)
    if isinstance(node.value, Attr) and holder in project.catalog.words("shared-state"):
        return list(_state_stores(project, holder, node.attr))
    return []


@remembered()
def _state_stores(project: Project, holder: str, name: str) -> list[Binding]:
    paths = project.mentioning(holder, name)
    modules = project.modules(paths) if not exceeds(project, len(paths), COMMON_NAME_FILES) else ()
    return [
        binding for module in modules for binding in stores_to(module.scope, f"app.{holder}", name)
    ]
