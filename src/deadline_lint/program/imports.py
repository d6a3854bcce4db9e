"""Finds the module that an import names: in the project, or else in a library."""

import sys
from collections import defaultdict

from deadline_lint.program.project import Project
from deadline_lint.program.values import Library, Package
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.module import Module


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


def exists(project: Project, path: str) -> bool:
    return path in project.folders or project.has(f"{path}.py")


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
    """The module's dotted path from the project root, less any `src`."""
    parts = module.path.removesuffix(".py").split("/")
    if "src" in parts[:-1]:
        parts = parts[parts.index("src") + 1 :]
    return ".".join(parts).removesuffix(".__init__")


@cached
def _absolute(project: Project, folder: str, dotted: str) -> str | None:
    """The nearest source root wins, so each service of a repository sees its own `app`."""
    relative, top = dotted.replace(".", "/"), dotted.partition(".")[0]
    if top in sys.stdlib_module_names:
        return None
    if top in project.catalog.libraries:
        roots = [
            root
            for root in ("", "src")
            if project.has(_join(root, f"{top}/__init__.py"))
            or project.has(_join(root, f"{top}.py"))
        ]
    else:
        roots = _source_roots(project, folder)
        elsewhere = _top_packages(project).get(top, [])
        roots += elsewhere if len(elsewhere) == 1 else []
        portions = [
            root
            for root in _namespace_roots(project).get(top, [])
            if dotted != top and exists(project, _join(root, relative))
        ]
        roots += portions if len(portions) == 1 else []
    found = next((path for root in roots if exists(project, path := _join(root, relative))), None)
    if found is None and top == project.root.name and project.has("__init__.py"):
        return inner if exists(project, inner := relative.partition("/")[2]) else None
    return found


def _source_roots(project: Project, folder: str) -> list[str]:
    """Each folder above, and its `src`. Packages come last: they are rarely on the path."""
    above = [folder]
    while folder:
        above.append(folder := _parent(folder))
    plain = [each for each in above if not each or not project.has(f"{each}/__init__.py")]
    packages = [each for each in above if each not in plain and _is_service(project, each)]
    return [root for each in plain for root in (each, _join(each, "src"))] + packages


def _is_service(project: Project, folder: str) -> bool:
    return any(project.has(f"{folder}/{entry}.py") for entry in ("main", "app", "manage", "server"))


@cached
def _top_packages(project: Project) -> dict[str, list[str]]:
    """The name of each package that is not inside another, and the folders that hold one."""
    found = defaultdict(list)
    for folder in sorted(project.folders):
        parent = _parent(folder)
        if project.has(f"{folder}/__init__.py") and not project.has(_join(parent, "__init__.py")):
            found[folder.rpartition("/")[2]].append(parent)
    return found


@cached
def _namespace_roots(project: Project) -> dict[str, list[str]]:
    """The name of each folder that may be part of a namespace package, and those that hold one."""
    found = defaultdict(list)
    for folder in sorted(project.folders):
        parent = _parent(folder)
        if not any(project.has(_join(each, "__init__.py")) for each in (folder, parent)):
            found[folder.rpartition("/")[2]].append(parent)
    return found


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder and name else folder or name
