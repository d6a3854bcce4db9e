"""The runtime against a real PostgreSQL on loopback, with the servers and clients of the tests.

    python benchmarks/databases.py [pool] [stop] [cost]

pool: a service with five connections and one stalled query, before and after `deadline-fix`.
stop: how long after the deadline a statement ends. cost: what the hooks add to `select 1`.
Exits 1 if the pool's successes do not double, or a statement ends more than 100 ms late.
"""

import argparse
import asyncio
import contextlib
import multiprocessing
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import aiohttp
import requests
from chain import FIX, SERVE
from runtime_overhead import paired

import deadlines

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import servers
from sql_clients import POSTGRES, SQLITE, client, url

BUDGET, SECONDS, PATIENCE = 1.0, 20, 2.0
PER_SECOND = {"report": 2, "stock": 20}
LATEST = 0.1
SERVICE = """
import os

from flask import Flask
from sqlalchemy import create_engine, text

app = Flask(__name__)
engine = create_engine(os.environ["DATABASE_URL"], pool_size=5, max_overflow=0)


@app.get("/report")
def report():
    with engine.connect() as link:
        return str(link.scalar(text("select count(*) from orders")))


@app.get("/stock")
def stock():
    with engine.connect() as link:
        return str(link.scalar(text("select count(*) from stock")))
"""


async def healthy_successes(address: str) -> int:
    arrivals = random.Random(1)
    limit = aiohttp.ClientTimeout(total=PATIENCE)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def is_healthy_success(route: str, start: float) -> bool:
            await asyncio.sleep(start)
            with contextlib.suppress(TimeoutError, aiohttp.ClientError):
                async with session.get(f"{address}/{route}", timeout=limit) as response:
                    return route == "stock" and response.ok
            return False

        routes = [route for route, rate in PER_SECOND.items() for _ in range(rate * SECONDS)]
        sent = (is_healthy_success(route, arrivals.uniform(0, SECONDS)) for route in routes)
        return sum(await asyncio.gather(*sent))


def under_load(folder: str, port: int) -> int:
    with socket.create_server(("127.0.0.1", 0), backlog=2000) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        service = subprocess.Popen(
            [sys.executable, "-c", SERVE, "shop", str(listener.fileno())],
            cwd=folder,
            env=os.environ | {"DATABASE_URL": url(port, "postgresql+psycopg")},
            pass_fds=[listener.fileno()],
            stderr=subprocess.DEVNULL,
        )
        try:
            requests.get(f"{address}/report", timeout=60).raise_for_status()
            with client("psycopg", port) as migration, migration.transaction():
                migration.run("lock table orders")
                return asyncio.run(healthy_successes(address))
        finally:
            service.kill()
            service.wait()


def pool(port: int) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shop.py").write_text(SERVICE, encoding="utf-8")
        before = under_load(folder, port)
        fix = [sys.executable, "-c", FIX, "--budget", str(BUDGET), "."]
        subprocess.run(fix, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        after = under_load(folder, port)
    sent = PER_SECOND["stock"] * SECONDS
    print(f"Healthy requests that succeed, of {sent}: {before} before, {after} after")
    return after >= 2 * max(before, 1)


def lateness(db: Any, sql: str) -> float:
    due_at = time.monotonic() + 0.1
    with contextlib.suppress(db.error), deadlines.within(0.1):
        db.run(sql)
    return time.monotonic() - due_at


def stop(port: int) -> bool:
    print("Milliseconds past the deadline, median and worst of 20: pg_sleep; a lock wait")
    worst = 0.0
    with client("psycopg", port) as migration, migration.transaction():
        migration.run("lock table orders")
        for name in POSTGRES:
            with client(name, port) as db:
                statements = "select pg_sleep(5)", "select * from orders"
                runs = [[lateness(db, sql) * 1000 for _ in range(20)] for sql in statements]
            print(f"  {name:28}", *(f"{statistics.median(ms):6.0f} {max(ms):4.0f}" for ms in runs))
            worst = max(worst, *map(max, runs))
    return worst <= LATEST * 1000


_clients: dict[str, Any] = {}
_open = contextlib.ExitStack()


def seconds_a_query(name: str, place: Any, budget: float | None) -> float:
    if name not in _clients:
        _clients[name] = _open.enter_context(client(name, place))
    started_at = time.process_time()
    for _ in range(20):  # Requests of ten queries.
        with deadlines.within(budget) if budget else contextlib.nullcontext():
            for _ in range(10):
                _clients[name].run("select 1")
    return (time.process_time() - started_at) / 200


def close_clients() -> None:
    _open.close()


def cost(port: int) -> bool:
    print(
        "CPU microseconds for `select 1` with no runtime; under a deadline, the ratio and the rise"
    )
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as bare:
        for name in POSTGRES + SQLITE:
            place = port if name in POSTGRES else f"{folder}/db"
            base, ratio = paired(
                lambda args=(name, place): bare.submit(seconds_a_query, *args, None).result(),
                lambda args=(name, place): seconds_a_query(*args, 30),
                rounds=21,
            )
            print(f"  {name:28} {base * 1e6:6.0f} {ratio:6.2f} {base * (ratio - 1) * 1e6:+5.0f}")
        bare.submit(close_clients).result()
        close_clients()
    return True


def main() -> int:
    parts = {"pool": pool, "stop": stop, "cost": cost}
    parser = argparse.ArgumentParser(description="Measure the runtime against PostgreSQL.")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    deadlines.wsgi.DeadlineMiddleware(None, BUDGET)  # Installs the hooks.
    with servers.postgres() as port:
        with client("psycopg", port) as db:
            db.run("create table orders (n int); create table stock (n int)")
        met = [parts[name](port) for name in chosen]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
