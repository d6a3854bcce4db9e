"""Nothing of one request reaches another."""

import asyncio
import contextlib
import contextvars
import http.client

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


@pytest.mark.parametrize("options", [{}])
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
