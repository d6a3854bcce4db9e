"""Uses of the project's own decorators and helpers, which retry the callable that they get."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from deadline_lint.program.callees import functions
from deadline_lint.program.callers import given_for
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate, libraries
from deadline_lint.program.roles import calls_role
from deadline_lint.program.values import Given
from deadline_lint.semantics.caught_errors import UNKNOWN_ERROR, error_types
from deadline_lint.semantics.library_uses import leads_by_file, uses_in
from deadline_lint.semantics.retries.finding import retries, retry_at
from deadline_lint.semantics.retries.loops import absorbed_failures, tested_attempts
from deadline_lint.semantics.retries.places import loop_places
from deadline_lint.semantics.retries.retry import Failures, Retry
from deadline_lint.semantics.wrappers import Calls, calls_to_wrappers, through_wrappers
from deadline_lint.storage.conclusions import concluded
from deadline_lint.storage.memo import remembered
from deadline_lint.storage.tables import entry_of
from deadline_lint.syntax.arguments import own_parameter, passed_for
from deadline_lint.syntax.flow import origins, own_nodes, passed_to, results
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call, Def, Expr, Loop, Node, Param, is_on_self
from deadline_lint.syntax.scopes import Scope, function_of, scope_of

_PLAIN_CALL = re.compile(r"[ (]([a-z_]\w*)\([*)]")


def uses_of_helpers(project: Project, nodes: list[Node]) -> Iterator[Retry]:
    for node in nodes:
        if isinstance(node, Def) and node.kind == "def":
            yield from (each for each in decorating(project, scope_of(node)) if each.inner)
        elif isinstance(node, Call) and (found := helper_call(project, node)):
            yield found


def decorating(project: Project, function: Scope) -> list[Retry]:
    """The retries that decorators put on a function, the project's own decorators included."""
    found = (
        retry_at(project, each) or own_decorator(project, function, each)
        for each in function.decorators
    )
    return [each for each in found if each]


def repeated_parameters(retry: Retry) -> list[Param]:
    """The callables that a helper or a decorator is given, and calls once an attempt."""
    called = (node.func for node in retry.repeated if isinstance(node, Call))
    return [*filter(None, map(own_parameter, (*called, *retry.given)))]


def _kept_parameters(project: Project, retry: Retry) -> list[Param]:
    """The callables that its object was made with, as in `self.work()`."""
    called = (e.func for e in retry.nodes if isinstance(e, Call) and is_on_self(e.func))
    values = (each for func in called for each in evaluate(project, func))
    return [each.param for each in values if isinstance(each, Given) and not each.suffix]


def handed_in(project: Project, retry: Retry) -> list[Expr]:
    """The callables that it repeats, less those that are judged at the call that passes them."""
    params = (*repeated_parameters(retry), *_kept_parameters(project, retry))
    given = (each for param in params for each in given_for(project, param))
    own = (e for e in given if not ((taker := passed_to(e)) and helper_call(project, taker)))
    return [*own, *retry.given]


def as_calls(project: Project, works: list[Expr]) -> Iterator[Call]:
    """The calls that `run(client.post, url)` and `run(partial(client.post, url))` stand for."""
    for work in works:
        is_partial = isinstance(work, Call) and calls_role(project, work, "partial")
        func = (
            work.positional[0]
            if isinstance(work, Call) and is_partial and work.positional
            else work
        )
        if (taker := passed_to(func)) and libraries(project, func):
            yield replace(taker, func=func, args=[e for e in taker.args if e.start >= func.end])


def repeated_functions(project: Project, retry: Retry) -> list[Scope]:
    given = (e.scope for work in handed_in(project, retry) for e in functions(project, work))
    return [*dict.fromkeys([*retry.functions, *given])]


@remembered(None)
def own_decorator(project: Project, function: Scope, decorator: Expr) -> Retry | None:
    """The loop inside one of the project's decorators, as it applies to `function`."""
    factories = functions(project, decorator.func) if isinstance(decorator, Call) else []
    for maker in (*factories, *functions(project, decorator)):
        may_retry = maker.scope.find("except", "status") or _policies_in(project, maker.scope)
        for scope in maker.scope.family() if may_retry else ():
            for retry in retries(project, scope.nodes):
                outer = (function_of(each) is not scope for each in repeated_parameters(retry))
                is_given = retry.policy and repeated_parameters(retry)
                if is_given or (retry.kind == "loop" and scope is not maker.scope and any(outer)):
                    used = _as_used(project, retry, decorator, maker.scope, maker.bound)
                    return replace(used, functions=[function], decorated=function, given=[])
        if retry_below := _handed_to_a_loop(project, maker.scope):
            used = _as_used(project, retry_below, decorator, maker.scope, maker.bound)
            return replace(used, functions=[function], decorated=function, given=[])
    return None


def _handed_to_a_loop(project: Project, maker: Scope) -> Retry | None:
    """The retry in a helper of the same file, to which a decorator's wrapper gives its function."""
    loops = {maker.module.scope.scope_at(at).name for at in loop_places(project, maker.module)} - {
        ""
    }
    wrappers = (e for e in maker.family() if e is not maker) if maker.find(*loops) else ()
    for call in (each for wrapper in wrappers for each in wrapper.calls if each.name in loops):
        for helper in functions(project, call.func):
            if (found := _repeater(project, helper.scope)) and found[0].failures.seen:
                given = own_parameter(passed_for(call, found[1], helper.bound))
                if given and function_of(given) is not call.scope:
                    return found[0]
    return None


def _policies_in(project: Project, scope: Scope) -> bool:
    return any(scope.start < at <= scope.end for at in uses_in(project, "retry", scope.module))


