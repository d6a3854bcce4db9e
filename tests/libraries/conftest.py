"""The shipped packs, and a loopback server for the real libraries to call."""

import os
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from deadline_lint.settings.catalog import load_catalog
from deadline_lint.settings.config import Config

SETTINGS_OF_SDKS = (
    *("AWS_", "OPENAI_", "ANTHROPIC_", "AZURE_", "DOCKER_"),
    *("LANGCHAIN_", "LANGSMITH_", "MISTRAL_", "OLLAMA_", "TWILIO_"),
)


@pytest.fixture(scope="session")
def catalog(tmp_path_factory):
    return load_catalog({tmp_path_factory.mktemp("project"): Config()})


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """No proxy, profile or metadata service of the machine that runs the tests is consulted."""
    for name in [*os.environ]:
        if name.lower().endswith("_proxy") or name.startswith(SETTINGS_OF_SDKS):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)


class Peer(BaseHTTPRequestHandler):
    """Counts each request, then behaves as its server is set to."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.methods.append(self.command)
        behaviour, pause = self.server.behaviour, self.server.closing.wait
        if behaviour in ("stall", "drop"):
            pause(20 if behaviour == "stall" else 0)
            return
        if behaviour == "slow":
            pause(0.1)
        pieces = [b" "] * 10 * (behaviour == "drip") + [b'{"ok": true}']
        with suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(sum(map(len, pieces))))
            self.end_headers()
            for piece in pieces:
                pause(0.05 * (behaviour == "drip"))
                self.wfile.write(piece)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *args):
        pass


@pytest.fixture
def peer():
    with ThreadingHTTPServer(("127.0.0.1", 0), Peer) as server:
        server.behaviour, server.methods, server.closing = "answer", [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def read_timeouts(monkeypatch):
    """The timeout on each socket that this thread reads: a default, without waiting it out."""
    seen, caller = [], threading.current_thread()

    def watched(read):
        def watching(self, *args):
            if threading.current_thread() is caller:
                seen.append(self.gettimeout())
            return read(self, *args)

        return watching

    for name in ("recv", "recv_into"):
        monkeypatch.setattr(socket.socket, name, watched(getattr(socket.socket, name)))
    return seen


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
