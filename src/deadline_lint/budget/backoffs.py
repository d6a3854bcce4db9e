"""How long retries pause, by a library's policy or by a `sleep` in a loop."""

import operator
from collections.abc import Callable
from functools import cache, reduce
from math import inf
from pathlib import Path

from deadline_lint.program.constants import converted, number
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import libraries
from deadline_lint.program.roles import names_of
from deadline_lint.settings.catalog import Table
from deadline_lint.settings.pack_schema import Argument, Entry, Schema
from deadline_lint.settings.toml_files import read_toml, validate
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import passed
from deadline_lint.syntax.flow import reaching
from deadline_lint.syntax.nodes import Assign, Call, Loop, Name, Node, Op, dotted, operands

# Later pauses are taken to be as long as this one, which keeps powers finite.
_MOST_TURNS = 64
_MOST_HOPS = 8
_OPERATORS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "**": pow,
}


class _Setting(Argument, frozen=True):
    default: float = 0
    scale: float = 1
    # An older keyword for the same term.
    formerly: str | None = None


class _Backoff(Entry, frozen=True, kw_only=True):
    first: _Setting | float = 0
    factor: _Setting | float = 1
    step: _Setting | float = 0
    jitter: _Setting | float = 0
    least: _Setting | float = 0
    most: _Setting | float = inf
    # There is no pause before the first retry.
    retries_at_once: bool = False


class _Backoffs(Schema, frozen=True):
    backoff: tuple[_Backoff, ...]


@cache
def _table() -> Table[_Backoff]:
    file = Path(__file__).with_suffix(".toml")
    entries = validate(read_toml(file), _Backoffs, str(file)).backoff
    return Table((entry.names, entry) for entry in entries)


def library_pauses(project: Project, name: str, call: Call, count: float) -> float | None:
    """The total of `count` pauses of the strategy `name`, whose settings `call` holds."""
    backoff = _table().get(name)
    if backoff is None:
        return None
    terms = backoff.first, backoff.factor, backoff.step, backoff.jitter, backoff.least, backoff.most
    values = [value for term in terms if (value := _setting(project, call, term)) is not None]
    if len(values) < len(terms):
        return None
    first, factor, step, jitter, least, most = values

    def pause(turn: int) -> float:
        if backoff.retries_at_once and not turn:
            return 0
        return max(least, min(most, first * factor**turn + step * turn + jitter))

    return _total(pause, count)


def strategy_pauses(project: Project, strategy: Node, policy: Call, count: float) -> float | None:
    """As `library_pauses`, for what a policy is given: `wait_fixed(1)`, `expo`, or a sum."""
    if parts := operands(strategy, "+"):
        totals = [strategy_pauses(project, part, policy, count) for part in parts]
        return None if None in totals else sum(filter(None, totals))
    for value in libraries(project, strategy):
        made = value.name.endswith("()") and value.origins
        call = value.origins[-1] if made else policy
        return library_pauses(project, value.name.removesuffix("()"), call, count)
    return None


def mean_sleep(project: Project, delay: Node, loop: Loop | None, turns: float) -> float | None:
    """The mean over a loop's turns of a delay that may grow, as `2 ** attempt` does."""
    total = _total(lambda turn: _amount(project, delay, loop, turn, _MOST_HOPS), turns)
    return None if total is None else max(total, 0) / turns


def _setting(project: Project, call: Call, term: _Setting | float) -> float | None:
    if not isinstance(term, _Setting):
        return term
    given = passed(call, term)
    if given.absent and term.formerly:
        given = passed(call, Argument(keyword=term.formerly))
    if given.absent:
        return term.default
    value = number(project, given.values[0]) if given.values else None
    return None if value is None else value * term.scale


def _total(pause: Callable[[int], float | None], count: float) -> float | None:
    try:
        pauses = [pause(turn) for turn in range(int(min(count, _MOST_TURNS)))]
        if None in pauses:
            return None
        later = (pauses[-1] or 0) * (count - len(pauses)) if pauses and pauses[-1] else 0
        return float(sum(filter(None, pauses)) + later)
    except (ArithmeticError, TypeError):  # Division by zero, overflow, or a complex power.
        return None


@remembered(None)
def _amount(project: Project, node: Node, loop: Loop | None, turn: int, hops: int) -> float | None:
    """The greatest value of `node` on one turn of `loop`."""
    parts: list[Node] = []
    combine: Callable[[float, float], float] = max
    if isinstance(node, Name) and loop and hops:
        return _variable(project, node, loop, turn, hops - 1)
    if isinstance(node, Op) and node.op in _OPERATORS:
        parts, combine = [*node.operands], _OPERATORS[node.op]
    elif isinstance(node, Call):
        known = names_of(project, node.func)
        if "random.random" in known:
            return 1
        if dotted(node.func) in ("min", "max") or {"random.uniform", "random.randint"} & {*known}:
            parts, combine = [*node.positional], min if node.name == "min" else max
        elif inner := converted(node):
            parts = [inner]
    if not parts:
        return number(project, node)
    values = [_amount(project, part, loop, turn, hops) for part in parts]
    known_values = [value for value in values if value is not None]
    # The least of anything and a known value is at most that value.
    if not known_values or (None in values and combine is not min):
        return None
    return reduce(combine, known_values)


def _variable(project: Project, name: Name, loop: Loop, turn: int, hops: int) -> float | None:
    if isinstance(loop.target, Name) and loop.target.id == name.id:
        bounds = loop.source.positional if isinstance(loop.source, Call) else []
        first = number(project, bounds[0]) if len(bounds) > 1 else 0
        return None if first is None else first + turn
    bindings = reaching(name)
    inside = [each for each in bindings if loop.contains(each.node)]
    if not inside:
        return number(project, name)
    if (
        len(inside) > 1
        or not isinstance(change := inside[0].node.parent, Assign)
        or not change.value
    ):
        return None
    done = change.end <= name.start
    if not (done or turn):
        return _initial(project, name, loop)
    if change.op == "=":
        # `delay = min(delay * 2, cap)` refers to itself, one turn back each time.
        return _amount(project, change.value, loop, turn - (not done), hops + (not done))
    start, by = _initial(project, name, loop), number(project, change.value)
    if start is None or by is None or change.op not in ("+=", "*="):
        return None
    return start + by * (turn + done) if change.op == "+=" else start * by ** (turn + done)


def _initial(project: Project, name: Name, loop: Loop) -> float | None:
    earlier = [each for each in name.scope.bindings(name.id) if each.node.end <= loop.start]
    given = earlier and (earlier[-1].value or getattr(earlier[-1].node, "default", None))
    return number(project, given or None)
