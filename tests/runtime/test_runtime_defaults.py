"""What each HTTP ingress does when it is given only a budget."""

import asyncio
import contextlib
import http.client
import io
import threading
import time

import fastapi
import pytest
import requests
from django.core.handlers.wsgi import WSGIHandler
from django.http import HttpResponse
from django.views.decorators.cache import cache_page
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import StreamingResponse

import deadlines
from deadlines import remaining, writing
from runtime.ingresses import KINDS, django_settings, outcome, serve_wsgi, serving

each_ingress = pytest.mark.parametrize("kind", KINDS)


@each_ingress
def test_a_callers_headers_are_ignored(kind, serve_asgi):
    headers = {
        "X-Deadline-Ms": "0",
        "grpc-timeout": "1m",
        "X-Request-Start": f"t={time.time() - 99}",
    }
    with serving(kind, serve_asgi, lambda body: remaining(), budget=60) as url:
        assert float(requests.get(url + "/a", headers=headers, timeout=20).text) > 50


@each_ingress
def test_a_request_that_has_written_runs_to_its_end(kind, serve_asgi, upstream):
    def handler(body):
        requests.post(upstream.url + "?delay=0.4", timeout=10)
        return writing(requests.post)(upstream.url, timeout=remaining(10)).ok

    options = {"budget": 0.3, "stop_after_writes": ["/anywhere"]}
    with serving(kind, serve_asgi, handler, **options) as url:
        assert outcome(requests.get(url + "/a", timeout=20)) == (200, "late")
        assert len(upstream.seen) == 2
        assert outcome(requests.get(url + "/anywhere", timeout=20)) == (504, "expired")
        assert len(upstream.seen) == 3


@each_ingress
def test_cleanup_that_writes_does_not_hide_the_expiry(kind, serve_asgi, upstream):
    def handler(body):
        try:
            asyncio.run(asyncio.wait_for(asyncio.sleep(20), remaining()))
        finally:
            requests.post(upstream.url, timeout=10)

    with serving(kind, serve_asgi, handler, budget=0.2) as url:
        assert outcome(requests.get(url + "/a", timeout=20)) == (504, "expired")
    assert len(upstream.seen) == 1


@each_ingress
def test_a_failure_after_a_write_is_not_passed_off_as_a_refusal(kind, serve_asgi, upstream):
    def handler(body):
        requests.post(upstream.url + "?delay=0.3", timeout=10)
        requests.get(upstream.url + "?stall=1", timeout=remaining(0.05))

    with serving(kind, serve_asgi, handler, budget=0.2) as url:
        assert outcome(requests.get(url + "/a", timeout=20)) == (500, None)


@each_ingress
def test_a_fallback_is_marked_and_a_swallowed_write_is_no_success(kind, serve_asgi):
    def handler(body):
        with contextlib.suppress(Exception):
            deadlines.check(need=600)
        with contextlib.suppress(Exception):
            return body and writing(print)("mail")

    with serving(kind, serve_asgi, handler, budget=60) as url:
        degraded = requests.get(url + "/a", timeout=20)
        assert outcome(degraded) == (200, "degraded")
        assert degraded.headers["Cache-Control"] == "no-store"
        assert outcome(requests.post(url + "/a", "mail", timeout=20)) == (504, "too_little_time")


@each_ingress
def test_nor_is_one_that_was_swallowed_because_time_ran_out(kind, serve_asgi):
    def handler(body):
        time.sleep(0.1)
        with contextlib.suppress(Exception):
            writing(print)("mail")

    with serving(kind, serve_asgi, handler, budget=0.05) as url:
        assert outcome(requests.get(url + "/a", timeout=20)) == (504, "expired")


def test_django_does_not_cache_a_degraded_page():
    needs = [600, 0, 600]

    @cache_page(60)
    def view(request, name):
        with deadlines.optional() as extras:
            deadlines.check(need=needs.pop(0))
        return HttpResponse(str(extras.dropped))

    with django_settings(view, budget=60), serve_wsgi(WSGIHandler()) as url:
        pages = [requests.get(url, timeout=20).text for _ in range(3)]
    assert pages == ["too_little_time", "None", "None"]


