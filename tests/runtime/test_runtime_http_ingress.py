"""The same handlers behind each HTTP ingress, on real servers, with every option switched on."""

import asyncio
import contextlib
import http.client
import time
from collections import defaultdict

import fastapi
import flask
import pytest
import requests
from aiohttp import web
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.wsgi import WSGIHandler
from django.http import HttpResponse, StreamingHttpResponse
from fastapi.responses import PlainTextResponse, StreamingResponse
from websockets.sync.client import connect

import deadlines
from runtime.ingresses import KINDS, django_settings, outcome, serve_aiohttp, serve_wsgi

BUDGET = {
    "budget": 60,
    "routes": {"POST /left": 30, "/unlimited*": None},
    "trust_callers": True,
    "cancel": ["GET /*", "/echo"],
}
SHORT = {"X-Deadline-Ms": "150"}
events = defaultdict(list)


def outlast_the_budget():
    time.sleep(max(deadlines.current().time_left(), 0) + 0.01)


def act(name, argument):
    """Blocking behaviours. Each returns a status and a body."""
    events[argument].append("started")
    match name:
        case "timeout":
            requests.get(argument, timeout=deadlines.remaining(30))
        case "fallback":
            outlast_the_budget()
            with contextlib.suppress(requests.Timeout):
                deadlines.remaining(30, raises=requests.Timeout)
        case "catch-all":
            try:
                deadlines.check(need=600)
            except Exception:
                return 500, "oops"
        case "late":
            outlast_the_budget()
        case "bug":
            raise KeyError(name)
    return 200, str(deadlines.remaining(600) if name in ("left", "unlimited") else name)


async def act_async(name, argument):
    if name == "write-then-wait":
        return await deadlines.writing(asyncio.sleep)(0.3, (200, "finished"))
    if name != "wait":
        return (
            await asyncio.to_thread(act, name, argument)
            if name == "timeout"
            else act(name, argument)
        )
    events[argument].append("started")
    try:
        while deadlines.current().time_left() > 0:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.2)
        events[argument].append("finished the write")
        deadlines.check()
    except BaseException as error:
        events[argument].append(f"{type(error).__name__} {deadlines.current().cause()}")
        raise


def chunks():
    yield b"first "
    time.sleep(0.2)
    yield str(deadlines.remaining(5)).encode()


async def async_chunks():
    yield b"first "
    await asyncio.sleep(0.2)
    yield str(deadlines.remaining(5)).encode()


def fastapi_app():
    app = fastapi.FastAPI()
    app.add_middleware(deadlines.asgi.DeadlineMiddleware, **BUDGET)

    @app.exception_handler(Exception)
    def catch_all(request, error):
        return PlainTextResponse("oops", 500)

    @app.get("/stream")
    async def stream():
        return StreamingResponse(async_chunks())

    @app.get("/background")
    async def background(tasks: fastapi.BackgroundTasks):
        tasks.add_task(lambda: events["background"].append(b"".join(chunks())))

    @app.get("/in-thread")
    def in_thread():
        return act("fallback", "")[1]

    @app.post("/echo")
    async def echo(request: fastapi.Request):
        await asyncio.sleep(0.05)
        return fastapi.Response(await request.body())

    @app.websocket("/socket")
    async def websocket(connection: fastapi.WebSocket):
        await connection.accept()
        async for chunk in async_chunks():
            await connection.send_bytes(chunk)
        await connection.close()

    @app.api_route("/{name}", methods=["GET", "POST"])
    async def route(name: str, argument: str = ""):
        status, body = await act_async(name, argument)
        return PlainTextResponse(body, status)

    return app


def flask_app():
    app = flask.Flask("shop")
    app.wsgi_app = deadlines.wsgi.DeadlineMiddleware(app.wsgi_app, **BUDGET)

    @app.route("/<name>", methods=["GET", "POST"])
    def route(name):
        if name == "stream":
            return chunks()
        return act(name, flask.request.args.get("argument", ""))[::-1]

    return app


def django_view(request, name):
    if name == "stream":
        return StreamingHttpResponse(chunks())
    status, body = act(name, request.GET.get("argument", ""))
    return HttpResponse(body, status=status)


async def django_async_view(request, name):
    if name == "stream":
        return StreamingHttpResponse(async_chunks())
    status, body = await act_async(name, request.GET.get("argument", ""))
    return HttpResponse(body, status=status)


