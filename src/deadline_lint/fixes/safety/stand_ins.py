"""Objects that share a method's name with a library's, but not its timeout argument."""

from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.program.callees import from_callers
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import attribute, evaluate
from deadline_lint.program.values import Function, Given, Library, Value, Written
from deadline_lint.syntax.arguments import takes_keyword
from deadline_lint.syntax.nodes import Attr, Call, Comp, is_op


def may_meet_stand_in(project: Project, call: Call, keyword: str) -> bool:
    """As `source.get(key)` does, where `source` is a session or a dict."""
    if not isinstance(call.func, Attr):
        return False
    own = evaluate(project, call.func.value)
    handed = (v for e in own if isinstance(e, Given) for v in from_callers(project, e, call))
    return any(_rejects(project, each, call.name, keyword) for each in (*own, *handed))


def refuse_stand_ins(project: Project, call: Call, keyword: str) -> None:
    if may_meet_stand_in(project, call, keyword):
        raise Declined(f"it may be called on an object that takes no `{keyword}`")


def _rejects(project: Project, receiver: Value, method: str, keyword: str) -> bool:
    if isinstance(receiver, Written):
        return isinstance(receiver.node, Comp) or is_op(receiver.node, "dict")
    if isinstance(receiver, Library):
        return receiver.name == "builtins.dict()"
    return any(
        not takes_keyword(each.scope, keyword)
        for each in attribute(project, receiver, method)
        if isinstance(each, Function)
    )
