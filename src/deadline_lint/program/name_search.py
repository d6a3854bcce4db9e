"""Finds where the project writes a name that is defined in one place. Nothing is resolved here."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from posixpath import commonpath
from typing import NamedTuple

from deadline_lint.program.bounds import COMMON_NAME_FILES, FEW_DEFINITIONS, exceeds
from deadline_lint.program.project import Project
from deadline_lint.storage.conclusions import concluded
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.flow import assigned_to, called_as
from deadline_lint.syntax.mentions import Mention
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Attr, Jump
from deadline_lint.syntax.scopes import Scope


class Files(NamedTuple):
    paths: list[str]
    # False if the name is so common that only the files related to its definition are listed.
    complete: bool = True


@concluded
def imports_of(project: Project, path: str) -> dict[str, str]:
    """As `FileNames.imported`. Whoever asks only this is spared the file, and most edits to it."""
    module = project.module(path)
    return module.names.imported if module else {}


@cached
def users_of_global(project: Project, home: Module, name: str) -> list[str]:
    """The files that may mean `home`'s function, class or variable.

    To get at it, a file has to name the module, or one that imports the name in its turn.
    """
    used = f"use {name}"
    paths = project.mentioning(used)
    is_unique = project.mentioning(f"def {name}") == [home.path]
    if not project.sliced or is_unique or _siblings(paths, home.path) == paths:
        return sorted({home.path, *paths})
    found, pending = {home.path}, [home.path]
    while pending:
        found.update(fresh := sorted({*_importers(project, pending.pop(), used)} - found))
        pending += (path for path in fresh if imports_of(project, path).get(name) == name)
    return sorted(found)


def _importers(project: Project, path: str, used: str) -> Iterator[str]:
    """The files that use a word and may have it from the module at `path`."""
    paths, (folder, _, file) = project.mentioning(used), path.removesuffix(".py").rpartition("/")
    word, init = folder.rpartition("/")[2], f"{folder}/__init__.py"
    below = _inside(paths, f"{folder}/".lstrip("/"))
    package = project.has(init)
    yield from _siblings(paths, path)
    if file != "__init__":
        # From outside a package, its modules are reached through its name.
        named = project.mentioning(used, file)
        yield from _inside(named, f"{folder}/") if package else named
        yield from project.mentioning(used, file, word) if package and named else ()
    elif len(below) <= COMMON_NAME_FILES:
        yield from below  # `from .. import name` spells no module
    # A package may pass the name on with `import *`, which does not spell it.
    if package and (file == "__init__" or "*" in imports_of(project, init)):
        yield from project.mentioning(used, word)


def takers_of_import(project: Project, home: Module, name: str) -> tuple[list[str], list[str]]:
    """The files that import from `home` what it imports, and those that import such a module.

    Most users of such a name have it from the library, so here the statement has to name the file.
    """
    others = [path for path in users_of_global(project, home, name) if path != home.path]
    takers, modules = [home.path], {""}
    for taker in takers:
        if not modules.issuperset(words := taker.removesuffix(".py").split("/")[-2:]):
            modules.update(words)
            wanted = {(module, each) for module in modules for each in (name, "*")}
            fresh = (path for path in others if path not in takers)
            takers += [path for path in fresh if not wanted.isdisjoint(_sources(project, path))]
    dotted = {*project.mentioning(f".{name}")}.intersection(others)
    return takers, [e for e in dotted if any(word in modules for _, word in _sources(project, e))]


@concluded
def _sources(project: Project, path: str) -> list[tuple[str, str]]:
    return module.names.sources() if (module := project.module(path)) else []


def users_of_member(project: Project, classes: Iterable[Scope], name: str, most: int) -> Files:
    """The files that may mean a method or attribute of the first of these related classes."""
    paths = project.mentioning(used := f".{name}")
    if not exceeds(project, len(paths), most):
        return Files(paths)
    groups = []
    for cls in classes:
        groups.append(_siblings(paths, cls.module.path))
        groups += (project.mentioning(used, word) for word in _names_leading_to(project, cls))
    limit = max(most, COMMON_NAME_FILES)
    related = {path for group in groups if len(group) <= limit for path in group}
    return Files(sorted(related), complete=False)


def holders_of(project: Project, cls: Scope, method: str) -> list[str]:
    """The files that use the method's name beside the class's or a factory's, however many.

    Or beside that of a global, an attribute or a function that holds an instance in another file.
    """
    words = [each for each in _names_leading_to(project, cls) if each != cls.name.lower()]
    found = {path for word in words for path in project.mentioning(f".{method}", word)}
    for word in _kept_under(project, cls):
        if len(paths := project.mentioning(f".{method}", word)) <= COMMON_NAME_FILES:
            found.update(paths)
    return sorted(found)


@cached
def _kept_under(project: Project, cls: Scope) -> set[str]:
    found = set[str]()
    for mention in mentions_of_definition(project, cls)[0]:
        module, scope = mention.module, mention.scope
        if block := scope.block_at(mention.start) if scope.kind != "function" else None:
            found.add(module.names.only_target(block) or "")
        elif mention.start < scope.body_start:
            found.add(scope.name if module.code.endswith("-> ", 0, mention.start) else "")
        elif (node := mention.parse() if mention.is_called else None) and (call := called_as(node)):
            found.update(each.attr for each in assigned_to(call) if isinstance(each, Attr))
            found.add(scope.name if isinstance(call.parent, Jump) else "")
    return found - {""}


@cached
def _names_leading_to(project: Project, cls: Scope) -> list[str]:
    """Its own, and those of the functions and variables beside it that may give an instance."""
    module = cls.module
    blocks = (module.scope.block_at(each.start) for each in module.mentions(cls.name))
    beside = (block.name or module.names.only_target(block) for block in blocks if block)
    own = (e for e in beside if e and len(project.mentioning(f"def {e}")) <= FEW_DEFINITIONS)
    return sorted({cls.name, cls.name.lower(), *own})


def nearest_users(project: Project, home: Module, name: str) -> Files:
    """As `users_of_global`, but of a hub's users only those nearest to it."""
    paths = users_of_global(project, home, name)
    if not exceeds(project, len(paths), COMMON_NAME_FILES):
        return Files(paths)
    nearest = sorted(paths, key=lambda path: -len(commonpath([path, home.path])))
    return Files(sorted(nearest[:COMMON_NAME_FILES]), complete=False)


