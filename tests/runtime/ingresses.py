"""Real servers of each kind, with an ingress in front of a test's handlers."""

import asyncio
import contextlib
import socket
import threading
import types

import django
import fastapi
import flask
import waitress
from aiohttp import web
from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.wsgi import WSGIHandler
from django.http import HttpResponse
from django.test import override_settings
from django.urls import re_path

import deadlines

KINDS = ["fastapi", "aiohttp", "django-asgi", "django-wsgi", "flask"]


def django_settings(view, route="(?P<name>.*)", **options):
    if not settings.configured:
        settings.configure(ALLOWED_HOSTS=["127.0.0.1"], LOGGING_CONFIG=None)
        django.setup()
    urls = types.ModuleType("urls")
    urls.urlpatterns = [re_path(route, view)]
    return override_settings(
        ROOT_URLCONF=urls,
        MIDDLEWARE=["deadlines.django.DeadlineMiddleware"],
        **{f"DEADLINE_{name.upper()}": value for name, value in options.items()},
    )


@contextlib.contextmanager
def serve_aiohttp(route, **options):
    app = web.Application()
    deadlines.aiohttp.install(app, **options)
    app.router.add_route("*", "/{name:.*}", route)
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        runner, listener = web.AppRunner(app), socket.create_server(("127.0.0.1", 0))
        loop.run_until_complete(runner.setup())
        loop.run_until_complete(web.SockSite(runner, listener).start())
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.run_until_complete(runner.cleanup())


@contextlib.contextmanager
def serve_wsgi(app):
    sockets = {}
    server = waitress.create_server(app, sockets, host="127.0.0.1", port=0, threads=1)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.effective_port}"
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: waitress.wasyncore.close_all(sockets))
        thread.join(10)


@contextlib.contextmanager
def serving(kind, serve_asgi, handler, **options):
    """Serve the blocking `handler(body)` on every route, as a cacheable answer."""
    cacheable = {"Cache-Control": "max-age=60"}

    def django_view(request, name):
        return HttpResponse(str(handler(request.body)), headers=cacheable)

    async def aiohttp_route(request):
        text = str(await asyncio.to_thread(handler, await request.read()))
        return web.Response(text=text, headers=cacheable)

    async def fastapi_route(request):
        text = str(await asyncio.to_thread(handler, await request.body()))
        return fastapi.Response(text, headers=cacheable)

    with contextlib.ExitStack() as stack:
        if kind == "fastapi":
            app = fastapi.FastAPI()
            app.add_middleware(deadlines.asgi.DeadlineMiddleware, **options)
            app.add_route("/{name:path}", fastapi_route, ["GET", "POST"])
            server = serve_asgi(app)
        elif kind == "aiohttp":
            server = serve_aiohttp(aiohttp_route, **options)
        elif kind == "flask":
            app = flask.Flask("shop")
            app.wsgi_app = deadlines.wsgi.DeadlineMiddleware(app.wsgi_app, **options)
            route = app.route("/<path:name>", methods=["GET", "POST"])
            route(lambda name: (str(handler(flask.request.get_data())), cacheable))
            server = serve_wsgi(app)
        else:
            stack.enter_context(django_settings(django_view, **options))
            is_wsgi = kind == "django-wsgi"
            server = (
                serve_wsgi(WSGIHandler()) if is_wsgi else serve_asgi(ASGIHandler(), lifespan="off")
            )
        yield stack.enter_context(server)


def outcome(response):
    return response.status_code, response.headers.get("X-Deadline-Exceeded")
