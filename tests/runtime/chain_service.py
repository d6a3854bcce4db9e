"""One hop of the three-hop chain, as its own process.

Usage: chain_service.py NAME TRANSPORT NEXT_ADDRESS FOLDER
It prints its port, then appends what happens to FOLDER/events.
"""

import asyncio
import concurrent.futures
import contextlib
import json
import os
import socket
import sys
import time
from pathlib import Path

import grpc
import tenacity

import deadlines

NAME, TRANSPORT, NEXT, FOLDER = sys.argv[1:]
INGRESS = {
    "budget": 30,
    "margin": 0.1,
    "trust_callers": True,
    "cancel": ["*"],
    "stop_after_writes": ["*"],
}
SPENDS = {"A": 0.5, "B": 0.4, "C": 0}
events = os.open(Path(FOLDER, "events"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
limit = deadlines.Limit(2)
pool = deadlines.ThreadPoolExecutor(4)
seen = set()

retry = tenacity.retry(
    stop=tenacity.stop_after_attempt(1000) | deadlines.tenacity.stop_at_deadline(),
    wait=tenacity.wait_fixed(0.05),
)


def log(job, event, **details):
    line = {"job": job, "hop": NAME, "event": event, "wall": time.time(), **details}
    os.write(events, json.dumps(line).encode() + b"\n")


@contextlib.contextmanager
def logged(job, attempt):
    deadline = deadlines.current()
    log(job, "start", left=deadline.time_left(), attempt=int(attempt or 1))
    cause = None
    try:
        yield
    except BaseException as error:
        cause = getattr(error, "cause", None) or deadline.cause()
        raise
    finally:
        log(job, "end", cause=cause, permits=limit.in_use + limit.queued)


def released(job):
    return Path(FOLDER, job).exists()


def stalls(job):
    """Whether C hangs on this job. A hedged job hangs only the first time."""
    first = job not in seen
    seen.add(job)
    return job.startswith("stall") or (job.startswith("hedge") and first)


def durable(job):
    while not released(job):
        deadlines.sleep(0.01)
    log(job, "durable done")


def handle(job, attempt, call):
    with logged(job, attempt):
        if job == "figures":
            deadlines.sleep(SPENDS[NAME])
        if NAME == "C":
            hang = stalls(job)
            while hang or (job.startswith("hold") and not released("hold")):
                deadlines.sleep(0.01)
        elif NAME == "B":
            if job == "stall":
                pool.submit(deadlines.detached(durable), job)
            log(job, "queueing")
            with limit.admit():
                retry(call)(job, 0.3) if job == "stall" else call(job, 20)
        elif job == "hedge":
            deadlines.hedge_in_threads(lambda: call(job, 20), pool, delay=0.4)
        else:
            call(job, 20)


async def handle_async(job, attempt, call):
    with logged(job, attempt):
        if job == "figures":
            await asyncio.sleep(SPENDS[NAME])
        if NAME == "C":
            if stalls(job):
                await asyncio.Event().wait()
            while job.startswith("hold") and not released("hold"):
                await asyncio.sleep(0.01)
        elif NAME == "B":
            if job == "stall":
                pool.submit(deadlines.detached(durable), job)
            log(job, "queueing")
            async with limit.admit():
                await (retry(call)(job, 0.3) if job == "stall" else call(job, 20))
        elif job == "hedge":
            await deadlines.hedge(lambda: call(job, 20), delay=0.4)
        else:
            await call(job, 20)


def listen():
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    return listener


def serve_asgi():
    import fastapi
    import httpx
    import uvicorn

    app, client = fastapi.FastAPI(), httpx.AsyncClient()
    app.add_middleware(deadlines.asgi.DeadlineMiddleware, **INGRESS)

    async def call(job, cap):
        response = await client.get(f"http://{NEXT}/{job}", timeout=deadlines.remaining(cap))
        response.raise_for_status()

    @app.get("/{job}")
    async def route(job: str, request: fastapi.Request):
        await handle_async(job, request.headers.get("X-Deadline-Attempt"), call)

    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listen()])


def serve_wsgi():
    import flask
    import requests
    import waitress

    app = flask.Flask(NAME)
    app.wsgi_app = deadlines.wsgi.DeadlineMiddleware(app.wsgi_app, **INGRESS)

    def call(job, cap):
        requests.get(f"http://{NEXT}/{job}", timeout=deadlines.remaining(cap)).raise_for_status()

    @app.get("/<job>")
    def route(job):
        handle(job, flask.request.headers.get("X-Deadline-Attempt"), call)
        return ""

    waitress.serve(app, sockets=[listen()], threads=8)


def start_grpc(server, behaviour):
    methods = {"Run": grpc.unary_unary_rpc_method_handler(behaviour, bytes.decode)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("chain", methods)])
    print(server.add_insecure_port("127.0.0.1:0"), flush=True)
    return server.start()


def attempt_of(context):
    return dict(context.invocation_metadata()).get("x-deadline-attempt")


def serve_grpc():
    stub = grpc.insecure_channel(NEXT).unary_unary("/chain/Run", str.encode)

    def run(job, context):
        handle(job, attempt_of(context), lambda job, cap: stub(job, timeout=cap))
        return b""

    interceptor = deadlines.grpc.DeadlineInterceptor(**INGRESS)
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(8), interceptors=[interceptor])
    start_grpc(server, run)
    server.wait_for_termination()


async def serve_grpc_aio():
    stub = grpc.aio.insecure_channel(NEXT).unary_unary("/chain/Run", str.encode)

    async def call(job, cap):
        await stub(job, timeout=cap)

    async def run(job, context):
        await handle_async(job, attempt_of(context), call)
        return b""

    server = grpc.aio.server(interceptors=[deadlines.grpc.AsyncDeadlineInterceptor(**INGRESS)])
    await start_grpc(server, run)
    await server.wait_for_termination()


deadlines.propagate(NEXT)
{
    "asgi": serve_asgi,
    "wsgi": serve_wsgi,
    "grpc": serve_grpc,
    "grpc-aio": lambda: asyncio.run(serve_grpc_aio()),
}[TRANSPORT]()
