"""DL407: a blocking call moves off the event loop."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.layout import insert_before, statement_of
from deadline_lint.fixes.safety.protection import protect
from deadline_lint.fixes.strategy import Strategy
from deadline_lint.program.bounds import LONGEST_REQUEST_PATH
from deadline_lint.program.roles import names_of
from deadline_lint.semantics.entry_points.request_paths import may_serve_requests
from deadline_lint.semantics.queues.hand_offs import handoff
from deadline_lint.semantics.resources.blocking import Blocked, blocked_at, is_generator, may_wait
from deadline_lint.semantics.resources.ingress import is_under_ingress
from deadline_lint.semantics.resources.waits import resource_wait
from deadline_lint.semantics.timeouts.deadline_contexts import is_checked
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.syntax.flow import called_as
from deadline_lint.syntax.nodes import Assign, Attr, Call, Comp, Item, Loop, is_op


def move_to_thread(draft: Draft, found: Blocked) -> None:
    project, node = draft.project, found.node
    wait = resource_wait(project, found.wait)
    if wait and wait.spec.thread_bound:
        raise Declined(f"it waits for {found.noun} of a kind that belongs to one thread")
    if isinstance(found.wait, Call) and handoff(project, found.wait):
        raise Declined("a job that must run could be refused while it waits for a thread")
    if not isinstance(node, Call) or isinstance(node.parent, Item | Loop):
        raise Declined("the statement around it blocks too: move that into a function first")
    if found.is_property:
        raise Declined("a property blocks: make it a method first")
    if found.chain and (is_generator(found.chain[0][1]) or found.chain[0][1].name == "__iter__"):
        raise Declined("a generator blocks where it is iterated over, not where it is called")
    if any(isinstance(each, Comp) and each.kind == "generator" for each in node.ancestors()):
        raise Declined("an `await` would make the generator asynchronous")
    inner = (each for each in node.walk() if each is not node and may_wait(project, each))
    if any(blocked_at(project, each, LONGEST_REQUEST_PATH) for each in inner):
        raise Declined("a call inside it blocks too")
    draft.unsafe("other requests will run meanwhile, and may touch what it uses")
    is_operand = isinstance(node.parent, Attr) or called_as(node) or is_op(node.parent, "[]", "**")
    opening, closing = ("(await ", ")") if is_operand else ("await ", "")
    if "time.sleep" in names_of(project, node.func):
        draft.replace(node.func, opening + draft.name(node, "asyncio.sleep"))
        draft.wrap(node, "", closing)
        return
    opening += f"{draft.name(node, 'asyncio.to_thread')}("
    if found.chain and not node.mark and not outbound(project, node) and _is_plain(node):
        draft.wrap(node, opening, closing)
        draft.replace_span(node, node.func.end, node.func.end + 1, _separator(node))
    elif any(is_op(each, "await", "yield") or isinstance(each, Assign) for each in node.walk()):
        raise Declined("its arguments have to be worked out on the event loop")
    else:
        # As a call it stays in sight of the rules that judge its timeout.
        draft.wrap(node, f"{opening}lambda: ", f"){closing}")
    _check_budget(draft, node)


def _is_plain(call: Call) -> bool:
    """Whether its arguments can follow the function as they are written."""
    has_generator = any(isinstance(each.value, Comp) for each in call.args)
    return call.scope.module.text[call.func.end] == "(" and not has_generator


def _separator(call: Call) -> str:
    is_broken = call.scope.module.text[call.func.end + 1] in "\r\n"
    return "" if not call.args else "," if is_broken else ", "


def _check_budget(draft: Draft, call: Call) -> None:
    """The pool can fill up, and only an ingress carries the deadline into it."""
    project = draft.project
    if not draft.settings.budget and not is_checked(project, call):
        if may_serve_requests(project, call, is_under_ingress):
            insert_before(draft, statement_of(call), f"{draft.runtime(call, 'check')}()")
            protect(draft, call)


FIXES = [Strategy(("DL407",), Blocked, move_to_thread)]
