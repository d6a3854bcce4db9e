"""The servers, and a request through the real ingress."""

import contextlib
import socket
import threading
import time
from types import SimpleNamespace

import pytest

import deadlines
import servers


def _server(start):
    try:
        with start as port:
            yield port
    except servers.NotInstalled as missing:
        pytest.skip(str(missing))


@pytest.fixture(scope="session", autouse=True)
def watching():
    deadlines.wsgi.DeadlineMiddleware(None, 1)


@pytest.fixture(scope="session")
def postgres():
    yield from _server(servers.postgres())


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    yield from _server(servers.pgbouncer(postgres))


@pytest.fixture(scope="session")
def redis_port():
    yield from _server(servers.redis())


@pytest.fixture(scope="session")
def mysql():
    yield from _server(servers.mysql())


@pytest.fixture(scope="session")
def mongodb():
    yield from _server(servers.mongodb())


class Requests:
    """Runs a function as a handler. `spend` moves the deadline, so no test races its budget."""

    def __init__(self, caplog):
        self._caplog = caplog

    def __call__(self, handler, **options):
        answer = SimpleNamespace(status=None, value=None, error=None, is_lifted=None, log=None)

        def app(environ, start_response):
            self._deadline = environ["deadlines.deadline"]
            try:
                answer.value = handler()
            except Exception as error:
                answer.error = error
                raise
            finally:
                answer.is_lifted = self._deadline.released
                answer.write = self._deadline.progress.first_write
            start_response("200 OK", [])
            return [b""]

        def start_response(status, headers, exc_info=None):
            answer.status = int(status[:3])

        self._caplog.clear()
        started_at = time.monotonic()
        ingress = deadlines.wsgi.DeadlineMiddleware(app, 60, margin=0, **options)
        ingress({"REQUEST_METHOD": "POST", "PATH_INFO": "/"}, start_response)
        answer.seconds = time.monotonic() - started_at
        answer.log = next((each for each in self._caplog.records if each.name == "deadlines"), None)
        return answer

    def spend(self, *, but=0.0):
        self._deadline.move_to(time.monotonic() + but)


@pytest.fixture
def serve(caplog):
    return Requests(caplog)


@pytest.fixture
def relay():
    """Makes a port that passes bytes on to another, until it is told to fall silent or to drip."""
    sockets, state = [], SimpleNamespace(is_silent=False, drips=False)

    def pump(source, target, is_reply):
        with contextlib.suppress(OSError):
            while data := source.recv(1 if state.drips and is_reply else 65536):
                time.sleep(0.02 * (state.drips and is_reply))
                if not state.is_silent:
                    target.sendall(data)
            if not state.is_silent:
                target.shutdown(socket.SHUT_WR)

    def accept(listener, port):
        with contextlib.suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                sockets.extend((near, far))
                for ends in ((near, far, False), (far, near, True)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    def to(port):
        sockets.append(listener := socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=accept, args=(listener, port), daemon=True).start()
        return listener.getsockname()[1]

    state.to = to
    yield state
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
