"""SDKs' own retries: a bounded call takes no pause that would outlast the deadline."""

import pkgutil
import time
from types import SimpleNamespace
from typing import Any

from .._calls import latest
from . import around

# What each SDK raises for a call that took too long.
_ERRORS = {
    "anthropic": "anthropic:APITimeoutError",
    "azure": "azure.core.exceptions:ServiceResponseError",
    "botocore": "botocore.exceptions:ReadTimeoutError",
    "elastic_transport": "elastic_transport:ConnectionTimeout",
    "google": "google.api_core.exceptions:RetryError",
    "openai": "openai:APITimeoutError",
    "slack_sdk": "builtins:TimeoutError",
    "stripe": "stripe:APIConnectionError",
}


def patch_choice(module: Any) -> None:
    """For an SDK with one method that chooses the pause of its blocking and async clients."""
    if hasattr(module, "BaseClient"):
        install = around(module.BaseClient, "_calculate_retry_timeout")
    else:
        install = around(module.HTTPClient, "_sleep_time_seconds")
    install(lambda original, *args, **kwargs: _admitted(module, original(*args, **kwargs)))


def patch_sleep(module: Any) -> None:
    """For a module that only sleeps between attempts."""

    class Time(SimpleNamespace):
        def __getattr__(self, name: str) -> Any:
            return getattr(time, name)

    module.time = Time(sleep=lambda seconds: time.sleep(_admitted(module, seconds)))


def _admitted(module: Any, seconds: float) -> float:
    if call := latest():
        call.check(pkgutil.resolve_name(_ERRORS[module.__name__.partition(".")[0]]), need=seconds)
    return seconds
