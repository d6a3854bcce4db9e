"""The compound statements around a place, told from indentation alone."""

from collections.abc import Iterator

from deadline_lint.source.search import line_start


def enclosing_headers(code: str, offset: int) -> Iterator[str]:
    """The place's own line, then each that opens a block around it, as far as its function's."""
    start, end, depth = line_start(code, offset), offset, len(code)
    while depth and end > 0:
        line = code[start:end]
        if (text := line.lstrip()) and len(line) - len(text) < depth and text[0] not in ")]":
            yield text
            depth = 0 if text.startswith(("def ", "async def ")) else len(line) - len(text)
        end = start - 1
        start = line_start(code, max(end, 0))
