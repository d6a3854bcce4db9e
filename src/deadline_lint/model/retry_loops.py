"""Recognises hand-written retry loops, and tells them from paging, polling and serving."""

import re

from deadline_lint.facts.arguments import own_parameter
from deadline_lint.facts.flow import (
    exits,
    following,
    guards,
    is_endless,
    loops_around,
    origins,
    reaching,
)
from deadline_lint.facts.nodes import (
    Assign,
    Attr,
    Call,
    Const,
    Expr,
    Handler,
    If,
    Jump,
    Loop,
    Name,
    Node,
    Op,
    Stmt,
    Try,
    dotted,
    is_op,
    last_word,
    operands,
    words,
)
from deadline_lint.model.calls import outbound
from deadline_lint.model.constants import literals, number
from deadline_lint.model.errors import EVERYTHING, EXCEPTION, error_types, short
from deadline_lint.model.queues import handoff
from deadline_lint.model.retry import Failures, Retry
from deadline_lint.model.scopes import is_interrupted, minds_time, time_scope
from deadline_lint.project.callees import functions
from deadline_lint.project.project import Project
from deadline_lint.project.resolver import calls_role, definitions, has_role

LOGGING = frozenset(
    {"debug", "info", "warning", "warn", "error", "exception", "critical", "log", "print", "trace"}
)
_STATUS_WORDS = frozenset(
    {"status_code", "ok", "is_success", "is_error", "is_server_error", "status", "code"}
)
_TAKES_LOCK = re.compile(r"^(?:acquire|flock|lockf|locking)$")
_DEADLINE = re.compile("deadline|end_time", re.IGNORECASE)
_REMOTE_ERROR = re.compile(
    r"Connect|Timeout|Network|HTTP|Http|Unavailable|RateLimit|Throttl|Transport|Rpc|API|Api|Client|Server|Request|URLError|SMTP|Transient|Temporar|Retry"
)
_LOCAL_ERROR = re.compile(
    r"builtins\.(?!Exception|BaseException|OSError|TimeoutError|Connection|BrokenPipe|RuntimeError)|queue\.|asyncio\.(Queue|Cancel)|json\."
)


def retry_loop(project: Project, loop: Loop) -> Retry | None:
    if not loop.body.statements:
        return None
    own = [node for node in loop.body.walk() if _nearest_loop(node) is loop]
    pauses = [node for node in own if isinstance(node, Call) and is_pause(project, node)]
    attempt = [
        node
        for node in loop.body.walk()
        if not any(
            isinstance(outer, Handler) and loop.contains(outer) for outer in node.ancestors()
        )
    ]
    if loop.target and not _counts_attempts(project, loop, attempt, pauses):
        return None
    failures = Failures()
    _read_statuses(project, loop, own, failures)
    for statement in own:
        if isinstance(statement, Try) and (failures.statuses or _success_leaves(loop, statement)):
            _read_handlers(project, loop, statement, failures)
    if not (failures.errors or failures.statuses) or not _is_remote(
        project, attempt, failures, pauses
    ):
        return None
    retry = Retry(loop, "loop", failures, nodes=attempt, pauses=[*pauses])
    _read_limits(project, retry, loop, own)
    if retry.attempts is not None and retry.attempts <= 1:
        retry.attempts = None  # that is only a default: nobody writes the loop for one turn
    return retry


def _nearest_loop(node: Node) -> Loop | None:
    return next((loop for loop in loops_around(node) if loop.body.statements), None)


def is_pause(project: Project, call: Call) -> bool:
    """A sleep, or the project's own helper that is one."""
    if has_role(project, call.func, "sleep"):
        return True
    if not re.search("sleep|backoff|delay|pause|wait", call.name, re.IGNORECASE):
        return False
    helpers = functions(project, call.func)
    short_ones = (
        each.scope
        for each in helpers
        if not any(isinstance(node, Loop) for node in each.scope.nodes)
    )
    return any(
        calls_role(project, inner, "sleep") for helper in short_ones for inner in helper.calls
    )


