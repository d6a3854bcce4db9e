"""DL202 and DL203 for a library's retry: the runtime's adapter for that library."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.layout import add_argument, binds_loosely
from deadline_lint.fixes.editing.line_length import fit
from deadline_lint.fixes.safety.protection import detach_what_must_finish, protect
from deadline_lint.program.project import Project
from deadline_lint.program.references import calls_spelled, spelled
from deadline_lint.program.resolver import evaluate, libraries, library_bases
from deadline_lint.program.roles import entry_for
from deadline_lint.program.values import Class
from deadline_lint.semantics.retries.finding import retry_at
from deadline_lint.semantics.retries.retry import Retry
from deadline_lint.semantics.timeouts.outbound_calls import outbound_calls_in
from deadline_lint.syntax.arguments import passed
from deadline_lint.syntax.flow import assigned_to, called_as
from deadline_lint.syntax.nodes import Call, Expr, Loop, Name, Node, dotted, last_word, receiver_of


def bound_policy(draft: Draft, retry: Retry) -> None:
    project, policy = draft.project, retry.policy
    assert policy is not None
    use = _policy_use(project, retry)
    func = use.func if isinstance(use, Call) else use
    adapter = entry_for(project, func, draft.facts.counterparts) or _inherited(draft, func)
    if adapter is None:
        raise Declined("the runtime has no adapter for this retry library")
    if adapter in project.catalog.role("stop-deadline"):
        _add_stop(draft, retry, use, f"{draft.name(use, adapter)}()")
    elif adapter in project.catalog.role("passthrough"):
        assert isinstance(use, Call)
        count = passed(use, policy.attempts).values
        if len(count) != 1 or not use.contains(count[0]):
            raise Declined("its retries are put together elsewhere")
        draft.wrap(count[0], f"{draft.name(use, adapter)}(", ")")
    else:
        _swap(draft, func, adapter)
    if isinstance(use, Call):
        fit(draft, use)
    if retry.kind == "transport":
        for call in _sent_through(project, use):
            detach_what_must_finish(draft, call)
        return
    for each in _sharing(project, retry, use):
        protect(draft, each.place)


def _policy_use(project: Project, retry: Retry) -> Expr:
    """The call that configures the policy, or a decorator that is used bare."""
    node = retry.node.source if isinstance(retry.node, Loop) else retry.node
    assert not isinstance(node, Loop)
    func = node.func if isinstance(node, Call) else node
    made = [value.origins[0] for value in libraries(project, func) if value.origins]
    if not made and isinstance(node, Call):  # by the project's own helper
        made = [value.origins[0] for value in libraries(project, node) if value.origins]
    return made[0] if made else node  # type: ignore[return-value]


def _inherited(draft: Draft, func: Node) -> str | None:
    classes = [value.scope for value in evaluate(draft.project, func) if isinstance(value, Class)]
    bases = (base for cls in classes for base in library_bases(draft.project, cls))
    return next(filter(None, map(draft.facts.counterparts.get, bases)), None)


def _swap(draft: Draft, func: Node, adapter: str) -> None:
    """For the project's own subclass of a policy, the adapter becomes the base class."""
    for value in evaluate(draft.project, func):
        if isinstance(value, Class):
            bases = (base.value for base in value.scope.node.bases)
            table = draft.facts.counterparts
            func = next((each for each in bases if entry_for(draft.project, each, table)), func)
            if value.scope.node is not getattr(func.parent, "parent", None):
                raise Declined("its class inherits the policy through another class")
    draft.replace(func, draft.name(func, adapter))
    draft.retired.append((func.scope.module.path, dotted(func).partition(".")[0]))


def _add_stop(draft: Draft, retry: Retry, use: Node, stop: str) -> None:
    """The old stop stays on the left of `|`, where the library expects its own kind."""
    argument = retry.policy.stop if retry.policy else None
    assert argument is not None
    if not isinstance(use, Call):
        draft.wrap(use, "", f"({argument.keyword}={stop})")
        return
    given = passed(use, argument)
    if given.absent and not use.positional:
        add_argument(draft, use, f"{argument.keyword}={stop}")
    elif len(given.values) == 1 and use.contains(old := given.values[0]):
        loose = binds_loosely(old)
        draft.wrap(old, "(" * loose, ")" * loose + f" | {stop}")
    else:
        raise Declined("its options are put together elsewhere")


def _sharing(project: Project, retry: Retry, use: Node) -> list[Retry]:
    """Every retry that is made from the same policy object or helper."""
    if retry.node.contains(use):
        return [retry]
    found: list[Retry] = []
    for node in _mentions(project, use):
        users = filter(None, (called_as(node), node, node.parent))
        other = next(filter(None, (retry_at(project, each) for each in users)), None)
        if other is None:
            raise Declined("its policy is shared with code that cannot be followed")
        found.append(other)
    return found or [retry]


def _mentions(project: Project, use: Node) -> list[Node]:
    """The reads of the variable that holds what `use` makes, or of the function that makes it."""
    own, scope = assigned_to(use), use.scope
    if scope.kind == "function" and own and all(isinstance(each, Name) for each in own):
        return [node for each in own for node in scope.uses(last_word(each)) if node not in own]
    words = [last_word(each) for each in own] or [scope.name]
    modules = project.modules(sorted({path for word in words for path in project.mentioning(word)}))
    nodes = (each.parse() for module in modules for each in spelled(project, module, words))
    return [node for node in nodes if node and node not in own]


def _sent_through(project: Project, policy: Node) -> list[Call]:
    """The calls whose client is set up beside the policy, or which are given it."""
    scope = policy.scope
    holder = scope.owner if scope.name == "__init__" and scope.owner else scope
    mounts = calls_spelled(project, scope.module, project.catalog.words("mount"))
    names = [holder.name] if holder.name else [last_word(receiver_of(each)) for each in mounts]
    paths = sorted({path for name in filter(None, names) for path in project.mentioning(name)})
    modules = dict.fromkeys([scope.module, *project.modules(paths)])
    return [
        call.node
        for module in modules
        for call in outbound_calls_in(project, module)
        if any(each.scope is scope for each in (call.node, *call.target.origins, *call.target.via))
    ]
