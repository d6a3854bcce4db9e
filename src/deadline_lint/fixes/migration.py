"""The one place that applies fixes and verifies them. It works in memory; `saving` writes."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from msgspec import Struct

from deadline_lint.errors import UnreadableSource
from deadline_lint.fixes.editing import import_lines
from deadline_lint.fixes.editing.edits import Declined, Edit, Fix, Proposal, Settings
from deadline_lint.fixes.editing.splicing import overlap, splice
from deadline_lint.fixes.exemptions import Exemption, exemptions_in
from deadline_lint.fixes.permission import Permission
from deadline_lint.fixes.planning import Plan, plan_file
from deadline_lint.fixes.strategies import STEPS
from deadline_lint.fixes.strategies.write_marks import RESTORE
from deadline_lint.program.project import Project
from deadline_lint.run.selection import Options, Selection
from deadline_lint.run.workers import run_all
from deadline_lint.semantics.entry_points.applications import runtime_users
from deadline_lint.source.text import decode, read_bytes
from deadline_lint.storage.cache import digest
from deadline_lint.syntax.module import Module

# A fix can make another one safe, or have to wait for one that it overlaps.
_MOST_ROUNDS = 8


class Choice(Struct, eq=False):
    proposal: Proposal
    fix: Fix

    @property
    def key(self) -> tuple[str, str, str]:
        """What stays the same when lines move."""
        return self.proposal.path, self.proposal.function, self.proposal.code


class Left(Struct):
    proposal: Proposal
    # Nothing for a rule that has no fix.
    reason: str
    needs_unsafe: bool = False


class Migration:
    """The fixes for one project."""

    def __init__(
        self, selection: Selection, permission: Permission, options: Options, settings: Settings
    ) -> None:
        self.project = self._latest = self._tried = selection.project
        self.originals: dict[str, bytes] = {}
        self.contents: dict[str, bytes] = {}
        self.applied: list[Choice] = []
        self.exemptions: list[Exemption] = []
        self.unread: dict[str, str] = {**selection.unreadable}
        self.paths = {path for path in selection.files if not permission.is_second_name(path)}
        self._permission, self._options, self._settings = permission, options, settings
        self._plans: dict[str, Plan] = {}
        self._failed_try: tuple[dict[str, bytes], dict[str, Plan | UnreadableSource]] | None = None
        self._dropped: dict[tuple[str, str, str], str] = {}

    def run(self, progress: Callable[[int, int], None] | None = None) -> None:
        for done, (path, result) in enumerate(self._plan(self.project, self.paths), 1):
            if progress:
                progress(done, len(self.paths))
            if isinstance(result, UnreadableSource):
                self.unread[path] = result.cause
            else:
                self._plans[path] = result
        for _ in range(_MOST_ROUNDS):
            # Each failure drops a fix for good, so this ends.
            while (chosen := self._choose()) and not self._apply(chosen):
                pass
            if not chosen:
                break
        if self._settings.budget:
            found = run_all(self._latest, exemptions_in, sorted(self._plans), self._options.jobs)
            self.exemptions = [
                each for _, of_file in found if isinstance(of_file, list) for each in of_file
            ]

    def left(self) -> list[Left]:
        found = map(self._judge, self._proposals())
        unsettled = "other fixes kept getting in its way; run again"
        return [
            Left(each.proposal, unsettled) if isinstance(each, Choice) else each for each in found
        ]

    @property
    def doors(self) -> list[bool]:
        """For each place where requests come in, whether a deadline starts there."""
        return [door for each in self._plans.values() for door in each.doors]

    @property
    def obstacles(self) -> set[str]:
        """What keeps each file from importing the runtime; an empty text for one that can."""
        return {each.obstacle for each in self._plans.values()}

    def _proposals(self) -> list[Proposal]:
        found = [each for path in sorted(self._plans) for each in self._plans[path].proposals]
        own = [x for x in found if x.code not in STEPS or not STEPS[x.code].supports_runtime]
        chosen = (
            each for each in (*self.applied, *map(self._judge, own)) if isinstance(each, Choice)
        )
        is_migrating = any(each.fix.uses_runtime for each in chosen)
        # A run for a few rules leaves a migrated project's other code alone.
        is_migrated = self._options.select is None and runtime_users(self.project)
        return found if is_migrating or is_migrated else own

    def _plan(
        self, project: Project, paths: Iterable[str]
    ) -> Iterable[tuple[str, Plan | UnreadableSource]]:
        job = partial(plan_file, self._options, self._settings)
        return run_all(project, job, sorted(paths), self._options.jobs)

    def _judge(self, proposal: Proposal) -> Choice | Left:
        if reason := self._dropped.get((proposal.path, proposal.function, proposal.code)):
            return Left(proposal, reason)
        first: Left | None = None
        for fix in proposal.fixes:
            refusal = next(filter(None, map(self._refusal, sorted(fix.paths))), "")
            if not refusal and (self._settings.unsafe or not fix.risk):
                return Choice(proposal, fix)
            first = first or Left(proposal, refusal or fix.risk, needs_unsafe=not refusal)
        return first or Left(proposal, proposal.reason)

    def _refusal(self, path: str) -> str:
        if path in self.unread:
            return f"it needs an edit in {path}, which could not be read"
        return self._permission.refusal(path)

    def _choose(self) -> list[Choice]:
        """Every fix that is allowed, less those that overlap an earlier one."""
        chosen: list[Choice] = []
        taken: dict[str, list[Edit]] = defaultdict(list)
        for verdict in map(self._judge, self._proposals()):
            if isinstance(verdict, Choice) and not any(
                overlap(edit, other) for edit in verdict.fix.edits for other in taken[edit.path]
            ):
                chosen.append(verdict)
                for edit in verdict.fix.edits:
                    taken[edit.path].append(edit)
        return chosen

    def _apply(self, chosen: list[Choice]) -> bool:
        """Takes all the fixes, or drops those that fail verification and takes none."""
        by_file: dict[str, list[Choice]] = defaultdict(list)
        for choice in chosen:
            for path in choice.fix.paths:
                by_file[path].append(choice)
        dropped = len(self._dropped)
        drafts = {path: self._render_or_drop(path, choices) for path, choices in by_file.items()}
        if len(self._dropped) > dropped:
            return False
        contents = self.contents | drafts
        project = self.project.edited(contents)
        project.take_modules(self._tried)
        self._tried = project
        after = self._plans_after(project, contents, chosen)
        for path, result in after.items():
            own = [choice for choice in chosen if choice.proposal.path == path]
            self._verify(path, result, own, by_file.get(path, []))
        if len(self._dropped) > dropped:
            return False
        self.contents, self._latest, self._failed_try = contents, project, None
        self.applied += chosen
        self._plans |= {p: each for p, each in after.items() if isinstance(each, Plan)}
        return True

    def _plans_after(
        self, project: Project, contents: dict[str, bytes], chosen: list[Choice]
    ) -> dict[str, Plan | UnreadableSource]:
        """A try that follows a failed one plans again only what differs from it."""
        old, kept = self._failed_try or (self.contents, {})
        changed = {path for path in {*old, *contents} if old.get(path) != contents.get(path)}
        # A guard can make another fix safe, and a waiting fix holds offsets into the old text.
        frees_others = not self._failed_try and any(each.fix.guards for each in chosen)
        stale = {
            path
            for path, plan in (self._plans | kept).items()
            for each in getattr(plan, "proposals", ())
            if (frees_others and (each.fixes or each.reason))
            or any(not fix.paths.isdisjoint(changed) for fix in each.fixes)
        }
        stale |= {each.proposal.path for each in chosen} - {*kept}
        stale |= {path for path, _, _ in self._dropped} & {*kept}
        after = kept | dict(self._plan(project, stale | changed))
        self._failed_try = contents, after
        return after

    def _drop(self, choices: Iterable[Choice], reason: str) -> None:
        for choice in choices:
            self._dropped.setdefault(choice.key, f"the edit was dropped: {reason}")

    def _render_or_drop(self, path: str, choices: list[Choice]) -> bytes:
        try:
            return self._render(path, [choice.fix for choice in choices])
        except (Declined, UnreadableSource) as error:
            reason = str(error.args[0])
        culprits = []
        for choice in choices:
            try:
                self._render(path, [choice.fix])
            except (Declined, UnreadableSource):
                culprits.append(choice)
        self._drop(culprits or choices, reason)
        return b""

    def _render(self, path: str, fixes: list[Fix]) -> bytes:
        old = self._current(path)
        edited = splice(old, (edit for fix in fixes for edit in fix.edits if edit.path == path))
        needed = [each for fix in fixes for each in fix.imports if each.path == path]
        imported = splice(
            edited, import_lines.additions(self.project, _module(path, edited), needed)
        )
        retired = [name for fix in fixes for file, name in fix.retired if file == path]
        new = splice(imported, import_lines.removals(_module(path, imported), retired))
        if not _compiles(new) and _compiles(old):
            raise Declined("the result would not compile")
        return new

    def _current(self, path: str) -> bytes:
        if path not in self.originals:
            data = read_bytes(str(self.project.root / path))
            if self.project.index.digests.get(path, digest(data)) != digest(data):
                raise Declined(f"{path} changed while it was being read")
            self.originals[path] = data
        return self.contents.get(path, self.originals[path])

    def _verify(
        self, path: str, after: Plan | UnreadableSource, own: list[Choice], editing: list[Choice]
    ) -> None:
        """Each fixed finding is gone, and none is new."""
        if isinstance(after, UnreadableSource):
            self._drop([*own, *editing], f"the result could not be read: {after.cause}")
            return
        before = self._plans[path].counts
        own_fixed = (choice for choice in own if not choice.fix.keeps_finding)
        fixed = Counter(choice.key[1:] for choice in own_fixed)
        for (function, code), count in after.counts.items():
            nearby = [choice for choice in own if choice.proposal.function == function]
            if count > before[function, code] and not self._may_appear(code, editing):
                self._drop(nearby or editing, f"it would add a {code} finding")
            elif fixed[function, code] and count >= before[function, code]:
                stuck = [choice for choice in nearby if choice.proposal.code == code]
                self._drop(stuck, "it would not remove the finding")

    def _may_appear(self, code: str, editing: list[Choice]) -> bool:
        """A budget can be found too small, and a write can turn out to have no timeout."""
        return code in ("DL106", "DL108") or (
            (code == "DL101" and self._settings.default_timeout is not None)
            or (code == "DL102" and any(each.proposal.code == RESTORE.label for each in editing))
        )


def _module(path: str, data: bytes) -> Module:
    return Module(path, decode(data))


def _compiles(data: bytes) -> bool:
    """Compiling runs nothing, and finds what parsing misses, such as a repeated keyword."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(data, "<fixed>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