def _counts_attempts(project: Project, loop: Loop, attempt: list[Node], pauses: list[Call]) -> bool:
    """A `for` is over attempts when its variable plays no part in the work."""
    assert loop.target is not None
    variables = words(loop.target)
    counted = any(
        isinstance(each, Call) and (each.name == "range" or calls_role(project, each, "endless"))
        for each in origins(loop.source, 2)
    )
    if not counted and not any(
        variables & {last_word(each) for each in origins(pause)} for pause in pauses
    ):
        return False
    for call in (node for node in attempt if isinstance(node, Call)):
        incidental = (
            call.name in LOGGING
            or call in pauses
            or any(isinstance(outer, Jump) and outer.kind == "raise" for outer in call.ancestors())
        )
        if not incidental and (outbound(project, call) or not counted):
            parts = [
                call.func,
                *(
                    arg.value
                    for arg in call.args
                    if arg.keyword not in ("timeout", "headers", "attempt")
                ),
            ]
            if any(
                isinstance(each, Name) and each.id in variables
                for part in parts
                for each in origins(part, 2)
            ) and (counted or call.name not in ("min", "max", "uniform", "len")):
                return False
    return not any(
        variables & words(index)
        for node in attempt
        for index in operands(node, "[]")[1:]
        if not any(pause.contains(node) for pause in pauses) and not isinstance(node.parent, Assign)
    )


def _rest_of_turn(node: Node, loop: Loop, first: list[Stmt]) -> list[Stmt]:
    return [*first, *following(node, loop.body)]


def _success_leaves(loop: Loop, statement: Try) -> bool:
    """Whether the loop ends when the `try` body does not raise."""
    done = [*statement.body.statements, *statement.orelse.statements]
    ways = exits(_rest_of_turn(statement, loop, done))
    if ways <= {"return", "break", "raise"}:
        return bool(ways - {"raise"})
    if loop.target is not None:  # a counted loop that also goes round on an unwanted result
        return bool(exits(done) & {"return", "break"}) and not _is_poll(statement)
    flags = {
        last_word(each)
        for node in loop.source.walk()
        for each in operands(node, "not") + operands(node, "is")[:1]
    }
    stored = (
        target
        for each in done
        for node in each.walk()
        if isinstance(node, Assign)
        for target in node.targets
    )
    return any(last_word(target) in flags - {""} for target in stored)


def _is_poll(statement: Try) -> bool:
    """Its handlers just pass, and the result is compared with a state."""
    tests = [node.test for node in statement.body.walk() if isinstance(node, If)]
    return any(
        isinstance(each, Const) and isinstance(each.value, str)
        for test in tests
        for each in test.walk()
    ) or any(words(test) & {"state", "done", "ready"} for test in tests)


def _read_handlers(project: Project, loop: Loop, statement: Try, failures: Failures) -> None:
    if any(isinstance(outer, Handler) and loop.contains(outer) for outer in statement.ancestors()):
        return
    if failures.statuses and not any(
        isinstance(node, Call)
        and (outbound(project, node) or not node.name in ("json", "float", "int", "loads"))
        and _feeds_status(node, loop)
        for node in statement.body.walk()
    ):
        return
    for index, clause in enumerate(statement.handlers):
        caught = [
            name for name in error_types(project, clause.type) if not _LOCAL_ERROR.match(name)
        ]
        if caught and exits(_rest_of_turn(statement, loop, clause.body.statements)) & {
            "next",
            "continue",
        }:
            failures.errors += caught
            if {EXCEPTION, EVERYTHING} & {*caught} or any(
                name not in project.catalog.role("unsent-error") for name in caught
            ):
                failures.filters += _classifiers(project, clause, statement, loop)
                failures.filters += [
                    each.type
                    for each in statement.handlers[:index]
                    if each.type
                    and exits(each.body.statements) <= {"raise", "return", "break"}
                    and _sets_permanent_apart(project, each)
                ]


def _feeds_status(node: Call, loop: Loop) -> bool:
    return not any(
        isinstance(outer, If) and loop.contains(outer) and _statuses_in(outer.test)
        for outer in node.ancestors()
    )


def _statuses_in(test: Node) -> bool:
    return any(last_word(each) in _STATUS_WORDS for each in origins(test, 2))


