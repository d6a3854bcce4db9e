"""Runs `service.py` of the working directory against a loopback peer, and prints what happened.

The service has `app` (or gRPC's `serve`), a `REQUEST` such as "POST /orders", and maybe `state()`.
Each argument is a run in a fork of its own: "once", "twice", or a number, for a request whose time
runs out after that many calls to the peer, followed by one that has time.
"""

import asyncio
import contextlib
import importlib
import inspect
import json
import os
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from deadlines._ingress import Exchange

ANSWER = {"value": "real", "access_token": "token", "data": [], "choices": [], "items": [1, 2]}
calls, ingresses, spend_after = [], [], None


class Peer(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        calls.append(f"{self.command} {self.path}")
        spend_if_due()
        time.sleep(float(os.environ["STALL"]) * ("stall" in self.path))
        body = b"" if self.command in ("PUT", "DELETE") else json.dumps(ANSWER).encode()
        with contextlib.suppress(OSError):
            self.send_response(503 if "fail" in self.path else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *arguments):
        pass


def spend_if_due():
    if len(calls) == spend_after and len(ingresses) == 1 and not ingresses[0].released:
        ingresses[0].move_to(time.monotonic())


def on_arrival(exchange, original=Exchange.on_arrival):
    cause = original(exchange)
    ingresses.append(exchange.deadline)
    spend_if_due()
    return cause


@contextlib.contextmanager
def client_of(service):
    """Gives a function that makes the request, and returns its status and body."""
    app, (method, path) = getattr(service, "app", None), service.REQUEST.split()
    if app is None:
        import grpc

        server, port = service.serve()

        def call():
            try:
                return 200, grpc.insecure_channel(f"127.0.0.1:{port}").unary_unary(path)(b"").hex()
            except grpc.RpcError as error:
                return 504 if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED else 500, ""

        yield call
        server.stop(0)
    elif type(app).__module__.startswith("aiohttp"):
        from aiohttp.test_utils import TestClient, TestServer

        async def start():
            await (client := TestClient(TestServer(app))).start_server()
            return client

        async def fetch():
            answer = await client.request(method, path)
            return answer.status, await answer.text()

        with asyncio.Runner() as runner:
            client = runner.run(start())
            yield lambda: runner.run(fetch())
    else:
        if inspect.iscoroutinefunction(type(app).__call__):
            from starlette.testclient import TestClient

            client = TestClient(app, raise_server_exceptions=False)
        else:
            client = httpx.Client(transport=httpx.WSGITransport(app), base_url="http://localhost")
        with client:
            yield lambda: ((got := client.request(method, path)).status_code, got.text)


def run(service, peer, plan):
    global spend_after
    spend_after = int(plan) if plan.isdigit() else None
    threading.Thread(target=peer.serve_forever, daemon=True).start()
    getattr(service, "reset", bool)()
    with client_of(service) as request:
        started_at = time.monotonic()
        answers = [request() for _ in range(1 if plan == "once" else 2)]
        seconds = time.monotonic() - started_at
    is_held = calls.count("GET /hold") > calls.count("GET /release")
    writes = sorted(each for each in calls if not each.startswith(("GET", "HEAD")))
    effects = [repr(getattr(service, "state", bool)()), writes, is_held, answers[-1]]
    return {"status": answers[0][0], "seconds": seconds, "calls": len(calls), "effects": effects}


def main():
    Exchange.on_arrival = on_arrival
    peer = ThreadingHTTPServer(("127.0.0.1", 0), Peer)
    os.environ["PEER"] = f"http://127.0.0.1:{peer.server_port}"
    sys.path.insert(0, os.getcwd())
    service = importlib.import_module("service")
    for plan in sys.argv[1:]:
        if child := os.fork():
            os.waitpid(child, 0)
            continue
        try:
            print(json.dumps(run(service, peer, plan)), flush=True)
        except Exception as error:
            sys.excepthook(type(error), error, error.__traceback__)
        os._exit(0)


if __name__ == "__main__":
    main()
