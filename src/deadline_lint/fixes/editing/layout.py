"""Adds arguments, statements and blocks in the manner of the code around them."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined, Edit, Rank
from deadline_lint.source.masking import strings_and_comments
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import (
    Assign,
    Call,
    Comp,
    Def,
    If,
    Jump,
    Node,
    Op,
    Stmt,
    Suite,
    With,
    is_op,
)

_LOOSE_OPERATIONS = ("if", "and", "or", "not", "yield")


def line_start(module: Module, offset: int) -> int:
    return module.lines.span(module.lines.line(offset))[0]


def line_end(module: Module, offset: int) -> int:
    return module.lines.span(module.lines.line(offset))[1]


def indent_at(module: Module, offset: int) -> str:
    line = module.text[line_start(module, offset) : line_end(module, offset)]
    return line[: len(line) - len(line.lstrip())].rpartition("\f")[2]


def indent_step(place: Node) -> str:
    """One level of indentation, as the block that holds `place` has it."""
    module, statement = place.scope.module, statement_of(place)
    header = statement.parent.parent if statement.parent else None
    inner = indent_at(module, statement.start)
    outer = indent_at(module, header.start if header else place.scope.start)
    return inner.removeprefix(outer) or ("\t" if "\t" in inner else "    ")


def _after_comma(node: Node) -> int | None:
    """The end of the comma that follows an item, if one does."""
    code, at = node.scope.module.code, node.end
    while code[at].isspace():
        at += 1
    return at + 1 if code[at] == "," else None


def starts_line(module: Module, offset: int) -> bool:
    return not module.text[line_start(module, offset) : offset].strip()


def number_text(value: float) -> str:
    return str(int(value)) if value == int(value) else repr(value)


def quoted(module: Module, text: str) -> str:
    quote = "'" if module.text.count("'") > module.text.count('"') else '"'
    return f"{quote}{text}{quote}"


def binds_loosely(node: Node) -> bool:
    """Whether it needs parentheses to be an operand."""
    return is_op(node, *_LOOSE_OPERATIONS) or isinstance(node, Def)


def add_argument(draft: Draft, call: Call, text: str) -> None:
    """Adds a keyword argument after the others, but before a closing `**options`."""
    module = call.scope.module
    if not call.args:
        draft.insert(call, call.end - 1, text, Rank.ARGUMENT)
        return
    last = call.args[-1]
    on_own_line = starts_line(module, last.start) and (
        len(call.args) > 1 or _after_comma(last) is not None
    )
    gap = f"\n{indent_at(module, last.start)}" if on_own_line else " "
    if last.star == "**":
        draft.insert(call, last.start, f"{text},{gap}", Rank.ARGUMENT)
        return
    if isinstance(last.value, Comp) and last.value.kind == "generator" and len(call.args) == 1:
        raise Declined("its only argument is a bare generator")
    append_item(draft, last, text, on_own_line)


def append_item(draft: Draft, last: Node, text: str, on_own_line: bool) -> None:
    """Adds to a bracketed list after its `last` item, which keeps its comment."""
    module = last.scope.module
    if not on_own_line:
        draft.insert(last, last.end, f", {text}", Rank.ARGUMENT)
        return
    line = f"\n{indent_at(module, last.start)}{text}"
    comma = _after_comma(last)
    end = comma or last.end
    if module.code[end : line_end(module, end)].strip():  # the bracket closes on this line
        draft.insert(last, last.end, f",{line}", Rank.ARGUMENT)
        return
    if not comma:
        draft.insert(last, last.end, ",", Rank.ARGUMENT)
    draft.insert(last, line_end(module, end), line + "," * bool(comma), Rank.STATEMENT)


def prepend_item(draft: Draft, items: Op, text: str) -> None:
    """Puts an element first in a list or tuple that is written in brackets."""
    module = items.scope.module
    if not items.operands:
        draft.insert(items, items.start + 1, text + "," * (items.op == "tuple"), Rank.ARGUMENT)
    elif starts_line(module, (first := items.operands[0]).start):
        line = f"\n{indent_at(module, first.start)}{text},"
        draft.insert(items, line_end(module, items.start), line, Rank.ARGUMENT)
    else:
        draft.insert(items, items.start + 1, f"{text}, ", Rank.ARGUMENT)


def statement_of(node: Node) -> Node:
    while node.parent is not None and not isinstance(node.parent, Suite):
        node = node.parent
    return node


def _siblings_of(statement: Node) -> list[Stmt]:
    parent = statement.parent
    return parent.statements if isinstance(parent, Suite) else statement.scope.body


def has_own_lines(statement: Node) -> bool:
    """False after a colon, beside a semicolon, in a lambda, and for an `elif` or a `case`."""
    module = statement.scope.module
    rest = module.code[statement.end : line_end(module, statement.end)]
    return (
        starts_line(module, statement.start)
        and not rest.strip()
        and not (isinstance(statement, If) and not statement.text.startswith("if"))
        and (bool(statement.scope.name) or statement.scope.parent is None)
    )


def simple_statement_of(node: Node) -> Node | None:
    """The statement, if it can go in a block. One that is open at a `yield` covers the consumer."""
    statement = statement_of(node)
    is_simple = isinstance(statement, Call | Assign | Jump | Op) and has_own_lines(statement)
    yields = any(is_op(each, "yield") for each in statement.walk())
    return statement if is_simple and not yields else None


def _require_own_lines(statement: Node) -> None:
    if not has_own_lines(statement):
        raise Declined("a statement cannot be added there without laying the code out again")


def above_comments(module: Module, offset: int) -> int:
    """The start of the line, or of the comment lines just above it."""
    start = line_start(module, offset)
    while start and module.text[
        (above := line_start(module, start - 1)) : start
    ].lstrip().startswith("#"):
        start = above
    return start


def insert_before(draft: Draft, statement: Node, *lines: str) -> None:
    """A comment above the statement stays with it, as it may be a directive."""
    _require_own_lines(statement)
    module = statement.scope.module
    indent = indent_at(module, statement.start)
    text = "".join(f"{indent}{line}\n" for line in lines)
    draft.insert(statement, above_comments(module, statement.start), text, Rank.STATEMENT)


def insert_after(draft: Draft, statement: Node, *lines: str) -> None:
    _require_own_lines(statement)
    module = statement.scope.module
    indent = indent_at(module, statement.start)
    text = "".join(f"\n{indent}{line}" for line in lines)
    draft.insert(statement, line_end(module, statement.end), text, Rank.STATEMENT)


def inner_line_starts(node: Node) -> list[int]:
    """Where the node's second and later lines start, less blank ones and those inside a string."""
    text = node.text
    strings = list(strings_and_comments(text))
    starts = (at for at in range(1, len(text)) if text[at - 1] == "\n" != text[at])
    return [node.start + at for at in starts if not any(a < at < b for a, b in strings)]


