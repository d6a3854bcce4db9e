"""Checks file after file for a plugin's host, until the host closes the pipe."""

import gc
import os
import pickle
import sys
import time
from contextlib import suppress
from pathlib import Path

from deadline_lint import engine
from deadline_lint.errors import UsageError
from deadline_lint.findings import Finding
from deadline_lint.hosts.plugin import failure
from deadline_lint.program.project import Project
from deadline_lint.run.baseline import Baseline, configured_baseline
from deadline_lint.run.selection import locate, open_project
from deadline_lint.settings.config import find_root

_OPTIONS = engine.Options(jobs=1, with_fixes=False, with_traces=False, counts_handlers=False)
# After a pause, as in an editor, files may have changed.
_FRESH_SECONDS = 2.0


class Checker:
    def __init__(self) -> None:
        self._projects: dict[Path, Project] = {}
        self._baselines: dict[Path, Baseline | None] = {}
        self._last_asked = 0.0

    def check(self, filename: str, text: str) -> list[Finding]:
        if time.monotonic() - self._last_asked > _FRESH_SECONDS and self._projects:
            self._projects.clear()
            self._baselines.clear()
            gc.collect()
        path = locate(Path(filename))
        try:
            if (root := find_root(path.parent)) not in self._projects:
                project = open_project(root, _OPTIONS)
                self._projects |= {member.root: project for member in project.workspace.members}
            if root not in self._baselines:
                self._baselines[root] = configured_baseline(root)
            findings = engine.check_text(self._projects[root], _OPTIONS, path, text)
        except UsageError as error:
            return [failure(str(path), str(error))]
        finally:
            self._last_asked = time.monotonic()
        return baseline.new(findings) if (baseline := self._baselines[root]) else findings


if __name__ == "__main__":
    checker = Checker()
    with suppress(EOFError, BrokenPipeError):
        while True:
            folder, *request = pickle.load(sys.stdin.buffer)
            os.chdir(folder)
            sys.stdout.buffer.write(pickle.dumps(checker.check(*request)))
            sys.stdout.buffer.flush()
    os._exit(0)  # or Python frees all that was parsed, object by object
