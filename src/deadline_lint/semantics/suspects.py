"""Where in a file's text a rule could have something to say. Only those places are parsed."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import TypeVar

from deadline_lint.program.project import Project
from deadline_lint.program.roles import has_role
from deadline_lint.settings.catalog import Table
from deadline_lint.settings.pack_schema import Role
from deadline_lint.source.outline import Block
from deadline_lint.source.search import AS_NAME, IMPORT_START, WORD, line_start, occurrences
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call, Expr
from deadline_lint.syntax.scopes import Scope

Suspects = Callable[[Project, Module], Iterable[int]]

T = TypeVar("T")

_DECORATOR = re.compile(r"(?:^(?!\s*(?:def|async) )|@)\s*((?:\w+(?:\(\))?\.)*)(\w+)")
_BUILT_IN = frozenset({"property", "staticmethod", "classmethod", "override", "abstractmethod"})
_GLOBAL = re.compile(r"(\w+)\s*(?::[^=\n]*)?=(?!=)")
_LISTING = re.compile(r"\n(\w++)(?::[^=\n]*)? = \(([^()]*)\)")


def spelled(project: Project, module: Module, words: Iterable[str]) -> Iterator[tuple[int, int]]:
    """The start and end of each use of the words, or of a name that the file gives to one."""
    seen = {*project.words_in(module, frozenset(words))}
    pending = sorted(seen)
    while pending:
        word = pending.pop()
        for offset in occurrences(code := module.code, word):
            end, block = offset + len(word), module.scope.block_at(offset)
            imported = (
                block is not None
                and module.masked.reliable
                and IMPORT_START.match(code, block.start)
            )
            alias = (
                AS_NAME.match(code, end)
                if imported or IMPORT_START.match(code, line_start(code, offset))
                else None
            )
            if block and block.kind == "other" and not imported:
                alias = alias or _GLOBAL.match(code, block.start, offset)
            if alias and alias[1] not in seen:
                seen.add(alias[1])
                pending.append(alias[1])
            if not imported:
                yield offset, end


@cached
def with_shared_names(project: Project, words: frozenset[str]) -> frozenset[str]:
    """The words, and the globals that list one of them, which other files may import."""
    paths = {path for word in words for path in project.mentioning(word)}
    listings = (
        each for module in project.modules(sorted(paths)) for each in _LISTING.finditer(module.text)
    )
    return words.union(each[1] for each in listings if not words.isdisjoint(WORD.findall(each[2])))


def called(project: Project, module: Module, words: Iterable[str]) -> Iterator[int]:
    """As `spelled`, where the word is called."""
    for start, end in spelled(project, module, words):
        if module.code.startswith("(", end) and not module.code.endswith("def ", 0, start):
            yield start


def function_code(module: Module, offset: int) -> str:
    """The masked text of the outermost function, or other statement, around `offset`."""
    block = function_block(module, offset)
    return module.code[block.start : block.end] if block else ""


def in_functions_that(
    test: Callable[[str], object], module: Module, offsets: Iterable[int]
) -> Iterator[int]:
    """The offsets whose `function_code` passes the test, which is made once a function."""
    for _, group in groupby(sorted(offsets), partial(function_block, module)):
        first, *others = group
        if test(function_code(module, first)):
            yield from (first, *others)


def function_block(module: Module, offset: int) -> Block | None:
    scope = module.scope
    while (block := scope.block_at(offset)) and block.kind == "class" and scope.inner(block).blocks:
        scope = scope.inner(block)
    return block


def decorators_that_may_be(project: Project, function: Scope, table: Table[T]) -> list[Expr]:
    """The function's decorators, unless their text shows that the table has none of them."""
    module, header = function.module, function.header_code
    if header.lstrip().startswith(("def ", "async ")):
        return []
    for prefix, word in _DECORATOR.findall(header):
        if word in table.words or not project.sliced:
            return function.node.decorators
        libraries = _libraries_in(project, table, not prefix and word in module.aliases)
        if word not in _BUILT_IN and _names_any(project, module, libraries):
            return function.node.decorators
    return []


def has_own_decorator(function: Scope) -> bool:
    """Whether the text shows a decorator that is not one of Python's."""
    header = function.header_code
    return "@" in header and any(word not in _BUILT_IN for _, word in _DECORATOR.findall(header))


def has_decorator(project: Project, function: Scope, *roles: Role) -> bool:
    if function.kind != "function":
        return False
    decorators = decorators_that_may_be(project, function, project.catalog.role(*roles))
    return any(
        has_role(project, each.func if isinstance(each, Call) else each, *roles)
        for each in decorators
    )


@cached
def _libraries_in(project: Project, table: Table[T], renamed: bool) -> frozenset[str]:
    """Those whose decorators can have any spelling: by a wildcard, or by being renamed."""
    return frozenset(
        name.partition(".")[0] for name in table.names if renamed or name.endswith("*")
    )


@cached
def _names_any(project: Project, module: Module, libraries: frozenset[str]) -> bool:
    return any(name in module.code for name in libraries)