def _sets_permanent_apart(project: Project, clause: Handler) -> bool:
    ignored = ("KeyboardInterrupt", "SystemExit", "CancelledError")
    return any(short(name) not in ignored for name in error_types(project, clause.type))


def _classifiers(project: Project, clause: Handler, statement: Try, loop: Loop) -> list[Node]:
    """The tests of the caught error that decide whether there is another attempt."""
    found: list[Node] = []
    for node in (
        each
        for part in _rest_of_turn(statement, loop, clause.body.statements)
        for each in part.walk()
    ):
        if (
            isinstance(node, If)
            and clause.name
            and any(
                isinstance(each, Name) and any(b.node is clause.name for b in reaching(each))
                for each in origins(node.test, 3)
            )
        ):
            if exits(node.body.statements) != exits(
                node.orelse.statements
            ) and not _only_tests_presence(node.test):
                found.append(node.test)
    # A helper that is shown the error and can raise picks the ones to give up on.
    for call in (node for node in clause.body.walk() if isinstance(node, Call) and clause.name):
        if any(last_word(arg.value) == last_word(clause.name) for arg in call.args) and _can_raise(
            project, call
        ):
            found.append(call)
    return found


def _only_tests_presence(test: Node) -> bool:
    return all(isinstance(each, Name | Const) for each in operands(test, "is", "is not") or [None])


def _can_raise(project: Project, call: Call) -> bool:
    bodies = (each.scope.nodes for each in functions(project, call.func))
    return any(
        isinstance(node, Jump) and node.kind == "raise" for nodes in bodies for node in nodes
    )


def _read_statuses(project: Project, loop: Loop, own: list[Node], failures: Failures) -> None:
    """Finds a test of an HTTP status that sends the loop round again, where success leaves it."""
    jumps = [node for node in own if isinstance(node, Jump)]
    leaves = any(jump.kind in ("return", "break") for jump in jumps)
    for branch in (node for node in own if isinstance(node, If)):
        if any(isinstance(outer, Handler) and loop.contains(outer) for outer in branch.ancestors()):
            continue
        statuses = http_statuses(project, branch.test)
        ways = [
            exits(_rest_of_turn(branch, loop, suite.statements))
            for suite in (branch.body, branch.orelse)
        ]
        again = [bool(each & {"next", "continue"}) for each in ways]
        if not statuses or not any(again):
            continue
        on_success = _tests_success(branch.test, statuses)
        skips = (
            "continue" in exits((branch.orelse if on_success else branch.body).statements)
            and not on_success
        )
        if (again[on_success] and leaves and not again[not on_success]) or (
            skips and (leaves or loop.target is None)
        ):
            failures.statuses += [0] if min(statuses) < 400 else statuses
        elif (
            leaves
            and loop.target
            and again[on_success]
            and exits((branch.body if on_success else branch.orelse).statements)
            & {"return", "break"}
        ):
            failures.statuses.append(0)


def http_statuses(project: Project, test: Expr) -> list[int]:
    """The statuses that a test compares a response's with; 0 for ones that are not known."""
    found: list[int] = []
    for node in origins(test, 2):
        parts = operands(node, "==", "!=", "in", "not in", "<", "<=", ">", ">=")
        subject = next(
            (
                each
                for part in parts
                for each in origins(part, 2)
                if last_word(each) in _STATUS_WORDS
            ),
            None,
        )
        if subject is not None:
            values = [
                _status(project, each)
                for part in parts
                if not words(part) & _STATUS_WORDS - {"status"} or last_word(part).isupper()
                for each in literals(project, part) or [part]
            ]
            known = [value for value in values if value]
            found += [
                0 if is_op(node, "<", "<=", ">", ">=") and value >= 400 else value
                for value in known
            ] or ([0] if last_word(subject) == "status_code" else [])
        elif isinstance(node, Attr) and node.attr in ("ok", "is_success"):
            found.append(200)
    # Going round on "accepted" is polling, and on a redirect it is following one.
    return (
        []
        if max(found, default=0) < 400 and any(each > 201 for each in found)
        else [each for each in found if each != 202]
    )


