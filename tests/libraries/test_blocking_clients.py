"""What the packs say of blocking clients, against the clients themselves."""

import socket
import socketserver
import threading
import urllib.request
from pkgutil import resolve_name

import anthropic
import botocore.config
import botocore.session
import httpx
import httpx2
import openai
import pytest
import redis
import requests
import slack_sdk
import stripe
import urllib3


def s3(url, **config):
    return botocore.session.get_session().create_client(
        "s3",
        region_name="us-east-1",
        endpoint_url=url,
        aws_access_key_id="dummy",
        aws_secret_access_key="dummy",
        config=botocore.config.Config(**config),
    )


def stripe_client(url, **options):
    return stripe.StripeClient("dummy", base_addresses={"api": url}, **options)


def stripe_module(url):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stripe, "api_base", url)
        patch.setattr(stripe, "api_key", "dummy")
        stripe.Customer.create()


# Each call by its name in the packs. Keywords go to the call itself.
TAKES_A_TIMEOUT = {
    "requests.get": requests.get,
    "requests.Session().post": lambda url, **given: requests.Session().post(url, **given),
    "httpx.get": httpx.get,
    "httpx.Client().get": lambda url, **given: httpx.Client().get(url, **given),
    "urllib3.request": lambda url, **given: urllib3.request("GET", url, **given),
    "urllib3.PoolManager().request": lambda url, **given: urllib3.PoolManager().request(
        "GET", url, **given
    ),
    "urllib.request.urlopen": lambda url, **given: urllib.request.urlopen(url, **given).read(),
    "openai.OpenAI().files.retrieve": lambda url, **given: openai.OpenAI(
        base_url=url, api_key="dummy"
    ).files.retrieve("a", **given),
    "anthropic.Anthropic().models.retrieve": lambda url, **given: anthropic.Anthropic(
        base_url=url, api_key="dummy"
    ).models.retrieve("a", **given),
}
CALLS = TAKES_A_TIMEOUT | {
    "boto3.client().delete_bucket": lambda url: s3(url).delete_bucket(Bucket="a"),
    "stripe.APIResource().create": stripe_module,
    "stripe.StripeClient().v1.customers.create": lambda url: stripe_client(
        url
    ).v1.customers.create(),
    "slack_sdk.WebClient().auth_test": lambda url: slack_sdk.WebClient(
        "dummy", base_url=url
    ).auth_test(),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_default_timeout(name, catalog, peer, read_timeouts):
    CALLS[name](peer.url)
    assert read_timeouts[-1] == catalog.calls.get(name).default


def test_httpx2_has_the_default_of_httpx(catalog, peer, read_timeouts):
    httpx2.get(peer.url)
    assert read_timeouts[-1] == catalog.calls.get(f"{catalog.aliases.get('httpx2')}.get").default


@pytest.mark.parametrize("name", CALLS)
def test_hidden_retries(name, catalog, peer, no_backoff):
    peer.behaviour = "drop"
    with pytest.raises(Exception, match=r"(?i)connect|closed|retries"):
        CALLS[name](peer.url)
    assert len(peer.methods) == catalog.calls.get(name).attempts


@pytest.mark.parametrize("name", TAKES_A_TIMEOUT)
def test_the_keyword_and_the_error(name, catalog, peer, no_backoff):
    spec, peer.behaviour = catalog.calls.get(name), "stall"
    with pytest.raises(Exception, match=r"(?i)timed out") as raised:
        CALLS[name](peer.url, **{spec.timeout.keyword: 0.05})
    assert isinstance(raised.value, resolve_name(spec.timeout_error))


@pytest.mark.parametrize("name", TAKES_A_TIMEOUT)
def test_none_removes_the_limit(name, catalog, peer, read_timeouts):
    spec = catalog.calls.get(name)
    CALLS[name](peer.url, **{spec.timeout.keyword: None})
    assert read_timeouts[-1] == (spec.default if "call" in spec.none_is_default else None)


@pytest.mark.parametrize("name", TAKES_A_TIMEOUT)
def test_zero_is_not_unlimited(name, catalog, peer, no_backoff):
    spec, peer.behaviour = catalog.calls.get(name), "slow"
    assert spec.zero == "expires"
    with pytest.raises(Exception, match=r"(?i)timeout|connection|in progress|unavailable"):
        CALLS[name](peer.url, **{spec.timeout.keyword: 0})


@pytest.mark.parametrize("name", ["requests.get", "httpx.get", "urllib3.PoolManager().request"])
def test_a_drip_outlasts_the_timeout(name, catalog, peer):
    peer.behaviour = "drip"
    assert CALLS[name](peer.url, timeout=0.4).json() == {"ok": True}
    assert not catalog.calls.get(name).total


@pytest.mark.parametrize("name", TAKES_A_TIMEOUT)
def test_who_follows_the_socket_default(name, catalog, peer, read_timeouts):
    socket.setdefaulttimeout(77)
    try:
        CALLS[name](peer.url)
    finally:
        socket.setdefaulttimeout(None)
    assert (read_timeouts[-1] == 77) == catalog.calls.get(name).socket_default


def test_a_timeout_by_position(catalog, peer, read_timeouts):
    for name, function, leading in [
        ("requests.Session().request", requests.Session().request, ["GET", peer.url]),
        ("urllib.request.urlopen", urllib.request.urlopen, [peer.url]),
    ]:
        position = catalog.calls.get(name).timeout.position
        function(*leading, *[None] * (position - len(leading)), 7 + position).close()
        assert read_timeouts[-1] == 7 + position


def test_a_requests_session_ignores_its_timeout_attribute(catalog, peer, read_timeouts):
    session = requests.Session()
    session.timeout = 7
    session.get(peer.url)
    assert read_timeouts[-1] is None
    assert "requests.Session()" in catalog.role("ignored-timeout")


def test_a_requests_connection_error_does_not_prove_that_nothing_was_sent(catalog, peer):
    peer.behaviour = "drop"
    with pytest.raises(requests.ConnectionError):
        requests.post(peer.url)
    assert peer.methods == ["POST"]
    assert "requests.ConnectionError" not in catalog.role("unsent-error")


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("httpx.Client().get", lambda url, given: httpx.Client(**given).get(url)),
        (
            "urllib3.PoolManager().request",
            lambda url, given: urllib3.PoolManager(**given).request("GET", url),
        ),
        (
            "slack_sdk.WebClient().auth_test",
            lambda url, given: slack_sdk.WebClient("dummy", base_url=url, **given).auth_test(),
        ),
    ],
)
def test_a_timeout_on_the_client(name, call, catalog, peer, read_timeouts):
    call(peer.url, {catalog.calls.get(name).client_timeout[0].keyword: 7})
    assert read_timeouts[-1] == 7


