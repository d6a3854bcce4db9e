"""Turns a pack as it is written into the entries that hold for one project."""

from collections.abc import Iterator
from math import inf

from msgspec.structs import replace

from deadline_lint.settings.pack_schema import Earlier, Outbound, Pack
from deadline_lint.settings.versions import Allowed, Versions, version


def loaded(pack: Pack, versions: Versions) -> Pack:
    calls = [each for entry in pack.call for each in _by_effect(entry)]
    if not pack.earlier:
        return replace(pack, call=tuple(calls))
    periods = _periods(pack, versions.allowed(*pack.distributions))
    holders = (
        replace(each, default=_default(each.default, periods[-1])) if each.default else each
        for each in pack.timeout
    )
    return replace(pack, call=tuple(_as_of(each, periods) for each in calls), timeout=(*holders,))


def _by_effect(call: Outbound) -> Iterator[Outbound]:
    """In the order in which their wildcards are tried."""
    plain = replace(call, writes=(), idempotent=())
    if call.writes:
        yield replace(plain, names=call.writes, effect="write")
    if call.idempotent:
        yield replace(plain, names=call.idempotent, effect="idempotent")
    yield plain


def _periods(pack: Pack, allowed: Allowed) -> list[Earlier | None]:
    """Those that the project's version may be of, oldest first. `None` is the present."""
    found: list[Earlier | None] = []
    for period in sorted(pack.earlier, key=lambda each: version(each.before)):
        if allowed.oldest < version(period.before):
            found.append(period)
        if allowed.newest < version(period.before):
            return found
    return [*found, None]


def _as_of(call: Outbound, periods: list[Earlier | None]) -> Outbound:
    """By the newest version that may be in use."""
    *older, newest = (_during(call, each) for each in periods)
    if all(each.default == newest.default for each in older):
        return newest
    return replace(newest, default_assumed=True)


def _during(call: Outbound, period: Earlier | None) -> Outbound:
    attempts = period.attempts if period and call.attempts > 1 else None
    return replace(call, default=_default(call.default, period), attempts=attempts or call.attempts)


def _default(present: float | None, period: Earlier | None) -> float | None:
    if period is None or period.default is None:
        return present
    return None if period.default == inf else period.default
