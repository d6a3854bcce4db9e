"""The prediction for `fixtures/chain`, against real servers in front of one that never answers."""

import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection

import pytest

from commands import REPOSITORY, environment, lint

CHAIN = REPOSITORY / "fixtures" / "chain"
# Serves until stdin closes, then finishes the requests that it has accepted.
SERVE = """
import importlib, sys, threading
from werkzeug.serving import make_server
server = make_server("127.0.0.1", 0, importlib.import_module(sys.argv[1]).app, threaded=True)
server.daemon_threads = False
threading.Thread(target=server.serve_forever).start()
print(server.server_port, flush=True)
sys.stdin.read()
server.shutdown()
"""


@pytest.fixture(scope="module")
def predicted():
    document = json.loads(lint(CHAIN, "budget", "--format=json", "--no-cache").stdout)
    return {handler["path"].removesuffix(".py"): handler for handler in document["handlers"]}


@contextmanager
def serving(name, downstream_port):
    settings = environment(DOWNSTREAM=f"http://127.0.0.1:{downstream_port}", NO_PROXY="*")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-Bc", SERVE, name], cwd=CHAIN, env=settings, **pipes
    ) as p:
        yield int(p.stdout.readline())


def measure(*services):
    """The seconds that the first service takes to give up, and the requests that stalled."""
    with socket.create_server(("127.0.0.1", 0), backlog=100) as stalled:
        with ExitStack() as servers:
            port = stalled.getsockname()[1]
            for name in reversed(services):
                port = servers.enter_context(serving(name, port))
            client, start = HTTPConnection("127.0.0.1", port), time.monotonic()
            client.request("GET", "/order")
            assert client.getresponse().status == 504
            seconds = time.monotonic() - start
            client.close()
        stalled.setblocking(False)
        requests = 0
        with suppress(BlockingIOError):
            while True:
                stalled.accept()[0].close()
                requests += 1
    print(f"{' -> '.join(services)}: {seconds:.3f} s, {requests} requests")
    return seconds, requests


@pytest.mark.parametrize(("service", "worst_case"), [("gateway", 1.2), ("orders", 1.5)])
def test_each_service_does_what_was_predicted(predicted, service, worst_case):
    seconds, requests = measure(service)
    assert requests == predicted[service]["max_attempts"]
    # A busy machine can only add time, so the clock is trusted in one direction.
    assert seconds >= predicted[service]["worst_case_s"] == worst_case


def test_attempts_multiply_down_the_chain(predicted):
    _, requests = measure("gateway", "orders")
    assert requests == predicted["gateway"]["max_attempts"] * predicted["orders"]["max_attempts"]
