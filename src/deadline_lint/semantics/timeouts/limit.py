"""What limits a wait, and what comes of combining limits."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from deadline_lint.settings.pack_schema import Argument
from deadline_lint.syntax.arguments import Passed, argument_for, as_bound
from deadline_lint.syntax.nodes import Node, Param

# A floor or a padding this low only keeps a timeout from reaching zero.
NEAR_ZERO = 0.1
_MILLISECONDS = 1000


class Limit(Struct, frozen=True):
    """`derived` is computed from time left; `parameter` is whatever the caller passes."""

    kind: Literal["fixed", "unlimited", "derived", "parameter", "unknown"]
    # Where the value is set, or where time left is read.
    origin: Node | None = None
    # The fixed value, or the cap of a derived one, where it is known.
    seconds: float | None = None
    param: Param | None = None
    # For a parameter, what the function falls back on when it gets `None`.
    otherwise: "Limit | None" = None
    # It is unlimited because a setting defaults to `None`.
    setting: bool = False
    # How derived time was lengthened: "padded", "floored" or "replaced".
    extended: str = ""
    # Derived time that is a caller's whole time left, with no margin or cap.
    raw: bool = False
    # Derived time that has been multiplied into a smaller unit.
    scaled: bool = False
    # For one that comes in `*args`, `**kwargs` or a dict: where callers put it, and the limit if
    # they do not.
    spread: Argument | None = None
    absent: "Limit | None" = None
    # It was read off only some of the callers that choose it.
    sampled: bool = False
    # It leaves the choice to the client, as `NOT_GIVEN` does. It is unknown until that is read.
    defers: bool = False

    def argument(self, bound: bool) -> Argument:
        """Where a call to the parameter's function passes it."""
        assert self.param is not None
        return as_bound(self.spread, bound) if self.spread else argument_for(self.param, bound)


UNKNOWN = Limit("unknown")
DEFERRED = Limit("unknown", defers=True)


def unless_passed(given: Passed, absent: Limit) -> Limit:
    """The limit at a call that spells no timeout, and may be handed one."""
    if given.opaque:
        # Options from elsewhere can change a fixed limit, but hardly to the time left.
        is_fixed = absent.kind == "fixed" and not any(e.scope.find("imeout") for e in given.opaque)
        return absent if is_fixed else UNKNOWN
    if not given.forwarded:
        return absent
    param = given.forwarded[0]
    return Limit("parameter", param, param=param, spread=given.onward, absent=absent)


def either(limits: Iterable[Limit]) -> Limit:
    """One verdict for a value that can be any of these: the one that says least against it."""
    found = list(limits)
    derived, parameters, unknown, fixed = (
        [each for each in found if each.kind == kind]
        for kind in ("derived", "parameter", "unknown", "fixed")
    )
    if derived:
        return min(derived, key=lambda each: (not each.extended, each.raw))
    longest = max(fixed, key=lambda each: each.seconds or 0, default=None)
    if unknown and not (longest and all(each.defers for each in unknown)):
        longest = DEFERRED if all(each.defers for each in unknown) else UNKNOWN
    if parameters:
        own = parameters[0].otherwise
        return replace(parameters[0], otherwise=own if own and not own.defers else longest or own)
    return longest or next(iter(found), UNKNOWN)


def least(parts: list[Limit]) -> Limit:
    cap = min((each.seconds for each in parts if each.seconds is not None), default=None)
    if derived := [each for each in parts if each.kind == "derived"]:
        found = min(derived, key=lambda each: bool(each.extended))
        return replace(found, seconds=cap, raw=found.raw and len(parts) == 1)
    found = either(parts)
    return replace(found, seconds=cap) if found.kind == "fixed" else found


def greatest(parts: list[Limit]) -> Limit:
    found = either(parts)
    floor = max((each.seconds or 0 for each in parts if each.kind == "fixed"), default=0)
    is_raised = floor / (_MILLISECONDS if found.scaled else 1) > NEAR_ZERO
    return extended(found, "floored") if is_raised else found


def connect_then_read(parts: list[Limit]) -> Limit:
    """A stalled response ends only at the second of the pair."""
    total = sum(each.seconds or 0 for each in parts)
    return replace(parts[-1], seconds=total or None) if parts[-1].kind == "fixed" else parts[-1]


def adjusted(op: str, parts: list[Limit]) -> Limit:
    """The result of arithmetic on time left or on a parameter."""
    found, other = either(parts), longest_fixed(parts)
    if found.kind != "derived":
        return replace(found, scaled=True) if found.kind == "parameter" else UNKNOWN
    if (op == "+" and other > NEAR_ZERO) or (op == "*" and 1 < other < _MILLISECONDS):
        return extended(found, "padded")
    only_changes_unit = op in ("*", "/", "//") and other in (_MILLISECONDS, 1 / _MILLISECONDS)
    is_scaled = found.scaled or (op == "*" and other >= _MILLISECONDS)
    return replace(found, raw=found.raw and only_changes_unit, scaled=is_scaled, seconds=None)


def extended(limit: Limit, how: str) -> Limit:
    return replace(limit, extended=how, raw=False) if limit.kind == "derived" else limit


def longest_fixed(parts: list[Limit]) -> float:
    """One whose length is not known counts as a second."""
    fixed = (each.seconds for each in parts if each.kind == "fixed")
    return max((1 if seconds is None else seconds for seconds in fixed), default=0)
