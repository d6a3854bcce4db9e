"""Finds where attributes and collections are given values, and classes heirs. It resolves none."""

from collections.abc import Iterator

from deadline_lint.program.bounds import (
    COMMON_NAME_FILES,
    MOST_SUBCLASSES,
    exceeds,
)
from deadline_lint.program.name_search import nearest_users
from deadline_lint.program.project import Project
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.bindings import Binding
from deadline_lint.syntax.mentions import Mention
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    Const,
    Expr,
    Node,
    Op,
    dotted,
    is_op,
    last_word,
    operands,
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
    is_empty = isinstance(table.value, Call | Op) and not getattr(table.value, "operands", ())
    if not is_empty or home is None or home.kind == "function":
        return []
    word = last_word(node)
    users = nearest_users(project, home.module, word).paths if home.kind == "module" else []
    places = [(home, word)] + [
        (user.scope, bound)
        for user in project.modules(users)
        for bound, name in user.names.imported.items()
        if name == word
    ]
    return [value for place in places for value in additions_below(*place)]


def stored_on(project: Project, word: str, name: str) -> Iterator[tuple[Binding, Node]]:
    """Each `holder.name = ...` outside tests, in the files that have the word too."""
    paths = project.mentioning(word, f".{name}")
    for module in () if exceeds(project, len(paths), MOST_SUBCLASSES) else project.modules(paths):
        if not imports_test_library(project, module):
            yield from stores_from_outside(module, name)


def imports_test_library(project: Project, module: Module) -> bool:
    libraries = project.catalog.words("test-library")
    return any(module.names.imported_from(each) - {"*"} for each in libraries)


def may_inherit(module: Module, base: str) -> Iterator[Scope]:
    aliases = module.names.aliases_of(base)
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
    modules = _unless_common(project, holder, name)
    found = [each for module in modules for each in stores_to(module.scope, f"app.{holder}", name)]
    for word in sorted(project.catalog.words("state-giver")):
        mentions = (e for each in _unless_common(project, word, name) for e in each.mentions(name))
        keys = (each.parse() for each in mentions if each.form == "quoted")
        values = (value for key in keys if key for value in operands(key.parent, "pair")[1:])
        found += (Binding("assign", e, e.end, e) for e in values if yielded_key(e) == name)
    return found


def yielded_key(value: Node) -> str:
    """`http` in `yield {"http": value}`, by which a lifespan fills each request's state."""
    pair = value.parent
    key, kept = operands(pair, "pair") or (None, None)
    is_yielded = pair and pair.parent and kept is value and is_op(pair.parent.parent, "yield")
    return str(key.value) if is_yielded and isinstance(key, Const) else ""


def app_item(project: Project, node: Node) -> tuple[str, str] | None:
    """The table and the key, in `app["http"]` or `current_app.extensions[HTTP]`."""
    parts = operands(node, "[]")
    if len(parts) != 2 or (table := last_word(parts[0])) not in project.catalog.words("app-table"):
        return None
    named = node.scope.module.unaliased(last_word(parts[1]))
    key = str(parts[1].value) if isinstance(parts[1], Const) else named
    return (table, key) if key.isidentifier() else None


def is_app_table(project: Project, mention: Mention) -> bool:
    is_indexed = mention.module.code.startswith("[", mention.end)
    return is_indexed and mention.word in project.catalog.words("app-table")


@remembered()
def app_item_stores(project: Project, table: str, key: str) -> list[Binding]:
    mentions = (e for each in _unless_common(project, table, key) for e in each.mentions(table))
    holders = filter(None, (each.parse() for each in mentions if is_app_table(project, each)))
    stores = (b for each in holders for b in each.scope.bindings(f"{dotted(each)}[]"))
    return [each for each in dict.fromkeys(stores) if app_item(project, each.node) == (table, key)]


def _unless_common(project: Project, *words: str) -> list[Module]:
    paths = project.mentioning(*words)
    return [] if exceeds(project, len(paths), COMMON_NAME_FILES) else [*project.modules(paths)]
