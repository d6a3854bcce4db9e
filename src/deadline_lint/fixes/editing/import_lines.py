"""Adds an import to its group, in order, and drops one that a fix has left unused."""

import re
import sys
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise

from msgspec import Struct

from deadline_lint.fixes.editing.edits import Edit, Needed, Rank
from deadline_lint.fixes.editing.layout import above_comments, line_end, line_start
from deadline_lint.program.imports import import_module
from deadline_lint.program.project import Project
from deadline_lint.program.values import Package
from deadline_lint.source.outline import logical_line_end, outline
from deadline_lint.source.search import occurrences
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.module import Module

_FUTURE, _STANDARD, _THIRD_PARTY, _OWN = range(4)
_IMPORT = re.compile(r"(?:lazy\s+)?(from|import)\b\s*([\w.]+)")
_STRING = re.compile(r"[rRuU]?[\"']")
_DUNDER = re.compile(r"__\w+__\s*=")
_DEFINITION = re.compile(r"@|(?:async\s+)?def\s|class\s")
_PREAMBLE = re.compile(r"(?:#!.*\n)?(?:(?:#.*\n)?#.*coding[:=].*\n)?")
_PATCHES = re.compile(r"monkey|eventlet")


class _Line(Struct):
    start: int
    # The offset of the line end that closes it.
    end: int
    module: str
    is_from: bool
    section: int


def _section(project: Project, module: Module, name: str) -> int:
    top = name.partition(".")[0]
    if top == "__future__":
        return _FUTURE
    if top in sys.stdlib_module_names:
        return _STANDARD
    is_own = not top or isinstance(import_module(project, module, top), Package)
    return _OWN if is_own else _THIRD_PARTY


@remembered()
def _head(project: Project, module: Module) -> tuple[list[_Line], int, int]:
    """The leading imports, where a docstring ends, and where the other code starts."""
    code, found, prologue_end = module.masked.code, [], 0
    for index, block in enumerate(outline(code, 0, len(code))):
        end = logical_line_end(code, block.start, block.end) - 1
        if line := _IMPORT.match(code, block.start):
            section = _section(project, module, line[2])
            found.append(_Line(block.start, end, line[2], line[1] == "from", section))
        elif index == 0 and _STRING.match(code, block.start):
            prologue_end = line_end(module, len(code[: block.end].rstrip()))
        elif found and found[-1].section == _FUTURE and _DUNDER.match(code, block.start):
            continue
        elif found or not _DUNDER.match(code, block.start):
            return found, prologue_end, block.start
    return found, prologue_end, len(code)


@remembered()
def after_imports(project: Project, module: Module) -> int:
    """The line end after the last top-level import that comes before any definition."""
    code, end = module.masked.code, 0
    for block in outline(code, 0, len(code)):
        if block.kind != "other":
            break
        if _IMPORT.match(code, block.start):
            end = logical_line_end(code, block.start, block.end) - 1
    return end


def additions(project: Project, module: Module, needed: Iterable[Needed]) -> Iterator[Edit]:
    lines, prologue_end, code_start = _head(project, module)
    wanted = sorted(
        (_section(project, module, each.module), bool(each.name), each.module, _statement(each))
        for each in {*needed}
    )
    new_groups: dict[int, list[str]] = {}
    for section, group in groupby(wanted, key=lambda each: each[0]):
        peers = [line for line in lines if line.section == section]
        for _, is_from, name, statement in group:
            if peers:
                yield _among(module, peers, name, is_from, statement)
            else:
                new_groups.setdefault(section, []).append(statement)
    places: dict[int, list[str]] = {}
    for section, statements in new_groups.items():
        earlier = [line.end for line in lines if line.section < section]
        places.setdefault(max(earlier, default=-1), []).append("\n".join(statements))
    for end, groups in places.items():
        text = "\n\n".join(groups)
        if end >= 0:
            yield _insertion(module, end, f"\n\n{text}", Rank.STATEMENT)
        elif lines:
            yield _insertion(module, _above(module, lines[0].start), f"{text}\n\n", Rank.CLOSING)
        else:
            yield _first_import(module, text, prologue_end, code_start)


def _statement(needed: Needed) -> str:
    head = (
        f"from {needed.module} import {needed.name}" if needed.name else f"import {needed.module}"
    )
    return f"{head} as {needed.alias}" if needed.alias else head


def _insertion(module: Module, offset: int, text: str, rank: Rank = Rank.ARGUMENT) -> Edit:
    return Edit(module.path, offset, offset, rank, text)


def _above(module: Module, start: int) -> int:
    """Above the statement's own comment, but never above the comments that head the file."""
    top = above_comments(module, start)
    preamble = _PREAMBLE.match(module.text)
    return top if preamble and top > preamble.end() else start


def _among(module: Module, peers: list[_Line], name: str, is_from: bool, statement: str) -> Edit:
    """Plain imports come first, unless the group is sorted by module alone."""
    by_module = any(first.is_from and not second.is_from for first, second in pairwise(peers))

    def key(module_name: str, from_form: bool) -> tuple[bool, str]:
        return from_form and not by_module, module_name.lower()

    # What patches the standard library has to stay first.
    later = (
        line
        for line in peers
        if key(line.module, line.is_from) > key(name, is_from)
        and not _PATCHES.search(module.text, line.start, line.end)
    )
    following = next(later, None)
    if following is peers[0]:
        return _insertion(module, _above(module, following.start), f"{statement}\n")
    previous = peers[peers.index(following) - 1] if following else peers[-1]
    return _insertion(module, previous.end, f"\n{statement}")


def _first_import(module: Module, text: str, prologue_end: int, code_start: int) -> Edit:
    if prologue_end:
        return _insertion(module, prologue_end, f"\n\n{text}")
    gap = "\n\n\n" if _DEFINITION.match(module.code, code_start) else "\n\n"
    return _insertion(module, _above(module, code_start), text + gap)


def removals(module: Module, names: Iterable[str]) -> Iterator[Edit]:
    """A package's `__init__.py` may import a name for others."""
    for name in sorted({*names}) if not module.path.endswith("__init__.py") else ():
        offsets = [at for at in occurrences(module.code, name) if module.code[at - 1] != "."]
        if len(offsets) == 1 and (span := _import_span(module, name, offsets[0])):
            yield Edit(module.path, *span, Rank.OPENING, "")


def _import_span(module: Module, name: str, offset: int) -> tuple[int, int] | None:
    start = line_start(module, offset)
    line = module.text[start : line_end(module, offset)]
    if re.fullmatch(rf"(?:from \S+ )?import (?:[\w.]+ as )?{name}", line):
        end = start + len(line) + 1
        was_alone = module.text.endswith("\n\n", 0, start) and module.text.startswith("\n", end)
        return start - was_alone, end
    listed = re.fullmatch(r"from \S+ import \w+(?:, \w+)+", line)
    found = listed and re.search(rf", {name}\b|\b{name}, ", line)
    return (start + found.start(), start + found.end()) if found else None
