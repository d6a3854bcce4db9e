"""Finds the module that an import names: in the project, or else in a library."""

import sys
from collections import defaultdict

from deadline_lint.program.project import Project
from deadline_lint.program.values import Library, Package
from deadline_lint.source.workspace import Member
from deadline_lint.storage.conclusions import observed
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.module import Module

# For a project and the name of a folder in it, the folders that hold one of that name.
_Holders = dict[tuple[Member, str], list[str]]
_SERVICE_FILES = ("main", "app", "manage", "server")


def import_module(project: Project, importer: Module, name: str) -> Package | Library:
    folder = _parent(importer.path)
    dotted = name.lstrip(".")
    if dotted.rpartition(".")[2] in project.catalog.generated:
        return Library(dotted.rpartition(".")[2])
    if dotted != name:
        for _ in range(len(name) - len(dotted) - 1):
            folder = _parent(folder)
        path = _join(folder, dotted.replace(".", "/"))
        return Package(path) if exists(project, path) else Library(name)
    found = _absolute(project, folder, dotted)
    return Package(found) if found and f"{found}.py" != importer.path else Library(name)


@observed
def exists(project: Project, path: str) -> bool:
    return _exists(project, path)


def _exists(project: Project, path: str) -> bool:
    return path in project.folders() or f"{path}.py" in project.files()


def module_of(project: Project, package: Package) -> Module | None:
    for path in (_join(package.path, "__init__.py"), f"{package.path}.py"):
        if project.has(path):
            return project.module(path)
    return None


def submodule(project: Project, package: Package, name: str) -> Package | Library | None:
    if name in project.catalog.generated:
        return Library(name)
    path = _join(package.path, name)
    return Package(path) if exists(project, path) else None


def module_name(project: Project, module: Module) -> str:
    """The module's dotted path from its own project's root, less any `src`."""
    parts = project.member(module).inner(module.path).removesuffix(".py").split("/")
    if "src" in parts[:-1]:
        parts = parts[parts.index("src") + 1 :]
    return ".".join(parts).removesuffix(".__init__")


@observed
def _absolute(project: Project, folder: str, dotted: str) -> str | None:
    """The importer's own project comes first, then those that it depends on."""
    relative, top = dotted.replace(".", "/"), dotted.partition(".")[0]
    if top in sys.stdlib_module_names:
        return None
    own, files = project.workspace.member_of(folder), project.files()
    for member in [own] if top in project.catalog.libraries else own.reach:
        for root in _roots(project, member, folder if member is own else member.folder, dotted):
            if _exists(project, path := _join(root, relative)):
                return path
        if top == member.root.name and f"{member.prefix}__init__.py" in files:
            if _exists(project, path := _join(member.folder, relative.partition("/")[2])):
                return path
    return None


def _roots(project: Project, member: Member, folder: str, dotted: str) -> list[str]:
    """The nearest source root wins, so each service of a project sees its own `app`."""
    relative, top = dotted.replace(".", "/"), dotted.partition(".")[0]
    if top in project.catalog.libraries:
        return [
            root
            for root in (member.folder, f"{member.prefix}src")
            if project.files() & {_join(root, f"{top}/__init__.py"), _join(root, f"{top}.py")}
        ]
    packages, namespaces = _outermost_folders(project)
    elsewhere = packages.get((member, top), [])
    portions = [
        root
        for root in namespaces.get((member, top), [])
        if dotted != top and _exists(project, _join(root, relative))
    ]
    unique = [each[0] for each in (elsewhere, portions) if len(each) == 1]
    return _source_roots(project, folder, member.folder) + unique


@cached
def _source_roots(project: Project, folder: str, top: str) -> list[str]:
    """Each folder above, and its `src`. Packages come last: they are rarely on the path."""
    above, files = [folder], project.files()
    while folder and folder != top:
        above.append(folder := _parent(folder))
    plain = [each for each in above if each == top or f"{each}/__init__.py" not in files]
    services = [
        each
        for each in above
        if each not in plain and any(f"{each}/{entry}.py" in files for entry in _SERVICE_FILES)
    ]
    return [root for each in plain for root in (each, _join(each, "src"))] + services


@cached
def _outermost_folders(project: Project) -> tuple[_Holders, _Holders]:
    """Those that are in no package: the packages, and what may be part of a namespace package."""
    packages: _Holders = defaultdict(list)
    namespaces: _Holders = defaultdict(list)
    files = project.files()
    for folder in sorted(project.folders()):
        parent, _, name = folder.rpartition("/")
        if _join(parent, "__init__.py") not in files:
            kind = packages if f"{folder}/__init__.py" in files else namespaces
            kind[project.workspace.member_of(folder), name].append(parent)
    return packages, namespaces


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder and name else folder or name
