"""What the runtime costs: `remaining()` against bare reads, and the ASGI middleware under uvicorn.

Each figure is the median ratio over short rounds that alternate between the two sides, so
that other load on the machine falls on both.
"""

import argparse
import contextlib
import copy
import functools
import importlib.util
import logging
import multiprocessing
import os
import socket
import statistics
import time
import timeit
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import fastapi
import uvicorn

import deadlines

CONNECTIONS = 16


def paired(
    base: Callable[[], float], other: Callable[[], float], rounds: int
) -> tuple[float, float]:
    """The median cost of `base`, and the median ratio of `other` to it."""
    pairs = []
    for number in range(rounds):
        pairs.append((base(), other()) if number % 2 else (other(), base())[::-1])
    return statistics.median(a for a, _ in pairs), statistics.median(b / a for a, b in pairs)


def remaining_cost(statement: str, depth: int, rounds: int) -> tuple[float, float]:
    variable: ContextVar[float] = ContextVar("bare")
    variable.set(1.0)
    names = {"variable": variable, "time": time, "deadlines": deadlines, "__file__": __file__}

    def timer(code: str) -> Callable[[], float]:
        compiled = timeit.Timer(code, timer=time.process_time, globals=names)
        return lambda: compiled.timeit(10_000) / 10_000

    with contextlib.ExitStack() as scopes:
        for _ in range(depth):
            scopes.enter_context(deadlines.within(3600, margin=0.05))
        return paired(timer("variable.get(); time.monotonic()"), timer(statement), rounds)


WATCHED = {
    "reading a small file": "open(deadlines.__file__).close()",
    "logging a line": "logger.warning('a line')",
    "a deep copy": "copy.deepcopy({'rows': [{'id': 1, 'tags': ['a', 'b']}] * 3})",
}


def time_on_request(pipe: Any, watches: bool) -> None:
    logger = logging.getLogger("bench")
    logger.addHandler(logging.FileHandler(os.devnull))
    names = {"copy": copy, "logger": logger, "deadlines": deadlines}
    with deadlines.within(3600) if watches else contextlib.nullcontext():
        while True:
            pipe.send(
                timeit.timeit(pipe.recv(), timer=time.process_time, globals=names, number=200)
            )


def watching_cost(rounds: int) -> dict[str, float]:
    """The audit hook sees every event in its process and cannot be removed, hence two processes."""
    with contextlib.ExitStack() as stack:
        pipes = []
        for watches in (False, True):
            ours, theirs = multiprocessing.Pipe()
            worker = multiprocessing.Process(target=time_on_request, args=(theirs, watches))
            worker.start()
            stack.callback(worker.kill)
            pipes.append(ours)

        def seconds(pipe: Any, code: str) -> float:
            pipe.send(code)
            return float(pipe.recv())

        return {
            work: paired(*(functools.partial(seconds, pipe, code) for pipe in pipes), rounds)[1]
            for work, code in WATCHED.items()
        }


def hello_world() -> fastapi.FastAPI:
    app = fastapi.FastAPI()

    @app.get("/{side}")
    async def hello() -> dict[str, str]:
        return {"hello": "world"}

    return app


def serve(listener: socket.socket, loop: Any, http: Any) -> None:
    sides = {"/a": hello_world(), "/b": hello_world()}
    sides["/b"].add_middleware(deadlines.asgi.DeadlineMiddleware, budget=2.0)

    # One process serves both sides, so that they share a core, a heap and a server.
    async def dispatch(scope: Any, receive: Any, send: Any) -> None:
        await sides[scope["path"]](scope, receive, send)

    config = uvicorn.Config(dispatch, loop=loop, http=http, lifespan="off", log_level="error")
    uvicorn.Server(config).run([listener])


def seconds_per_request(connections: list[socket.socket], path: str, batches: int = 10) -> float:
    request = f"GET {path} HTTP/1.1\r\nHost: bench\r\nX-Deadline-Ms: 1500\r\n\r\n".encode()
    started = time.perf_counter()
    for _ in range(batches):
        for connection in connections:
            connection.sendall(request)
        for connection in connections:
            response = b""
            while not response.endswith(b"}"):
                chunk = connection.recv(4096)
                if not chunk:
                    raise ConnectionError("the server closed the connection")
                response += chunk
            if not response.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"unexpected response: {response!r}")
    return (time.perf_counter() - started) / (batches * len(connections))


def middleware_cost(loop: str, http: str, rounds: int) -> tuple[float, float]:
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        # Accepted sockets inherit this; without it, delayed ACKs would be all that is measured.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = multiprocessing.Process(target=serve, args=(listener, loop, http))
        server.start()
        stack.callback(server.join)
        stack.callback(server.kill)
        connections = [
            stack.enter_context(socket.create_connection(listener.getsockname(), timeout=30))
            for _ in range(CONNECTIONS)
        ]
        for path in ("/a", "/b"):
            seconds_per_request(connections, path, batches=50)
        return paired(
            lambda: seconds_per_request(connections, "/a"),
            lambda: seconds_per_request(connections, "/b"),
            rounds,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    rounds = parser.parse_args().rounds
    for work, ratio in watching_cost(rounds).items():
        print(f"{work}, while libraries are watched: {ratio:.2f} times as long")
    for statement, depth in [("remaining()", 1), ("remaining(cap=5)", 1), ("remaining(cap=5)", 2)]:
        bare, ratio = remaining_cost(f"deadlines.{statement}", depth, rounds)
        print(f"{statement}, {depth} deep: {ratio:.1f} times the bare reads ({bare * 1e9:.0f} ns)")
    for loop, http in [("asyncio", "h11"), ("uvloop", "httptools")]:
        if importlib.util.find_spec(loop) and importlib.util.find_spec(http):
            bare, ratio = middleware_cost(loop, http, rounds)
            lost = 1 - 1 / ratio
            print(f"ASGI middleware, {loop} and {http}: {lost:.1%} of {1 / bare:.0f} requests/s")


if __name__ == "__main__":
    main()
