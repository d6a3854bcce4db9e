"""Breaks a line that a fix makes too long, as Black and Ruff would."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Edit, Rank
from deadline_lint.fixes.editing.layout import (
    indent_at,
    indent_step,
    inner_line_starts,
    line_end,
    line_start,
)
from deadline_lint.fixes.prerequisites import pyproject
from deadline_lint.program.project import Project
from deadline_lint.source.workspace import Member
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Arg, Call, Node, is_op

_FORMATTERS = ("ruff", "black")
_FORMATTERS_DEFAULT = 88
_WITH_NO_FORMATTER = 120


@remembered()
def longest_line(project: Project, member: Member) -> int:
    tools = pyproject(project, member).get("tool", {})
    tables = [tools[name] for name in _FORMATTERS if isinstance(tools.get(name), dict)]
    lengths = [table.get("line-length") or table.get("line_length") for table in tables]
    given = [length for length in lengths if isinstance(length, int)]
    return next(iter(given), _FORMATTERS_DEFAULT if tables else _WITH_NO_FORMATTER)


def fit(draft: Draft, call: Call) -> None:
    """Call this after the draft's edits to `call`."""
    module = call.scope.module
    limit = longest_line(draft.project, draft.project.member(module))
    opening = (call.mark or call.func).end
    edits = [e for e in draft.edits if e.path == module.path and call.start <= e.start < call.end]
    own = [each for each in edits if opening < each.start]
    if not edits or any(is_op(outer, "format") for outer in call.ancestors()):
        return
    _keep_aligned(draft, call, opening, edits)
    start, end = line_start(module, min(own or edits).start), line_end(module, max(edits).end)
    old = module.text[start:end]
    # A comment at the end of the line may be a directive for it.
    if "\n" in old or len(old) > limit or len(module.code[start:end].rstrip()) < len(old.rstrip()):
        return
    lines = _edited(module, edits, start, end).split("\n")
    if max(map(len, lines)) <= limit:
        return
    pieces = _pieces(module, call, own)
    if lines[1:] or not all(start <= arg.start and arg.end <= end for arg in call.args):
        if own:
            _break_argument(draft, call, own, limit)
    elif pieces and not any("(" in gap or ")" in gap for gap in _gaps(module, call)):
        _break_call(draft, call, own, pieces, limit)


def _keep_aligned(draft: Draft, call: Call, opening: int, edits: list[Edit]) -> None:
    """Arguments that line up with the parenthesis move with it."""
    module, shift = call.scope.module, sum(len(e.text) for e in edits if e.start <= opening)
    column = opening + 1 - line_start(module, opening)
    starts = [at for at in inner_line_starts(call) if at > opening]
    if shift and starts and call.args[:1] and call.args[0].start == opening + 1:
        for at in starts if min(len(indent_at(module, each)) for each in starts) == column else ():
            draft.insert(call, at, " " * shift, Rank.LAYOUT)


def _edited(module: Module, edits: list[Edit], start: int, end: int) -> str:
    text, at = "", start
    for edit in sorted(each for each in edits if start <= each.start and each.end <= end):
        text, at = text + module.text[at : edit.start] + edit.text, edit.end
    return text + module.text[at:end]


def _gaps(module: Module, call: Call) -> list[str]:
    ends = [(call.mark or call.func).end + 1, *(arg.end for arg in call.args)]
    starts = [*(arg.start for arg in call.args), call.end - 1]
    return [module.text[end:start] for end, start in zip(ends, starts, strict=True)]


def _pieces(module: Module, call: Call, own: list[Edit]) -> list[str]:
    """Each argument as it will read, a new one included."""
    added = [edit for edit in own if edit.rank == Rank.ARGUMENT]
    changed = [edit for edit in own if edit.rank != Rank.ARGUMENT]
    found = [(arg.start, _edited(module, changed, arg.start, arg.end)) for arg in call.args]
    found += [(edit.start - 1, edit.text.strip(", ")) for edit in added]
    return [text for _, text in sorted(found, key=lambda pair: pair[0])]


def _break_call(draft: Draft, call: Call, own: list[Edit], pieces: list[str], limit: int) -> None:
    module, opening = call.scope.module, (call.mark or call.func).end
    if module.text[opening] != "(" or "#" in "".join(_gaps(module, call)):
        return
    outer = indent_at(module, opening)
    step = indent_step(call)
    was_broken = bool(call.args) and "\n" in module.text[opening : call.args[0].start]
    inner = indent_at(module, call.args[0].start) if was_broken else outer + step
    together = ", ".join(pieces)
    if len(inner + together) <= limit and not module.text[: call.end - 1].rstrip().endswith(","):
        body = inner + together
    else:
        body = "\n".join(f"{inner}{_broken(piece, inner, step, limit)}," for piece in pieces)
    draft.edits = [edit for edit in draft.edits if edit not in own]
    draft.replace_span(call, opening + 1, call.end - 1, f"\n{body}\n{outer}")


def _broken(piece: str, indent: str, step: str, limit: int) -> str:
    """One argument, broken inside its own call if it is too long for its line."""
    head, bracket, rest = piece.partition("(")
    is_ours = head.replace("=", "").replace(".", "").isidentifier() and "remaining" in head
    if len(indent + piece) < limit or not (is_ours and rest.endswith(")")):
        return piece
    return f"{head}{bracket}\n{indent}{step}{rest[:-1]}\n{indent})"


def _break_argument(draft: Draft, call: Call, own: list[Edit], limit: int) -> None:
    """The arguments already have a line each."""
    module = call.scope.module
    step = indent_step(call)
    last = max(own)
    if last.text.startswith("\n"):
        piece = last.text.strip().rstrip(",")
        broken = _broken(piece, indent_at(module, call.args[-1].start), step, limit)
        draft.edits.remove(last)
        draft.insert(call, last.start, last.text.replace(piece, broken), last.rank)
    elif (arg := _argument_at(call, last.start)) and "\n" not in arg.text:
        piece = _edited(module, own, arg.start, arg.end)
        draft.edits = [
            edit for edit in draft.edits if edit not in own or edit.rank == Rank.ARGUMENT
        ]
        draft.replace(arg, _broken(piece, indent_at(module, arg.start), step, limit))


def _argument_at(call: Call, offset: int) -> Node | None:
    found: list[Arg] = [arg for arg in call.args if arg.start < offset <= arg.end]
    return next(iter(found), None)
