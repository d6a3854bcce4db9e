"""Reads the expectations that fixtures carry inline, as `# expect: DL101, DL102`."""

import re
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "fixtures"
_MARK = re.compile(r"# expect: (DL\d{3}(?:, *DL\d{3})*)")


def expected(folder, files=None):
    """Every (relative path, line, code) that is marked in the folder, or in some of its files."""
    return {
        (file.relative_to(folder).as_posix(), number, code)
        for file in files or folder.rglob("*.py")
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1)
        for mark in _MARK.findall(line)
        for code in re.findall(r"DL\d{3}", mark)
    }


def reported(folder, findings):
    return {
        (Path(each.path).relative_to(folder.resolve()).as_posix(), each.line, each.code)
        for each in findings
    }
