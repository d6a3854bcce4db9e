"""Loopback servers for the runtime's tests."""

import contextlib
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
import uvicorn

import deadlines


def wait_until(condition, seconds=10):
    give_up_at = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up_at, "the awaited event never happened"
        time.sleep(0.005)
    return result


@pytest.fixture(scope="session")
def eventually():
    return wait_until


@pytest.fixture(autouse=True)
def no_propagation_between_tests():
    yield
    deadlines.stop_propagating()


class Recorder(BaseHTTPRequestHandler):
    """Records each request, then answers as its query string asks."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length") or 0))
        self.server.seen.append(self.headers)
        query = dict(parse_qsl(urlsplit(self.path).query)) | self.server.script
        if "stall" in query or ("stall_retries" in query and len(self.server.seen) > 1):
            self.server.closing.wait(20)
            return
        time.sleep(float(query.get("delay", 0)))
        drops = int(query.get("drip", 0))
        with contextlib.suppress(OSError):  # The client has given up.
            self.send_response(302 if "to" in query else int(query.get("status", 200)))
            for parameter, header in (("to", "Location"), ("retry_after", "Retry-After")):
                if parameter in query:
                    self.send_header(header, query[parameter])
            self.send_header("Content-Length", str(drops))
            self.end_headers()
            for _ in range(drops):
                self.server.closing.wait(0.05)
                self.wfile.write(b" ")

    def do_POST(self):
        self.do_GET()

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def recording_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.seen, server.closing = [], threading.Event()
        server.script = {}  # Stands for the query string, where an SDK makes the URL.
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}/"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


@pytest.fixture
def upstream():
    with recording_server() as server:
        yield server


@pytest.fixture
def stranger():
    with recording_server() as server:
        yield server


@pytest.fixture(scope="session")
def serve_asgi():
    @contextlib.contextmanager
    def serve(app, **options):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1, **options)
            server = uvicorn.Server(config)
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            wait_until(lambda: server.started)
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                server.should_exit = True
                thread.join(10)

    return serve
