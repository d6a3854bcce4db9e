"""Seeded: however the examples are laid out, a fix parses, is final and keeps to its own ranges."""

import ast
import io
import random
import re
import tokenize

import pytest

from marks import FIXTURES

EXAMPLES = sorted((FIXTURES / "fixes").glob("*.py"))
# Laying out again would move or drop the comments that these depend on.
EXAMPLES = [each for each in EXAMPLES if not re.search("# (deadline|noqa)", each.read_text())]


def laid_out_anew(text, chance):
    """The same program with other indents, breaks inside brackets, comments and line ends."""
    step = chance.choice(["\t", "  ", "    "])
    lines = [
        step * ((len(line) - len(line.lstrip())) // 4) + line.lstrip()
        for line in ast.unparse(ast.parse(text)).splitlines()
    ]
    source = "\n".join(lines) + "\n"
    depth, insertions = 0, []
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        depth += (token.string in ("(", "[", "{")) - (token.string in (")", "]", "}"))
        is_quoted = "f'" in token.line or 'f"' in token.line
        if depth and token.string in ("(", ",") and not is_quoted and chance.random() < 0.2:
            insertions.append(
                (token.end, chance.choice(["", f"  # é) {len(insertions)}"]) + "\n   ")
            )
        elif token.type == tokenize.NEWLINE and chance.random() < 0.2:
            insertions.append((token.start, f"  # timeout=1, {len(insertions)}"))
    for (row, column), extra in reversed(insertions):
        lines[row - 1] = lines[row - 1][:column] + extra + lines[row - 1][column:]
    ending = chance.choice(["\n", "\r\n"])
    return ("\n".join(lines) + chance.choice(["", "\n"])).replace("\n", ending), ending


def comments(text):
    return sorted(re.findall(r"# (?:é\)|timeout=1,) \d+", text))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_layout_changes_nothing_but_layout(example, seed, root, fix):
    source = example.read_text()
    flags = source.partition("\n")[0].split()[2:] if source.startswith("# flags:") else []
    old, ending = laid_out_anew(source, random.Random(f"{example.stem} {seed}"))
    file = root / "service.py"
    file.write_bytes(old.encode())
    printed = fix(*flags)
    new = file.read_bytes().decode()

    compile(new, "service.py", "exec")
    fix("--check", *flags)
    assert "dropped" not in printed
    assert comments(new) == comments(old)
    assert new.count("\n") == new.count(ending) and new.endswith("\n") == old.endswith("\n")
    # A definition that the fix has no business in keeps its bytes.
    expected = ast.parse(example.with_suffix(".py.fixed").read_text())
    untouched = {ast.dump(each) for each in expected.body}
    for statement in ast.parse(old).body:
        if ast.dump(statement) in untouched:
            assert ast.get_source_segment(old, statement) in new
    # Imports are grouped by the blank lines around them, so only the rest has to agree.
    declined = re.search("lose a comment|several lines", printed)
    assert declined or without_imports(ast.parse(new)) == without_imports(expected)


def without_imports(module):
    kept = (each for each in module.body if not isinstance(each, ast.Import | ast.ImportFrom))
    return [ast.unparse(each) for each in kept]
