import asyncio
import concurrent.futures
import contextlib
import threading
import time

import grpc
import pytest
from grpc import StatusCode

import deadlines

POLICY = {"budget": 60, "routes": {"/test/Short*": 0.15}, "cancel": ["*Unary"]}
events = []


def left():
    return str(round(deadlines.remaining(600), -1)).encode()


def act(request):
    match request:
        case b"reject":
            deadlines.check(need=600)
        case b"bug":
            raise KeyError
        case b"late":
            time.sleep(0.2)
            return b"late"
    return left()


def unary(request, context):
    if request == b"wait":
        events.append("waiting")
        try:
            deadlines.sleep(20)
        finally:
            events.append("stopped")
    if request in (b"catch-all", b"not-found"):
        with contextlib.suppress(Exception):
            deadlines.check(need=600)
        code = StatusCode.INTERNAL if request == b"catch-all" else StatusCode.NOT_FOUND
        context.abort(code, "own")
    return act(request)


def stream(request, context):
    if request == b"quiet":
        context.send_initial_metadata(())
        time.sleep(0.2)
    yield act(request)
    time.sleep(0.2)
    yield left()


def upload(requests, context):
    return act(b"".join(requests))


def chat(requests, context):
    yield from map(act, requests)


async def async_unary(request, context):
    if request == b"wait":
        events.append("waiting")
        try:
            await asyncio.Event().wait()
        finally:
            events.append("stopped")
    if request in (b"catch-all", b"not-found"):
        with contextlib.suppress(Exception):
            deadlines.check(need=600)
        code = StatusCode.INTERNAL if request == b"catch-all" else StatusCode.NOT_FOUND
        await context.abort(code, "own")
    return act(request)


async def async_stream(request, context):
    if request == b"quiet":
        await context.send_initial_metadata(())
        await asyncio.sleep(0.2)
    yield act(request)
    await asyncio.sleep(0.2)
    yield left()


async def async_upload(requests, context):
    return act(b"".join([request async for request in requests]))


async def async_chat(requests, context):
    while (request := await context.read()) is not grpc.aio.EOF:
        await context.write(act(request))


def service(unary, stream, upload, chat):
    methods = {
        "Unary": grpc.unary_unary_rpc_method_handler(unary),
        "Stream": grpc.unary_stream_rpc_method_handler(stream),
        "Upload": grpc.stream_unary_rpc_method_handler(upload),
        "Chat": grpc.stream_stream_rpc_method_handler(chat),
    }
    methods |= dict.fromkeys(("Get", "GetOrCreate"), methods["Unary"])
    methods |= {f"Short{name}": handler for name, handler in methods.items()}
    return [grpc.method_handlers_generic_handler("test", methods)]


