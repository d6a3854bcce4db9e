"""`propagate`: makes client libraries tell the named hosts how much time is left."""

import importlib
import importlib.util
import logging
import threading

from . import outbound

_LIBRARIES = {
    "urllib": "for_urllib",
    "urllib3": "for_urllib3",  # requests sends through it.
    "httpx": "for_httpx",
    "httpx2": "for_httpx",
    "aiohttp": "for_aiohttp",
    "grpc": "for_grpc",
}

_patched: set[str] = set()
_patching = threading.Lock()


def propagate(*hosts: str, strict: bool = False) -> None:
    """Send the time left and the attempt number on calls to `hosts`, and to no others.

    A host is `name`, `name:port` or `*.suffix`. Call this at start-up, before any gRPC channel
    is created; later calls add hosts. A call that starts after the budget is spent is taken
    for cleanup and goes ahead under its own timeout, unless `strict`, which makes it raise.
    """
    if not hosts:
        raise ValueError("name at least one host to propagate to")
    with _patching:
        outbound.allow(hosts, strict)
        for library, adapter in _LIBRARIES.items():
            if library not in _patched and importlib.util.find_spec(library):
                _patch(library, adapter)


def stop_propagating() -> None:
    """Forget every host named so far."""
    outbound.forget()


def _patch(library: str, adapter: str) -> None:
    try:
        module = importlib.import_module(library)
        importlib.import_module(f"{__name__}.{adapter}").patch(module)
    except (ImportError, AttributeError):
        # One broken or unfamiliar library, perhaps unused, must not stop the service starting.
        logging.getLogger("deadlines").warning("cannot propagate over %s", library, exc_info=True)
    _patched.add(library)
