"""Modes, the environment, the log, queueing in front of the service, and the 504's body."""

import inspect
import os
import subprocess
import sys
import time

import pytest
import requests

import deadlines
from deadlines import reading, remaining, writing
from deadlines.aws_lambda import with_deadline
from runtime.ingresses import KINDS, outcome, serving

each_ingress = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture
def records(caplog):
    return lambda: [record for record in caplog.records if record.name == "deadlines"]


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(number for number, line in enumerate(lines) if text in line)


def invoke(handler, path="/a", headers=None, **options):
    event = {"httpMethod": "GET", "path": path, "headers": headers}
    return with_deadline(**options)(lambda event, context: handler())(event, None)


@each_ingress
def test_observing_names_the_call_that_enforcing_cuts(kind, serve_asgi, upstream, records):
    deadlines.propagate(upstream.host)
    secret = upstream.url.replace("//", "//user:secret@")

    def handler(body):
        requests.get(upstream.url, timeout=remaining(10))
        requests.get(secret + "?delay=0.7&key=secret", timeout=remaining(10))
        return writing(requests.post)(upstream.url, timeout=10).ok

    answers = {}
    for mode in ("off", "observe", "enforce"):
        with serving(kind, serve_asgi, handler, budget=0.6, mode=mode, cancel=["/b"]) as url:
            answers[mode] = outcome(requests.get(url + "/a?key=secret", timeout=20))
    assert answers == {"off": (200, None), "observe": (200, None), "enforce": (504, "expired")}
    assert not [name for seen in upstream.seen[:6] for name in seen if "deadline" in name.lower()]
    assert [record.deadline_outcome for record in records()] == ["would_cut", "cut"]
    for record in records():
        place = __file__, line_of(handler, "delay")
        assert (record.deadline_file, record.deadline_line) == place
        assert (record.levelname, record.deadline_route) == ("WARNING", "GET /a")
        assert (record.deadline_budget, record.deadline_host) == (0.6, upstream.host)
        assert record.deadline_taken > 0.5 and "secret" not in repr(vars(record))
        assert f"{upstream.host} at {place[0]}:{place[1]}" in record.getMessage()


def test_under_observation_everything_behaves_as_with_no_deadline(upstream, records):
    def handler():
        time.sleep(0.02)
        deadlines.check(need=5)
        deadlines.sleep(0.01)
        cap = (3, None)
        with deadlines.Limit(1).admit(need=5), deadlines.optional() as branch:
            assert reading(requests.get)(upstream.url, timeout=5).ok
        assert remaining(cap) is cap and remaining() is deadlines.remaining_ms() is None
        assert deadlines.fits(5) and deadlines.may_retry(5) and not branch.dropped
        return deadlines.current() or writing(str)("answer")

    headers = {"X-Deadline-Ms": "0"}
    assert invoke(handler, budget=0.01, mode="observe") == "answer"
    assert invoke(handler, headers=headers, mode="observe", trust_callers=True) == "answer"
    assert [record.deadline_line for record in records()] == [line_of(handler, "check"), None]


@pytest.mark.parametrize("mode", ["observe", "enforce"])
def test_a_late_request_names_the_write_that_lifted_its_deadline(mode, upstream, records):
    def handler():
        writing(requests.post)(upstream.url + "?delay=0.4", timeout=10)

    invoke(handler, budget=0.3, mode=mode)
    invoke(handler, budget=30, mode=mode)
    (record,) = records()
    assert record.deadline_outcome == "late"
    assert (
        record.deadline_write == f"POST to {upstream.host} at {__file__}:{line_of(handler, 'post')}"
    )
    assert record.deadline_write in record.getMessage()


def refused():
    deadlines.check(need=600)


def test_observing_is_heard_where_only_errors_are_logged():
    script = """
import deadlines, logging
logging.basicConfig(level="ERROR")
deadlines.aws_lambda.with_deadline(1, mode="observe")(lambda *args: deadlines.check(9))({}, None)
"""
    run = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, timeout=60, check=True
    )
    assert b"would have been cut" in run.stderr


def test_a_path_cannot_forge_a_line(records):
    invoke(refused, "/a\r\nERROR %s \x1b[2J\u2028" + "x" * 10_000, budget=1)
    message = records()[0].getMessage()
    assert message.isprintable() and len(message) < 1000 and r"/a\r\nERROR %s" in message


def test_a_storm_is_sampled_and_counted(records, eventually):
    handler = with_deadline(1)(lambda event, context: event["act"]())
    for act in [refused] * 300 + [lambda: deadlines.sleep(600)]:
        handler({"httpMethod": "GET", "act": act}, None)
    eventually(lambda: sum(1 + record.deadline_left_out for record in records()) == 301)
    assert len(records()) < 60 and len({record.deadline_line for record in records()}) == 2
    assert "like it left out" in records()[-1].getMessage()


def test_the_environment_outranks_the_code(monkeypatch):
    monkeypatch.setenv("DEADLINES_BUDGET", "20")
    assert 10 < invoke(remaining, budget=600) <= 20
    assert invoke(remaining, budget=600, routes={"/a": None}) is None
    monkeypatch.setenv("DEADLINES_MODE", "off")
    assert invoke(remaining, budget=600, mode="enforce") is None


@pytest.mark.parametrize(
    ("name", "value"),
    [("DEADLINES_MODE", "watch"), *(("DEADLINES_BUDGET", each) for each in ("2s", "0", "nan"))],
)
def test_a_bad_value_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=f"{name}.*{value}"):
        deadlines.grpc.DeadlineInterceptor(budget=2)


def test_a_bad_value_stops_a_server_that_builds_its_middleware_late():
    script = """
import deadlines, starlette.applications, uvicorn
app = starlette.applications.Starlette()
app.add_middleware(deadlines.asgi.DeadlineMiddleware, budget=2)
uvicorn.run(app, host="127.0.0.1", port=0)
"""
    environment = os.environ | {"DEADLINES_MODE": "watch"}
    command = [sys.executable, "-c", script]
    run = subprocess.run(command, env=environment, capture_output=True, timeout=60, check=False)
    assert run.returncode and b"DEADLINES_MODE must be" in run.stderr


@pytest.mark.parametrize(
    ("stamp", "left"),
    [
        (lambda then: f"t={then:.3f}", 40),
        (lambda then: f"{then * 1e3:.0f}", 40),
        (lambda then: f"t={then * 1e6:.0f}", 40),
        (lambda then: f"t={then + 50}", 60),
        (lambda then: f"t={then - 86400}", 60),
        (lambda then: "t=yesterday", 60),
    ],
)
def test_time_queued_at_a_trusted_proxy_counts(stamp, left):
    headers = {"X-Request-Start": stamp(time.time() - 20)}
    assert round(invoke(remaining, headers=headers, budget=60, trust_callers=True), -1) == left


@each_ingress
def test_the_body_of_the_504_can_be_replaced(kind, serve_asgi):
    def page(cause):
        return "text/html; charset=utf-8", f"<p>Désolé: {cause}"

    with serving(kind, serve_asgi, lambda body: refused(), budget=1, timeout_body=page) as url:
        response = requests.get(url + "/a", timeout=20)
    assert (response.status_code, response.text) == (504, "<p>Désolé: too_little_time")
