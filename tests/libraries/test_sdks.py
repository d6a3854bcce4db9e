"""What the packs say of the clients of hosted services, against the clients themselves."""

import socket
from contextlib import suppress
from urllib.parse import urlsplit

import docker
import elasticsearch
import kubernetes.client
import langchain_openai
import ldap3
import ollama
import opensearchpy
import pytest
import sendgrid
import twilio.http.http_client
import twilio.rest
import websocket
import zeep
from azure.storage.blob import BlobClient
from mistralai.client import Mistral


def mistral(url, **given):
    with Mistral(api_key="dummy", server_url=url, **given) as client:
        client.chat.complete(model="m", messages=[])


def pods(url, **given):
    client = kubernetes.client.ApiClient(kubernetes.client.Configuration(host=url))
    kubernetes.client.CoreV1Api(client).list_namespaced_pod("a", **given)


def text_message(url, **given):
    client = twilio.rest.Client("dummy", "dummy", **given)
    client.api.base_url = url
    client.messages.create(to="1", from_="2", body="a")


def bind(url, **given):
    server = ldap3.Server("127.0.0.1", urlsplit(url).port, get_info=ldap3.NONE)
    # The peer answers a line that is not HTTP with an error, and hangs up.
    ldap3.Connection(server, "a\r\n\r\n", "dummy", auto_bind=True, **given)


# Each call by its name in the packs. Keywords go to where the client takes its timeout.
CALLS = {
    "azure.storage.blob.BlobClient().exists": lambda url, **given: BlobClient(
        f"{url}/account", "a", "b", **given
    ).exists(),
    "docker.DockerClient().ping": lambda url, **given: docker.DockerClient(
        url, version="1.44", **given
    ).ping(),
    "elasticsearch.Elasticsearch().info": lambda url, **given: elasticsearch.Elasticsearch(
        url, **given
    ).info(),
    "kubernetes.client.Api().list_namespaced_pod": pods,
    "langchain_openai.ChatOpenAI().invoke": lambda url, **given: langchain_openai.ChatOpenAI(
        base_url=url, api_key="dummy", model="m", **given
    ).invoke("a"),
    "ldap3.Connection": bind,
    "mistralai.Mistral().chat.complete": mistral,
    "ollama.Client().chat": lambda url, **given: ollama.Client(url, **given).chat("m"),
    "opensearchpy.OpenSearch().info": lambda url, **given: opensearchpy.OpenSearch(
        url, **given
    ).info(),
    "sendgrid.SendGridAPIClient().send": lambda url: sendgrid.SendGridAPIClient(
        "dummy", host=url
    ).send({"a": 1}),
    "twilio.rest.Client().messages.create": text_message,
    "websocket.create_connection": lambda url, **given: websocket.create_connection(
        url.replace("http", "ws"), **given
    ),
    "zeep.Client": lambda url, **given: zeep.Client(url, **given),
}
# These take their timeout within another object, or nowhere.
INDIRECT = ("sendgrid", "twilio", "zeep")


def attempt(call, *arguments, **keywords):
    """The peer's one answer is not what most clients expect. Only the wait for it matters."""
    with suppress(Exception):
        call(*arguments, **keywords)


@pytest.mark.parametrize("name", CALLS)
def test_the_default_timeout(name, catalog, peer, read_timeouts, no_backoff):
    attempt(CALLS[name], peer.url)
    assert read_timeouts[0] == catalog.calls.get(name).default


@pytest.mark.parametrize("name", [name for name in CALLS if not name.startswith(INDIRECT)])
def test_the_argument_and_its_unit(name, catalog, peer, read_timeouts, no_backoff):
    spec = catalog.calls.get(name)
    argument, value = (*spec.client_timeout, spec.timeout)[0], 7000 if spec.unit == "ms" else 7
    attempt(CALLS[name], peer.url, **{argument.keyword: value})
    assert read_timeouts[0] == pytest.approx(7, abs=1)


@pytest.mark.parametrize("name", [name for name in CALLS if not name.startswith("ldap3")])
def test_the_requests_sent_when_each_times_out(name, catalog, peer, no_backoff, monkeypatch):
    attempts = []

    def timing_out(self, *args):
        """The peer's own reads go on as usual."""
        if self.getsockname()[1] == peer.server_port:
            return socket.SocketType.recv_into(self, *args)
        attempts.append(self)
        raise TimeoutError("timed out")

    for method in ("recv", "recv_into"):
        monkeypatch.setattr(socket.socket, method, timing_out)
    attempt(CALLS[name], peer.url)
    spec = catalog.calls.get(name)
    assert len(attempts) == (1 if spec.retries_need else spec.attempts)


@pytest.mark.parametrize("name", CALLS)
def test_who_follows_the_socket_default(name, catalog, peer, read_timeouts, no_backoff):
    socket.setdefaulttimeout(77)
    try:
        attempt(CALLS[name], peer.url)
    finally:
        socket.setdefaulttimeout(None)
    assert (read_timeouts[0] == 77) == catalog.calls.get(name).socket_default


def test_twilio_takes_its_timeout_from_its_http_client(catalog, peer, read_timeouts):
    [limit] = catalog.timeouts.get("twilio.http.http_client.TwilioHttpClient").limits
    http_client = twilio.http.http_client.TwilioHttpClient(**{limit.keyword: 7})
    [argument] = catalog.calls.get("twilio.rest.Client().messages.create").client_timeout
    attempt(text_message, peer.url, **{argument.keyword: http_client})
    assert read_timeouts[0] == 7


def test_sendgrid_takes_its_timeout_from_an_attribute(catalog, peer, read_timeouts):
    client = sendgrid.SendGridAPIClient("dummy", host=peer.url)
    client.client.timeout = 7
    client.send({"a": 1})
    assert read_timeouts[0] == 7
    spec = catalog.calls.get("sendgrid.SendGridAPIClient().send")
    assert spec.timeout_attribute == "client.timeout"


def test_opensearch_has_further_ways_to_give_a_timeout(catalog, peer, read_timeouts):
    for argument in catalog.calls.get("opensearchpy.OpenSearch().search").other_timeouts:
        value = {argument.inside[0]: 7} if argument.inside else 7
        opensearchpy.OpenSearch(peer.url).search(**{argument.keyword: value})
        assert read_timeouts.pop() == 7
