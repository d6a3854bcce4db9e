"""SDKs' own retries: a bounded call takes no pause that would outlast the deadline."""

import importlib
import time
from types import SimpleNamespace
from typing import Any

from .._calls import latest
from . import around

# For each SDK: its timeout error, and the method that chooses the length of a pause.
_SDKS = {
    "openai": ("_exceptions", "APITimeoutError", "BaseClient", "_calculate_retry_timeout"),
    "anthropic": ("_exceptions", "APITimeoutError", "BaseClient", "_calculate_retry_timeout"),
    "stripe": ("_error", "APIConnectionError", "HTTPClient", "_sleep_time_seconds"),
    "botocore": ("exceptions", "ReadTimeoutError", None, None),
}


def patch(module: Any) -> None:
    sdk = module.__name__.partition(".")[0]
    errors, error, owner, method = _SDKS[sdk]

    def admitted(seconds: float) -> float:
        if call := latest():
            call.check(getattr(importlib.import_module(f"{sdk}.{errors}"), error), need=seconds)
        return seconds

    if owner and method:
        around(getattr(module, owner), method)(
            lambda original, *args, **kwargs: admitted(original(*args, **kwargs))
        )
    else:  # It chooses and sleeps in one step.
        sleep = {"sleep": lambda seconds: time.sleep(admitted(seconds))}
        module.time = SimpleNamespace(**vars(time) | sleep)
