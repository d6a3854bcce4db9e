"""What the pack says of gRPC calls, against a real server."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from pkgutil import resolve_name

import grpc
import pytest

STUB_METHOD = "depot_pb2_grpc.DepotStub().Locate"
# What a blocking server reports as time left when the caller set no deadline.
NO_DEADLINE = 1e18


@pytest.fixture
def depot():
    closing = threading.Event()

    def time_left(request, context):
        return str(context.time_remaining()).encode()

    def drip(request, context):
        while not closing.wait(0.02):
            yield b"."

    def unavailable(request, context):
        server.calls += 1
        context.abort(grpc.StatusCode.UNAVAILABLE, "closed")

    methods = {
        "TimeLeft": grpc.unary_unary_rpc_method_handler(time_left),
        "Drip": grpc.unary_stream_rpc_method_handler(drip),
        "Unavailable": grpc.unary_unary_rpc_method_handler(unavailable),
    }
    server = grpc.server(
        ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("D", methods)]
    )
    server.calls, server.address = 0, f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    with grpc.insecure_channel(server.address) as server.channel:
        yield server
    closing.set()
    server.stop(0).wait()


def test_there_is_no_default_deadline(catalog, depot):
    async def asynchronously():
        async with grpc.aio.insecure_channel(depot.address) as channel:
            return await channel.unary_unary("/D/TimeLeft")(b"")

    assert catalog.calls.get(STUB_METHOD).default is None
    assert float(depot.channel.unary_unary("/D/TimeLeft")(b"")) > NO_DEADLINE
    assert float(asyncio.run(asynchronously())) > NO_DEADLINE


@pytest.mark.parametrize("name", [STUB_METHOD, "grpc.MultiCallable()"])
def test_the_timeout_by_keyword_and_position(name, catalog, depot):
    timeout, call = catalog.calls.get(name).timeout, depot.channel.unary_unary("/D/TimeLeft")
    assert 60 < float(call(b"", **{timeout.keyword: 70})) < 71
    assert 60 < float(call(*[b""] * timeout.position, 70)) < 71


@pytest.mark.parametrize("timeout", [0, 0.1])
def test_the_timeout_is_a_total_and_zero_expires(timeout, catalog, depot):
    spec = catalog.calls.get(STUB_METHOD)
    assert (spec.total, spec.zero) == (True, "expires")
    with pytest.raises(resolve_name(spec.timeout_error)) as raised:
        list(depot.channel.unary_stream("/D/Drip")(b"", timeout=timeout))
    assert raised.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED


def test_there_is_no_hidden_retry(catalog, depot):
    with pytest.raises(grpc.RpcError):
        depot.channel.unary_unary("/D/Unavailable")(b"", timeout=10)
    assert depot.calls == catalog.calls.get(STUB_METHOD).attempts


def test_time_left_cannot_be_forwarded_whole_when_the_caller_set_none(catalog, depot):
    left = float(depot.channel.unary_unary("/D/TimeLeft")(b""))
    with pytest.raises(grpc.RpcError) as raised:
        list(depot.channel.unary_stream("/D/Drip")(b"", timeout=left))
    assert raised.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    assert "grpc.ServicerContext().time_remaining" in catalog.role("raw-time-left")
