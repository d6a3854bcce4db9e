"""The point of no return: what counts as a write, and what a write does to the deadline."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import importlib
import logging.handlers
import multiprocessing
import os
import platform
import shutil
import smtplib
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import jinja2
import pytest
import requests
import uvloop

import deadlines
from deadlines import DeadlineExceeded, reading, remaining, sending, within, writing
from runtime.clients import CLIENTS, unmarked


@pytest.fixture(params=CLIENTS)
def send(request):
    return CLIENTS[request.param][0]


def lifts(work):
    with within(60):
        work()
        return remaining() is None


@pytest.mark.parametrize("mark", [unmarked, sending])
def test_an_http_request_writes_unless_its_method_reads(send, upstream, mark):
    assert lifts(lambda: send(mark, "POST", upstream.url, 10))
    assert not lifts(lambda: send(mark, "GET", upstream.url, 10))


def test_a_post_can_be_known_to_read_or_be_bookkeeping(send, upstream):
    assert not lifts(lambda: send(reading, "POST", upstream.url, 10))
    for mark in (unmarked, writing, sending):
        assert not lifts(lambda: deadlines.bookkeeping()(send)(mark, "POST", upstream.url, 10))  # noqa: B023


@pytest.mark.parametrize("mark", [unmarked, writing, sending])
def test_a_write_keeps_its_own_timeout(send, upstream, mark):
    with within(0.3):
        send(mark, "POST", upstream.url + "?delay=0.35", remaining(10))
    assert len(upstream.seen) == 1


def test_with_no_time_left_a_marked_write_is_refused_and_a_watched_one_is_not(send, upstream):
    for mark in (writing, sending):
        with within(0), pytest.raises(DeadlineExceeded):
            send(mark, "POST", upstream.url, 10)
    assert not upstream.seen
    with within(0):
        send(unmarked, "POST", upstream.url, 10)
        send(writing, "POST", upstream.url, 10)
    assert len(upstream.seen) == 2


def test_a_deadline_that_outlasts_writes_cuts_them_too(upstream):
    with within(0.3, stop_after_writes=True):
        writing(requests.post)(upstream.url, timeout=10)
        with pytest.raises(requests.Timeout):
            writing(requests.post)(upstream.url + "?stall=1", timeout=10)
        with pytest.raises(DeadlineExceeded):
            writing(requests.post)(upstream.url, timeout=10)


def test_a_fallbacks_value_is_not_written_even_with_time_left():
    with within(60):
        with contextlib.suppress(OSError):
            deadlines.sleep(600, raises=requests.Timeout)
        with pytest.raises(DeadlineExceeded):
            writing(print)("the fallback")
        with pytest.raises(DeadlineExceeded):
            deadlines.reraise()


@pytest.mark.parametrize("scope", [deadlines.optional, within])
def test_a_planned_inner_limit_holds_back_no_write(scope):
    with within(60):
        with contextlib.suppress(DeadlineExceeded), scope(0):
            writing(print)("dropped")
        deadlines.reraise()
        assert writing(str)("written") == "written"


def test_after_a_swallowed_refusal_only_cleanup_writes(upstream):
    with within(0):
        try:
            writing(requests.post)(upstream.url, timeout=10)
        except DeadlineExceeded:
            requests.post(upstream.url, headers={"Step": "report"}, timeout=10)
        deadlines.detached(requests.post)(upstream.url, headers={"Step": "undo"}, timeout=10)
        with pytest.raises(requests.Timeout):
            requests.post(upstream.url, headers={"Step": "store"}, timeout=10)
    assert [seen["Step"] for seen in upstream.seen] == ["report", "undo"]


def test_a_commit_is_marked_without_being_refused():
    with within(0):
        assert writing(str, refuse=False)("committed") == "committed"
        assert remaining() is None


def test_with_no_deadline_a_mark_is_its_callee():
    assert reading(print) is writing(print) is sending(print) is print


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("folder").mkdir()
    Path("folder/old").touch()
    Path("lazy_module.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)


def use_scratch_space():
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile():
        Path(folder, "a").write_text("draft")
        Path(folder, "a").rename(Path(folder, "b"))


def greet_mail_relay():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(smtplib.SMTPException):
        smtplib.SMTP(*silent.getsockname(), "client", timeout=0.01)


def rotate_a_log():
    handler = logging.handlers.RotatingFileHandler("folder/old", "a", 1, 2, delay=True)
    with contextlib.closing(handler):
        for _ in range(2):
            handler.handle(logging.makeLogRecord({"msg": "hello"}))
    assert Path("folder/old.1").exists()


def cache_a_template():
    loader, cache = jinja2.DictLoader({"page": "hi"}), jinja2.FileSystemBytecodeCache("folder")
    jinja2.Environment(loader=loader, bytecode_cache=cache).get_template("page")
    assert list(Path("folder").glob("*.cache"))


LOCAL_WORK = {
    "log": (False, rotate_a_log),
    "template": (False, cache_a_template),
    "ask about the machine": (False, platform.architecture),
    "take an item": (True, lambda: deadlines.taken("job")),
    "find no item": (False, lambda: deadlines.taken(None)),
    "write": (True, lambda: Path("new").write_text("")),
    "append": (True, lambda: open(b"folder/old", "a").close()),
    "rename": (True, lambda: os.replace("folder/old", "new")),
    "remove": (True, lambda: os.remove("folder/old")),
    "remove a tree": (True, lambda: shutil.rmtree("folder")),
    "make a folder": (True, lambda: os.mkdir("new")),
    "child process": (True, lambda: subprocess.run([sys.executable, "-V"], check=True)),
    "mail": (True, greet_mail_relay),
    "read": (False, lambda: Path("folder/old").read_text()),
    "make sure of a folder": (False, lambda: os.makedirs("folder", exist_ok=True)),
    "scratch space": (False, use_scratch_space),
    "discard": (False, lambda: Path(os.devnull).write_text("")),
    "import": (False, lambda: importlib.import_module("lazy_module")),
}


@pytest.mark.parametrize("name", LOCAL_WORK)
def test_files_children_and_mail(home, name):
    writes, work = LOCAL_WORK[name]
    assert lifts(work) is writes


def test_work_for_a_process_that_is_already_running_is_a_write():
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context) as executor, context.Pool(1) as pool:
        assert executor.submit(abs, -1).result() == 1
        assert lifts(lambda: executor.submit(abs, -1).result())
        assert lifts(lambda: pool.map(abs, [-1]))


def test_so_is_a_child_that_uvloop_starts():
    async def run():
        await (await asyncio.create_subprocess_exec(sys.executable, "-V")).wait()

    assert lifts(lambda: uvloop.run(run()))


def in_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def in_pool(work):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(work).result()


def in_greenlet(work):
    import gevent

    gevent.spawn(work).join()


@pytest.mark.parametrize(
    "run",
    [
        in_thread,
        in_pool,
        in_greenlet,
        lambda work: asyncio.run(asyncio.to_thread(work)),
        lambda work: deadlines.detached(work)(),
        lambda work: deadlines.detached(within(5)(work))(),
    ],
)
def test_a_write_counts_wherever_the_request_makes_it(home, run):
    assert lifts(lambda: run(Path("new").touch))


def test_a_pools_worker_does_not_belong_to_the_request_that_started_it(home):
    with concurrent.futures.ThreadPoolExecutor(1) as pool, within(60) as deadline:
        assert pool.submit(remaining).result() > 50
        contextvars.Context().run(pool.submit, Path("new").touch).result()
        assert not deadline.released


def test_a_read_in_flight_goes_on_when_another_branch_writes(send, upstream, eventually):
    with deadlines.ThreadPoolExecutor(1) as pool, within(1.5) as deadline:
        url = f"{upstream.url}?delay={deadline.time_left() + 0.1}"
        read = pool.submit(lambda: send(unmarked, "GET", url, remaining(20)))
        eventually(lambda: upstream.seen)
        writing(time.sleep)(0)
        assert read.result() == b""


def test_a_library_imported_during_the_request_is_watched(upstream):
    script = f"""
