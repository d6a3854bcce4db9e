"""The arithmetic of worst cases. `inf` is unbounded."""

from collections.abc import Sequence
from math import inf, isfinite

from msgspec import Struct
from msgspec.structs import astuple, replace


class Span(Struct, frozen=True):
    """How long some code can take, in a form that composes before the deadline is known."""

    # With no deadline, when every wait runs to its own limit.
    seconds: float = 0
    # The same, leaving out the waits that have no limit.
    finite: float = 0
    # The part that goes on whatever time is left.
    heedless: float = 0
    # The same, leaving out the waits that have no limit. This is what DL106 judges.
    fixed: float = 0
    # The part that cancelling a task cannot cut short.
    blocking: float = 0
    # What can still follow a wait that ended at the deadline; -inf if no wait heeds it.
    overrun: float = -inf

    def under(self, deadline: float) -> float:
        """The worst case with this much time left at the start."""
        return min(self.seconds, max(self.heedless, _later(self.overrun, deadline)))


def single_wait(seconds: float, *, derived: bool = False, awaited: bool = False) -> Span:
    """A `derived` wait takes its limit from the time left, and `seconds` is its cap."""
    finite = seconds if isfinite(seconds) else 0
    blocking = 0 if awaited else seconds
    if derived:
        return Span(seconds, finite, blocking=blocking, overrun=0)
    return Span(seconds, finite, heedless=seconds, fixed=finite, blocking=blocking)


def one_after_another(spans: Sequence[Span]) -> Span:
    total = Span()
    for span in spans:
        total = Span(
            total.seconds + span.seconds,
            total.finite + span.finite,
            total.heedless + span.heedless,
            total.fixed + span.fixed,
            total.blocking + span.blocking,
            max(_later(total.overrun, span.heedless), span.overrun),
        )
    return total


def longest(spans: Sequence[Span]) -> Span:
    return Span(*map(max, zip(*map(astuple, spans), strict=True)))


def repeated(span: Span, times: float) -> Span:
    countable = times if isfinite(times) else 1
    return Span(
        scaled(span.seconds, times),
        span.finite * countable,
        scaled(span.heedless, times),
        span.fixed * countable,
        scaled(span.blocking, times),
        _later(span.overrun, scaled(span.heedless, times - 1)),
    )


def capped(span: Span, seconds: float) -> Span:
    """The span of code that is known to end within `seconds`."""
    if span.seconds <= seconds:
        return span
    return replace(Span(*(min(each, seconds) for each in astuple(span))), finite=seconds)


def stopping_at_deadline(span: Span, overrun: float) -> Span:
    """The span of code that ends at most `overrun` after the deadline."""
    if overrun >= span.seconds:
        return span
    return replace(span, heedless=min(span.heedless, overrun), overrun=min(span.heedless, overrun))


def scaled(amount: float, times: float) -> float:
    """Unlike `*`, takes nothing repeated forever to be nothing."""
    return amount * times if amount and times else 0


def exceeds(seconds: float, budget: float) -> bool:
    """In floating point, 0.1 + 0.2 is more than 0.3."""
    return round(seconds - budget, 6) > 0


def duration(seconds: float) -> str:
    if seconds == inf:
        return "unbounded"
    return f"{seconds:,.0f} s" if seconds >= 1000 else f"{seconds:.4g} s"


def _later(overrun: float, seconds: float) -> float:
    return overrun if overrun == -inf else overrun + seconds
