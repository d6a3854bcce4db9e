"""A calls B calls C, each a real server in its own process with a different wall clock."""

import contextlib
import http.client
import json
import subprocess
import sys
from pathlib import Path

import grpc
import pytest

SERVICE = Path(__file__).with_name("chain_service.py")
SKEWED_CLOCK = SERVICE.with_name("skewed_clock.py")
SKEWS = {"A": 3600, "B": -86400, "C": 86400}

# gRPC rounds a timeout up when it encodes it.
WIRE_ROUNDING = 0.03


class HttpCall:
    def __init__(self, address, job, seconds):
        self.connection = http.client.HTTPConnection(address, timeout=30)
        self.connection.request("GET", f"/{job}", headers={"X-Deadline-Ms": int(seconds * 1000)})
        self.cancel = self.connection.close

    def outcome(self):
        with contextlib.closing(self.connection):
            status = self.connection.getresponse().status
        return {200: "OK", 504: "DEADLINE_EXCEEDED"}.get(status, status)


class GrpcCall:
    def __init__(self, address, job, seconds):
        self.channel = grpc.insecure_channel(address)
        method = self.channel.unary_unary("/chain/Run")
        self.future = method.future(job.encode(), timeout=seconds, wait_for_ready=True)
        self.cancel = self.future.cancel

    def outcome(self):
        with self.channel:
            return self.future.code().name


class Chain:
    def __init__(self, transports, address, folder):
        self.address, self.folder = address, folder
        self.caller = GrpcCall if transports[0].startswith("grpc") else HttpCall
        self.sees_disconnects = "wsgi" not in transports

    def call(self, job, seconds):
        return self.caller(self.address, job, seconds)

    def events(self, job, hop=None, event=None):
        lines = (self.folder / "events").read_text().split("\n")[:-1]
        return [
            line
            for line in map(json.loads, lines)
            if line["job"] == job and hop in (None, line["hop"]) and event in (None, line["event"])
        ]

    def idle(self, job):
        return len(self.events(job, event="start")) == len(self.events(job, event="end"))

    def release(self, job):
        (self.folder / job).touch()


@pytest.fixture(
    scope="module",
    params=["asgi asgi asgi", "asgi wsgi wsgi", "grpc grpc-aio grpc", "grpc-aio grpc grpc-aio"],
)
def chain(request, tmp_path_factory):
    transports, folder = request.param.split(), tmp_path_factory.mktemp("chain")
    with contextlib.ExitStack() as stack:
        address = "127.0.0.1:1"  # C calls nobody.
        for name, transport in zip("CBA", reversed(transports), strict=True):
            python = [sys.executable, SKEWED_CLOCK, str(SKEWS[name])]
            command = [*python, SERVICE, name, transport, address, folder]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            address = f"127.0.0.1:{int(process.stdout.readline())}"
        chain = Chain(transports, address, folder)
        assert chain.call("warm-up", 20).outcome() == "OK"
        yield chain


def test_the_budget_shrinks_hop_by_hop_whatever_the_wall_clocks_say(chain):
    assert chain.call("figures", 2).outcome() == "OK"
    a, b, c = chain.events("figures", event="start")
    assert a["left"] <= 2 + WIRE_ROUNDING
    assert b["left"] <= a["left"] - 0.5 - 0.1 + WIRE_ROUNDING
    assert 0 < c["left"] <= b["left"] - 0.4 - 0.1 + WIRE_ROUNDING
    assert b["wall"] + 80_000 < a["wall"] < c["wall"] - 80_000


def test_a_stalled_c_stops_everything_but_durable_work(chain, eventually):
    assert chain.call("stall", 1.5).outcome() == "DEADLINE_EXCEEDED"
    eventually(lambda: chain.idle("stall"))
    attempts = [start["attempt"] for start in chain.events("stall", "C", "start")]
    assert len(attempts) > 1 and attempts == sorted(set(attempts))
    assert chain.events("stall", "B", "end")[0]["permits"] == 0

    assert not chain.events("stall", event="durable done")
    chain.release("stall")
    eventually(lambda: chain.events("stall", event="durable done"))
    assert chain.call("after-stall", 20).outcome() == "OK"
    assert len(chain.events("stall", "C", "start")) == len(attempts)


def test_cancelling_at_a_drops_the_work_queued_at_b(chain, eventually):
    holders = [chain.call(f"hold-{number}", 20) for number in (1, 2)]
    eventually(lambda: chain.events("hold-1", "C") and chain.events("hold-2", "C"))
    # Where a disconnect is visible, only that can end the wait: the budget outlasts the test.
    queued = chain.call("queued", 20 if chain.sees_disconnects else 2)
    eventually(lambda: chain.events("queued", "B", "queueing"))
    queued.cancel()
    eventually(lambda: chain.idle("queued"))
    (end,) = chain.events("queued", "B", "end")
    assert end["cause"] and end["permits"] == 2

    chain.release("hold")
    assert [holder.outcome() for holder in holders] == ["OK", "OK"]
    assert chain.call("after-queue", 20).outcome() == "OK"
    assert chain.events("after-queue", "B", "end")[0]["permits"] == 0
    assert not chain.events("queued", "C")


def test_the_first_hedge_wins_and_the_loser_stops(chain, eventually):
    assert chain.call("hedge", 20 if chain.sees_disconnects else 2).outcome() == "OK"
    eventually(lambda: chain.idle("hedge"))
    assert [start["attempt"] for start in chain.events("hedge", "B", "start")] == [1, 2]
    assert [bool(end["cause"]) for end in chain.events("hedge", "C", "end")] == [False, True]
    assert chain.events("hedge", "B", "end")[-1]["permits"] == 0
