"""Migrates a chain of five services with `deadline-fix` alone, and measures it before and after.

    python benchmarks/chain.py [--chart docs/images/chain.svg]

Everything runs on loopback. It needs flask, waitress, requests and aiohttp, and takes two minutes.
"""

import argparse
import asyncio
import contextlib
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import requests
from chain_chart import Panel, chart
from chain_services import CAPACITY, NAMES, sources

BUDGET = 2.0
OVERLOAD_SECONDS = 15
# The stalled service has seen its last call once none has come for this long.
QUIET_SECONDS = 4
FIX = "import sys; from deadline_lint.hosts.fix_command import main; sys.exit(main())"
SERVE = (
    "import importlib, socket, sys, waitress;"
    "waitress.serve(importlib.import_module(sys.argv[1]).app, threads=150, connection_limit=2000,"
    " asyncore_use_poll=True, sockets=[socket.socket(fileno=int(sys.argv[2]))])"
)


@dataclass
class Result:
    status: int
    seconds: float
    calls: int
    in_time: int
    sent: int


@contextlib.contextmanager
def running(folder: Path) -> Iterator[dict[str, str]]:
    """Starts each service in a process of its own, and yields their URLs."""
    with contextlib.ExitStack() as stack:
        listeners = {
            name: stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=2000))
            for name in NAMES
        }
        urls = {
            name: f"http://127.0.0.1:{each.getsockname()[1]}" for name, each in listeners.items()
        }
        settings = os.environ | {f"{name.upper()}_URL": url for name, url in urls.items()}
        for name, listener in listeners.items():
            process = subprocess.Popen(
                [sys.executable, "-c", SERVE, name, str(listener.fileno())],
                cwd=folder,
                env=settings,
                pass_fds=[listener.fileno()],
                stderr=subprocess.DEVNULL,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
        for url in reversed(urls.values()):
            requests.get(f"{url}/item", timeout=60)
        requests.get(f"{urls[NAMES[0]]}/item", timeout=60).raise_for_status()
        yield urls


def stall(folder: Path) -> tuple[int, float, int]:
    """One request while the last service answers none: its status and time, and the calls made."""
    with running(folder) as urls:
        last = urls[NAMES[-1]]
        requests.post(f"{last}/stall", timeout=10)
        started = time.monotonic()
        status = requests.get(f"{urls[NAMES[0]]}/item", timeout=120).status_code
        seconds, calls = time.monotonic() - started, -1
        while (seen := requests.get(f"{last}/calls", timeout=10).json()) != calls:
            calls = seen
            time.sleep(QUIET_SECONDS)
        return status, seconds, calls


async def overload(url: str) -> list[bool]:
    """Whether each request succeeds within the budget, with random arrivals at twice capacity."""
    arrivals = random.Random(1)
    count = round(2 * CAPACITY * OVERLOAD_SECONDS)
    starts = [arrivals.uniform(0, OVERLOAD_SECONDS) for _ in range(count)]
    limit = aiohttp.ClientTimeout(total=BUDGET)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def succeeds(start: float) -> bool:
            await asyncio.sleep(start)
            with contextlib.suppress(TimeoutError, aiohttp.ClientError):
                async with session.get(url, timeout=limit) as response:
                    return response.status == 200
            return False

        return await asyncio.gather(*map(succeeds, starts))


def measure(folder: Path) -> Result:
    status, seconds, calls = stall(folder)
    with running(folder) as urls:
        outcomes = asyncio.run(overload(f"{urls[NAMES[0]]}/item"))
    return Result(status, seconds, calls, sum(outcomes), len(outcomes))


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure a chain before and after deadline-fix.")
    parser.add_argument("--chart", type=Path, help="write an SVG chart here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in sources().items():
            (folder / file).write_text(text, encoding="utf-8")
        before = measure(folder)
        flags = ["--budget", str(BUDGET), "--trust-callers", "--propagate-to", "127.0.0.1", "."]
        subprocess.run([sys.executable, "-c", FIX, *flags], cwd=folder, check=True)
        after = measure(folder)
    panels = [
        Panel(
            "Seconds to an answer",
            f"last service stalled, {BUDGET:g} s budget",
            (before.seconds, after.seconds),
            (f"{before.seconds:.2f} s, {before.status}", f"{after.seconds:.2f} s, {after.status}"),
        ),
        Panel("Calls to the stalled service", "for one request", (before.calls, after.calls)),
        Panel(
            "Requests that succeed in time",
            f"of {after.sent}, at twice capacity",
            (before.in_time, after.in_time),
        ),
    ]
    for panel in panels:
        print(f"\n{panel.title} ({panel.note}): {' before, '.join(panel.labels)} after", end="")
    print()
    if arguments.chart:
        arguments.chart.write_text(chart(panels), encoding="utf-8")


if __name__ == "__main__":
    main()
