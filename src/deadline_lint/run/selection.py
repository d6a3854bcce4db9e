"""Which files and rules a run covers, grouped by workspace."""

import os
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from msgspec import Struct

from deadline_lint.checks import RULES
from deadline_lint.errors import UsageError
from deadline_lint.program.project import Project
from deadline_lint.settings.config import find_root
from deadline_lint.source.discovery import Listing, PathPatterns
from deadline_lint.source.workspace import Member, Repositories, Workspace
from deadline_lint.storage.cache import FOLDER, digest
from deadline_lint.storage.memo import cached


class Options(Struct, frozen=True):
    # Replaces the config's `select`; `ignore` adds to the config's.
    select: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    use_cache: bool = True
    cache_dir: Path | None = None
    jobs: int | None = None
    # Each of these takes much of a run, so a host asks only for those that it shows.
    with_fixes: bool = True
    with_traces: bool = True
    counts_handlers: bool = True
    # Codes that get no trace or fix in a project with no budget, where the host may fold them.
    brief: tuple[str, ...] = ()
    # Codes for whose findings every endpoint that reaches them is sought.
    with_reach: tuple[str, ...] = ()
    # Off, nothing is passed over unparsed. It is slow, and exists to test the shortcuts.
    sliced: bool = True


class Selection(Struct):
    project: Project
    files: set[str]
    # Folders that could not be listed, and why.
    unreadable: dict[str, str] = {}


def open_project(root: Path, options: Options) -> Project:
    """The project at `root`, with the rest of its workspace."""
    return _open(Repositories().workspace_of(root), options, {})


def _open(workspace: Workspace, options: Options, overlay: Mapping[str, bytes]) -> Project:
    home = workspace.members[0].root  # two workspaces can have one root, but not one member
    folder = (
        options.cache_dir / digest(os.fsencode(home))[:16] if options.cache_dir else home / FOLDER
    )
    project = Project(
        workspace, folder if options.use_cache else None, overlay, sliced=options.sliced
    )
    for member in workspace.members:  # a wrong code is an error even with no file to check
        _selected(project, member, options)
    return project


def select_files(
    paths: Sequence[Path], options: Options, buffers: Mapping[Path, bytes] = {}
) -> list[Selection]:
    """What is named is checked even if git ignores it, but never if the config excludes it."""
    unsaved = {locate(path): content for path, content in buffers.items()}
    pending = [locate(path) for path in paths]
    for given, path in zip(paths, pending, strict=True):
        if path not in unsaved and not os.path.lexists(path):
            raise UsageError(f"{given}: no such file or folder")
    repositories, root_of = Repositories(pending), cache(find_root)
    selections: dict[Workspace, Selection] = {}
    while pending:
        is_folder = os.path.isdir(path := pending.pop())
        workspace = repositories.workspace_of(root_of(path if is_folder else path.parent))
        if workspace not in selections:
            project = _open(workspace, options, _below(workspace.root, unsaved))
            selections[workspace] = Selection(project, set())
        relative = "" if path == workspace.root else path.relative_to(workspace.root).as_posix()
        if is_folder:
            pending += _add_folder(selections[workspace], relative)
        elif not workspace.member_of(relative).excludes(relative):
            selections[workspace].files.add(relative)
    return [part for each in selections.values() for part in _apart_from_ignored(each, unsaved)]


def _below(root: Path, unsaved: Mapping[Path, bytes]) -> dict[str, bytes]:
    return {
        path.relative_to(root).as_posix(): content
        for path, content in unsaved.items()
        if path.is_relative_to(root)
    }


def _apart_from_ignored(selection: Selection, unsaved: Mapping[Path, bytes]) -> list[Selection]:
    """Ignored files that are named see each other, and change nothing for the project's own."""
    project = selection.project
    ignored = selection.files - project.index.digests.keys()
    if len(ignored) < 2:
        return [selection]
    wider = project.edited(_below(project.root, unsaved), sorted(ignored))
    selection.files -= ignored
    return [selection, Selection(wider, ignored)]


def locate(path: Path) -> Path:
    """The absolute path with its folders' links resolved. A linked file keeps its own name."""
    if os.path.isdir(path):
        return Path(os.path.realpath(path))
    return Path(os.path.realpath(path.parent), path.name)


def _add_folder(selection: Selection, folder: str) -> list[Path]:
    """Adds the folder's files, and returns the projects inside it."""
    member = selection.project.workspace.member_of(folder)
    listing, inner = member.listing, member.inner(folder)
    prefix = inner and f"{inner}/"
    if inner and not any(path.startswith(prefix) for path in listing.files):
        listing = Listing(member.root, listing.excluded, inner)
    selection.files.update(
        member.prefix + path for path in listing.files if path.startswith(prefix)
    )
    for path, cause in listing.unreadable.items():
        if f"{path}/".startswith(prefix):
            selection.unreadable[(member.prefix + path).rstrip("/")] = cause
    return [member.root / path for path in listing.subprojects if path.startswith(prefix)]


def codes_for(project: Project, options: Options, path: str) -> frozenset[str]:
    member = project.workspace.member_of(path)
    selected, per_file = _selected(project, member, options)
    inner = member.inner(path)
    return selected.difference(*(codes for patterns, codes in per_file if patterns.match(inner)))


@cached
def _selected(
    project: Project, member: Member, options: Options
) -> tuple[frozenset[str], list[tuple[PathPatterns, frozenset[str]]]]:
    config, where = member.config, f"{member.root / 'pyproject.toml'}: "
    selected = (
        expand_codes(config.select, where)
        if options.select is None
        else expand_codes(options.select)
    )
    # Asking for a rule on the command line outranks the config that ignores it.
    ignored = expand_codes(config.ignore, where) - _named(options.select or ())
    ignored |= expand_codes(options.ignore)
    per_file = [
        (PathPatterns([pattern]), expand_codes(codes, where))
        for pattern, codes in config.per_file_ignores.items()
    ]
    # A file that could not be read is never passed off as clean, unless that is asked for by name.
    ignores_unread = "DL001" in _named((*config.ignore, *options.ignore))
    return (selected - ignored - {"DL001"}) | ({"DL001"} if not ignores_unread else set()), per_file


def _named(words: Sequence[str]) -> set[str]:
    """The rules that are given by their whole code or their name."""
    given = {word.upper() for word in words}
    return {code for code, rule in RULES.items() if code in given or rule.name.upper() in given}


def expand_codes(prefixes: Sequence[str], where: str = "") -> frozenset[str]:
    """Each code, prefix of codes or rule name, as the codes that it stands for."""
    found: set[str] = set()
    for prefix in prefixes:
        matches = {
            code
            for code, rule in RULES.items()
            if (prefix and code.startswith(prefix.upper())) or rule.name == prefix
        }
        if not matches:
            nearest = get_close_matches(
                prefix.replace("O", "0"), [*RULES, *(rule.name for rule in RULES.values())], n=1
            )
            raise UsageError(
                f"{where}unknown rule `{prefix}`"
                + (f"; did you mean `{nearest[0]}`?" if nearest else "")
            )
        found |= matches
    return frozenset(found)
