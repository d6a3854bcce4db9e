"""Before Python 3.11.5, a possessive repeat of a plain group keeps the text of its last, failed
turn. An atomic group gives it back. Debian 12 has such a Python, so no pattern may rely on the fix.
"""

import ast
import re
from pathlib import Path

import pytest

import deadline_lint

ESCAPE_OR_SET = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]", re.DOTALL)
BRACKET = re.compile(r"\(\?>|\(|\)(?:(?:[*+?]|\{[\d,]+\})\+)?")


def repeats_a_plain_group(pattern):
    opened = []
    for bracket in BRACKET.findall(ESCAPE_OR_SET.sub("x", pattern)):
        if bracket[0] == "(":
            opened.append(bracket)
        elif (opened.pop() if opened else "(") == "(" and bracket != ")":
            return True
    return False


@pytest.mark.parametrize(
    ("pattern", "is_affected"),
    [
        (r"(?:[ \t]*\f)*+", True),
        (r"(?>a(?:b|c){1,9}+)*+", True),
        (r"(?>[ (]*(?:b)?\f)*+", False),
        (r"\)*+[)]++(?:a)*", False),
    ],
)
def test_the_affected_form_is_recognised(pattern, is_affected):
    assert repeats_a_plain_group(pattern) == is_affected


def test_no_pattern_has_the_affected_form():
    affected = [
        f"{file.name}:{node.lineno}"
        for file in Path(deadline_lint.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
        if repeats_a_plain_group(str(node.value))
    ]
    assert affected == []
