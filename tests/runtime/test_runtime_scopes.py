import asyncio
import concurrent.futures
import contextlib
import functools
import inspect
import subprocess
import sys
import threading

import pytest
import requests

import deadlines
from deadlines import Cause, DeadlineExceeded, check, detached, optional, remaining, within


def forever():
    return asyncio.Event().wait()


def test_async_within_cancels_at_expiry():
    @within(0.01)
    async def stall():
        await forever()

    async def main():
        with pytest.raises(DeadlineExceeded):
            await stall()
        assert asyncio.current_task().cancelling() == 0

    asyncio.run(main())


def test_an_inner_scope_cannot_absorb_the_outer_ones_expiry():
    async def main():
        async with within(0.01):
            with contextlib.suppress(DeadlineExceeded):
                async with within(60):
                    await forever()
            await forever()

    with pytest.raises(DeadlineExceeded):
        asyncio.run(main())


def test_a_swallowed_expiry_is_not_a_success():
    async def main():
        async with within(0.01):
            with contextlib.suppress(asyncio.CancelledError):
                await forever()

    with pytest.raises(DeadlineExceeded):
        asyncio.run(main())


@pytest.mark.parametrize("scope", [within, optional])
def test_someone_elses_cancellation_passes_through(scope):
    async def work():
        async with scope(60):
            asyncio.current_task().cancel()
            await forever()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(work())


def test_cancelling_from_a_thread_interrupts_the_block():
    async def main():
        async with within(None) as deadline:
            threading.Thread(target=deadline.cancel, args=[Cause.CLIENT_GONE]).start()
            await forever()

    with pytest.raises(DeadlineExceeded, match="client_gone"):
        asyncio.run(main())


def test_concurrent_tasks_keep_their_own_deadline():
    async def request(seconds, barrier):
        async with within(seconds):
            await barrier.wait()
            return round(remaining(), -2)

    async def main():
        barrier = asyncio.Barrier(len(budgets))
        return await asyncio.gather(*(request(seconds, barrier) for seconds in budgets))

    budgets = list(range(100, 5100, 100))
    assert asyncio.run(main()) == budgets


def test_work_is_released_by_success_but_not_by_failure():
    with within(0):
        after_success = deadlines.bind(remaining)
    with contextlib.suppress(KeyError), within(0):
        after_failure = deadlines.bind(remaining)
        raise KeyError
    assert after_success(5) == 5
    with pytest.raises(DeadlineExceeded):
        after_failure(5)


def test_misuse_of_within_is_an_error():
    scope = within(1)
    with scope, pytest.raises(RuntimeError), scope:
        pass
    with pytest.raises(TypeError, match="generator"):
        within(1)(lambda: (yield))


def test_detached_frees_blocks_and_functions():
    class Store:
        @detached()
        def method(self):
            return remaining(5)

        @detached()
        @classmethod
        def of_class(cls):
            return remaining(5)

    with within(0):
        with detached():
            assert remaining(5) == 5
        assert Store().method() == Store.of_class() == detached(remaining)(5) == 5
        assert not deadlines.fits()


def test_a_detached_generator_is_free_but_its_consumer_is_not():
    events = []

    @detached()
    def rows():
        try:
            with within(60):
                events.append((yield remaining(5)))
                yield round(remaining(), -1)
        finally:
            events.append(remaining(7))

    assert inspect.isgeneratorfunction(rows)
    with within(0):
        generator = rows()
        assert next(generator) == 5
        assert not deadlines.fits()
        assert generator.send("sent") == 60
        generator.close()
    assert events == ["sent", 7]


def test_detached_async_forms():
    async def read(cap):
        await asyncio.sleep(0)
        return remaining(cap)

    @detached()
    async def stream():
        yield await read(4)

    async def main():
        with within(0):
            return [
                await asyncio.create_task(detached(read(1))),
                await detached(functools.partial(read, 2))(),
                await detached(lambda: read(3))(),
                *[item async for item in stream()],
            ]

    assert inspect.iscoroutinefunction(detached(read)) and inspect.isasyncgenfunction(stream)
    assert asyncio.run(main()) == [1, 2, 3, 4]


def test_expiry_waits_for_a_detached_block():
    events = []

    async def main():
        async with within(0):
            with detached():
                await asyncio.sleep(0.02)
                events.append("cleaned up")
            await forever()

    with pytest.raises(DeadlineExceeded):
        asyncio.run(main())
    assert events == ["cleaned up"]


def test_detached_refuses_what_it_cannot_detach():
    with pytest.raises(TypeError):
        detached(concurrent.futures.Future())


def test_an_optional_branch_is_dropped_before_the_request_expires():
    async def main():
        async with within(0.6):
            async with optional(margin=0.5) as extras:
                await forever()
            await asyncio.sleep(0)
            return extras.dropped

    assert asyncio.run(main()) is Cause.EXPIRED


def test_optional_drops_a_librarys_timeout_but_no_other_error(upstream):
    with optional(0.05) as slow:
        requests.get(upstream.url + "?stall=1", timeout=remaining(30))
    with optional(30) as quick:
        check()
    assert (slow.dropped, quick.dropped) == (Cause.EXPIRED, None)
    with pytest.raises(KeyError), optional(0):
        raise KeyError


def test_a_worker_gets_its_submitters_deadline_and_then_starts_clean():
    with deadlines.ThreadPoolExecutor(1) as pool:
        with within(60) as deadline:
            assert pool.submit(deadlines.current).result() is deadline
        plain_submit = super(deadlines.ThreadPoolExecutor, pool).submit
        assert plain_submit(deadlines.current).result() is None


@pytest.mark.parametrize("drop_expired", [False, True])
def test_a_pool_drops_expired_jobs_only_when_asked(drop_expired):
    gate, ran = threading.Event(), []
    with within(60) as deadline, deadlines.ThreadPoolExecutor(1, drop_expired=drop_expired) as pool:
        with detached():
            pool.submit(gate.wait, 10)
        job = pool.submit(ran.append, "ran")
        deadline.cancel()
        gate.set()
    assert ran == ([] if drop_expired else ["ran"])
    assert isinstance(job.exception(), DeadlineExceeded) is drop_expired


def test_following_into_every_executor():
    script = """
import asyncio, deadlines
deadlines.follow_into_executors()
async def main():
    run = lambda: asyncio.get_running_loop().run_in_executor(None, deadlines.current)
    with deadlines.within(60) as deadline:
        print(await run() is deadline)
    print(await run())
asyncio.run(main())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\nNone\n"
