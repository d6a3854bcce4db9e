"""Writes the call that reads the budget: the runtime's `remaining`, or the team's own function."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.layout import enclose, simple_statement_of
from deadline_lint.fixes.safety.fallbacks import REFUSAL, has_fallback, raises_argument
from deadline_lint.fixes.safety.protection import refuse_to_spin, spare_parallel_writes
from deadline_lint.program.imports import import_module
from deadline_lint.program.resolver import members
from deadline_lint.settings.pack_schema import Timed
from deadline_lint.syntax.flow import is_awaited
from deadline_lint.syntax.nodes import Call, Def, Node, is_op
from deadline_lint.syntax.scopes import scope_of

# Zero would mean no limit to some libraries, and an error to others.
SHORTEST_WAIT = "0.001"
_READERS = {"s": "remaining", "ms": "remaining_ms", "whole-s": "remaining_whole_seconds"}


class TimeLeft:
    """The time left at `place`, as a timeout for something that `spec` describes."""

    def __init__(self, draft: Draft, place: Node, spec: Timed) -> None:
        self._draft = draft
        refuse_to_spin(draft, place, spec.timeout_error or REFUSAL)
        if draft.own_time_left:
            self._function, self._needs_cap = _own_function(draft, place, spec)
            self._keyword, self._extras = "", []
        else:
            self._function, self._needs_cap = draft.runtime(place, _READERS[spec.unit]), False
            self._keyword = "cap="
            self._extras = raises_argument(draft, place, spec.timeout_error)

    def call(self, cap: str | None) -> str:
        if cap is None and self._needs_cap:
            raise Declined(f"`{self._function}` needs a cap; give one with --default-timeout")
        arguments = [] if cap is None else [self._keyword + cap]
        return f"{self._function}({', '.join([*arguments, *self._extras])})"

    def wrap(self, cap: Node, suffix: str = "") -> None:
        closing = "".join([suffix, *(f", {each}" for each in self._extras), ")"])
        self._draft.wrap(cap, f"{self._function}({self._keyword}", closing)


def interrupt_at_deadline(draft: Draft, call: Call, spec: Timed) -> None:
    """With no deadline the scope's limit is `None`, and the client's own timeout stays as it is."""
    statement = simple_statement_of(call)
    if (
        not is_awaited(call)
        or statement is None
        or sum(is_op(each, "await") for each in statement.walk()) > 1
    ):
        raise Declined("this call takes no timeout, and is not an `await` of its own")
    if has_fallback(draft, call, spec.timeout_error):
        draft.unsafe("its fallback catches the library's timeout, and not the scope's")
    spare_parallel_writes(draft, call)
    left = TimeLeft(draft, call, Timed(names=(), timeout_error=REFUSAL)).call(None)
    enclose(draft, statement, f"async with {draft.name(call, 'asyncio.timeout')}({left}):")


def _own_function(draft: Draft, place: Node, spec: Timed) -> tuple[str, bool]:
    """How to call it, and whether its cap is required."""
    project, module = draft.project, place.scope.module
    name = draft.own_time_left or ""
    if spec.unit != "s":
        raise Declined(f"`{name}` gives seconds, and this call takes another unit")
    if has_fallback(draft, place, spec.timeout_error):
        draft.unsafe(f"if `{name}` raises, the fallback for the library's timeout does not run")
    holder, _, word = name.rpartition(".")
    found = [each.node for each in members(project, import_module(project, module, holder), word)]
    definition = next((each for each in found if isinstance(each, Def)), None)
    if definition is None:
        return draft.name(place, name), True
    if scope_of(definition) is place.scope:
        raise Declined("it is inside the time-left function itself")
    needs_cap = any(param.default is None for param in definition.params[:1])
    return word if definition.scope.module is module else draft.name(place, name), needs_cap