async def aiohttp_route(request):
    name = request.match_info["name"]
    if name == "socket":
        response = web.WebSocketResponse()
        await response.prepare(request)
        async for chunk in async_chunks():
            await response.send_bytes(chunk)
    elif name == "stream":
        response = web.StreamResponse()
        await response.prepare(request)
        async for chunk in async_chunks():
            await response.write(chunk)
    else:
        status, body = await act_async(name, request.query.get("argument", ""))
        response = web.Response(status=status, text=body)
    return response


@pytest.fixture(scope="module", params=KINDS)
def server(request, serve_asgi):
    with contextlib.ExitStack() as stack:
        match request.param:
            case "fastapi":
                serving = serve_asgi(fastapi_app())
            case "aiohttp":
                serving = serve_aiohttp(aiohttp_route, **BUDGET)
            case "flask":
                serving = serve_wsgi(flask_app())
            case "django-wsgi":
                stack.enter_context(django_settings(django_view, **BUDGET))
                serving = serve_wsgi(WSGIHandler())
            case "django-asgi":
                stack.enter_context(django_settings(django_async_view, **BUDGET))
                serving = serve_asgi(ASGIHandler(), lifespan="off")
        yield stack.enter_context(serving)


def only(*servers):
    return pytest.mark.parametrize("server", servers, indirect=True)


@pytest.fixture
def send(server):
    events.clear()

    def request(line, headers=None, argument=""):
        method, target = line.split()
        parameters = {"argument": argument}
        return requests.request(
            method, server + target, headers=headers, params=parameters, timeout=20
        )

    return request


def test_the_shortest_budget_wins(send):
    def left(line, headers=None):
        return round(float(send(line, headers).text), -1)

    assert left("GET /left", {"X-Deadline-Ms": "20000"}) == 20
    assert left("GET /left") == 60  # On the same worker, so it must start clean.
    assert left("GET /left", {"X-Deadline-Ms": "900000"}) == 60
    assert left("GET /left", {"grpc-timeout": "40S", "connect-timeout-ms": "50000"}) == 40
    assert left("GET /left", {"x-envoy-expected-rq-timeout-ms": "10000"}) == 10
    assert left("POST /left") == 30
    assert left("GET /unlimited") == 600
    for malformed in ("", "soon", "-5", "1.5", "1e3", "9" * 5000, "\xb2"):
        assert left("GET /left", {"X-Deadline-Ms": malformed, "grpc-timeout": malformed}) == 60


def test_a_spent_request_never_reaches_the_handler(send):
    response = send("POST /left", {"X-Deadline-Ms": "0"})
    assert outcome(response) == (504, "expired") and not events
    assert response.json() == {"error": "deadline_exceeded", "cause": "expired"}


def test_a_client_librarys_timeout_becomes_a_504(send, upstream):
    assert outcome(send("POST /timeout", SHORT, upstream.url + "?stall=1")) == (504, "expired")


def test_a_catch_alls_500_becomes_a_504_but_a_bug_stays_a_500(send):
    assert outcome(send("GET /catch-all")) == (504, "too_little_time")
    assert outcome(send("GET /bug")) == (500, None)


def test_late_work_is_never_an_unmarked_success(send):
    assert outcome(send("GET /late", SHORT)) == (200, "late")
    assert outcome(send("POST /late", SHORT)) == (200, "late")
    assert outcome(send("GET /fallback", SHORT)) == (200, "late")


def test_a_streamed_body_is_not_cut_off(send):
    assert send("GET /stream", SHORT).text == "first 5"


@only("fastapi", "aiohttp", "django-asgi")
def test_expiry_cancels_a_named_route_and_lets_another_reach_its_next_check(send):
    assert outcome(send("GET /wait", SHORT, "read")) == (504, "expired")
    assert outcome(send("POST /wait", SHORT, "write")) == (504, "expired")
    assert events["read"] == ["started", "CancelledError expired"]
    assert events["write"] == ["started", "finished the write", "DeadlineExceeded expired"]


@only("fastapi", "aiohttp")
def test_a_client_that_leaves_cancels_the_handler(server, eventually):
    events.clear()
    with contextlib.closing(http.client.HTTPConnection(server.removeprefix("http://"))) as client:
        client.request("GET", "/wait?argument=job")
        eventually(lambda: events["job"])
    eventually(lambda: len(events["job"]) > 1)
    assert events["job"] == ["started", "CancelledError client_gone"]


