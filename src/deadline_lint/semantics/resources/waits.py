"""Queries, and waits for a pool's connection, a shared lock or a child process."""

from msgspec import Struct

from deadline_lint.program.constants import is_false
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import attribute, evaluate
from deadline_lint.program.values import Library, Values
from deadline_lint.semantics.library_uses import uses_in
from deadline_lint.semantics.timeouts.direct_calls import given_limit, selects_default
from deadline_lint.semantics.timeouts.limit import UNKNOWN, Limit
from deadline_lint.settings.pack_schema import Argument, Resource
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import passed, written
from deadline_lint.syntax.flow import enclosing_clause, guards, is_awaited, loops_around
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import (
    Call,
    Item,
    Loop,
    Node,
    dotted,
    is_op,
    jumps,
    last_word,
    receiver_of,
    words,
)

NOUNS = {
    "query": "a query",
    "commit": "a commit",
    "connection": "a pooled connection",
    "lock": "a shared lock",
    "child": "a child process",
}


class ResourceWait(Struct, frozen=True):
    # The call; or the lock that `with` enters, or the query that `for` runs.
    node: Node
    spec: Resource
    limit: Limit
    # The call that made the pool, lock or process, where that is known.
    maker: Call | None
    # If not, the statement waits, and `node` takes no limit unless it is the maker.
    is_call: bool
    # The entry's name, such as `subprocess.Popen().wait`.
    name: str

    @property
    def is_asynchronous(self) -> bool:
        return self.spec.asynchronous or is_awaited(self.node)

    @property
    def label(self) -> str:
        named = self.node.func if isinstance(self.node, Call) else self.node
        spelled = ".".join(dotted(named).split(".")[-2:]) or getattr(self.node, "name", "")
        return f"`{spelled}`" if spelled else "this"


def resource_places(project: Project, module: Module) -> list[int]:
    """Where a connection, a lock or a child process may be waited for with no limit."""
    return [end - 1 for end in uses_in(project, "resource", module)]


def listed_wait(project: Project, node: Node) -> ResourceWait | None:
    """As `resource_wait`, but only at those places, which spares resolving every `get`."""
    ends = {node.end, node.func.end} if isinstance(node, Call) else {node.end}
    if project.sliced and ends.isdisjoint(uses_in(project, "resource", node.scope.module)):
        return None
    found = resource_wait(project, node)
    return found if found and found.spec.kind not in ("query", "commit") else None


@remembered(None)
def resource_wait(project: Project, node: Node) -> ResourceWait | None:
    parent, table = node.parent, project.catalog.resources
    if isinstance(node, Call) and table.may_end_in(node.scope.module.unaliased(node.name)):
        if found := _wait(project, node, evaluate(project, node.func), node):
            return found
    if isinstance(parent, Item) and parent.value is node:
        method = "__enter__"
    elif isinstance(parent, Loop) and parent.source is node and parent.target:
        method = "__iter__"
    else:
        return None
    values = (each for own in evaluate(project, node) for each in attribute(project, own, method))
    return _wait(project, node, tuple(values), None)


def _wait(project: Project, node: Node, values: Values, call: Call | None) -> ResourceWait | None:
    for value in (each for each in values if isinstance(each, Library)):
        if spec := project.catalog.resources.get(value.name):
            maker = value.origins[-1] if value.origins else None
            if any(is_false(project, written(each, spec.block)) for each in (call, maker) if each):
                return None
            if spec.flags and not (
                call and {*map(last_word, call.positional[1:2])} & {*spec.flags}
            ):
                return None
            limit = _limit(project, spec, call, spec.timeout) or _makers_limit(project, spec, maker)
            return ResourceWait(node, spec, limit, maker, call is not None, value.name)
    return None


def _makers_limit(project: Project, spec: Resource, maker: Call | None) -> Limit:
    if spec.client_timeout and maker is None:
        return UNKNOWN
    default = Limit("fixed", None, spec.default) if spec.default else Limit("unlimited")
    return _limit(project, spec, maker, spec.client_timeout, is_makers=True) or default


def _limit(
    project: Project,
    spec: Resource,
    call: Call | None,
    argument: Argument | None,
    is_makers: bool = False,
) -> Limit | None:
    """What the call's argument sets, if it sets anything."""
    if call is None or (given := passed(call, argument)).absent:
        return None
    if not given.values:
        # Options that are handed on to a pool are nearly always for its connections.
        return None if is_makers and spec.default else UNKNOWN
    if not is_makers and selects_default(project, [*given.values], spec):
        return None
    if spec.forever and all(is_op(each, "neg") for each in given.values):
        return Limit("unlimited", given.values[0])
    return given_limit(project, [*given.values], spec)


def has_ended(project: Project, wait: ResourceWait) -> bool:
    """Whether the child is seen to be over, or has been told to stop."""
    node, catalog = wait.node, project.catalog
    child = receiver_of(node) if isinstance(node, Call) and "()." in wait.name else None
    if child is None or wait.spec.kind != "child":
        return False
    tests = [test for test, _ in guards(node)]
    tests += (loop.source for loop in loops_around(node) if loop.target is None)
    earlier = [each for each in node.scope.nodes if each.end <= node.start]
    for loop in (each for each in earlier if isinstance(each, Loop) and each.target is None):
        ways_out = (guards(jump, loop.body) for jump in jumps(loop.walk(), "break"))
        tests += [loop.source, *(test for way in ways_out for test, _ in way)]
    tests += (each.type for each in [enclosing_clause(node)] if each and each.type)
    if any(words(test) & catalog.words("child-state") for test in tests):
        return True
    # A nested function's child may be ended by the function that waits for it in its turn.
    earlier += (call for outer in [*node.scope.functions_outwards()][1:] for call in outer.calls)
    # Also one that is only named, as in `Timer(5, child.kill)`.
    enders = (e for e in earlier if _may_end(project, last_word(getattr(e, "func", e))))
    return any(dotted(child) in map(dotted, each.walk()) for each in enders)


def _may_end(project: Project, name: str) -> bool:
    return not project.catalog.words("child-ended").isdisjoint([*name.split("_"), name])
