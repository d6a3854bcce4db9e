"""A service's settings for its ingress, from its code and its environment."""

import fnmatch
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from math import inf
from typing import Literal, TypedDict, get_args

from . import _headers, _telemetry
from ._errors import Cause
from ._imports import watch_libraries
from ._log import Log
from ._scopes import valid_margin

Mode = Literal["enforce", "observe", "off"]

# With no margin, a client's timeout and the request's expiry coincide and no fallback can run.
_DEFAULT_MARGIN_SHARE = 0.1
_LONGEST_DEFAULT_MARGIN = 0.05


class Options(TypedDict, total=False):
    """What every ingress takes. A route is a glob, with or without a method: `POST /files/*`."""

    margin: float | None
    routes: Mapping[str, float | None] | None
    trust_callers: bool
    cancel: Iterable[str]
    stop_after_writes: Iterable[str]
    mode: Mode
    # Returns the content type and the body of a 504.
    timeout_body: Callable[[Cause], tuple[str, str | bytes]]


class Policy:
    def __init__(self, budget: float | None, options: Options) -> None:
        if unknown := sorted(set(options) - set(Options.__annotations__)):
            known = ", ".join(Options.__annotations__)
            raise TypeError(f"an ingress takes no {unknown[0]!r}; it takes budget, {known}")
        margin, routes = options.get("margin"), options.get("routes") or {}
        self._margin = None if margin is None else valid_margin(margin)
        self.budget = self._valid_budget(budget, "a budget")
        if text := os.environ.get("DEADLINES_BUDGET", "").strip():
            self.budget = self._valid_budget(_number(text), "DEADLINES_BUDGET")
        self.mode = _valid_mode(options.get("mode", "enforce"), "mode")
        if text := os.environ.get("DEADLINES_MODE", "").strip():
            self.mode = _valid_mode(text.lower(), "DEADLINES_MODE")
        self.trusts_callers = options.get("trust_callers", False)
        if not isinstance(self.trusts_callers, bool):  # "false" from a settings file is true.
            raise ValueError(f"trust_callers must be True or False, not {self.trusts_callers!r}")
        self._routes = [
            (_Routes(route), self._valid_budget(seconds, f"the budget of {route!r}"))
            for route, seconds in routes.items()
        ]
        self.cancel = _Routes(options.get("cancel", ()))
        self.stop_after_writes = _Routes(options.get("stop_after_writes", ()))
        self._timeout_body = options.get("timeout_body", _json_body)
        if not callable(self._timeout_body):
            raise ValueError("timeout_body must be a function from a cause to (content type, body)")
        self.log = Log(insists=self.mode == "observe")
        self.otel = _telemetry.instruments()
        if self.mode != "off":
            watch_libraries()

    def _valid_budget(self, seconds: object, name: str) -> float | None:
        if seconds is None:
            return None
        if not isinstance(seconds, int | float) or not (self._margin or 0) < seconds < inf:
            raise ValueError(f"{name} must be None or seconds above the margin, not {seconds!r}")
        return seconds

    def budget_for(self, route: str) -> float | None:
        for pattern, seconds in self._routes:
            if route in pattern:
                return seconds
        return self.budget

    def margin_for(self, seconds: float) -> float:
        if self._margin is not None:
            return self._margin
        share = seconds * _DEFAULT_MARGIN_SHARE
        return _LONGEST_DEFAULT_MARGIN if share > _LONGEST_DEFAULT_MARGIN else max(share, 0)

    def gateway_timeout(self, cause: Cause) -> tuple[dict[str, str], bytes]:
        """The headers and body of the 504."""
        content_type, content = self._timeout_body(cause)
        body = content.encode() if isinstance(content, str) else content
        headers = {
            "Content-Type": content_type,
            "Content-Length": str(len(body)),
            _headers.CACHE_CONTROL: "no-store",
            _headers.EXCEEDED: cause.value,
        }
        return headers, body


class _Routes:
    """Globs that a request's "METHOD /path" may be `in`."""

    def __init__(self, globs: Iterable[str]) -> None:
        self._patterns = [_pattern(glob) for glob in ([globs] if isinstance(globs, str) else globs)]

    def __contains__(self, route: str) -> bool:
        return bool(self._patterns) and any(each.match(route) for each in self._patterns)


def _pattern(route: str) -> re.Pattern[str]:
    parts = re.fullmatch(r"(?:([A-Za-z]+) +)?([/*].*)", route)
    if parts is None:
        raise ValueError(f"a route looks like '/reports/*' or 'POST /files', not {route!r}")
    method = parts[1].upper() if parts[1] else r"\S+"
    return re.compile(f"{method} {fnmatch.translate(parts[2])}")


def _number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _valid_mode(mode: str, name: str) -> str:
    if mode not in get_args(Mode):
        raise ValueError(f"{name} must be 'enforce', 'observe' or 'off', not {mode!r}")
    return mode


def _json_body(cause: Cause) -> tuple[str, str]:
    return "application/json", json.dumps({"error": "deadline_exceeded", "cause": cause.value})
