"""Runs the code blocks of docs/runtime-recipes.md, and checks the telemetry it describes."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pybreaker
import pytest
import requests

import deadlines

RECIPES = (Path(__file__).parents[2] / "docs" / "runtime-recipes.md").read_text()


@pytest.fixture
def recipe():
    names = {}
    exec(re.search(r"```python\n(.*?)```", RECIPES, re.DOTALL)[1], names)
    return names


def test_the_breaker_opens_when_the_dependency_fails(recipe, upstream):
    with deadlines.within(60):
        for _ in range(5):
            with pytest.raises((requests.HTTPError, pybreaker.CircuitBreakerError)):
                recipe["fetch"](upstream.url + "?status=503")
        with pytest.raises(pybreaker.CircuitBreakerError):
            recipe["fetch"](upstream.url)
    assert len(upstream.seen) == 5 and recipe["limit"].in_use == 0


def test_impatient_callers_cannot_open_the_breaker(recipe, upstream):
    for budget in [0, 0.03] * 6:
        with deadlines.within(budget), pytest.raises(deadlines.DeadlineExceeded):
            recipe["fetch"](upstream.url + "?stall=1")
    assert recipe["breaker"].current_state == "closed"


def test_a_504_counts_only_if_the_dependency_had_its_whole_cap(recipe, upstream):
    for _ in range(6):
        with deadlines.within(0.9), pytest.raises(deadlines.DeadlineExceeded):
            recipe["fetch"](upstream.url + "?status=504")
    assert recipe["breaker"].current_state == "closed"
    for _ in range(5):
        with (
            deadlines.within(60),
            pytest.raises((requests.HTTPError, pybreaker.CircuitBreakerError)),
        ):
            recipe["fetch"](upstream.url + "?status=504")
    assert recipe["breaker"].current_state == "open"


def block(heading):
    return re.search(rf"## {heading}\n.*?```python\n(.*?)```", RECIPES, re.DOTALL)[1]


def test_the_testing_recipe_passes(tmp_path):
    (tmp_path / "test_recipe.py").write_text(block("Test a service's deadlines"))
    command = [sys.executable, "-m", "pytest", "-q", "test_recipe.py"]
    assert b"1 passed" in subprocess.check_output(command, cwd=tmp_path, timeout=60)


def test_under_gevent_each_request_has_its_own_deadline(upstream):
    driver = f"""
def request(seconds):
    try:
        with deadlines.within(seconds):
            return fetch_all([{upstream.url!r} + "?delay=0.6"] * 2)
    except (requests.Timeout, deadlines.DeadlineExceeded):
        return "cut"

print([job.get() for job in [gevent.spawn(request, seconds) for seconds in (0.3, 30)]])
"""
    command = [sys.executable, "-c", block("Run under gevent") + driver]
    assert subprocess.check_output(command, text=True, timeout=60) == "['cut', ['', '']]\n"


def observe():
    # The SDK's providers can be set only once in a process.
    script = Path(__file__).with_name("observed_service.py")
    return json.loads(subprocess.check_output([sys.executable, script], timeout=60))


def test_spans_and_metrics_tell_the_outcomes_apart():
    seen = observe()
    assert seen["exceeded"] == dict.fromkeys(
        ["expired", "client_gone", "queue_rejected", "downstream_rejected", "late"], 1
    )
    assert seen["dropped"] == {"queue_rejected": 1, "too_little_time": 1}
    ok, expired = seen["spans"]["/ok"], seen["spans"]["/expire"]
    assert (ok["deadline.budget"], ok["deadline.attempt"]) == (60, 3)
    assert 0 < ok["deadline.left_on_exit"] < ok["deadline.left_on_entry"] == 30
    assert "deadline.queue_delay" in ok and "deadline.cause" not in ok
    assert expired["deadline.cause"] == "expired"
    assert expired["deadline.margin_used"] > expired["deadline.stop_delay"] >= 0
    assert seen["spans"]["/leave"]["deadline.stop_delay"] >= 0
    assert all(f"`{name}`" in RECIPES for name in [*seen["metrics"], *ok, *expired])


def test_everything_works_without_opentelemetry():
    script = """
import sys
sys.modules["opentelemetry"] = None
import deadlines
@deadlines.aws_lambda.with_deadline(60)
def handler(event, context):
    with deadlines.Limit(1).admit(), deadlines.optional():
        deadlines.check(600)
    deadlines.check(600)
print(handler({"httpMethod": "GET"}, None)["statusCode"])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "504\n"
