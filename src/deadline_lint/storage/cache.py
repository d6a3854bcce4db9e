"""A disposable store of named byte strings.

Each entry is sealed with a digest of its content, the tool, the settings and the folder itself,
so a damaged, outdated or copied entry reads as missing. Entries are replaced whole or added
to in whole records, so processes need no lock. Nothing in it is ever executed.
"""

import os
import re
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from hashlib import sha1
from importlib.util import find_spec
from pathlib import Path

from deadline_lint.source.text import regular_size
from deadline_lint.storage.journal import Journal

FOLDER = ".deadline_lint_cache"
_SUFFIX = ".entry"
_ENTRY = re.compile(r"[\w-]+\.entry(\.\d+)?")
_SEAL_BYTES = 20
_KEPT_SECONDS = 14 * 24 * 3600


def digest(*parts: bytes) -> str:
    return sha1(b"\0".join(parts), usedforsecurity=False).hexdigest()


def tool_identity(extra: Iterable[Path]) -> bytes:
    """Changes whenever this tool, its parser, Python or one of the `extra` files does."""
    parser = find_spec("libcst")
    files = [
        *sorted(Path(__file__).parents[1].rglob("*.py")),
        Path((parser and parser.origin) or ""),
    ]
    stamps = [(file.name, (stat := file.stat()).st_mtime_ns, stat.st_size) for file in files]
    contents = [file.read_bytes() for file in extra if file.is_file()]
    return digest(repr((sys.version, stamps)).encode(), *contents).encode()


class Cache:
    """With no folder, or one that cannot be written, it stores nothing."""

    def __init__(self, folder: Path | None, identity: bytes) -> None:
        self._folder: Path | None = None
        self._salt = b""
        # Set once a file is seen to differ from the index. What is worked out from then on may be
        # true of neither version, so it is not stored.
        self.unsettled = False
        if folder is not None and not os.path.islink(folder):
            with suppress(OSError):
                marker = _mark(folder)
                self._salt = digest(
                    identity, b"%d %d" % (marker.st_ino, marker.st_ctime_ns)
                ).encode()
                self._folder = folder

    def get(self, name: str) -> bytes | None:
        if self._folder is not None:
            with suppress(OSError):
                entry = self._folder / (name + _SUFFIX)
                sealed = entry.read_bytes() if regular_size(entry) else b""
                if sealed[:_SEAL_BYTES] == self._seal(name, data := sealed[_SEAL_BYTES:]):
                    return data
        return None

    def put(self, name: str, data: bytes) -> None:
        if self._folder is not None and not self.unsettled:
            draft = self._folder / f"{name}{_SUFFIX}.{os.getpid()}"
            try:
                with draft.open("xb") as file:
                    file.write(self._seal(name, data) + data)
                draft.replace(draft.with_suffix(""))
            except OSError:
                with suppress(OSError):
                    draft.unlink()

    def journal(self, name: str) -> Journal | None:
        """It is written even in an unsettled run, as what follows from one content still holds."""
        if self._folder is None:
            return None
        return Journal(f"{self._folder}{os.sep}{name}{_SUFFIX}", partial(self._seal, name))

    def prune(self) -> None:
        """Drop old entries. One that is still wanted is simply made again."""
        if self._folder is not None:
            with suppress(OSError), os.scandir(self._folder) as entries:
                for entry in entries:
                    if (
                        _ENTRY.fullmatch(entry.name)
                        and entry.stat().st_mtime < time.time() - _KEPT_SECONDS
                    ):
                        os.unlink(entry.path)

    def _seal(self, name: str, data: bytes) -> bytes:
        seal = sha1(self._salt + name.encode(), usedforsecurity=False)
        seal.update(data)
        return seal.digest()


def _mark(folder: Path) -> os.stat_result:
    marker = folder / ".gitignore"
    if not os.path.lexists(marker):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with suppress(FileExistsError), marker.open("x") as file:
                file.write("*\n")
        except OSError:
            marker.unlink()  # left empty by a full disk, it would never hide the folder from git
            raise
    return marker.lstat()
