"""What the packs say of retry libraries, counted at a server that drops every request."""

import asyncio
from contextlib import suppress

import backoff
import pytest
import requests
import stamina
import tenacity
import urllib3

# More attempts than any default allows.
ENDLESS = 25


class Enough(BaseException):
    pass


def attempts_made(decorator, peer):
    """How many requests the server gets; `None` if they go on until they are stopped."""
    peer.behaviour = "drop"

    @decorator
    def attempt():
        if len(peer.methods) == ENDLESS:
            raise Enough
        requests.get(peer.url)

    with suppress(Enough, requests.ConnectionError, tenacity.RetryError):
        attempt()
    return None if len(peer.methods) == ENDLESS else len(peer.methods)


DECORATORS = {
    "tenacity.retry": tenacity.retry,
    "backoff.on_exception": lambda **given: backoff.on_exception(
        backoff.constant, OSError, interval=0, **given
    ),
    "stamina.retry": lambda **given: stamina.retry(
        on=OSError, wait_initial=0, wait_max=0, wait_jitter=0, **given
    ),
}


@pytest.mark.parametrize("name", DECORATORS)
def test_the_default_number_of_attempts(name, catalog, peer):
    assert attempts_made(DECORATORS[name](), peer) == catalog.retries.get(name).default_attempts


@pytest.mark.parametrize("name", ["backoff.on_exception", "stamina.retry"])
def test_what_the_count_counts(name, catalog, peer):
    policy = catalog.retries.get(name)
    decorator = DECORATORS[name](**{policy.attempts.keyword: 3})
    assert attempts_made(decorator, peer) == 3 + policy.counts_retries


def test_tenacity_counts_attempts_and_retries_any_exception(catalog):
    policy, calls = catalog.retries.get("tenacity.retry"), []

    @tenacity.retry(**{policy.stop.keyword: tenacity.stop_after_attempt(3)})
    def buggy():
        calls.append(1)
        raise KeyError

    with pytest.raises(tenacity.RetryError):
        buggy()
    assert len(calls) == 3
    assert policy.retries_everything


@pytest.mark.parametrize(
    "name",
    ["retry_if_exception_type", "retry_if_not_exception_type", "retry_unless_exception_type"],
)
def test_which_tenacity_conditions_retry_a_cancellation(name, catalog):
    calls = []

    @tenacity.retry(retry=getattr(tenacity, name)(ValueError), stop=tenacity.stop_after_attempt(2))
    async def attempt():
        calls.append(1)
        if len(calls) == 1:
            asyncio.current_task().cancel()
            await asyncio.sleep(0)

    with suppress(asyncio.CancelledError, tenacity.RetryError):
        asyncio.run(attempt())
    assert (len(calls) == 2) == (f"tenacity.{name}" in catalog.role("retry-unless"))


def sent_by_urllib3(peer, method, retries):
    peer.behaviour = "drop"
    peer.methods.clear()
    with pytest.raises(urllib3.exceptions.HTTPError):
        urllib3.PoolManager().request(method, peer.url, retries=retries)
    return len(peer.methods)


def test_urllib3_counts_retries(catalog, peer):
    policy = catalog.retries.get("urllib3.Retry")
    assert sent_by_urllib3(peer, "GET", urllib3.Retry()) == policy.default_attempts
    counted = urllib3.Retry(**{policy.attempts.keyword: 2})
    assert sent_by_urllib3(peer, "GET", counted) == 2 + policy.counts_retries


def test_urllib3_repeats_a_post_only_when_told_to(catalog, peer):
    policy = catalog.retries.get("urllib3.Retry")
    everything = {policy.methods[0].keyword: None}
    no_resends = {each.keyword: 0 for each in policy.resend_counts}
    assert sent_by_urllib3(peer, "POST", urllib3.Retry(2)) == 1
    assert sent_by_urllib3(peer, "POST", urllib3.Retry(2, **everything)) == 3
    assert sent_by_urllib3(peer, "POST", urllib3.Retry(2, **everything, **no_resends)) == 1


def test_a_requests_adapter_counts_retries(catalog, peer):
    policy, peer.behaviour = catalog.retries.get("requests.adapters.HTTPAdapter"), "drop"
    session = requests.Session()
    session.mount("http://", requests.adapters.HTTPAdapter(*[10] * policy.attempts.position, 2))
    with pytest.raises(requests.ConnectionError):
        session.get(peer.url)
    assert len(peer.methods) == 2 + policy.counts_retries