import sys, deadlines
with deadlines.within(60):
    assert not [name for name in sys.modules if "httpx" in name or "urllib3" in name]
    import httpx
    httpx.post({upstream.url!r})
    assert deadlines.remaining() is None
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60, check=False).returncode == 0


def test_what_is_sent_on_a_stream_of_an_unknown_protocol_is_a_write():
    async def through_a_stream():
        _, writer = await asyncio.open_connection(sock=ours.dup())
        is_lifted = lifts(lambda: writer.write(b"open"))
        writer.close()
        return is_lifted

    ours, theirs = socket.socketpair()
    metrics, collector = socket.socketpair(type=socket.SOCK_DGRAM)
    with ours, theirs, metrics, collector:
        assert lifts(lambda: ours.sendall(b"open"))
        assert not lifts(lambda: ours.sendall(b"get cached\r\n"))
        assert not lifts(lambda: ours.send(memoryview(b"GET /health HTTP/1.0\r\n\r\n")))
        assert not lifts(lambda: reading(ours.sendall)(b"status"))
        assert not lifts(lambda: metrics.send(b"hits:1|c"))
        assert asyncio.run(through_a_stream())


@pytest.mark.parametrize("is_cut", [True, False])
@pytest.mark.parametrize("kind", ["pool", "gather"])
def test_a_branch_that_outlives_a_cut_request_makes_no_first_write(kind, is_cut):
    made, answered, error = [], threading.Event(), DeadlineExceeded if is_cut else KeyError

    def job():
        answered.wait(10)
        writing(made.append)("reserved")

    async def fail():
        raise error

    async def late():
        await asyncio.sleep(0.01)
        job()

    async def app(scope, receive, send):
        if kind == "gather":
            await asyncio.gather(fail(), late())
        pool.submit(job)
        raise error

    async def request():
        scope = {"type": "http", "method": "POST", "path": "/", "headers": []}
        with contextlib.suppress(KeyError):
            await deadlines.asgi.DeadlineMiddleware(app, 60)(scope, None, asyncio.Queue().put)
        answered.set()
        await asyncio.gather(
            *asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True
        )

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        asyncio.run(request())
    assert made == ([] if is_cut else ["reserved"])