def test_the_fields_of_timeout_objects(catalog, peer, read_timeouts):
    def first(name):
        return {catalog.timeouts.get(name).limits[0].keyword: 7}

    httpx.get(peer.url, timeout=httpx.Timeout(None, **first("httpx.Timeout")))
    assert read_timeouts[-1] == 7
    urllib3.request("GET", peer.url, timeout=urllib3.Timeout(**first("urllib3.Timeout")))
    assert 0 < read_timeouts[-1] <= 7
    urllib3.request("GET", peer.url, timeout=urllib3.Timeout(connect=7))
    assert read_timeouts[-1] == catalog.timeouts.get("urllib3.Timeout").default
    s3(peer.url, **first("botocore.config.Config")).delete_bucket(Bucket="a")
    assert read_timeouts[-1] == 7


class Hangup(socketserver.BaseRequestHandler):
    """Accepts Redis's greeting, and hangs up on the command that follows."""

    def handle(self):
        while data := self.request.recv(4096):
            if b"INCRBY" in data:
                self.server.commands += 1
                return
            self.request.sendall(b"+OK\r\n" * data.count(b"CLIENT"))


@pytest.mark.parametrize("name", ["redis.Redis().incr", "redis.from_url().incr"])
def test_only_the_redis_constructor_retries(name, catalog, read_timeouts, monkeypatch):
    monkeypatch.setattr("redis.retry.sleep", lambda seconds: None)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Hangup) as server:
        server.commands, (host, port) = 0, server.server_address
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        client = (
            redis.from_url(f"redis://{host}:{port}", protocol=2)
            if "from_url" in name
            else redis.Redis(host, port, protocol=2)
        )
        try:
            with pytest.raises(redis.ConnectionError):
                client.incr("visits")
        finally:
            client.close()
            server.shutdown()
    spec = catalog.calls.get(name)
    assert (server.commands, max(read_timeouts)) == (spec.attempts, spec.default)