@pytest.mark.parametrize("kind", ["fastapi", "aiohttp"])
def test_a_slow_upload_does_not_spend_the_budget(kind, serve_asgi):
    def slowly():
        for _ in range(4):
            time.sleep(0.2)
            yield b"x"

    with serving(kind, serve_asgi, lambda body: remaining() and body.decode(), budget=0.6) as url:
        response = requests.post(url + "/a", slowly(), timeout=20)
    assert (outcome(response), response.text) == ((200, None), "xxxx")


def test_nor_does_one_that_a_wsgi_server_leaves_unread():
    class SlowClient(io.BytesIO):
        def read(self, size):
            time.sleep(0.7)
            return super().read(size)

    def view(request, name):
        return HttpResponse(request.body and remaining() and request.body)

    def app(environ, start_response):
        body = environ["wsgi.input"].read(1)
        deadlines.check()
        start_response("200 OK", [])
        return [body]

    with django_settings(view, budget=0.6):
        for served in (WSGIHandler(), deadlines.wsgi.DeadlineMiddleware(app, budget=0.6)):
            environ = {
                "REQUEST_METHOD": "POST",
                "CONTENT_LENGTH": "1",
                "wsgi.input": SlowClient(b"x"),
            }
            assert b"".join(served(environ, lambda *args: None)) == b"x"


def fastapi_app(**options):
    app = fastapi.FastAPI()
    app.add_middleware(GZipMiddleware)
    app.add_middleware(deadlines.asgi.DeadlineMiddleware, budget=0.2, **options)
    return app


def test_neither_expiry_nor_a_client_that_leaves_cancels_a_task(serve_asgi, eventually):
    app, steps = fastapi_app(), []

    @app.get("/")
    async def route():
        steps.append("started")
        await asyncio.sleep(0.4)
        steps.append("finished")

    with serve_asgi(app) as url:
        with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"))) as client:
            client.request("GET", "/")
            eventually(lambda: steps)
        eventually(lambda: steps == ["started", "finished"])


@pytest.mark.parametrize("error", [KeyError, deadlines.DeadlineExceeded])
def test_a_task_that_a_failed_request_started_is_free(serve_asgi, eventually, error):
    app, tasks, seen = fastapi_app(), [], []

    async def worker():
        await asyncio.sleep(0.3)
        seen.append(writing(remaining)(5))

    @app.get("/")
    async def route():
        tasks.append(asyncio.create_task(worker()))
        raise error

    with serve_asgi(app) as url:
        assert requests.get(url, timeout=20).status_code >= 500
        assert eventually(lambda: seen) == [5]


def test_a_read_in_the_background_outlives_the_request_that_handed_it_off(upstream, serve_asgi):
    pool, jobs, sent = deadlines.ThreadPoolExecutor(1), [], threading.Event()

    def refresh():
        timeout = remaining(10)
        sent.set()
        return requests.get(upstream.url + "?delay=1.1", timeout=timeout).ok

    def handler(body):
        jobs.append(pool.submit(refresh))
        sent.wait(10)

    with pool, serving("flask", serve_asgi, handler, budget=1) as url:
        assert requests.get(url + "/a", timeout=20).ok
        assert jobs[0].result()


@pytest.mark.parametrize("options", [{}, {"cancel": ["*"]}])
def test_a_stream_has_started_even_if_compression_holds_it_back(serve_asgi, options):
    app = fastapi_app(**options)

    async def rows():
        await asyncio.sleep(0.3)
        yield str(remaining(5))

    app.get("/")(lambda: StreamingResponse(rows()))
    with serve_asgi(app) as url:
        response = requests.get(url, timeout=20)
    assert (outcome(response), response.text) == ((200, None), "5")
