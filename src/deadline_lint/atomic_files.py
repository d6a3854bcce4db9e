"""Writes a file so that a reader, a crash or a full disk finds it wholly old or wholly new."""

import os
import shutil
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """Keeps the file's mode, and writes through a symlink rather than over it."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)  # A pipe or a device must not be replaced.
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".deadline-lint-{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as stream:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()
