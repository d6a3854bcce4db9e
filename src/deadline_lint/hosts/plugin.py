"""What the flake8 and pylint plugins share: a process of our own that checks files for them.

The engine stands in for `libcst`, stops the collector and raises the recursion limit. A host's
other threads would feel each of those, so none of it happens in the host's process.
"""

import atexit
import os
import pickle
import sys
from contextlib import suppress
from functools import cache
from subprocess import PIPE, Popen
from threading import Lock

from deadline_lint.findings import Finding

_ASKING = Lock()


def check_text(filename: str, text: str) -> list[Finding]:
    """One file's findings, less the baseline, those under `# noqa` included."""
    with _ASKING:
        server = _server(os.getpid())
        assert server.stdin and server.stdout
        try:
            server.stdin.write(pickle.dumps((os.getcwd(), filename, text)))
            server.stdin.flush()
            findings: list[Finding] = pickle.load(server.stdout)
            return findings
        except BaseException as error:
            _server.cache_clear()  # or the next file could get this one's answer
            _stop(server)
            if not isinstance(error, OSError | EOFError | pickle.UnpicklingError):
                raise
    return [failure(filename, "this file was not analysed: the process that checked it died")]


def failure(path: str, message: str) -> Finding:
    """Raised instead, it would end the host's run with a traceback."""
    return Finding(path, 1, 1, 1, 1, "DL001", "unanalysed-file", "error", message)


@cache
def _server(host: int) -> Popen[bytes]:
    """A host that forks gets one for each of its processes."""
    # Without `-P`, modules in the working directory, the code under check, could be imported.
    command = [sys.executable, "-P", "-m", "deadline_lint.hosts.plugin_server"]
    server = Popen(command, stdin=PIPE, stdout=PIPE, start_new_session=True)
    atexit.register(lambda: _stop(server) if os.getpid() == host else None)
    return server


def _stop(server: Popen[bytes]) -> None:
    with suppress(OSError), server:
        server.kill()
