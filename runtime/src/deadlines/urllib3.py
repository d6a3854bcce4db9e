"""A urllib3 `Retry` that stays inside the deadline."""

import copy
import functools
from typing import Any, Self, cast

import urllib3

from . import _attempts
from ._deadline import active

__all__ = ["Retry", "bounded"]


class Retry(urllib3.Retry):
    """Runs out of retries when the next sleep, Retry-After included, and `need` do not fit.

    Use it in place of `urllib3.Retry`, directly or as a base class.
    """

    need: float = 0

    def new(self, **changes: Any) -> Self:
        following = super().new(**changes)
        following.need = self.need
        return following

    def increment(
        self,
        method: str | None = None,
        url: str | None = None,
        response: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Self:
        following = super().increment(method, url, response, *args, **kwargs)
        if active.get() is None or (response is not None and response.get_redirect_location()):
            return following
        if _attempts.may_retry(_attempts.longest_pause(following, response) + self.need):
            return following
        # Fail exactly as the last permitted attempt would, so that existing handlers still match.
        exhausted = copy.copy(self)
        exhausted.total = 0
        return super(Retry, exhausted).increment(method, url, response, *args, **kwargs)


def bounded(retries: urllib3.Retry | int, *, need: float = 0) -> Retry:
    """A deadline-aware copy of any `Retry`, or of a count as `HTTPAdapter` reads one."""
    if not isinstance(retries, urllib3.Retry):
        retries = urllib3.Retry.from_int(retries)
    policy = cast(Retry, copy.copy(retries))
    if not isinstance(retries, Retry):
        policy.__class__ = _bounded_class(cast(Any, type(retries)))
    policy.need = need
    return policy


@functools.cache
def _bounded_class(original: Any) -> type[Retry]:
    # Ours comes last, so that a subclass's own `increment` runs once for each failure.
    return Retry if original is urllib3.Retry else type(original.__name__, (original, Retry), {})