@only("fastapi", "aiohttp", "django-asgi")
def test_a_handler_that_has_written_is_not_cancelled(send):
    assert outcome(send("GET /write-then-wait", SHORT)) == (200, "late")


@only("fastapi", "aiohttp")
def test_a_websocket_is_not_cut_off(server):
    with connect(server.replace("http", "ws") + "/socket", additional_headers=SHORT) as connection:
        assert [connection.recv(10), connection.recv(10)] == [b"first ", b"5"]


@only("fastapi")
def test_a_background_task_is_released(send, eventually):
    assert send("GET /background", SHORT).ok
    assert eventually(lambda: events["background"]) == [b"first 5"]


@only("fastapi")
def test_a_sync_endpoint_is_not_abandoned_in_its_thread(send):
    assert send("GET /in-thread", SHORT).json() == "fallback"


@only("fastapi")
@pytest.mark.parametrize("size", [0, 10, 3_000_000])
@pytest.mark.parametrize("headers", [{}, {"Expect": "100-continue"}])
def test_watching_for_a_disconnect_loses_none_of_the_body(server, size, headers):
    body = bytes(range(250)) * (size // 250) + b"x" * (size % 250)
    assert requests.post(server + "/echo", body, headers=headers, timeout=20).content == body


@only("fastapi", "aiohttp", "django-asgi")
def test_concurrent_requests_never_share_a_deadline(send):
    budgets = [10, 20, 30, 40, 50] * 4

    def left(seconds):
        return round(float(send("GET /left", {"X-Deadline-Ms": f"{seconds}000"}).text), -1)

    with deadlines.ThreadPoolExecutor(10) as pool:
        assert list(pool.map(left, budgets)) == budgets


def test_a_lazy_wsgi_application_runs_under_the_deadline_and_is_closed():
    closed = []

    def app(environ, start_response):
        try:
            deadlines.check(need=float(environ["QUERY_STRING"]))
            start_response("200 OK", [])
            yield from (b"a", b"b")
        finally:
            closed.append(True)

    inner = deadlines.wsgi.DeadlineMiddleware(app, budget=6000)
    with serve_wsgi(deadlines.wsgi.DeadlineMiddleware(inner, budget=60)) as url:
        assert requests.get(url + "/?1", timeout=10).text == "ab"
        assert outcome(requests.get(url + "/?600", timeout=10)) == (504, "too_little_time")
    assert closed == [True, True]


@pytest.mark.parametrize(
    "options",
    [
        {"budget": 0},
        {"budget": 1, "margin": 1},
        {"budget": 1, "routes": {"reports": 5}},
        {"budget": 1, "trust_callers": "false"},
    ],
)
def test_a_policy_that_cannot_work_is_refused(options):
    with pytest.raises(ValueError):
        deadlines.asgi.DeadlineMiddleware(fastapi.FastAPI(), **options)


@pytest.mark.parametrize("position", ["innermost", "outside a middleware", "around the app"])
def test_the_asgi_middleware_works_wherever_it_is_placed(position, serve_asgi, caplog):
    app = served = fastapi.FastAPI()
    if position == "innermost":
        app.add_middleware(deadlines.asgi.DeadlineMiddleware, **BUDGET)

    @app.middleware("http")
    async def pass_through(request, call_next):
        return await call_next(request)

    if position == "outside a middleware":
        app.add_middleware(deadlines.asgi.DeadlineMiddleware, **BUDGET)
    if position == "around the app":
        served = deadlines.asgi.DeadlineMiddleware(app, **BUDGET)

    @app.api_route("/{name}", methods=["GET", "POST"])
    async def route(name: str, request: fastapi.Request):
        await asyncio.sleep(0.03)
        if name == "protected":
            with deadlines.detached():
                return await asyncio.sleep(0.3, "finished")
        return await act_async(name, "") if name != "echo" else (await request.body()).decode()

    with serve_asgi(served) as url:
        assert requests.post(url + "/echo", "body", timeout=20).json() == "body"
        assert requests.get(url + "/protected", headers=SHORT, timeout=20).json() == "finished"
        for method, name in [("GET", "wait"), ("POST", "wait")]:
            response = requests.request(method, f"{url}/{name}", headers=SHORT, timeout=20)
            assert response.status_code == 504
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
