"""What keeps a project from importing the runtime."""

from functools import cache
from typing import Any

import tomli

from deadline_lint.program.imports import import_module
from deadline_lint.program.project import Project
from deadline_lint.program.values import Package
from deadline_lint.source.workspace import Member
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.module import Module

RUNTIME = "deadlines"
HIDDEN = f"the project's own `{RUNTIME}` module would hide the runtime; rename it"
TOO_OLD = (
    "the project allows Python older than 3.11, which the runtime needs; raise `requires-python`"
)
_OLDER_PYTHONS = [f"3.{minor}.{patch}" for minor in range(11) for patch in (0, 99)]


@cached
def pyproject(project: Project, member: Member) -> dict[str, Any]:
    return tomli.loads(project.text_of(f"{member.prefix}pyproject.toml"))


@cached
def runtime_obstacle(project: Project, module: Module) -> str:
    folder = module.path[: module.path.rfind("/") + 1]
    is_sibling = project.has(f"{folder}{RUNTIME}.py") and not project.has(f"{folder}__init__.py")
    if is_sibling or isinstance(import_module(project, module, RUNTIME), Package):
        return HIDDEN
    document = pyproject(project, project.member(module))
    poetry = document.get("tool", {}).get("poetry", {}).get("dependencies", {}).get("python", "")
    declared = str(document.get("project", {}).get("requires-python", poetry))
    floor = declared.replace("^", ">=").replace("~3", ">=3")  # Poetry's own operators
    return TOO_OLD if floor and _allows_older(floor) else ""


@cache
def _allows_older(specifiers: str) -> bool:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet  # slow to import

    try:
        return any(SpecifierSet(specifiers).filter(_OLDER_PYTHONS))
    except InvalidSpecifier:
        return False
