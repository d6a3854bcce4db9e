"""Sends one request of each outcome through the ASGI ingress, and prints the telemetry."""

import asyncio
import json
import time

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider

import deadlines

SPANS = {}


async def app(scope, receive, send):
    match scope["path"]:
        case "/ok":
            async with deadlines.Limit(1).admit(), deadlines.optional():
                deadlines.check(need=600)
        case "/expire" | "/leave":
            await asyncio.Event().wait()
        case "/queue":
            limit = deadlines.Limit(1, service_time=600)
            async with limit.admit(), limit.admit():
                pass
        case "/downstream":
            raise deadlines.DeadlineExceeded(deadlines.Cause.DOWNSTREAM_REJECTED)
        case "/late":
            time.sleep(0.11)
    await send({"type": "http.response.start", "status": 200})


async def request(middleware, path, milliseconds):
    async def receive():
        if path != "/leave":
            await asyncio.Event().wait()
        return {"type": "http.disconnect"}

    headers = [(b"x-deadline-ms", b"%d" % milliseconds), (b"x-deadline-attempt", b"3")]
    scope = {"type": "http", "method": "GET", "path": path, "headers": headers}
    with trace.get_tracer("server").start_as_current_span(path) as span:
        await middleware(scope, receive, asyncio.Queue().put)
    SPANS[path] = dict(span.attributes)


# Built before the providers are set, as happens when the SDK is configured last.
middleware = deadlines.asgi.DeadlineMiddleware(app, budget=60, trust_callers=True, cancel=["*"])
reader = InMemoryMetricReader()
metrics.set_meter_provider(MeterProvider([reader]))
trace.set_tracer_provider(TracerProvider())

for path in ("/ok", "/expire", "/leave", "/queue", "/downstream", "/late"):
    asyncio.run(request(middleware, path, 100 if path in ("/expire", "/late") else 30_000))

(scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
points = {metric.name: metric.data.data_points for metric in scope.metrics}
counts = {
    name: {point.attributes["cause"]: point.value for point in points[f"deadlines.{name}"]}
    for name in ("exceeded", "dropped")
}
print(json.dumps({"spans": SPANS, "metrics": list(points), **counts}))