def _status(project: Project, node: Node) -> int:
    word = last_word(node)
    named = {
        "TOO_MANY_REQUESTS": 429,
        "OK": 200,
        "SERVICE_UNAVAILABLE": 503,
        "UNAUTHORIZED": 401,
    }.get(word)
    value = named or number(project, node) or int((re.findall(r"HTTP_(\d\d\d)", word) or [0])[0])
    return int(value) if 100 <= value < 600 else 0


def _tests_success(test: Expr, statuses: list[int]) -> bool:
    """Whether the test is true for a good response."""
    if inner := operands(test, "not"):
        return not _tests_success(inner[0], statuses)
    if parts := operands(test, "and", "or"):
        return _tests_success(
            next((part for part in parts if _statuses_in(part)), parts[0]), statuses
        )
    values = [each.value for each in reaching(test) if each.value] if isinstance(test, Name) else []
    if compared := [each for each in values if isinstance(each, Op) and each.end < test.start]:
        return _tests_success(compared[0], statuses)
    good = all(200 <= each < 300 for each in statuses)
    if is_op(test, "<", "<="):
        return True
    return not is_op(test, ">", ">=") and good != is_op(test, "!=", "not in")


def _is_remote(
    project: Project, attempt: list[Node], failures: Failures, pauses: list[Call]
) -> bool:
    """Whether the attempts look like calls to another service, and not prompts or local waits."""
    calls = [node for node in attempt if isinstance(node, Call) and node not in pauses]
    if any(
        _TAKES_LOCK.search(word)
        for call in calls
        for word in words(call.func) | {last_word(arg.value) for arg in call.args[:1]}
    ):
        return any(outbound(project, call) for call in calls)
    if failures.statuses or any(
        outbound(project, call)
        or ((found := handoff(project, call)) and found.spec.kind == "broker")
        for call in calls
    ):
        return True
    if all(short(name) == "TimeoutError" for name in failures.errors) and any(
        time_scope(project, call) for call in calls
    ):
        return not any(
            call.name in ("wait", "get", "receive", "recv", "acquire", "join") for call in calls
        )
    if any(own_parameter(call.func) for call in calls) or any(
        _REMOTE_ERROR.search(short(name)) for name in failures.errors
    ):
        return True
    return bool(pauses) and not all(
        call.name in LOGGING or has_role(project, call.func, "local-work")
        for call in calls
        if not _is_arithmetic(call)
    )


def _is_arithmetic(call: Call) -> bool:
    return call.name in (
        "min",
        "max",
        "len",
        "str",
        "int",
        "float",
        "uniform",
        "random",
        "isinstance",
    )


def _read_limits(project: Project, retry: Retry, loop: Loop, own: list[Node]) -> None:
    inside = list(loop.walk())
    retry.timed = any(
        minds_time(project, node)
        for node in inside
        if isinstance(node, Call | Op) and not _only_logs(node)
    )
    if loop.target is not None and not any(
        calls_role(project, each, "endless") for each in origins(loop.source, 2)
    ):
        retry.attempts = _length(project, loop.source)
        return
    counters = {
        dotted(node.targets[0])
        for node in inside
        if isinstance(node, Assign) and _advances(node) and _runs_on_failure(node, loop)
    }
    counters |= words(loop.target) if loop.target else set()
    stops = [] if loop.target or is_endless(loop) else [loop.source]
    stops += [
        test
        for node in own
        if isinstance(node, Jump) and node.kind in ("raise", "break", "return")
        for test, _ in guards(node, loop.body)
    ]
    stops += [each for node in own for each in operands(node, "assert")[:1]]
    limiting = [node for test in stops for node in origins(test, 2) if _limits(node, counters)]
    retry.attempts = next(
        filter(None, (_count(project, node, counters, loop) for node in limiting)), None
    )
    handed_on = any(
        isinstance(node, Call)
        and node.name not in LOGGING
        and node not in retry.pauses
        and not _is_arithmetic(node)
        and _may_raise_on(project, node, counters)
        for node in own
    )
    on_flag = loop.target is None and not is_endless(loop) and not _is_plain_flag(loop, inside)
    has_deadline = any(
        _DEADLINE.search(last_word(arg.value))
        for node in own
        if isinstance(node, Call) and node.name not in LOGGING
        for arg in node.args
    )
    retry.timed |= has_deadline  # whatever is handed the deadline can be expected to keep it
    retry.bounded = (
        bool(limiting) or retry.timed or handed_on or on_flag or is_interrupted(project, loop)
    )
    retry.timed |= any(
        isinstance(node, Call)
        and time_scope(project, node)
        and time_scope(project, node).spec.absolute
        for node in inside
    )  # type: ignore[union-attr]


