"""Workspaces: the projects of a repository that depend on each other, and so are read as one."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import Struct

from deadline_lint.errors import UsageError
from deadline_lint.settings.config import Config, is_loose, is_too_wide, load_config
from deadline_lint.settings.manifest import read_manifest
from deadline_lint.source.discovery import Listing, PathPatterns

Links = dict[Path, list[Path]]


class Member(Struct, eq=False):
    """One project, with its own settings."""

    root: Path
    # From the workspace's root: empty, or with a slash at the end.
    prefix: str
    config: Config
    listing: Listing
    # Itself, then the members that it depends on, nearest first.
    reach: list["Member"] = []

    @property
    def folder(self) -> str:
        return self.prefix[:-1]

    def inner(self, path: str) -> str:
        """A path of the workspace, from this project's own root."""
        return path[len(self.prefix) :]

    def meets(self, other: "Member") -> bool:
        return self in other.reach or other in self.reach

    def excludes(self, path: str) -> bool:
        return self.listing.excluded.match(self.inner(path))


class Workspace:
    """Most have one member."""

    def __init__(self, needs: Links, survey: Callable[[Path], tuple[Config, Listing]]) -> None:
        self.root = Path(os.path.commonpath(list(needs)))
        members = {
            root: Member(root, _prefix(root, self.root), *survey(root)) for root in sorted(needs)
        }
        for root, member in members.items():
            member.reach = [members[each] for each in _reached(root, needs.__getitem__)]
        self.members = list(members.values())
        self._by_folder = {member.folder: member for member in self.members}

    def files(self) -> list[str]:
        return sorted(each.prefix + path for each in self.members for path in each.listing.files)

    def describe(self) -> list[object]:
        """All but the files that an analysis depends on."""
        return [
            (os.fsencode(each.root), each.config, [os.fsencode(used.root) for used in each.reach])
            for each in self.members
        ]

    def member_of(self, path: str) -> Member:
        """The innermost project that holds a file or folder."""
        if len(self.members) == 1:
            return self.members[0]
        while path and path not in self._by_folder:
            path = path.rpartition("/")[0]
        return self._by_folder.get(path, self.members[0])


class Repositories:
    """Finds workspaces, and lists each folder only once. `named` are the folders asked for."""

    def __init__(self, named: Iterable[Path] = ()) -> None:
        self._asked = set(named)
        self._named = {Path.cwd(), *self._asked}
        self._workspaces: dict[Path, Workspace] = {}
        self._survey, self._manifest = cache(self._surveyed), cache(read_manifest)
        self._links = cache(self._links_below)

    def workspace_of(self, root: Path) -> Workspace:
        if root not in self._workspaces:
            own = self._manifest(root)
            stands_alone = not (own.name or own.needed_names or own.needed_folders)
            found = () if stands_alone else map(self._links, self._tops(root))
            needs, users = next((each for each in found if root in each[0]), ({root: []}, {}))
            linked = _reached(root, lambda each: needs[each] + users.get(each, []))
            workspace = Workspace({each: needs[each] for each in linked}, self._survey)
            self._workspaces = dict.fromkeys(linked, workspace) | self._workspaces
        return self._workspaces[root]

    def _surveyed(self, root: Path) -> tuple[Config, Listing]:
        config, only_packages = load_config(root), root not in self._asked and is_loose(root)
        return config, Listing(root, PathPatterns(config.exclude), only_packages=only_packages)

    def _tops(self, root: Path) -> list[Path]:
        """Where the repository may start, outermost first."""
        above = [each for each in reversed(root.parents) if not is_too_wide(each)] + [root]
        return [each for each in above if os.path.exists(each / ".git")] or [
            each
            for each in above
            if each in self._named or each == root or os.path.isfile(each / "pyproject.toml")
        ]

    def _links_below(self, top: Path) -> tuple[Links, Links]:
        """For each project, those that it depends on, and those that depend on it."""
        in_git = os.path.exists(top / ".git")

        def neighbours(root: Path) -> Iterable[Path]:
            with suppress(UsageError):  # which is raised if that project is checked
                inside = (root / each for each in self._survey(root)[1].subprojects)
                # A folder of clones is no repository, but a submodule is part of one.
                yield from (each for each in inside if in_git or not (each / ".git").exists())
            folders = () if in_git else self._manifest(root).needed_folders
            outside = (each for each in folders if not each.is_relative_to(top))
            yield from (each for each in outside if os.path.isfile(each / "pyproject.toml"))

        manifests = {root: self._manifest(root) for root in sorted(_reached(top, neighbours))}
        named: dict[str, list[Path]] = defaultdict(list)
        for root, manifest in manifests.items():
            named[manifest.name].append(root)
        needs: Links = {}
        users: Links = defaultdict(list)
        for root, manifest in manifests.items():
            by_path = {each for each in manifest.needed_folders if each in manifests}
            names = manifest.needed_names - {manifests[each].name for each in (root, *by_path)}
            by_name = {each for name in names for each in _nearest(root, named.get(name, []))}
            needs[root] = sorted(by_path | by_name)
            for needed in needs[root]:
                users[needed].append(root)
        return needs, users


def _prefix(root: Path, top: Path) -> str:
    return "".join(f"{part}/" for part in root.relative_to(top).parts)


def _reached(start: Path, neighbours: Callable[[Path], Iterable[Path]]) -> list[Path]:
    """Nearest first."""
    order, seen = [start], {start}
    for root in order:
        order += (new := [each for each in dict.fromkeys(neighbours(root)) if each not in seen])
        seen.update(new)
    return order


def _nearest(user: Path, namesakes: list[Path]) -> list[Path]:
    """Of the projects with one name, the one that shares most of its path, or none at a tie."""
    shared = {each: len(os.path.commonpath([user, each])) for each in namesakes}
    best = [each for each in namesakes if shared[each] == max(shared.values())]
    return best if len(best) == 1 else []
