"""Baselines: the findings that a project has accepted for now, so that only new ones fail.

An entry names a finding by file, code, function and shape, never by line, so it survives moved
code and reformatting. Identical findings are counted, so one more of the same is still new.
"""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace

from deadline_lint.atomic_files import write_atomically
from deadline_lint.errors import UsageError
from deadline_lint.findings import Finding, Step
from deadline_lint.settings.config import find_root, is_too_wide, load_config
from deadline_lint.settings.toml_files import validate

VERSION = 1
# Accepting this code would hide every finding that the file ever gets.
UNANALYSED = "DL001"

# Whether a run would have reported this code in this file, had it been there.
Coverage = Callable[[str, str], bool]


class Fingerprint(NamedTuple):
    path: str
    code: str
    function: str
    shape: str


class _Entry(Struct, forbid_unknown_fields=True):
    path: str
    code: str
    function: str
    shape: str
    count: Annotated[int, Meta(gt=0)]


class _Document(Struct, forbid_unknown_fields=True):
    version: int
    findings: list[_Entry]


def fingerprint(finding: Finding, root: Path) -> Fingerprint:
    path = finding.path.removeprefix(os.path.join(root, "")).replace(os.sep, "/")
    return Fingerprint(path, finding.code, finding.function, finding.shape)


class Baseline:
    def __init__(self, file: Path, roots: Iterable[Path], *, must_exist: bool = True) -> None:
        """`roots` are the roots of the projects that the baseline is to be applied to."""
        self.file = file.parent.resolve() / file.name
        self._anchor = _anchor(self.file, set(roots))
        self.entries = _read(self.file, must_exist)

    def count(self, findings: Iterable[Finding]) -> Counter[Fingerprint]:
        return Counter(
            fingerprint(finding, self._anchor)
            for finding in findings
            if finding.code != UNANALYSED and not finding.noqa
        )

    def new(self, findings: Iterable[Finding]) -> list[Finding]:
        """The findings that the baseline does not account for."""
        accepted: defaultdict[Fingerprint, list[Finding]] = defaultdict(list)
        new = []
        for finding in findings:
            key = fingerprint(finding, self._anchor)
            twins = accepted[key]
            if finding.code == UNANALYSED or finding.noqa:
                new.append(finding)
            elif len(twins) < self.entries[key]:
                twins.append(finding)
            else:
                # Nothing says which of several identical calls was added, so point at them all.
                note = "the baseline accepts this identical one"
                steps = [Step(twin.path, twin.line, note) for twin in twins]
                new.append(replace(finding, trace=finding.trace + steps))
        return new

    def stale(self, findings: Iterable[Finding], covers: Coverage) -> Counter[Fingerprint]:
        """Entries that the run looked for and did not find."""
        unmatched = self.entries - self.count(findings)
        return Counter(
            {key: count for key, count in unmatched.items() if covers(self.locate(key), key.code)}
        )

    def locate(self, entry: Fingerprint) -> str:
        return os.path.normpath(self._anchor / entry.path)

    def save(self, entries: Counter[Fingerprint]) -> None:
        """One sorted line an entry, so that diffs are short and merges rarely conflict."""
        lines = ",".join(
            "\n    " + json.dumps({**key._asdict(), "count": count})
            for key, count in sorted(entries.items())
        )
        text = f'{{\n  "version": {VERSION},\n  "findings": [{lines}\n  ]\n}}\n'
        write_atomically(self.file, text.encode())
        self.entries = entries


def configured_baseline(root: Path) -> Baseline | None:
    """The project's own, or else that of the nearest project around it that names one."""
    if name := load_config(root).baseline:
        return Baseline(root / name, [root])
    for outer in (each for each in root.parents if not is_too_wide(each)):
        with suppress(UsageError):  # such as a template: it is reported if it is checked itself
            name = load_config(outer).baseline
        if name:
            return Baseline(outer / name, [outer], must_exist=False)
    return None


def group_by_configured_baseline(
    findings: Iterable[Finding], roots: Iterable[Path]
) -> dict[Baseline | None, list[Finding]]:
    """One run may cover several projects, each with its own baseline, a shared one or none."""
    by_file: dict[Path, Baseline] = {}
    by_root: dict[Path, Baseline | None] = {}
    by_folder: dict[str, Baseline | None] = {}

    def of_root(root: Path) -> Baseline | None:
        if root not in by_root:
            baseline = configured_baseline(root)
            by_root[root] = baseline and by_file.setdefault(baseline.file, baseline)
        return by_root[root]

    groups: dict[Baseline | None, list[Finding]] = {of_root(root): [] for root in roots}
    for finding in findings:
        folder = os.path.dirname(finding.path)
        if folder not in by_folder:
            by_folder[folder] = of_root(find_root(Path(finding.path)))
        groups.setdefault(by_folder[folder], []).append(finding)
    return groups


def _anchor(file: Path, roots: set[Path]) -> Path:
    """Entries' paths start at the project that holds the baseline, else at the one checked."""
    home = find_root(file)
    is_project = (home / "pyproject.toml").exists() or (home / ".git").exists()
    if is_project and all(root.is_relative_to(home) for root in roots):
        return home
    return Path(os.path.commonpath(list(roots)))


def _read(file: Path, must_exist: bool) -> Counter[Fingerprint]:
    try:
        content = file.read_bytes()
    except FileNotFoundError as error:
        if must_exist:
            raise UsageError(f"{file}: no such baseline; make it with --write-baseline") from error
        content = b""
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from error
    entries: Counter[Fingerprint] = Counter()
    for entry in _parse(content, file) if content.strip() else ():
        entries[Fingerprint(entry.path, entry.code, entry.function, entry.shape)] += entry.count
    return entries


def _parse(content: bytes, file: Path) -> Sequence[_Entry]:
    try:
        # Given bytes, `json` copes with a BOM and with the UTF-16 that PowerShell writes.
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        problem = "it has a merge conflict" if b"<<<<<<<" in content else error
        raise UsageError(f"{file}: not a baseline: {problem}") from error
    if isinstance(document, dict) and document.get("version", VERSION) != VERSION:
        raise UsageError(
            f"{file}: baseline version {document['version']!r}, but this tool reads {VERSION}"
        )
    return validate(document, _Document, f"{file}: not a baseline").findings
