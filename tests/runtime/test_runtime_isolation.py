"""Nothing of one request reaches another."""

import asyncio
import contextlib
import contextvars
import http.client
import subprocess
import sys

import fastapi
import pytest

import deadlines

user = contextvars.ContextVar("user", default="nobody")


def signing_in(app):
    async def call(scope, receive, send):
        name = dict(scope.get("headers", ())).get(b"x-user")
        token = name and user.set(name.decode())
        try:
            await app(scope, receive, send)
        finally:
            if token:
                user.reset(token)

    return call


def connect(url):
    return contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=20))


def ask(connection, *request, **options):
    connection.request(*request, **options)
    return connection.getresponse().read().decode().strip('"')


@pytest.mark.parametrize("options", [{}, {"cancel": ["*"]}])
def test_context_variables_stay_with_their_client(serve_asgi, options):
    app = fastapi.FastAPI()
    app.add_middleware(deadlines.asgi.DeadlineMiddleware, budget=60, **options)

    @app.api_route("/", methods=["GET", "POST"])
    async def whoami(request: fastapi.Request):
        if request.method == "POST":
            await asyncio.sleep(0.05)
            await request.body()
        return user.get()

    with serve_asgi(signing_in(app), loop="asyncio") as url:
        for _ in range(5):
            with connect(url) as member, connect(url) as stranger:
                stranger.connect()
                assert ask(member, "GET", "/", headers={"X-User": "member"}) == "member"
                # A body this large pauses the socket, which resumes in its reader's context.
                assert ask(stranger, "POST", "/", b"x" * 70_000) == "nobody"
                assert ask(stranger, "GET", "/") == "nobody"


@pytest.mark.parametrize("options", [{}, {"cancel": ["*"]}])
def test_a_failed_requests_deadline_does_not_reach_the_next_on_its_connection(serve_asgi, options):
    app = fastapi.FastAPI()
    app.add_middleware(deadlines.asgi.DeadlineMiddleware, budget=0.2, **options)

    @app.middleware("http")
    async def outside(request, call_next):
        if request.method == "GET":
            return fastapi.Response(str(deadlines.fits(600)))
        return await call_next(request)

    @app.post("/")
    async def upload(request: fastapi.Request):
        await request.body()
        await deadlines.async_sleep(1)

    with serve_asgi(app, loop="asyncio") as url, connect(url) as client:
        assert "deadline_exceeded" in ask(client, "POST", "/", b"x" * 500_000)
        assert ask(client, "GET", "/") == "True"


def test_a_forked_child_inherits_no_lock_permit_or_deadline():
    script = """
import os, signal, threading, deadlines
limit = deadlines.Limit(1)

def churn():
    while True:
        with limit.admit(), deadlines.optional():
            raise deadlines.DeadlineExceeded

with deadlines.optional():
    raise deadlines.DeadlineExceeded  # Finishes the lazy imports.
threading.Thread(target=churn, daemon=True).start()
with deadlines.within(600, stop_after_writes=True):
    for _ in range(40):
        if not (child := os.fork()):
            signal.alarm(10)
            with limit.admit(), deadlines.within(None):
                os._exit(deadlines.remaining() is not None)
        assert os.waitpid(child, 0)[1] == 0
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60, check=False).returncode == 0