def mentions_of_global(
    project: Project, home: Module, name: str, paths: list[str] | None = None
) -> list[Mention]:
    """Also under the names that importers give it. By default in all the files that may use it."""
    found, dotted = [], {*project.mentioning(f".{name}")}
    users = paths or users_of_global(project, home, name)
    users = [e for e in users if e == home.path or e in dotted or may_import(project, e, name)]
    for module in project.modules(users):
        imported = module.names.imported
        is_visible = module is home or name in imported or "*" in imported
        for each in reads(project, module, name):
            found += [each] if is_visible or each.form == "attribute" else []
        for alias in module.names.aliases_of(name):
            found += reads(project, module, alias)
    return found


def may_import(project: Project, path: str, name: str) -> bool:
    imported = imports_of(project, path)
    return "*" in imported or name in imported or name in imported.values()


def mentions_of_definition(project: Project, target: Scope) -> tuple[list[Mention], bool]:
    """Of a function or a class that is not a method, and whether those are all."""
    parent = target.parent
    if parent and parent.kind == "function":
        found = target.module.mentions(target.name, parent.start, parent.end)
        return [each for each in found if each.form == "name"], True
    paths, complete = nearest_users(project, target.module, target.name)
    return mentions_of_global(project, target.module, target.name, paths), complete


@cached
def reads(project: Project, module: Module, word: str) -> list[Mention]:
    return [each for each in module.mentions(word) if each.is_read]


def _inside(paths: list[str], folder: str) -> list[str]:
    return paths[bisect_left(paths, folder) : bisect_left(paths, f"{folder}\U0010ffff")]


def _siblings(paths: list[str], path: str) -> list[str]:
    """Those of the sorted paths that are in the same folder as `path`."""
    folder = path[: path.rfind("/") + 1]
    return [each for each in _inside(paths, folder) if "/" not in each[len(folder) :]]
