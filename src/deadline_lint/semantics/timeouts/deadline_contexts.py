"""Timeout scopes, budget checks and detachment around a piece of code."""

from bisect import bisect_right
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.program.references import spelled
from deadline_lint.program.resolver import definitions
from deadline_lint.program.roles import (
    calls_role,
    decorators_that_may_be,
    entry_for,
    has_decorator,
    has_role,
    says,
)
from deadline_lint.semantics.timeouts.limit import Limit
from deadline_lint.semantics.timeouts.timeout_values import as_called, limit_of, reads_clock
from deadline_lint.settings.pack_schema import Argument, Role, TimeoutScope
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.arguments import passed_for, written
from deadline_lint.syntax.flow import (
    assigned_to,
    called_as,
    contexts_around,
    dominates,
    is_awaited,
    origins,
    passed_to,
)
from deadline_lint.syntax.nodes import (
    Call,
    Const,
    Item,
    Jump,
    Name,
    Node,
    Op,
    Param,
    With,
    is_op,
    last_word,
    operands,
)
from deadline_lint.syntax.scopes import Scope, function_of

_MOST_USES = 20  # of a variable, after one assignment to it


class TimeScope(Struct, frozen=True):
    node: Call
    spec: TimeoutScope
    limit: Limit

    @property
    def interrupts(self) -> bool:
        """A budget opened with a plain `with` is only read; it cancels nothing."""
        item = self.node.parent
        return not self.spec.budget or (
            isinstance(item, Item) and isinstance(item.parent, With) and item.parent.is_async
        )


@remembered(None)
def time_scope(project: Project, node: Node) -> TimeScope | None:
    """The scope that a call opens, itself or as the project's own context manager."""
    if isinstance(node, Name):
        values = [binding.value for binding in definitions(project, node)]
        return (
            time_scope(project, values[0])
            if len(values) == 1 and isinstance(values[0], Call)
            else None
        )
    if not isinstance(node, Call):
        return None
    if spec := entry_for(project, node.func, project.catalog.scopes):
        given = written(node, spec.timeout)
        limit = limit_of(project, given) if given else Limit("unlimited")
        if spec.absolute and given:
            limit = Limit("derived", node)
        return TimeScope(node, spec, limit) if limit.kind != "unlimited" or spec.budget else None
    if isinstance(node.parent, Item) and "timeout" in node.text.lower():
        return _own_scope(project, node)
    return None


def _own_scope(project: Project, node: Call) -> TimeScope | None:
    for callee in functions(project, node.func):
        function = callee.scope
        inner = (found for each in function.yields for found in scopes_around(project, each))
        returned = (
            time_scope(project, each.value)
            for each in function.nodes
            if isinstance(each, Jump) and each.value
        )
        if found := next(inner, None) or next(filter(None, returned), None):
            return TimeScope(node, found.spec, Limit("unknown"))
    if "timeout" in node.name.lower() and functions(project, node.func):
        # It keeps time in a way that cannot be followed, so nothing inside is called unbounded.
        return TimeScope(node, TimeoutScope(names=(), timeout=Argument()), Limit("unknown"))
    return None


def scopes_around(project: Project, node: Node) -> Iterator[TimeScope]:
    """The scopes that are open at `node`, within its function and innermost first."""
    for taker in _takers(node):
        if (found := time_scope(project, taker)) and found.spec.wraps:
            yield found
        elif has_role(project, taker.func, "shield"):
            return
    if found := scope_given_to(project, node):
        yield found
    for item in contexts_around(node):
        if found := time_scope(project, item.value):
            yield found
    for decorator in decorators_that_may_be(project, node.scope, project.catalog.scopes):
        if found := time_scope(project, decorator):
            yield found
    if _helpers_may_be(project, node.scope.decorator_words) and node.scope.node.is_async:
        yield from filter(None, (_decorated(project, each) for each in node.scope.decorators))


def scope_given_to(project: Project, node: Node) -> TimeScope | None:
    """The scope in which the project's own helper runs the coroutine or function given to it."""
    for taker in _takers(node):
        for helper in (
            functions(project, taker.func) if _helpers_may_be(project, [taker.name]) else ()
        ):
            for param in helper.scope.params:
                given = passed_for(taker, param, helper.bound)
                is_meant = given and (given.contains(node) or isinstance(given, Name))
                if is_meant and (found := _run_within(project, param)):
                    limit = found.limit
                    if limit.param and function_of(limit.param) is helper.scope:
                        limit = as_called(project, limit, taker, helper.bound)
                    return replace(found, limit=limit) if limit.kind != "unlimited" else None
    return None


def _decorated(project: Project, decorator: Node) -> TimeScope | None:
    makers = functions(project, getattr(decorator, "func", decorator))
    params = (p for each in makers for s in (each.scope, *each.scope.nested) for p in s.params[:2])
    return next(filter(None, (_run_within(project, each) for each in params)), None)


