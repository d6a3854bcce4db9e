import contextlib
import importlib
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import deadlines
from commands import write_project
from deadline_lint.hosts.fix_command import main

# A stall that nothing cuts short ends in a 200, so a test fails rather than hangs.
STALL_SECONDS = 15


@pytest.fixture(autouse=True)
def _strict_and_offline(monkeypatch):
    monkeypatch.setenv("DEADLINE_LINT_DEBUG", "1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.delenv("FORCE_COLOR", raising=False)


@pytest.fixture
def root(tmp_path, monkeypatch):
    """An empty project, which is the working directory."""
    folder = write_project(tmp_path / "service", {})
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def fix(root, capsys):
    """Runs `deadline-fix` there, checks its exit status and returns all that it printed."""

    def run(*arguments, status=0):
        capsys.readouterr()
        result = main(["--no-cache", *arguments])
        printed = "".join(capsys.readouterr())
        assert result == status, printed
        return printed

    return run


@pytest.fixture
def migrate(root, fix, monkeypatch):
    """Returns the module `service` as it was written, and as `deadline-fix` leaves it."""
    monkeypatch.syspath_prepend(root)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(names):
        importlib.invalidate_caches()
        try:
            return importlib.import_module("service")
        finally:
            for name in names:
                sys.modules.pop(name, None)

    def run(source, *flags, config="", **others):
        sources = {"service": source, **others}
        write_project(root, {f"{name}.py": text for name, text in sources.items()}, config)
        before = load(sources)
        printed = fix(*flags)
        fix("--check", *flags)
        after = load(sources)
        after.source, after.printed = (root / "service.py").read_text(), printed
        return before, after

    yield run
    deadlines.stop_propagating()


class Peer(BaseHTTPRequestHandler):
    """Records each request. Words in its path say what to do: spend, stall, drip or fail."""

    def answer(self):
        server = self.server
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.seen.append(self.path.strip("/"))
        server.headers.append(self.headers)
        if "spend" in self.path and server.deadline:
            server.deadline.cancel()
        if "stall" in self.path and server.closing.wait(STALL_SECONDS):
            return
        chunks = [b"{", *[b" "] * 8 * ("drip" in self.path), b"}"]
        with contextlib.suppress(OSError):
            self.send_response(503 if "fail" in self.path else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(chunks)))
            self.end_headers()
            for chunk in chunks if self.command != "HEAD" else ():
                self.wfile.write(chunk)
                server.closing.wait(0.05 * ("drip" in self.path))

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *arguments):
        pass


class Upstream(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Peer)
        self.seen, self.headers, self.deadline = [], [], None
        self.closing = threading.Event()
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"

    @contextlib.contextmanager
    def budget(self):
        """A long deadline, which a request to `/spend` ends."""
        self.seen.clear()
        with deadlines.within(600) as self.deadline:
            yield

    def handle_error(self, request, address):
        pass


@pytest.fixture
def upstream():
    with Upstream() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
