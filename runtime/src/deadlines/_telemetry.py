"""Spans and metrics through the OpenTelemetry API, when it is installed."""

import functools

from ._errors import Cause

# The SDK's default buckets suit milliseconds, and would put every margin in the first.
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)

_HISTOGRAMS = {
    "time_left": "Time left when the response started.",
    "margin_used": "Time from the end of the usable budget to the response.",
    "stop_delay": "Time from expiry or cancellation until the handler stopped.",
    "queue_delay": "Time spent waiting for a permit or a worker.",
}


class Instruments:
    def __init__(self) -> None:
        from opentelemetry import metrics, trace

        meter = metrics.get_meter("deadlines")
        self.current_span = trace.get_current_span
        self.exceeded = meter.create_counter(
            "deadlines.exceeded", description="Requests that ran out of time, by cause."
        )
        self.dropped = meter.create_counter(
            "deadlines.dropped", description="Branches, queued work and retries given up, by cause."
        )
        self.histograms = {
            name: meter.create_histogram(
                f"deadlines.{name}", "s", description, explicit_bucket_boundaries_advisory=_BUCKETS
            )
            for name, description in _HISTOGRAMS.items()
        }

    def measure(self, name: str, seconds: float) -> None:
        self.histograms[name].record(seconds)
        self.current_span().set_attribute(f"deadline.{name}", seconds)


@functools.cache
def instruments() -> Instruments | None:
    try:
        return Instruments()
    except (ImportError, TypeError):  # Not installed, or older than bucket advice.
        return None


def dropped(cause: Cause) -> None:
    if otel := instruments():
        otel.dropped.add(1, {"cause": cause.value})
        otel.current_span().add_event("deadline.dropped", {"deadline.cause": cause.value})


def queued(seconds: float) -> None:
    if otel := instruments():
        otel.measure("queue_delay", seconds)


def retrying(attempt: int) -> None:
    if otel := instruments():
        otel.current_span().add_event("deadline.attempt", {"deadline.attempt": attempt})