def enclose(draft: Draft, statement: Node, header: str) -> None:
    """Puts a simple statement under `header`, in one block with the statement before if it can."""
    _require_own_lines(statement)
    module = statement.scope.module
    step, top = indent_step(statement), above_comments(module, statement.start)
    earlier = [each for each in _siblings_of(statement) if each.end <= statement.start]
    joins = above_comments(module, earlier[-1].start) if earlier else -1
    line = f"{indent_at(module, statement.start)}{header}\n"
    draft.edits.append(Edit(module.path, top, top, Rank.BLOCK, line, joins))
    comments = (
        top + start for start, _ in strings_and_comments(module.text[top : statement.start])
    )
    for start in (*comments, statement.start, *inner_line_starts(statement)):
        draft.insert(statement, start, step, Rank.LAYOUT)


def dedent(draft: Draft, statement: Node, indent: str) -> None:
    """Moves a statement that has its own lines left, so that it starts at `indent`."""
    _require_own_lines(statement)
    module = statement.scope.module
    surplus = len(indent_at(module, statement.start)) - len(indent)
    for start in (line_start(module, statement.start), *inner_line_starts(statement)):
        if len(indent_at(module, start)) >= surplus:
            draft.replace_span(statement, start, start + surplus, "")


def remove_header(draft: Draft, block: Node) -> None:
    """Leaves the body of a `with` in its place."""
    assert isinstance(block, With)
    module, first = block.scope.module, block.body.statements[0]
    top = above_comments(module, first.start)
    draft.replace_span(block, line_start(module, block.start), top, "")
    for statement in block.body.statements:
        dedent(draft, statement, indent_at(module, block.start))


def remove_item(draft: Draft, items: list[Node], item: Node) -> None:
    """Drops one of several comma-separated items."""
    index = items.index(item)
    start, end = (item.start, items[1].start) if index == 0 else (items[index - 1].end, item.end)
    draft.replace_span(item, start, end, "")
