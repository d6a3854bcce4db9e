"""The outline, the positions and the syntax check, against Python's parser and LibCST's."""

import ast
import os
import re
from random import Random

import libcst
import pytest

from deadline_lint.errors import UnreadableSource
from deadline_lint.source.directives import directives
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Attr, Call, Def, Name
from deadline_lint.syntax.validity import check_syntax
from engine.programs import Program

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")

SEEDS = range(int(os.environ.get("FUZZ_ROUNDS", 100)))


def read(text, sliced=True):
    """The kind and span of every name, attribute, call and definition."""
    module = Module("m.py", text, sliced=sliced)
    check_syntax(module)
    found, pending = set(), [module.scope]
    while pending:
        scope = pending.pop()
        statements = [each for block in scope.blocks for each in scope.load(block)] or scope.body
        for node in (node for statement in statements for node in statement.walk()):
            if isinstance(node, Def):
                pending.append(scope.inner(node))
                assert pending[-1].name == node.name
                found.add(("Def", node.start, node.name))
            elif isinstance(node, Name | Attr | Call):
                found.add((type(node).__name__, node.start, node.end))
    assert not module.failures, module.failures
    return found


def as_python_reads(text):
    lines = [line.encode() for line in text.split("\n")]
    starts = [0, *(found.end() for found in re.finditer("\n", text))]

    def offset(line, column):
        return starts[line - 1] + len(lines[line - 1][:column].decode())

    kinds = {ast.Name: "Name", ast.Attribute: "Attr", ast.Call: "Call"}
    pending = [ast.parse(text)]
    while pending:
        node = pending.pop()
        if not isinstance(node, ast.JoinedStr):  # Python 3.11 misplaces what is inside
            pending += ast.iter_child_nodes(node)
        if type(node) in kinds:
            start = offset(node.lineno, node.col_offset)
            yield kinds[type(node)], start, offset(node.end_lineno, node.end_col_offset)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda):
            yield "Def", offset(node.lineno, node.col_offset), getattr(node, "name", "")


def test_positions_are_those_that_python_gives():
    for seed in SEEDS:
        text = Program(seed).text
        assert set(as_python_reads(text)) <= read(text), seed


def test_new_syntax_is_read_alike_in_parts_and_whole():
    for seed in SEEDS:
        text = Program(seed, new_syntax=True).text
        assert Module("m.py", text).masked.reliable, seed
        assert read(text) == read(text, sliced=False), seed


@pytest.mark.parametrize("new_syntax", [False, True])
def test_directives_are_found_in_every_comment_and_in_no_string(new_syntax):
    for seed in SEEDS:
        program = Program(seed, new_syntax)
        found = [each.codes for each in directives(program.text)]
        assert found == [(code,) for code in program.directives], seed


def damaged(seed):
    random, text = Random(seed), Program(seed).text
    at = random.choice([found.end() for found in re.finditer(r"\n *|[(,:)]", text)])
    slip = random.choice(["", "", " ", "$", "(", "]", '"', "else:\n", "@a\n", "\xa0", "\n", "\\"])
    return text[:at] + slip + text[at + (not slip) :]


def test_a_slip_anywhere_is_noticed_at_the_line_that_a_whole_parse_gives():
    noticed = 0
    for seed in range(3 * len(SEEDS)):
        text = damaged(seed)
        try:
            ast.parse(text)
        except SyntaxError as error:
            lines = {error.lineno}
        else:
            continue
        try:
            libcst.parse_module(text)
        except libcst.ParserSyntaxError as error:
            lines.add(error.raw_line)
        except Exception:
            continue
        else:
            continue  # the slip has made newer syntax
        with pytest.raises(UnreadableSource) as caught:
            check_syntax(Module("m.py", text))
        assert caught.value.line in lines, seed
        noticed += 1
    assert noticed > len(SEEDS)
