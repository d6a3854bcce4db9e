"""Each `fixtures/fixes/NAME.py` becomes `NAME.py.fixed`.

A first line of `# flags: ...` gives the options. `# left: words` marks each line whose fix is
declined or unsafe, with part of the reason that the summary has to give.
"""

import re
from collections import Counter

import pytest

from deadline_lint import engine
from deadline_lint.checks import RULES
from deadline_lint.fixes.strategies import STRATEGIES
from marks import FIXTURES

EXAMPLES = sorted((FIXTURES / "fixes").glob("*.py"))
each_example = pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)


def flags_of(text):
    return text.partition("\n")[0].split()[2:] if text.startswith("# flags:") else []


def findings_in(root):
    return engine.check([root], engine.Options(use_cache=False)).findings


@each_example
def test_the_example_is_fixed_as_shown_and_only_once(example, root, fix):
    file = root / "service.py"
    file.write_text(source := example.read_text())
    before = Counter(each.code for each in findings_in(root))
    printed = fix(*flags_of(source))

    fixed = file.read_text()
    assert fixed == example.with_suffix(".py.fixed").read_text()
    reasons = re.findall(r"service\.py:(\d+) \S+ (.*)", printed)
    marks = {
        str(number): mark[1]
        for number, line in enumerate(fixed.splitlines(), 1)
        if (mark := re.search("# left: (.*)", line))
    }
    assert {line for line, _ in reasons} == {*marks}
    assert all(marks[line] in reason for line, reason in reasons), reasons
    added = Counter(each.code for each in findings_in(root)) - before
    revealed = {"DL102"} if "timeout back" in printed else set()
    assert {*added} <= {"DL106", "DL108", *revealed}
    fix("--check", *flags_of(source))


@each_example
def test_a_findings_replacements_remove_it(example, root):
    file = root / "service.py"
    file.write_text(source := example.read_text())
    before = findings_in(root)
    firsts = {each.code: each for each in reversed(before) if each.fix}
    assert all(each.replacements for each in firsts.values())
    for finding in firsts.values():
        lines = source.splitlines(keepends=True)
        text = source
        for edit in reversed(finding.replacements):
            start = len("".join(lines[: edit.line - 1])) + edit.column - 1
            end = len("".join(lines[: edit.end_line - 1])) + edit.end_column - 1
            text = text[:start] + edit.text + text[end:]
        file.write_text(text)
        after = Counter(each.code for each in findings_in(root))
        assert not after["DL001"]
        assert after[finding.code] < sum(each.code == finding.code for each in before)


def test_the_rules_promise_exactly_the_fixes_that_exist():
    promised = {code for code, rule in RULES.items() if re.match("Safe|Unsafe", rule.fix)}
    assert promised == {code for each in STRATEGIES for code in each.codes}
