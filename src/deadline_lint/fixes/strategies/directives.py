"""DL002: a directive, or the part of it, that suppresses nothing is removed."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined, Edit, Rank
from deadline_lint.fixes.editing.layout import line_end, line_start
from deadline_lint.fixes.strategy import Strategy
from deadline_lint.source.directives import Directive


def remove_idle(draft: Draft, directive: Directive) -> None:
    module = draft.module
    # A directive that is malformed, or names no rule, may be a slip for one that is needed.
    listed = draft.message.partition("suppresses nothing")[2].replace(",", "").split()
    idle = [code for code in directive.codes if code in listed]
    if not idle:
        raise Declined("what it was meant to say cannot be known")
    text, start, end = module.text, directive.start, directive.end
    kept = [code for code in directive.codes if code not in idle]
    replacement = ""
    if kept:
        start, end = text.index("[", start) + 1, text.index("]", start)
        replacement = ("," + " " * (", " in text[start:end])).join(kept)
    elif rest := text[end : line_end(module, end)].lstrip():  # another comment follows
        end = line_end(module, end) - len(rest)
    else:
        top, end = line_start(module, start), line_end(module, end)
        start = top + len(text[top:start].rstrip())
        end += start == top
    draft.edits.append(Edit(module.path, start, end, Rank.OPENING, replacement))


FIXES = [Strategy(("DL002",), Directive, remove_idle)]
