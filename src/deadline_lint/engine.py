"""The one entry that every host calls, and only in a process of our own."""

import gc
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from deadline_lint.budget.declared import has_budget
from deadline_lint.errors import UnreadableSource
from deadline_lint.findings import Finding, Report
from deadline_lint.program.project import Project
from deadline_lint.run.analysis import faults_in, unanalysed
from deadline_lint.run.reach import Listed, Reached, handlers_above, listed_in, name_endpoints
from deadline_lint.run.selection import (
    Options,
    Selection,
    codes_for,
    select_files,
)
from deadline_lint.run.workers import Job, run_all
from deadline_lint.source.limits import with_deep_stack
from deadline_lint.storage.conclusions import concluded, recalled
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.scopes import Scope

__all__ = ["Options", "check", "check_text", "map_files"]

T = TypeVar("T")
Progress = Callable[[int, int], None]

_DEFAULTS = Options()


class _Checked(Struct, array_like=True):
    findings: list[Finding]
    # For each finding, the handlers that lead to it.
    reached: list[list[Reached]]
    endpoints: list[Listed]
    # How many answers rest on an incomplete search.
    incomplete: int


def check(
    paths: Sequence[Path],
    options: Options = _DEFAULTS,
    *,
    buffers: Mapping[Path, bytes] = {},
    progress: Progress | None = None,
) -> Report:
    selections = select_files(paths, options, buffers)
    advance = _counter(selections, progress)
    report = Report([], [], 0, [])
    for selection in selections:
        part = _report(selection, options, advance)
        report.findings += [finding for finding in part.findings if not finding.noqa]
        report.files += part.files
        report.handlers += part.handlers
        report.incomplete += part.incomplete
        report.unanalysed += part.unanalysed
        report.has_budget |= part.has_budget
    report.findings.sort(key=lambda each: (each.path, each.line, each.column, each.code))
    return report


def check_text(project: Project, options: Options, path: Path, text: str) -> list[Finding]:
    """The findings for one located file as a host has it, those under `# noqa` included."""
    relative = path.relative_to(project.root).as_posix()
    if project.workspace.member_of(relative).excludes(relative):
        return []
    project.conclusions.take_in_others()
    saved = project.module(relative)
    if saved and saved.text.rstrip() == text.rstrip():
        return _report(Selection(project, {relative}), options).findings
    findings = _report(Selection(project.edited({relative: text}), {relative}), options).findings
    gc.collect()  # `with_deep_stack` has aged that project, and an editor's host lives long
    return findings


def map_files(
    paths: Sequence[Path],
    options: Options,
    job: Job[list[T]],
    progress: Progress | None = None,
    unread: list[Finding] | None = None,
) -> list[T]:
    """The results of `job` for each file, in order. Files that it could not read go to `unread`."""
    selections = select_files(paths, options)
    advance, found = _counter(selections, progress), []
    for selection in selections:
        project = selection.project
        for path, result in run_all(project, job, sorted(selection.files), options.jobs):
            advance(1)
            if not isinstance(result, UnreadableSource):
                found.append((str(project.root / path), result))
            elif unread is not None:
                unread.append(unanalysed(str(project.root / path), result))
    return [each for _, results in sorted(found, key=lambda pair: pair[0]) for each in results]


def _counter(selections: list[Selection], progress: Progress | None) -> Callable[[int], None]:
    total, done = sum(len(selection.files) for selection in selections), 0

    def advance(files: int) -> None:
        nonlocal done
        done += files
        if progress:
            progress(done, total)

    return advance


def _report(
    selection: Selection, options: Options, advance: Callable[[int], None] = lambda _: None
) -> Report:
    project, paths = selection.project, sorted(selection.files)
    root = str(project.root)
    report = Report([], [os.path.join(root, os.path.normpath(path)) for path in paths], 0, [])
    failed = {folder: UnreadableSource(cause) for folder, cause in selection.unreadable.items()}
    results = {}
    for path, result in _results(project, _checked, options, paths, options.jobs):
        advance(1)
        if isinstance(result, UnreadableSource):
            failed[path] = result
        else:
            results[path] = result
            report.findings += result.findings
            report.handlers += len(result.endpoints)
            report.incomplete += result.incomplete
    if options.with_traces and options.counts_handlers:
        _name_endpoints(project, options, results)
    if options.brief and report.findings:
        report.has_budget = with_deep_stack(lambda: has_budget(project))
    for path, error in sorted(failed.items()):
        report.unanalysed.append(str(project.root / path))
        if "DL001" in codes_for(project, options, path):
            module = project.module(path)
            report.findings.append(
                unanalysed(
                    report.unanalysed[-1], error, module.lines.text_of(error.line) if module else ""
                )
            )
    return report


def _name_endpoints(project: Project, options: Options, results: dict[str, _Checked]) -> None:
    """The endpoints of files outside the selection are listed only if a finding needs them."""
    reached = [
        pair
        for each in results.values()
        for pair in zip(each.findings, each.reached, strict=True)
        if pair[1]
    ]
    needed = {each.path for _, handlers in reached for each in handlers}
    others = sorted((project.files() if "" in needed else needed) - results.keys())
    listed = [each for result in results.values() for each in result.endpoints]
    for _, found in _results(project, _listed, _DEFAULTS, others, options.jobs):
        listed += () if isinstance(found, UnreadableSource) else found
    name_endpoints(reached, listed)


def _results(
    project: Project,
    question: Callable[[Project, Options, str], T],
    options: Options,
    paths: list[str],
    jobs: int | None,
) -> Iterator[tuple[str, T | UnreadableSource]]:
    """First the stored ones that still hold, so that workers start only if many do not."""
    asked = replace(options, jobs=None, cache_dir=None)
    known = with_deep_stack(
        lambda: {path: recalled(question, project, asked, path) for path in paths}
    )
    yield from ((path, result) for path, result in known.items() if result is not None)
    rest = [path for path in paths if known[path] is None]
    yield from run_all(project, partial(_ask, question, asked), rest, jobs)
    project.save_conclusions()


def _ask(
    question: Callable[[Project, Options, str], T],
    options: Options,
    project: Project,
    module: Module,
) -> T:
    return question(project, options, module.path)


@concluded
def _listed(project: Project, options: Options, path: str) -> list[Listed]:
    return listed_in(project, project.open(path))


@concluded
def _checked(project: Project, options: Options, path: str) -> _Checked:
    module, codes = project.open(path), codes_for(project, options, path)
    brief = () if options.brief and has_budget(project) else options.brief
    is_traced = options.with_traces or options.with_fixes
    undecided: set[Scope] = set()
    faults = faults_in(project, module, codes, brief if is_traced else codes, undecided)
    detailed = [fault for fault in faults if fault.finding.code not in brief]
    if detailed and options.with_fixes:
        from deadline_lint.fixes.planning import describe_fixes  # a warm run has no use for it

        describe_fixes(project, module, detailed)
    return _Checked(
        [fault.finding for fault in faults],
        [
            handlers_above(project, each, each.finding.code in options.with_reach)
            if options.with_traces
            else []
            for each in faults
        ],
        _listed(project, _DEFAULTS, path) if options.counts_handlers else [],
        len(undecided),
    )
