"""Bounds an await that takes no timeout, by cancelling it when the time left has passed."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.layout import enclose, simple_statement_of
from deadline_lint.fixes.safety.fallbacks import REFUSAL, has_fallback
from deadline_lint.fixes.strategies.time_left import TimeLeft
from deadline_lint.settings.pack_schema import Timed
from deadline_lint.syntax.flow import is_awaited
from deadline_lint.syntax.nodes import Call, is_op

_SCOPE = "asyncio.timeout"


def interrupt_at_deadline(draft: Draft, call: Call, spec: Timed) -> None:
    """With no deadline the scope's limit is `None`, and the client's own timeout stays as it is."""
    if not is_awaited(call):
        raise Declined("this call takes no timeout")
    statement = simple_statement_of(call)
    if statement is None or sum(is_op(each, "await") for each in statement.walk()) > 1:
        raise Declined("this call takes no timeout, and is not in a statement of its own")
    if has_fallback(draft, call, spec.timeout_error):
        draft.unsafe("its fallback catches the library's timeout, and not the scope's")
    left = TimeLeft(draft, call, Timed(names=(), timeout_error=REFUSAL)).call(None)
    enclose(draft, statement, f"async with {draft.name(call, _SCOPE)}({left}):")