def _only_logs(node: Node) -> bool:
    return any(isinstance(outer, Call) and outer.name in LOGGING for outer in node.ancestors())


def _advances(node: Assign) -> bool:
    return node.op in ("+=", "-=", "*=") or (
        is_op(node.value, "+", "-", "*")
        and dotted(node.targets[0]) in map(dotted, operands(node.value, "+", "-", "*"))
    )


def _runs_on_failure(node: Assign, loop: Loop) -> bool:
    """A counter that is only advanced just before leaving, or is reset each turn, never counts."""
    name = dotted(node.targets[0])
    reset = any(
        isinstance(each, Assign)
        and each.op == "="
        and isinstance(each.value, Const)
        and dotted(each.targets[0]) == name
        for each in loop.body.statements
    )
    for statement in (
        each for each in loop.body.statements if isinstance(each, Try) and each.end <= node.start
    ):
        if statement.handlers and all(
            exits(each.body.statements) == {"continue"} for each in statement.handlers
        ):
            return False
    return not reset and bool(exits(_rest_of_turn(node, loop, [])) & {"next", "continue"})


def _limits(node: Node, counters: set[str]) -> bool:
    """A comparison or a test of a counter, or a question put to an object that keeps count."""
    if isinstance(node, Call):
        return bool(
            re.search(
                "should_retry|can_retry|exhaust|attempt|should_stop|give_up|^len$|^next$", node.name
            )
        ) or any(dotted(arg.value) in counters for arg in node.args)
    return dotted(node) in counters


def _may_raise_on(project: Project, call: Call, counters: set[str]) -> bool:
    given = any(dotted(arg.value) in counters for arg in call.args)
    return call.name in ("next", "increment", "pop") or (given and _can_raise(project, call))


def _is_plain_flag(loop: Loop, inside: list[Node]) -> bool:
    """Whether the `while` test is only of locals, which nothing outside the loop can change."""
    named = [node for node in loop.source.walk() if isinstance(node, Attr | Call)]
    changed = {
        last_word(target)
        for node in inside
        if isinstance(node, Assign)
        and any(isinstance(outer, Handler) for outer in node.ancestors())
        for target in node.targets
    }
    return not named and not changed & words(loop.source)


def _length(project: Project, source: Expr) -> int | None:
    if isinstance(source, Call) and source.name == "range":
        ends = [number(project, each) for each in source.positional[:2]]
        return (
            int(min(ends[-1] - (ends[0] if ends[1:] else 0), 1e9))
            if ends and None not in ends
            else None
        )  # type: ignore[operator]
    return len(literals(project, source)) or None


def _count(project: Project, counter: Node, counters: set[str], loop: Loop) -> int | None:
    """The attempts allowed by a test such as `tries < 3`, for a counter that goes up by one."""
    test = counter.parent
    parts = operands(test, "<", "<=", ">", ">=", "==")
    start = [
        b.value
        for b in definitions(project, counter)
        if b.kind == "assign" and not loop.contains(b.node)
    ]
    if len(parts) != 2 or parts[0] is not counter or len(start) != 1:
        return None
    first, limit = number(project, start[0]), number(project, parts[1])
    if first is None or limit is None or abs(limit - first) > 1e9:
        return None
    in_header = loop.source.contains(counter)
    advanced = in_header or any(
        isinstance(node, Assign)
        and _advances(node)
        and dotted(node.targets[0]) == dotted(counter)
        and node.end <= counter.start
        for node in loop.walk()
    )
    inclusive = is_op(test, "<=", ">") if limit >= first else is_op(test, ">=", "<")
    return int(abs(limit - first)) + inclusive + (not advanced)
