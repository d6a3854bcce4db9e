"""Files that no request waits for, by where they are: tests, migrations and scripts."""

import re

from deadline_lint.program.project import Project
from deadline_lint.program.roles import has_decorator
from deadline_lint.settings.pack_schema import Role
from deadline_lint.source.discovery import PathPatterns
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.scopes import Scope

_ROUTE = re.compile(r"""^\s*@[\w.]+\(\s*["']/""", re.MULTILINE)
_TEST_FILE = re.compile(r"(?:^|/)(?:test_\w*|\w*_test)\.py$")


@cached
def is_offline_file(project: Project, module: Module) -> bool:
    member = project.member(module)
    path = f"/{member.inner(module.path)}"
    if _named(project, "offline-path", "offline-file").search(path):
        return True
    if is_command_file(project, module) and not _ROUTE.search(module.text):
        return True
    if _TEST_FILE.search(path) and (
        project.words_in(module, project.catalog.words("test-library"))
        or any(map(_is_test, module.scope.nested))
    ):
        return True
    if _has_fixtures(project, module) and not _ROUTE.search(module.text):
        return True
    return _patterns(project, member.config.offline_paths).match(path[1:])


def is_command_file(project: Project, module: Module) -> bool:
    """By its path alone. One that declares a route is a service's all the same."""
    path = f"/{project.member(module).inner(module.path)}"
    is_named = _named(project, "command-path").search(path)
    return bool(is_named and not _named(project, "offline-path", "offline-file").search(path))


def _has_fixtures(project: Project, module: Module) -> bool:
    is_named = project.words_in(module, project.catalog.words("test-fixture"))
    functions = module.scope.nested if is_named else ()
    return any(has_decorator(project, each, "test-fixture") for each in functions)


def _is_test(scope: Scope) -> bool:
    return scope.header_holds("Test") if scope.kind == "class" else scope.name.startswith("test")


@cached
def _named(project: Project, *roles: Role) -> re.Pattern[str]:
    """A name that starts with a slash counts only at the project's root."""
    patterns = [
        ("^" if name[0] == "/" else "/") + re.escape(name) + ("$" if name.endswith(".py") else "/")
        for name in project.catalog.role(*roles).names
    ]
    return re.compile("|".join(patterns))


@cached
def _patterns(project: Project, patterns: tuple[str, ...]) -> PathPatterns:
    return PathPatterns(patterns)