def _helpers_may_be(project: Project, words: list[str]) -> bool:
    """Whether a function of one of these names is defined in a file that can open a scope."""
    return any(_is_defined_near_a_scope(project, word) for word in words)


@cached
def _is_defined_near_a_scope(project: Project, word: str) -> bool:
    scopes = project.catalog.spellings(project.catalog.scopes)
    return bool(word and project.mentioning(f"def {word}")) and any(
        project.mentioning(f"def {word}", each) for each in sorted(scopes)
    )


@remembered(None)
def _run_within(project: Project, param: Param) -> TimeScope | None:
    """The scope within which a function awaits the work that it is given."""
    function = function_of(param)
    if not function.holds(*project.catalog.spellings(project.catalog.scopes)):
        return None
    uses = (each for scope in function.family() for each in scope.uses(param.name))
    for work in (called_as(use) or use for use in uses if isinstance(use, Name)):
        if is_awaited(work) or any(map(is_awaited, _takers(work))):
            for scope in scopes_around(project, work):
                if scope.interrupts and written(scope.node, scope.spec.timeout) is not work:
                    return scope
    return None


def _takers(node: Node, followed: set[Node] | None = None) -> Iterator[Call]:
    """The calls that get the value of `node`, directly or through one variable."""
    # After a run of `x = f(x)`, exponentially many ways lead to each use.
    followed = set() if followed is None else followed
    value = node
    while taker := passed_to(value):
        yield taker
        value = taker
    for target in assigned_to(value) if not is_op(value.parent, "await") else ():
        uses = value.scope.uses(getattr(target, "id", ""))
        first = bisect_right(uses, value.end, key=lambda use: use.start)
        for use in uses[first : first + _MOST_USES]:
            if use not in followed and passed_to(use):
                followed.add(use)
                yield from _takers(use, followed)


def is_interrupted(project: Project, node: Node) -> bool:
    """Whether a scope in the same function cancels an await at `node` when time runs out."""
    return any(scope.interrupts for scope in scopes_around(project, node))


def covers_callback(project: Project, cover: object, node: Node) -> bool:
    """Whether a function that is only named at `node` still runs under that cover."""
    return cover is is_interrupted and scope_given_to(project, node) is not None


def is_capped(project: Project, node: Node) -> bool:
    """Whether a block in the same function cuts the timeouts of the requests made at `node`."""
    return any(calls_role(project, item.value, "capping") for item in contexts_around(node))


def is_marked(project: Project, node: Node, *roles: Role) -> bool:
    """Whether such a mark is on the call or around it. One that cannot refuse minds no deadline."""
    marks = [getattr(node, "mark", None), *(item.value for item in contexts_around(node))]
    return any(
        isinstance(each, Call) and not each.keyword("refuse") and calls_role(project, each, *roles)
        for each in marks
    )


def starts_budget(project: Project, node: Node) -> bool:
    return any(scope.spec.budget for scope in scopes_around(project, node))


def is_detached(project: Project, node: Node) -> bool:
    """Whether `node` is inside, or handed to, `detached` or a commit hook."""
    if any(has_role(project, taker.func, "detach", "commit-hook") for taker in _takers(node)):
        return True
    if any(calls_role(project, item.value, "detach") for item in contexts_around(node)):
        return True
    return is_detached_function(project, node.scope)


def is_detached_function(project: Project, function: Scope) -> bool:
    return has_decorator(project, function, "detach")


@remembered(False)
def minds_time(project: Project, node: Node) -> bool:
    """Whether `node` itself checks or reads the budget, or compares with a clock."""
    if isinstance(node, Call):
        if has_role(project, node.func, "budget-check", "time-left", "raw-time-left"):
            return True
        if says(project, node.name, "time-check-word"):
            return (
                any(
                    minds_time(project, each)
                    for callee in functions(project, node.func)
                    for each in callee.scope.nodes
                )
                or "expired" in node.name
            )
        return False
    compared = operands(node, "<", "<=", ">", ">=")
    if any(
        says(project, last_word(part), "retry-after-word")
        for each in compared
        for part in origins(each, 2)
    ):
        return False  # the server's date to come back at is no limit
    return any(
        reads_clock(project, each) or limit_of(project, each).kind == "derived"
        for each in compared
        if not isinstance(each, Const)
    )


def is_checked(project: Project, node: Node) -> bool:
    """Whether the budget is checked on every way to `node` within its function."""
    if any(minds_time(project, item.value) for item in contexts_around(node)):
        return True
    if is_marked(project, node, "write-mark"):
        return True
    return _may_mind_time(project, node.scope) and any(
        dominates(each, node) and minds_time(project, each)
        for each in node.scope.nodes
        if each.end <= node.start and isinstance(each, Call | Op)
    )


@cached
def _may_mind_time(project: Project, scope: Scope) -> bool:
    words = project.catalog.words("budget-check", "time-left", "raw-time-left")
    return any(e.start < scope.end for e in spelled(project, scope.module, words)) or says(
        project, scope.code, "time-check-word"
    )
