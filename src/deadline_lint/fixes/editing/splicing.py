"""Applies edits to a file's bytes. Every byte outside the edits stays as it was."""

import tokenize
from codecs import BOM_UTF8
from collections.abc import Iterable
from itertools import accumulate

from deadline_lint.errors import UnreadableSource
from deadline_lint.fixes.editing.edits import Declined, Edit, Rank
from deadline_lint.source.text import Lines, decode


def in_order(edits: Iterable[Edit]) -> list[Edit]:
    """Each edit once, less the headers of blocks that continue the block before them."""
    unique = sorted({*edits})
    headers = {(edit.start, edit.text) for edit in unique if edit.rank == Rank.BLOCK}
    return [edit for edit in unique if (edit.joins, edit.text) not in headers]


def overlap(first: Edit, second: Edit) -> bool:
    """Whether the two cannot both be made. Insertions at one offset can, and so can equal edits."""
    if first.path != second.path or first == second:
        return False
    if first.rank == second.rank in (Rank.ARGUMENT, Rank.CLOSING) and first.start == second.start:
        return True
    return first.start < second.end and second.start < first.end


def edited_text(text: str, edits: Iterable[Edit]) -> str:
    parts, at = [], 0
    for edit in in_order(edits):
        parts += [text[at : edit.start], edit.text]
        at = edit.end
    return "".join([*parts, text[at:]])


def splice(data: bytes, edits: Iterable[Edit]) -> bytes:
    """A new line ends as the line that it is added to does."""
    if not (ordered := in_order(edits)):
        return data
    lines, rows = Lines(text := decode(data)), data.splitlines(keepends=True)
    ended = [row for row in rows if row.endswith((b"\r", b"\n"))]
    starts = [len(BOM_UTF8) * data.startswith(BOM_UTF8), *accumulate(map(len, ended))]
    encoding = tokenize.detect_encoding(iter(rows).__next__)[0].removesuffix("-sig")

    def locate(offset: int) -> int:
        line = lines.line(min(offset, len(text))) - 1
        return starts[line] + len(text[lines.starts[line] : offset].encode(encoding))

    parts, at = [], 0
    try:
        for edit in ordered:
            row = ended[min(lines.line(edit.start), len(ended)) - 1] if ended else b"\n"
            ending = row[len(row.rstrip(b"\r\n")) :]
            parts += [
                data[at : locate(edit.start)],
                edit.text.encode(encoding).replace(b"\n", ending),
            ]
            at = locate(edit.end)
        result = b"".join([*parts, data[at:]])
        if decode(result) == edited_text(text, ordered):
            return result
    except (UnicodeError, IndexError, UnreadableSource):
        pass
    raise Declined(f"the edit cannot be written exactly in the file's encoding, {encoding}")
