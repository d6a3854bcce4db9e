import asyncio
import contextlib
import inspect

import backoff
import pytest
import requests
import tenacity
import urllib3
from requests.adapters import HTTPAdapter

import deadlines
from deadlines import DeadlineExceeded, within


def with_tenacity(pause, on=Exception, need=0):
    return tenacity.retry(
        stop=tenacity.stop_after_attempt(3) | deadlines.tenacity.stop_at_deadline(need),
        wait=tenacity.wait_fixed(pause),
        retry=tenacity.retry_if_exception_type(on),
        reraise=True,
    )


def with_backoff(pause, on=Exception, need=0):
    return deadlines.backoff.on_exception(
        backoff.constant, on, interval=pause, jitter=None, max_tries=3, need=need
    )


def stamina_options(pause, on, need):
    waits = {"wait_initial": pause, "wait_max": pause, "wait_jitter": 0}
    return {"on": on, "attempts": 3, "timeout": None, "need": need, **waits}


def with_stamina(pause, on=Exception, need=0):
    return deadlines.stamina.retry(**stamina_options(pause, on, need))


def with_stamina_context(pause, on=Exception, need=0):
    options = stamina_options(pause, on, need)

    def decorate(function):
        def call():
            for attempt in deadlines.stamina.retry_context(**options):
                with attempt:
                    function()

        async def call_async():
            async for attempt in deadlines.stamina.retry_context(**options):
                with attempt:
                    await function()

        return call_async if inspect.iscoroutinefunction(function) else call

    return decorate


each_library = pytest.mark.parametrize(
    "retry", [with_tenacity, with_backoff, with_stamina, with_stamina_context]
)


@each_library
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("budget", "pause", "need", "expected"),
    [(None, 0, 600, 3), (60, 0, 0, 3), (60, 600, 0, 1), (60, 0, 600, 1), (0, 0, 0, 1)],
)
def test_only_attempts_that_fit_are_made(retry, is_async, budget, pause, need, expected):
    calls = []

    def fail():
        calls.append(1)
        raise KeyError

    async def fail_async():
        fail()

    call = retry(pause, need=need)(fail_async if is_async else fail)
    with contextlib.nullcontext() if budget is None else within(budget), pytest.raises(KeyError):
        asyncio.run(call()) if is_async else call()
    assert len(calls) == expected


@each_library
def test_cancellation_is_never_retried(retry):
    calls = []

    @retry(0, on=BaseException)
    async def stall():
        calls.append(1)
        asyncio.current_task().cancel()
        await asyncio.sleep(0)

    with within(60), pytest.raises(asyncio.CancelledError):
        asyncio.run(stall())
    assert calls == [1]


@each_library
def test_attempts_are_numbered_on_the_wire_and_later_calls_are_not(retry, upstream):
    deadlines.propagate(upstream.host)

    @retry(0)
    def fetch():
        requests.get(upstream.url, timeout=10)
        if len(upstream.seen) < 3:
            raise KeyError

    with within(60):
        fetch()
        requests.get(upstream.url, timeout=10)
    assert [seen["X-Deadline-Attempt"] for seen in upstream.seen] == ["1", "2", "3", "1"]


@each_library
def test_a_refused_retry_counts_as_running_out_of_time(retry):
    @retry(600)
    def fail():
        raise KeyError

    with deadlines.optional(60) as branch:
        fail()
    assert branch.dropped == "retry_refused"


def test_backoff_gives_up_in_the_way_it_was_told_to():
    gave_up = []
    options = {"interval": 600, "jitter": None, "on_giveup": gave_up.append}
    quiet = deadlines.backoff.on_exception(
        backoff.constant, KeyError, raise_on_giveup=False, **options
    )
    polling = deadlines.backoff.on_predicate(backoff.constant, **options)
    with within(60):
        assert quiet(lambda: {}["missing"])() is None
        assert polling(list)() == []
    assert len(gave_up) == 2


def session_with(retries):
    session = requests.Session()
    session.mount("http://", HTTPAdapter(max_retries=retries))
    return session


class Stubborn(urllib3.Retry):
    def get_backoff_time(self):
        return 600


@pytest.mark.parametrize(
    ("policy", "query", "expected"),
    [
        (deadlines.urllib3.Retry(2, status_forcelist=[503]), "", 3),
        (deadlines.urllib3.Retry(2), "&retry_after=600", 1),
        (deadlines.urllib3.Retry(5, status_forcelist=[503], backoff_factor=60), "", 2),
        (deadlines.urllib3.bounded(Stubborn(2, status_forcelist=[503])), "", 1),
        (deadlines.urllib3.bounded(urllib3.Retry(2, status_forcelist=[503]), need=600), "", 1),
        (deadlines.urllib3.bounded(2), "&retry_after=600", 1),
    ],
)
def test_urllib3_runs_out_of_retries_when_the_sleep_does_not_fit(upstream, policy, query, expected):
    with within(60), pytest.raises(requests.exceptions.RetryError):
        session_with(policy).get(f"{upstream.url}?status=503{query}", timeout=10)
    assert len(upstream.seen) == expected


def test_urllib3_is_unchanged_without_a_deadline_and_keeps_raise_on_status(upstream):
    policy = urllib3.Retry(2, status_forcelist=[503], raise_on_status=False)
    session = session_with(deadlines.urllib3.bounded(policy, need=600))
    assert session.get(upstream.url + "?status=503", timeout=10).status_code == 503
    assert len(upstream.seen) == 3
    with within(60):
        assert session.get(upstream.url + "?status=503", timeout=10).status_code == 503
    assert len(upstream.seen) == 4


def test_a_propagated_urllib3_retry_gets_fresh_headers_and_only_what_is_left(upstream):
    deadlines.propagate(upstream.host)
    session = session_with(deadlines.urllib3.Retry(5, status_forcelist=[503]))
    with within(0.5), pytest.raises(requests.ConnectionError, match="Read timed out"):
        session.get(upstream.url + "?status=503&stall_retries=1", timeout=600)
    assert [seen["X-Deadline-Attempt"] for seen in upstream.seen] == ["1", "2"]


def test_a_hand_written_loop_never_sleeps_past_the_deadline(upstream):
    deadlines.propagate(upstream.host)
    with within(60), pytest.raises(requests.Timeout):
        for number, pause in enumerate([0, 600, 0], 1):
            with deadlines.attempt(number):
                requests.get(upstream.url, timeout=10)
            deadlines.sleep(pause, raises=requests.Timeout)
    assert [seen["X-Deadline-Attempt"] for seen in upstream.seen] == ["1", "2"]
    with within(60), pytest.raises(DeadlineExceeded):
        asyncio.run(deadlines.async_sleep(0, need=600))


@each_library
def test_an_error_that_is_kept_does_not_keep_its_attempt_number(retry, upstream):
    deadlines.propagate(upstream.host)

    with within(60):
        with pytest.raises(KeyError) as kept:
            retry(0)(lambda: {}["missing"])()
        requests.get(upstream.url, timeout=10)
    assert (kept.type, upstream.seen[0]["X-Deadline-Attempt"]) == (KeyError, "1")
