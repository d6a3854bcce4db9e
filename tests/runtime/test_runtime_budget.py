import concurrent.futures
import importlib
import math
import pickle
import subprocess
import sys
import threading
import urllib.error
from datetime import timedelta

import aiohttp
import grpc
import httpx
import httpx2
import pytest
import requests
import urllib3

import deadlines
from deadlines import Cause, DeadlineExceeded, check, remaining, within


@pytest.mark.parametrize("cap", [None, 0, 5, (1, None), httpx.Timeout(5), object()])
def test_the_cap_is_untouched_without_a_limit(cap):
    assert remaining(cap) is cap
    with within(None):
        assert remaining(cap) is cap


def test_the_shorter_of_cap_and_usable_time_wins():
    with within(60, margin=10):
        assert remaining(5) == 5
        assert 40 < remaining(500) <= 50
        assert 40 < remaining() <= 50


@pytest.mark.parametrize("unlimited", [None, 0, 0.0, math.inf, math.nan])
def test_an_unlimited_cap_becomes_the_time_left(unlimited):
    with within(60):
        assert 50 < remaining(unlimited) <= 60


def test_nesting_only_shortens():
    with within(60, margin=10):
        with within(600):
            assert 40 < remaining() <= 50
        with within(600, margin=30):
            assert 20 < remaining() <= 30
        with within(timedelta(seconds=8)):
            assert 0 < remaining() <= 8
        assert remaining() > 40
    assert deadlines.current() is None


def test_compound_caps_keep_their_shape():
    with within(60):
        connect, read = remaining((3, None))
        assert connect == 3 and 50 < read <= 60
        assert timedelta(seconds=50) < remaining(timedelta(hours=1)) <= timedelta(seconds=60)
        assert remaining(httpx.USE_CLIENT_DEFAULT) is httpx.USE_CLIENT_DEFAULT


@pytest.mark.parametrize("library", ["httpx", "httpx2", "openai"])
def test_httpx_timeouts_are_clamped_by_field(library):
    cap = importlib.import_module(library).Timeout(600, connect=5, pool=None)
    with within(60):
        clamped = remaining(cap)
    assert type(clamped) is type(cap) and cap.read == 600
    assert clamped.connect == 5 and 50 < clamped.read == clamped.write == clamped.pool <= 60


def test_an_aiohttp_timeout_keeps_stricter_fields_and_is_not_rounded_up():
    with within(60):
        clamped = remaining(aiohttp.ClientTimeout(total=None, sock_read=2, connect=90))
    assert clamped.sock_read == 2 and clamped.sock_connect is None
    assert 50 < clamped.total == clamped.connect <= 60 < clamped.ceil_threshold


@pytest.mark.parametrize(
    ("get", "cap", "error"),
    [
        (requests.get, (30, 30), requests.ReadTimeout),
        (requests.get, urllib3.Timeout(connect=30, read=None), requests.ReadTimeout),
        (requests.get, urllib3.Timeout(total=30), requests.ReadTimeout),
        (httpx.get, httpx.Timeout(30), httpx.ReadTimeout),
        (httpx2.get, httpx2.Timeout(None), httpx2.ReadTimeout),
    ],
)
def test_real_clients_accept_and_obey_a_clamped_cap(upstream, get, cap, error):
    with within(0.15), pytest.raises(error):
        get(upstream.url + "?stall=1", timeout=remaining(cap))


def test_whole_units_never_round_to_zero():
    assert deadlines.remaining_ms(1500) == 1500
    assert deadlines.remaining_whole_seconds() is None
    with within(0.9):
        assert deadlines.remaining_whole_seconds(30) == 1
        assert deadlines.remaining_ms(2) == 2
        assert deadlines.remaining_ms(10_000) in range(1, 901)
    with within(0), pytest.raises(DeadlineExceeded):
        deadlines.remaining_ms()


def test_check_and_fits():
    check(1e9)
    assert deadlines.fits(1e9)
    with within(60, margin=30):
        check(10)
        assert deadlines.fits(10) and not deadlines.fits(40)
        with pytest.raises(DeadlineExceeded) as caught:
            check(40)
    assert caught.value.cause is Cause.TOO_LITTLE_TIME


def test_cancellation_reaches_nested_scopes_with_its_cause():
    with within(60) as outer, within(30), pytest.raises(DeadlineExceeded) as caught:
        outer.cancel(Cause.CLIENT_GONE)
        remaining(5)
    assert caught.value.cause is Cause.CLIENT_GONE


@pytest.mark.parametrize("arguments", [{"seconds": math.nan}, {"seconds": 1, "margin": -1}])
def test_a_nonsensical_scope_is_refused(arguments):
    with pytest.raises(ValueError):
        within(**arguments)


def spent_error(raises):
    with within(0), pytest.raises(raises) as caught:
        remaining(5, raises=raises)
    return caught.value


@pytest.mark.parametrize(
    "name",
    [
        "aiohttp:ClientError",
        "aiohttp:ServerTimeoutError",
        "aiohttp:ClientConnectorError",
        "botocore.exceptions:ReadTimeoutError",
        "builtins:Exception",
        "builtins:TimeoutError",
        "builtins:ConnectionError",
        "celery.exceptions:TimeoutError",
        "deadlines:DeadlineExceeded",
        "grpc:RpcError",
        "grpc.aio:AioRpcError",
        "httpx:HTTPError",
        "httpx:ReadTimeout",
        "httpx2:TimeoutException",
        "openai:APITimeoutError",
        "queue:Empty",
        "requests:Timeout",
        "requests:RequestException",
        "subprocess:TimeoutExpired",
        "urllib.error:URLError",
        "urllib3.exceptions:ReadTimeoutError",
        "urllib3.exceptions:MaxRetryError",
    ],
)
def test_the_error_is_also_the_librarys_and_can_be_logged(name, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    module, attribute = name.split(":")
    library_error = getattr(importlib.import_module(module), attribute)
    error = spent_error(library_error)
    for each in (error, pickle.loads(pickle.dumps(error))):
        assert isinstance(each, DeadlineExceeded) and isinstance(each, library_error)
        assert each.cause is Cause.EXPIRED
        assert str(each) == "deadline exceeded (expired)" and str(each) in repr(each)


def test_the_error_has_what_fallbacks_read():
    import openai

    assert spent_error(requests.Timeout).response is None
    assert isinstance(spent_error(urllib.error.URLError).reason, TimeoutError)
    assert spent_error(openai.APITimeoutError).message
    for kind in (grpc.RpcError, grpc.aio.AioRpcError):
        assert spent_error(kind).code() is grpc.StatusCode.DEADLINE_EXCEEDED
        assert "deadline" in spent_error(kind).details()


def test_concurrent_threads_keep_their_own_deadline():
    barrier = threading.Barrier(8)

    def request(seconds):
        with within(seconds):
            barrier.wait(10)
            return math.ceil(remaining() / 100) * 100

    budgets = list(range(100, 900, 100))
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(request, budgets)) == budgets


def test_importing_loads_no_third_party_library():
    script = (
        "import sys; before = set(sys.modules); import deadlines;"
        "deadlines.asgi, deadlines.wsgi, deadlines.aws_lambda;"
        "loaded = {name.split('.')[0] for name in set(sys.modules) - before};"
        "print(sorted(loaded - sys.stdlib_module_names))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['deadlines']\n"


def test_a_negative_cap_is_spent():
    assert remaining(-1) == -1
    for read, cap in [(remaining, -1), (remaining, (3, -0.5)), (deadlines.remaining_ms, -1)]:
        with within(60), pytest.raises(deadlines.DeadlineExceeded):
            read(cap)