@pytest.fixture(scope="module", params=["sync", "aio", "sync-on-aio"])
def address(request):
    handlers = service(unary, stream, upload, chat)
    pool = concurrent.futures.ThreadPoolExecutor(2)
    if request.param == "sync":
        server = grpc.server(pool, handlers, [deadlines.grpc.DeadlineInterceptor(**POLICY)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        yield f"127.0.0.1:{port}"
        server.stop(0).wait()
        return
    if request.param == "aio":
        handlers = service(async_unary, async_stream, async_upload, async_chat)
    ready, finished = concurrent.futures.Future(), threading.Event()

    async def serve():
        interceptor = deadlines.grpc.AsyncDeadlineInterceptor(
            **POLICY,
        )
        server = grpc.aio.server(pool, handlers, [interceptor])
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        ready.set_result(port)
        await asyncio.to_thread(finished.wait)
        await server.stop(0)

    thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
    thread.start()
    yield f"127.0.0.1:{ready.result(10)}"
    finished.set()
    thread.join(10)


@pytest.fixture
def channel(address):
    events.clear()
    deadlines.propagate(address)
    with grpc.insecure_channel(address) as channel:
        yield channel


def code_of(call, *args, **kwargs):
    with pytest.raises(grpc.RpcError) as caught:
        list(call(*args, **kwargs))
    return caught.value.code()


def test_the_shorter_of_the_budget_and_the_callers_deadline_wins(channel):
    call = channel.unary_unary("/test/Unary")
    assert [call(b"", timeout=timeout) for timeout in (20, None, 900)] == [
        b"20.0",
        b"60.0",
        b"60.0",
    ]
    assert channel.stream_unary("/test/Upload")(iter([b""]), timeout=30) == b"30.0"
    assert list(channel.stream_stream("/test/Chat")(iter([b"", b""]))) == [b"60.0", b"600"]


def test_running_out_of_time_has_one_status_and_other_failures_keep_theirs(channel):
    call = channel.unary_unary("/test/Unary")
    assert code_of(call, b"reject") is StatusCode.DEADLINE_EXCEEDED
    assert code_of(call, b"", metadata=[("x-deadline-ms", "0")]) is StatusCode.DEADLINE_EXCEEDED
    assert code_of(call, b"catch-all") is StatusCode.DEADLINE_EXCEEDED
    assert code_of(call, b"not-found") is StatusCode.NOT_FOUND
    assert code_of(call, b"bug") is StatusCode.UNKNOWN
    assert code_of(channel.unary_unary("/test/Missing"), b"") is StatusCode.UNIMPLEMENTED
    assert code_of(channel.unary_stream("/test/Stream"), b"reject") is StatusCode.DEADLINE_EXCEEDED
    assert code_of(channel.unary_unary("/test/ShortUnary"), b"wait") is StatusCode.DEADLINE_EXCEEDED


def test_a_late_answer_is_delivered(channel):
    assert channel.unary_unary("/test/ShortUnary")(b"late") == b"late"


def test_a_stream_that_has_sent_its_metadata_has_started(channel):
    assert list(channel.unary_stream("/test/ShortStream")(b"quiet")) == [b"600", b"600"]


def test_waiting_for_the_clients_messages_does_not_spend_the_budget(channel):
    def slowly():
        time.sleep(0.3)
        yield b""

    assert channel.stream_unary("/test/ShortUpload")(slowly()) == b"0.0"


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("client", ["sync", "aio"])
@pytest.mark.parametrize(
    ("name", "lifts"), [("Unary", True), ("GetOrCreate", True), ("Get", False)]
)
def test_an_rpc_that_is_not_known_to_read_is_a_write(address, is_named, client, name, lifts):
    async def call_async():
        async with grpc.aio.insecure_channel(address) as channel:
            return await channel.unary_unary(f"/test/{name}")(b"")

    deadlines.propagate(address if is_named else "127.0.0.1:1")
    with grpc.insecure_channel(address) as channel, deadlines.within(20) as deadline:
        call = channel.unary_unary(f"/test/{name}")
        told = call(b"") if client == "sync" else asyncio.run(call_async())
        assert (told, deadline.released) == (b"20.0" if is_named else b"60.0", lifts)


def test_a_write_is_not_cut_in_flight(channel):
    with deadlines.within(0.15):
        assert channel.unary_unary("/test/Unary")(b"late", deadlines.remaining(30)) == b"late"


def test_after_its_first_message_a_stream_has_only_its_callers_deadline(channel):
    call = channel.unary_stream("/test/ShortStream")
    assert list(call(b""))[1] == b"600"
    assert list(call(b"", timeout=30))[1] == b"30.0"


def test_propagation_limits_a_call_but_not_a_whole_stream(channel):
    with deadlines.within(20), deadlines.reading():
        assert channel.unary_unary("/test/Unary")(b"", 900) == b"20.0"
        assert channel.unary_unary("/test/Unary").future(b"", timeout=10).result() == b"10.0"
        assert channel.stream_unary("/test/Upload")(iter([b""])) == b"20.0"
        assert list(channel.unary_stream("/test/Stream")(b"")) == [b"20.0", b"600"]


def test_aio_propagation_covers_every_kind_of_call(address):
    deadlines.propagate(address)

    async def main():
        async with (
            grpc.aio.insecure_channel(address) as channel,
            deadlines.within(20, stop_after_writes=True),
        ):
            return [
                await channel.unary_unary("/test/Unary")(b""),
                await channel.stream_unary("/test/Upload")(iter([b""])),
                *[each async for each in channel.stream_stream("/test/Chat")(iter([b""]))],
                *[each async for each in channel.unary_stream("/test/Stream")(b"")],
            ]

    assert asyncio.run(main()) == [b"20.0"] * 4 + [b"600"]


def test_an_unnamed_host_is_told_nothing(address):
    deadlines.propagate("127.0.0.1:1")
    with grpc.insecure_channel(address) as channel, deadlines.within(20):
        assert channel.unary_unary("/test/Unary")(b"") == b"60.0"


@pytest.mark.parametrize("client", ["sync", "aio"])
def test_cancelling_the_deadline_cancels_a_call_in_flight(address, channel, eventually, client):
    async def call_async():
        async with grpc.aio.insecure_channel(address) as aio_channel:
            await aio_channel.unary_unary("/test/Unary")(b"wait")

    with (
        deadlines.ThreadPoolExecutor(1) as pool,
        deadlines.within(50, stop_after_writes=True) as deadline,
    ):
        if client == "sync":
            call = pool.submit(channel.unary_unary("/test/Unary"), b"wait")
        else:
            call = pool.submit(asyncio.run, call_async())
        eventually(lambda: events)
        deadline.cancel(deadlines.Cause.CLIENT_GONE)
        error = call.exception(10)
    assert isinstance(error, grpc.RpcError) and error.cause == "client_gone"
    eventually(lambda: events == ["waiting", "stopped"])
