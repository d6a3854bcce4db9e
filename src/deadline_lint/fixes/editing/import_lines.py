"""Adds an import to its group, in order, and drops one that a fix has left unused."""

import sys
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise

from msgspec import Struct

from deadline_lint.fixes.editing.edits import Edit, Needed, Rank
from deadline_lint.fixes.editing.layout import above_comments, line_end, line_start
from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.program.imports import import_module, module_of
from deadline_lint.program.project import Project
from deadline_lint.program.values import Package
from deadline_lint.source.search import occurrences
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Assign, Const, Def, Import, Node, last_word, words

_FUTURE, _STANDARD, _THIRD_PARTY, _OWN = range(4)


class _Head(Struct):
    """The run of imports that a new one may join, each statement once."""

    imports: list[Import]
    # The line end of the docstring or the monkey patch that has to stay above them.
    floor: int
    # Where the other code starts.
    rest: int


def _section(project: Project, module: Module, name: str) -> int:
    top = name.partition(".")[0]
    if top == "__future__":
        return _FUTURE
    if top in sys.stdlib_module_names:
        return _STANDARD
    is_own = not top or isinstance(import_module(project, module, top), Package)
    return _OWN if is_own else _THIRD_PARTY


def _before_definitions(module: Module) -> Iterator[Node]:
    for block in module.scope.blocks:
        for statement in module.scope.load(block) if block.kind == "other" else [None]:
            if statement is None or isinstance(statement, Def):
                return
            yield statement


def _patches(project: Project, statement: Node) -> bool:
    """Whether it patches the standard library: itself, or by importing a file that does."""
    known = library_facts(project).words("monkey-patch")
    if not isinstance(statement, Import):
        return not known.isdisjoint(words(statement))
    importer = statement.scope.module
    names = (statement.module, f"{statement.module.removesuffix('.')}.{statement.name}")
    sources = (import_module(project, importer, name) for name in names)
    files = (module_of(project, each) for each in sources if isinstance(each, Package))
    return statement.module in known or any(project.words_in(f, known) for f in files if f)


@cached
def _head(project: Project, module: Module) -> _Head:
    head, is_open = _Head([], 0, len(module.text)), True
    may_patch = any(map(project.mentioning, library_facts(project).words("monkey-patch")))
    for index, statement in enumerate(_before_definitions(module)):
        is_dunder = isinstance(statement, Assign) and last_word(statement.targets[0])[:2] == "__"
        if (may_patch and _patches(project, statement)) or (
            not index and isinstance(statement, Const)
        ):
            head, is_open = _Head([], line_end(module, statement.end), head.rest), True
        elif isinstance(statement, Import):
            is_new = not head.imports or head.imports[-1].start != statement.start
            head.imports += [statement] * (is_open and is_new)
        elif not (is_dunder and all(each.module == "__future__" for each in head.imports)):
            head.rest, is_open = min(head.rest, statement.start), False
            if not may_patch:
                break
    definitions = (block.start for block in module.scope.blocks if block.kind != "other")
    head.rest = min(head.rest, next(definitions, head.rest))
    return head


def after_imports(module: Module) -> int:
    """The line end after the last top-level import that comes before any definition."""
    ends = [each.end for each in _before_definitions(module) if isinstance(each, Import)]
    return line_end(module, ends[-1]) if ends else 0


def additions(project: Project, module: Module, needed: Iterable[Needed]) -> Iterator[Edit]:
    wanted = sorted(
        (_section(project, module, each.module), bool(each.name), each.module, _statement(each))
        for each in {*needed}
    )
    head = _head(project, module) if wanted else _Head([], 0, 0)
    sections = {each: _section(project, module, each.module) for each in head.imports}
    places: dict[int, list[str]] = {}
    for section, group in groupby(wanted, key=lambda each: each[0]):
        if peers := [each for each in sections if sections[each] == section]:
            yield from (_among(module, peers, *each[1:]) for each in group)
        else:
            earlier = [line_end(module, each.end) for each in sections if sections[each] < section]
            places.setdefault(max(earlier, default=0), []).append("\n".join(e[3] for e in group))
    for end, groups in places.items():
        text = "\n\n".join(groups)
        if end or (head.floor and not head.imports):
            yield _insertion(module, end or head.floor, f"\n\n{text}", Rank.STATEMENT)
        else:
            first = head.imports[0].start if head.imports else head.rest
            is_definition = module.code.startswith(("@", "def ", "async ", "class "), first)
            gap = "\n" * (2 + is_definition)
            yield _insertion(module, _above(module, first), text + gap, Rank.CLOSING)


def _statement(needed: Needed) -> str:
    head = (
        f"from {needed.module} import {needed.name}" if needed.name else f"import {needed.module}"
    )
    return f"{head} as {needed.alias}" if needed.alias else head


def _insertion(module: Module, offset: int, text: str, rank: Rank = Rank.ARGUMENT) -> Edit:
    return Edit(module.path, offset, offset, rank, text)


def _above(module: Module, start: int) -> int:
    """Above the statement's own comment, but never above the comments that head the file."""
    return above_comments(module, start) or start


def _among(module: Module, peers: list[Import], is_from: bool, name: str, statement: str) -> Edit:
    """Plain imports come first, unless the group is sorted by module alone."""
    by_module = any(first.name and not second.name for first, second in pairwise(peers))

    def key(module_name: str, from_form: bool) -> tuple[bool, str]:
        return from_form and not by_module, module_name.lower()

    later = (each for each in peers if key(each.module, bool(each.name)) > key(name, is_from))
    following = next(later, None)
    if following is peers[0]:
        return _insertion(module, _above(module, following.start), f"{statement}\n")
    previous = peers[peers.index(following) - 1] if following else peers[-1]
    return _insertion(module, line_end(module, previous.end), f"\n{statement}")


def removals(module: Module, names: Iterable[str]) -> Iterator[Edit]:
    """A package's `__init__.py` may import a name for others."""
    for name in sorted({*names}) if not module.path.endswith("__init__.py") else ():
        offsets = [at for at in occurrences(module.code, name) if module.code[at - 1] != "."]
        if len(offsets) == 1 and (span := _import_span(module, name, offsets[0])):
            yield Edit(module.path, *span, Rank.OPENING, "")


def _import_span(module: Module, name: str, offset: int) -> tuple[int, int] | None:
    """Only of an import that has its one line to itself."""
    text, start, end = module.text, line_start(module, offset), line_end(module, offset)
    node = next((each.node for each in module.scope.bindings(name)), None)
    if not isinstance(node, Import) or (node.start, node.end) != (start, end):
        return None
    if "," not in node.text:
        return start - (text.endswith("\n\n", 0, start) and text.startswith("\n", end + 1)), end + 1
    if text.endswith(", ", 0, offset):
        return offset - 2, offset + len(name)
    is_first = text.startswith(", ", offset + len(name)) and not node.alias
    return (offset, offset + len(name) + 2) if is_first else None
