import time
from types import SimpleNamespace

import pytest

import deadlines
from deadlines.aws_lambda import with_deadline

REST = {"httpMethod": "GET", "path": "/a", "headers": {"X-Deadline-Ms": "20000"}}
HTTP = {
    "rawPath": "/a",
    "requestContext": {"http": {"method": "GET"}},
    "headers": {"x-deadline-ms": "20000"},
}
BALANCER = {"httpMethod": "GET", "path": "/a", "multiValueHeaders": {"x-deadline-ms": ["20000"]}}


def context(seconds):
    return SimpleNamespace(get_remaining_time_in_millis=lambda: seconds * 1000)


@with_deadline(budget=60, trust_callers=True)
def time_left(event, context):
    return round(deadlines.remaining(), -1)


@with_deadline()
def too_slow(event, context):
    deadlines.check(need=6000)


@pytest.mark.parametrize("event", [REST, HTTP, BALANCER])
def test_an_http_event_brings_its_header_and_gets_a_504(event):
    assert time_left(event, context(900)) == 20
    response = too_slow(event, context(900))
    assert response["statusCode"] == 504
    assert (
        "X-Deadline-Exceeded" in response["multiValueHeaders" if event is BALANCER else "headers"]
    )


@pytest.mark.parametrize("event", [{"Records": []}, [1], None, REST | {"methodArn": "arn"}])
def test_any_other_event_is_bound_by_the_invocation_and_fails_loudly(event):
    assert [time_left(event, each) for each in (context(30), context(900), None)] == [30, 60, 60]
    with pytest.raises(deadlines.DeadlineExceeded):
        too_slow(event, context(900))


def test_a_late_answer_is_delivered_and_marked():
    @with_deadline(budget=0.05)
    def late(event, context):
        time.sleep(0.06)
        return {"statusCode": 201}

    marked = {"statusCode": 201, "headers": {"X-Deadline-Exceeded": "late"}}
    assert late(REST, None) == marked
