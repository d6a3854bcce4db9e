import asyncio
import concurrent.futures
import queue
import threading

import pytest

import deadlines
from deadlines import Cause, DeadlineExceeded, Limit, within


def enter(limit, **options):
    with limit.admit(**options):
        return "admitted"


def test_rejects_at_once_when_the_expected_wait_does_not_fit():
    limit = Limit(1, service_time=600)
    with limit.admit(), within(300), pytest.raises(queue.Full) as caught:
        enter(limit, raises=queue.Full)
    assert caught.value.cause is Cause.QUEUE_REJECTED
    assert (limit.in_use, limit.queued) == (0, 0)


def test_the_expected_wait_is_learnt_from_holders():
    limit = Limit(1)
    with limit.admit():
        assert limit.expected_wait() == 0
        deadlines.sleep(0.02)
    with limit.admit():
        assert limit.expected_wait() >= 0.02


def test_a_full_queue_rejects_even_without_a_deadline():
    limit = Limit(1, max_queue=0)
    with limit.admit(), pytest.raises(DeadlineExceeded, match="queue_rejected"):
        enter(limit)


def test_work_that_expires_in_the_queue_is_dropped():
    limit = Limit(1)
    with limit.admit(), within(0.02), pytest.raises(DeadlineExceeded):
        enter(limit)
    assert (limit.in_use, limit.queued) == (0, 0)


def test_cancellation_wakes_a_queued_thread(eventually):
    limit = Limit(1)
    with deadlines.ThreadPoolExecutor(1) as pool, limit.admit(), within(None) as deadline:
        waiter = pool.submit(enter, limit)
        eventually(lambda: limit.queued)
        deadline.cancel(Cause.CLIENT_GONE)
        assert waiter.exception(10).cause is Cause.CLIENT_GONE
    assert (limit.in_use, limit.queued) == (0, 0)


def test_a_task_cancelled_as_its_turn_comes_passes_the_permit_on():
    limit = Limit(1)

    @limit
    async def work():
        return "ran"

    async def main():
        async with limit.admit():
            first, second = asyncio.create_task(work()), asyncio.create_task(work())
            await asyncio.sleep(0)
        first.cancel()
        return await second, first.cancelled()

    assert asyncio.run(main()) == ("ran", True)
    assert limit.in_use == 0


def test_threads_and_tasks_share_one_limit_and_errors_return_permits():
    limit, inside, peaks = Limit(3), [], []

    def blocking():
        with limit.admit():
            inside.append(1)
            peaks.append(len(inside))
            deadlines.sleep(0.001)
            inside.pop()
            raise KeyError

    async def awaiting():
        async with limit.admit():
            inside.append(1)
            peaks.append(len(inside))
            await asyncio.sleep(0.001)
            inside.pop()

    async def main():
        jobs = [job for _ in range(40) for job in (asyncio.to_thread(blocking), awaiting())]
        await asyncio.gather(*jobs, return_exceptions=True)

    asyncio.run(main())
    assert len(peaks) == 80 and max(peaks) <= 3 and limit.in_use == 0


def test_a_hedge_returns_only_after_the_loser_has_stopped():
    events = []

    async def call():
        events.append("start")
        if len(events) > 1:
            return "second"
        try:
            await asyncio.Event().wait()
        finally:
            events.append(deadlines.current().cause())

    assert asyncio.run(deadlines.hedge(call, delay=0.01)) == "second"
    assert events == ["start", "start", Cause.HEDGE_LOST]


def test_a_hedge_is_not_a_retry():
    calls = []

    async def call():
        calls.append(1)
        raise KeyError

    with pytest.raises(KeyError):
        asyncio.run(deadlines.hedge(call, delay=60, attempts=3))
    assert calls == [1]


@pytest.mark.parametrize("scope", [within, asyncio.timeout])
def test_expiry_stops_every_branch_of_a_hedge(scope):
    async def main():
        with pytest.raises(TimeoutError):
            async with scope(0.05):
                await deadlines.hedge(asyncio.Event().wait, delay=0, attempts=3)
        return len(asyncio.all_tasks())

    assert asyncio.run(main()) == 1


def test_a_losing_thread_stops_at_its_next_check():
    first, causes = threading.Lock(), []

    def call():
        if not first.acquire(blocking=False):
            return "won"
        try:
            deadlines.sleep(20)
        except DeadlineExceeded as error:
            causes.append(error.cause)

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        assert deadlines.hedge_in_threads(call, pool, delay=0.05) == "won"
    assert causes == [Cause.HEDGE_LOST]
