"""Files, child processes and mail, seen through the interpreter's audit events."""

import os
import tempfile
from collections.abc import Callable
from typing import Any

from .._errors import DeadlineExceeded
from .._sites import stack
from .._writes import is_watching, note_write

_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_NOT_DATA = ("/dev/", "/proc/")
# The files and children of these are no part of a request's work: logs, caches and look-ups.
_INCIDENTAL = frozenset({"ctypes.util", "jinja2.bccache", "logging", "platform", "uuid"})


def patch(sys: Any) -> None:
    scratch = os.path.join(os.path.abspath(tempfile.gettempdir()), "")

    def is_data(path: Any) -> bool:
        if isinstance(path, int):
            return False  # A descriptor was judged when it was opened.
        path = os.path.join(os.path.abspath(os.fsdecode(path)), "")
        if path.startswith(_NOT_DATA) or "__pycache__" in path:
            return False
        if not path.startswith(scratch):
            return True
        # A service that runs from inside the temporary folder keeps its data there.
        home = os.path.join(os.getcwd(), "")
        return path.startswith(home) and not scratch.startswith(home)

    def on_files(*paths: Any) -> None:
        if any(is_data(path) for path in paths) and not _is_incidental():
            note_write("file")

    def on_open(path: Any, mode: object, flags: int) -> None:
        if flags & _WRITE_FLAGS:
            on_files(path)

    def on_remove(path: Any, folder: int | None) -> None:
        # `rmtree` names each file relative to an open folder, and has reported the tree itself.
        if folder in (None, -1) or not _is_within_rmtree(sys):
            on_files(path)

    def on_child(*args: object) -> None:
        if not _is_incidental():
            note_write("child process")

    handlers: dict[str, Callable[..., None]] = {
        "open": on_open,
        "smtplib.connect": lambda client, host, port: note_write("mail", f"{host}:{port}"),
        "smtplib.send": lambda *args: note_write("mail"),
        "ftplib.sendcmd": lambda *args: note_write("FTP"),
        "os.mkdir": lambda path, *rest: None if os.path.isdir(path) else on_files(path),
        "os.remove": on_remove,
        "os.rmdir": on_remove,
        **dict.fromkeys(("os.truncate", "shutil.rmtree"), lambda path, *rest: on_files(path)),
        "os.rename": lambda source, target, *rest: on_files(source, target),
        **dict.fromkeys(("os.link", "os.symlink"), lambda source, link, *rest: on_files(link)),
        **dict.fromkeys(
            ("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork"), on_child
        ),
    }

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event in handlers and is_watching():
            try:
                handlers[event](*args)
            except DeadlineExceeded:
                raise
            except (OSError, TypeError, ValueError):  # Raising here would fail the operation.
                note_write("file")

    sys.addaudithook(audit)


def _is_incidental() -> bool:
    return any(each.f_globals.get("__name__") in _INCIDENTAL for each in stack())


def _is_within_rmtree(sys: Any) -> bool:
    # Below this frame: the handler, the audit hook, and then the caller.
    return bool(sys._getframe(3).f_globals.get("__name__") == "shutil")
