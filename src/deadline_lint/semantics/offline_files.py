"""Files that no request waits for, by where they are: tests, migrations and scripts."""

import re

from deadline_lint.program.project import Project
from deadline_lint.settings.pack_schema import Role
from deadline_lint.source.discovery import PathPatterns
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.scopes import Scope

_ENDINGS: dict[Role, str] = {"offline-path": "/", "offline-file": "$"}
_TEST_FILE = re.compile(r"(?:^|/)(?:test_\w*|\w*_test)\.py$")


@cached
def is_offline_file(project: Project, module: Module) -> bool:
    member = project.member(module)
    path = f"/{member.inner(module.path)}"
    if _offline_names(project).search(path):
        return True
    if _TEST_FILE.search(path) and (
        project.words_in(module, project.catalog.words("test-library"))
        or any(map(_is_test, module.scope.nested))
    ):
        return True
    return _patterns(project, member.config.offline_paths).match(path[1:])


def _is_test(scope: Scope) -> bool:
    return scope.header_holds("Test") if scope.kind == "class" else scope.name.startswith("test")


@cached
def _offline_names(project: Project) -> re.Pattern[str]:
    """A name that starts with a slash counts only at the project's root."""
    patterns = [
        ("^" if name[0] == "/" else "/") + re.escape(name) + ending
        for role, ending in _ENDINGS.items()
        for name in project.catalog.role(role).names
    ]
    return re.compile("|".join(patterns))


@cached
def _patterns(project: Project, patterns: tuple[str, ...]) -> PathPatterns:
    return PathPatterns(patterns)
