"""DL202 and DL203 for a library's retry: the runtime's adapter for that library."""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.layout import add_argument, binds_loosely
from deadline_lint.fixes.editing.line_length import fit
from deadline_lint.fixes.safety.stopping import protect, shield
from deadline_lint.fixes.safety.writes import may_write
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate, libraries, library_bases
from deadline_lint.program.roles import entry_for
from deadline_lint.program.values import Class
from deadline_lint.semantics.retries.finding import retry_at
from deadline_lint.semantics.retries.retry import Retry
from deadline_lint.semantics.timeouts.outbound_calls import outbound_calls_in
from deadline_lint.source.search import occurrences
from deadline_lint.syntax.arguments import passed
from deadline_lint.syntax.flow import assigned_to, called_as
from deadline_lint.syntax.nodes import Call, Expr, Loop, Name, Node, dotted, last_word

_MOST_USER_FILES = 40


def bound_policy(draft: Draft, retry: Retry) -> None:
    project, policy = draft.project, retry.policy
    assert policy is not None
    use = _policy_use(project, retry)
    func = use.func if isinstance(use, Call) else use
    adapter = entry_for(project, func, draft.known.counterparts) or _inherited(draft, func)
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
            shield(draft, call)
        return
    for each in _sharing(project, retry, use):
        attempted = [*each.nodes, *(call for function in each.functions for call in function.calls)]
        writes = any(may_write(project, node) for node in attempted if isinstance(node, Call))
        protect(draft, each.place, writes)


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
    return next(filter(None, map(draft.known.counterparts.get, bases)), None)


def _swap(draft: Draft, func: Node, adapter: str) -> None:
    """For the project's own subclass of a policy, the adapter becomes the base class."""
    for value in evaluate(draft.project, func):
        if isinstance(value, Class):
            bases = (base.value for base in value.scope.node.bases)
            table = draft.known.counterparts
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


def _holder_names(use: Node) -> list[str]:
    """The variable that holds what `use` makes, or else the function that makes it."""
    return [last_word(each) for each in assigned_to(use)] or [use.scope.name]


def _mentions(project: Project, use: Node) -> list[Node]:
    own = {*assigned_to(use)}
    if use.scope.kind == "function" and own and all(isinstance(each, Name) for each in own):
        return [n for word in _holder_names(use) for n in use.scope.uses(word) if n not in own]
    return [
        node
        for word in _holder_names(use)
        for module in project.modules(project.mentioning(word))
        for offset in occurrences(module.code, word)
        if (node := module.node_at(offset, word)) and node not in own
    ]


def _sent_through(project: Project, policy: Node) -> list[Call]:
    """The calls whose client is set up beside the policy, or which are given it."""
    scope = policy.scope
    holder = scope.owner if scope.name == "__init__" and scope.owner else scope
    names = [holder.name] if holder.name else _session_names(policy)
    paths = [path for name in names for path in project.mentioning(name)[:_MOST_USER_FILES]]
    found = []
    for module in dict.fromkeys([scope.module, *project.modules(paths)]):
        for call in outbound_calls_in(project, module):
            makers = (*call.target.origins, *call.target.via)
            if any(maker.scope is scope for maker in makers) or call.node.scope is scope:
                found.append(call.node)
    return list(dict.fromkeys(found))


def _session_names(policy: Node) -> list[str]:
    """At module level: the globals that have a method called on them, as a session has `mount`."""
    code = policy.scope.module.code
    starts = (code[block.start : block.end] for block in policy.scope.blocks)
    heads = (text.partition("(")[0].strip().partition(".") for text in starts)
    return sorted({name for name, dot, _ in heads if dot and name.isidentifier()})
