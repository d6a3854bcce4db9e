"""Which files a run may write."""

import os
from collections.abc import Sequence
from pathlib import Path

from deadline_lint.run.selection import Selection, locate


class Permission:
    def __init__(self, selection: Selection, given: Sequence[Path]) -> None:
        self._root, self._files = selection.project.root, selection.files
        self._given = [locate(path) for path in given]

    def is_second_name(self, path: str) -> bool:
        """Whether it is a link to a file that the run covers under its own name."""
        target = Path(os.path.realpath(self._root / path))
        if target == self._root / path or not target.is_relative_to(self._root):
            return False
        return target.relative_to(self._root).as_posix() in self._files

    def refusal(self, path: str) -> str:
        """Why the file may not be written, or nothing."""
        file = self._root / path
        target = Path(os.path.realpath(file))
        if path not in self._files or self.is_second_name(path):
            return f"it needs an edit in {path}, which is outside the paths given"
        is_named = file in self._given and target.is_relative_to(self._root)
        if not is_named and not any(target.is_relative_to(each) for each in self._given):
            return f"{path} is a link to a file outside the paths given"
        return "" if os.access(target, os.W_OK) else f"{path} is read-only"