def helper_call(project: Project, call: Call) -> Retry | None:
    """A call to a helper that serves other files. Its own file's uses are judged at its loop."""
    if call.func.end not in entry_of(project, helper_calls, call.scope.module.path):
        return None
    for helper in functions(project, call.func):
        if (found := _repeater(project, helper.scope)) is None:
            continue
        retry, work = found[0], passed_for(call, found[1], helper.bound)
        repeated = [each.scope for each in functions(project, work)] if work else []
        used = replace(
            _as_used(project, retry, call, helper.scope, helper.bound),
            functions=repeated,
            given=[*filter(None, [work])],
        )
        if not retry.failures.seen:
            used.failures = absorbed_failures(project, repeated)
        is_judged_here = used.failures.absorbed or retry.node.scope.module is not call.scope.module
        is_known = repeated or (work and any(as_calls(project, [work])))
        return used if is_known and used.failures.seen and is_judged_here else None
    return None


def _as_used(project: Project, retry: Retry, use: Expr, helper: Scope, bound: bool) -> Retry:
    """The use's arguments may name the errors, and override a count."""
    call, failures = use if isinstance(use, Call) else None, retry.failures
    if chosen := [param for param in failures.chosen_by if function_of(param) is helper]:
        given = ((call and passed_for(call, each, bound)) or each.default for each in chosen)
        named = [name for each in given if each for name in error_types(project, each)]
        others = [name for name in failures.errors if name != UNKNOWN_ERROR]
        failures = replace(failures, errors=[*others, *(named or [UNKNOWN_ERROR])])
    filters = [e for e in failures.filters if not _lets_all_pass(project, e, call, helper, bound)]
    selectors = [each for each in failures.selectors if each in filters]
    failures = replace(failures, filters=filters, selectors=selectors)
    is_overridden = call and call.args[0 if isinstance(use.parent, Def) else 1 :]
    attempts = None if is_overridden else retry.attempts
    return replace(retry, node=use, failures=failures, inner=retry, nodes=[], attempts=attempts)


def _lets_all_pass(
    project: Project, test: Node, use: Call | None, helper: Scope, bound: bool
) -> bool:
    """Whether the test asks the use's predicate, and that accepts every error."""
    asked = (own_parameter(each.func) for each in origins(test, 2) if isinstance(each, Call))
    params = (each for each in asked if each and function_of(each) is helper)
    given = ((use and passed_for(use, each, bound)) or each.default for each in params)
    predicates = (each.scope for value in given if value for each in functions(project, value))
    return {each.text for predicate in predicates for each in results(predicate)} == {"True"}


@remembered(None)
def _repeater(project: Project, function: Scope) -> tuple[Retry, Param] | None:
    """The retry in a function, or in one that it calls, and its parameter that is repeated."""
    for loop in (node for node in function.nodes if isinstance(node, Loop)):
        retry = retry_at(project, loop) or Retry(
            loop, "loop", Failures(), nodes=[*tested_attempts(loop, own_nodes(loop))]
        )
        for param in repeated_parameters(retry):
            if function_of(param) is function:
                return retry, param
    for call in (each for each in function.calls if any(own_parameter(e.value) for e in each.args)):
        for helper in functions(project, call.func):
            if helper.scope.holds("for", "while") and (found := _repeater(project, helper.scope)):
                given = own_parameter(passed_for(call, found[1], helper.bound))
                if given and function_of(given) is function:
                    return found[0], given
    return None


def helper_places(project: Project, module: Module) -> Iterator[int]:
    """Where a helper is called, or a decorator applied, that has a retry's loop inside."""
    yield from (end - 1 for end in entry_of(project, helper_calls, module.path))
    for word, at in module.names.decorators(0, len(module.text)) if "@" in module.text else ():
        if _holds_a_loop(project, module.unaliased(word)):
            yield at


@concluded
def _holds_a_loop(project: Project, name: str) -> bool:
    defining = project.mentioning(f"def {name}")
    users = [each for each in defining if entry_of(project, leads_by_file, each, "retry")]
    found = (e for module in project.modules(users) for e in module.mentions(name))
    bodies = (e.scope.module.scope.scope_at(e.end) for e in found)
    if any(each.name == name and _policies_in(project, each) for each in bodies):
        return True
    paths = (
        each for kind in ("def", "class") for each in project.mentioning(f"{kind} {name}", "except")
    )
    inner = [
        e.scope.scope_at(at) for e in project.modules([*paths]) for at in loop_places(project, e)
    ]
    inner += [
        e.scope
        for loop in inner
        if loop.name
        for e in loop.module.mentions(loop.name)
        if e.is_called
    ]
    outer = (each for scope in inner for each in [*scope.functions_outwards()][1:])
    return any(
        (each.owner if each.owner and each.name == "__call__" else each).name == name
        for each in outer
    )


@concluded
def helper_calls(project: Project) -> Calls:
    return through_wrappers(project, project.mentioning("sleep"), _above)


@concluded
def _above(project: Project, path: str, calls: tuple[int, ...]) -> Calls:
    """The calls to the helpers around these calls, or else around the file's pausing loops."""
    if (module := project.module(path)) is None:
        return {}
    if calls:
        calls = tuple(filter(module.passes_a_parameter, calls))
    elif any(re.search(rf"[(,]\s*{e}\s*[:,)=]", module.text) for e in _called(module.text)):
        calls = tuple(at + 1 for at in loop_places(project, module) if _may_call_given(module, at))
    return calls_to_wrappers(project, path, calls, lambda each: _repeater(project, each))


def _may_call_given(module: Module, loop: int) -> bool:
    function = module.scope.scope_at(loop)
    called = _called(module.code[loop : function.end])
    return any(module.mentions(word, function.start, function.body_start) for word in called)


def _called(code: str) -> set[str]:
    return {*_PLAIN_CALL.findall(code)}
