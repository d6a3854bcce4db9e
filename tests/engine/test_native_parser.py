"""The plain records, against the trees that LibCST builds from its own classes."""

import dataclasses
import subprocess
import sys

import libcst
import pytest

from deadline_lint.syntax import native_parser
from deadline_lint.syntax.parsing import parse_part
from engine.programs import Program
from engine.projects import FETCH, check, write


def assert_alike(record, node):
    if isinstance(node, tuple):
        for pair in zip(record, node, strict=True):
            assert_alike(*pair)
    elif not isinstance(node, libcst.CSTNode):
        assert record == node
    elif type(node).__name__ not in native_parser.LAYOUT:
        assert type(record).__name__ == type(node).__name__
        for field in dataclasses.fields(node):
            value = getattr(node, field.name)
            if field.name in vars(record):
                assert_alike(getattr(record, field.name), value)
            elif field.default is not dataclasses.MISSING:
                assert value == field.default
            else:
                assert not value or value.empty


@pytest.mark.parametrize("new_syntax", [False, True])
def test_records_hold_what_libcsts_own_nodes_do(new_syntax):
    compared = 0
    for seed in range(30):
        text = Program(seed, new_syntax).text
        try:
            tree = libcst.parse_module(text)
        except Exception:  # one of the spellings that have to be reworded
            continue
        assert_alike(native_parser.parse(text), tree)
        compared += 1
    assert compared >= 10


def test_every_operator_is_read_as_libcst_spells_it():
    kinds = [kind for kind in vars(libcst).values() if isinstance(kind, type)]
    for base, code in [
        (libcst.BaseBinaryOp, "a {} b"),
        (libcst.BaseBooleanOp, "a {} b"),
        (libcst.BaseCompOp, "a {} b"),
        (libcst.BaseAugOp, "a {} b"),
        (libcst.BaseUnaryOp, "{} b"),
    ]:
        operators = [kind for kind in kinds if issubclass(kind, base) and kind is not base]
        assert operators
        for operator in operators:
            spelled = libcst.Module([]).code_for_node(operator()).strip()
            text = code.format(spelled) + "\n"
            [node] = parse_part(text, 0, len(text))
            assert node.op == ("neg" if operator is libcst.Minus else spelled)


@pytest.mark.parametrize(
    "ending", ["x = (1,", "def f():", "@a", "try:\n  a", "x = '''", "x = \\", "x = 1 \\"]
)
def test_a_text_that_is_cut_short_is_not_accepted(ending):
    assert native_parser.accepts("a = 1\n")
    assert not native_parser.accepts(f"a = 1\n{ending}\n")


@pytest.mark.parametrize("first", ["import libcst", ""])
def test_libcst_itself_works_before_and_after(first):
    script = (
        f"{first}\nfrom deadline_lint.syntax.native_parser import accepts\n"
        "assert accepts('a\\n') and not accepts('a a\\n')\n"
        "import libcst\nprint(libcst.parse_module('a = 1').code, accepts('b\\n'))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "a = 1 True\n"


def test_a_slip_that_no_rule_reads_is_reported_in_a_large_project(tmp_path):
    sound = {f"m{number}.py": f"x = {number}\n" for number in range(600)}
    write(tmp_path, {**sound, "a.py": FETCH, "b.py": "def f():\n    x = = 1\n"})
    assert [(each.code, each.line) for each in check(tmp_path)] == [("DL102", 5), ("DL001", 2)]


def test_rewording_moves_no_later_error(tmp_path):
    text = "async def f():\n    return [x async \\\n        for x in y]\nx = = 1\n"
    assert [(each.code, each.line) for each in check(write(tmp_path, {"a.py": text}))] == [
        ("DL001", 4)
    ]


@pytest.mark.parametrize("ending", ["x = 1 \\\n", "\\\n", "\\"])
def test_a_file_that_ends_in_a_continued_line_is_broken(tmp_path, ending):
    assert [each.code for each in check(write(tmp_path, {"a.py": f"a = 1\n{ending}"}))] == ["DL001"]
