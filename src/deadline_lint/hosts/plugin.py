"""What the flake8 and pylint plugins share: one file's findings, less the baseline."""

from functools import cache
from pathlib import Path

from deadline_lint import engine
from deadline_lint.errors import UsageError
from deadline_lint.findings import Finding
from deadline_lint.run.baseline import UNANALYSED, configured_baseline
from deadline_lint.run.selection import locate
from deadline_lint.settings.config import find_root

_baseline_of = cache(configured_baseline)


def check_text(filename: str, text: str) -> list[Finding]:
    """A wrong config becomes a finding: raised, it would end the host's run with a traceback."""
    path = locate(Path(filename))
    try:
        findings = engine.check_buffer(root := find_root(path.parent), path, text)
        baseline = _baseline_of(root)
    except UsageError as error:
        return [Finding(str(path), 1, 1, 1, 1, UNANALYSED, "unanalysed-file", "error", str(error))]
    return baseline.new(findings) if baseline else findings
