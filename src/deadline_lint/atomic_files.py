"""Writes a file so that a reader, a crash or a full disk finds it wholly old or wholly new."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_DRAFT = ".deadline-lint-{}.tmp"


def write_atomically(path: Path, content: bytes) -> None:
    """Keeps the file's mode, and writes through a symlink rather than over it."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)  # A pipe or a device must not be replaced.
        return
    with staged(path, content) as commit:
        commit()


@contextmanager
def staged(path: Path, content: bytes) -> Iterator[Callable[[], None]]:
    """Writes a draft beside the file, and yields the function that puts it in the file's place."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(_DRAFT.format(os.urandom(6).hex()))
    try:
        with draft.open("xb") as stream:
            with suppress(OSError, AttributeError):  # only root can, and Windows has no owners
                os.chown(draft, (old := target.stat()).st_uid, old.st_gid)
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        yield lambda: os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def remove_drafts(folders: Iterable[Path]) -> None:
    """Clears what a run that was killed has left behind."""
    for draft in (
        each for folder in folders for each in folder.glob(_DRAFT.format("[0-9a-f]" * 12))
    ):
        with suppress(OSError):
            draft.unlink()
