"""Code that no request waits for, and cleanup that must run whatever time is left."""

import re

from deadline_lint.program.project import Project
from deadline_lint.program.resolver import decorated_with, library_bases, task_of
from deadline_lint.program.roles import calls_role, entry_for, has_role
from deadline_lint.semantics.suspects import has_decorator
from deadline_lint.settings.pack_schema import Role
from deadline_lint.source.discovery import PathPatterns
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.flow import exits, passed_to
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call, Handler, If, Node, Suite, Try, is_op, words
from deadline_lint.syntax.scopes import Scope

_CLEANUP_METHODS = frozenset({"__exit__", "__aexit__", "__del__"})
_ENDINGS: dict[Role, str] = {"offline-path": "/", "offline-file": "$"}
_TEST_FILE = re.compile(r"(?:^|/)(?:test_\w*|\w*_test)\.py$")
_TEST_CASE = re.compile(r"^(?:async )?def test|^class Test|^class \w+\(.*Test", re.MULTILINE)


@cached
def is_offline_file(project: Project, module: Module) -> bool:
    member = project.member(module)
    path = f"/{member.inner(module.path)}"
    if _offline_names(project).search(path):
        return True
    if _TEST_FILE.search(path) and (
        project.words_in(module, project.catalog.words("test-library"))
        or _TEST_CASE.search(module.code)
    ):
        return True
    return _patterns(project, member.config.offline_paths).match(path[1:])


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


@remembered(False)
def is_offline(project: Project, scope: Scope) -> bool:
    """Whether the scope is offline by what it is, whoever calls it."""
    if scope.kind != "function" or is_offline_file(project, scope.module):
        return True
    if _has_offline_decorator(project, scope):
        return True

    if scope.owner and any(
        base in project.catalog.role("offline-base") for base in library_bases(project, scope.owner)
    ):
        return True
    parsers = [word for word in project.catalog.words("command-line") if f"{word}(" in scope.code]
    return bool(parsers) and any(calls_role(project, call, "command-line") for call in scope.calls)


def _has_offline_decorator(project: Project, function: Scope) -> bool:
    if has_decorator(project, function, "offline-decorator", "task"):
        return True
    decorators = function.header_code.rpartition("def ")[0]
    is_hinted = any(word in decorators for word in project.catalog.words("task"))
    return is_hinted and task_of(project, function) is not None


def is_registered_offline(project: Project, reference: Node) -> bool:
    """Whether a function is being passed on as a start-up hook, a command or a broker's job."""
    taker = passed_to(reference)
    if taker is None:
        return False
    queueing = entry_for(project, taker.func, project.catalog.enqueues)
    return has_role(project, taker.func, "offline-registration") or bool(
        queueing and queueing.kind == "broker"
    )


def under_main_guard(node: Node) -> bool:
    return any(
        isinstance(outer, If) and "__name__" in words(outer.test) for outer in node.ancestors()
    )


def is_cleanup_function(function: Scope) -> bool:
    return function.name in _CLEANUP_METHODS


def in_cleanup(node: Node) -> bool:
    """In `finally`, after a context manager's `yield`, or compensating in `except`.

    A handler that carries on with a call's result is a fallback, which is request work.
    """
    statement = node
    while is_op(statement.parent, "await") or isinstance(statement.parent, Call):
        statement = statement.parent  # type: ignore[assignment]
    unused = statement.parent is None or isinstance(statement.parent, Suite)
    child = node
    for outer in node.ancestors():
        if isinstance(outer, Try) and child is outer.finalbody:
            return True
        if isinstance(outer, Handler) and (
            exits(outer.body.statements) == {"raise"} or (unused and isinstance(node, Call))
        ):
            return True
        child = outer
    scope = node.scope
    if scope.kind == "function" and decorated_with(scope, "contextmanager"):
        return bool(scope.yields) and scope.yields[-1].end <= node.start
    return False
