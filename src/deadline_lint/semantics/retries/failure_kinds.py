"""What the failures that are retried say of the service that was called."""

import re
from collections.abc import Iterator

from deadline_lint.program.callees import functions
from deadline_lint.program.constants import strings
from deadline_lint.program.project import Project
from deadline_lint.program.roles import says
from deadline_lint.semantics.caught_errors import error_types, short
from deadline_lint.semantics.retries.retry import Failures, Retry
from deadline_lint.semantics.retries.statuses import mentions_status
from deadline_lint.semantics.timeouts.direct_calls import OutboundCall
from deadline_lint.settings.pack_schema import Role
from deadline_lint.syntax.flow import origins
from deadline_lint.syntax.nodes import Call, Const, If, Loop, Node, last_word, operands

LOCAL_ERROR = re.compile(
    r"builtins\.(?!Exception|BaseException|OSError|TimeoutError|Connection|BrokenPipe|RuntimeError)"
    r"|queue\.|asyncio\.(Queue|Cancel)|\w*json\."
)
# The service has answered, and says that it did nothing.
_REFUSED = frozenset({400, 401, 403, 404, 409, 412, 413, 422})
_THROTTLED = frozenset({423, 425, 429})
_REJECTION: tuple[Role, ...] = ("refusal-word", "login-word", "throttle-word")
_OUTAGE: tuple[Role, ...] = ("transient-word", "throttle-word", "retry-word", "rollback-word")


def is_rejection(project: Project, text: str) -> bool:
    return any(says(project, text, role) for role in _REJECTION)


def after_sending(project: Project, failures: Failures) -> list[str]:
    """The retried errors that can come after the request has gone out."""
    return [name for name in failures.errors if name not in project.catalog.role("unsent-error")]


def only_rejections(project: Project, failures: Failures) -> bool:
    """Whether every failure that is retried proves that the attempt had no effect."""
    if not (_REFUSED | _THROTTLED).issuperset(failures.statuses):
        return False
    errors = map(short, after_sending(project, failures))
    if all(is_rejection(project, e) or says(project, e, "retry-after-word") for e in errors):
        return True
    tests = failures.selectors
    return bool(tests) and all(_picks_rejections(project, each) for each in tests)


def only_refusals(project: Project, failures: Failures) -> bool:
    roles: tuple[Role, ...] = ("refusal-word", "login-word", "clash-word")
    return _REFUSED.issuperset(failures.statuses) and all(
        any(says(project, short(name), role) for role in roles) for name in failures.errors
    )


def logs_in_for_ever(project: Project, retry: Retry) -> bool:
    """A wrong password or a missing right is refused again after every new login."""
    failures = retry.failures
    texts = [*map(str, failures.statuses), *map(short, failures.errors)]
    texts += (next(_readings(project, each)) for each in failures.selectors)
    if retry.bounded or not any(says(project, each, "login-word") for each in texts):
        return False
    # Any test but that of the status may keep track of the logins.
    tests = (node.test for node in retry.node.walk() if isinstance(node, If))
    return all(mentions_status(e) for test in tests for e in operands(test, "and") or [test])


def only_rollbacks(project: Project, retry: Retry) -> bool:
    """Whether only a database sets it off, with a lock that it cannot give or a write undone."""
    failures, loop = retry.failures, retry.node
    texts = [*map(short, failures.errors)] or [loop.source.text if isinstance(loop, Loop) else ""]
    picked = [next(_readings(project, each)) for each in failures.selectors]
    return any(
        each and all(says(project, text, "rollback-word") for text in each)
        for each in (texts, picked)
    )


def only_from_elsewhere(project: Project, retry: Retry, call: OutboundCall | None) -> bool:
    """Whether each retried error is a database's, another client's, or one in handling data."""
    failures = retry.failures
    if only_rollbacks(project, retry) or call is None or failures.statuses or failures.absorbed:
        return only_rollbacks(project, retry)
    own = {library_of(call.target.name), library_of(call.spec.timeout_error or "")}
    others = {*map(library_of, project.catalog.calls.names)} - own
    return bool(failures.errors) and all(
        LOCAL_ERROR.match(name) or library_of(name) in others for name in failures.errors
    )


def library_of(name: str) -> str:
    return name.partition(".")[0]


def meets_outages(project: Project, failures: Failures) -> bool:
    """Whether a struggling service sets it off, and not just an answer that calls for a change."""
    if not _REFUSED.issuperset(failures.statuses):
        return True
    if only_refusals(project, failures):
        return False
    texts = (text for test in failures.selectors for text in _readings(project, test))
    return not failures.selectors or any(says(project, e, role) for e in texts for role in _OUTAGE)


def _picks_rejections(project: Project, test: Node) -> bool:
    check = next(iter(operands(test, "not")), test)
    if isinstance(check, Call) and check.name == "isinstance" and check.positional[1:]:
        if not after_sending(project, Failures(error_types(project, check.positional[1]))):
            return True
    text = next((each for each in _readings(project, test) if is_rejection(project, each)), "")
    return bool(text) and not says(project, text, "transient-word")


def _readings(project: Project, test: Node) -> Iterator[str]:
    """The words of a test, and then also those of the helpers that it calls."""
    parts = list(origins(test, 2))
    yield _spelled(project, parts)
    helpers = (each.scope for part in parts for each in functions(project, part))
    yield _spelled(project, [*parts, *(node for each in helpers for node in each.nodes)])


def _spelled(project: Project, nodes: list[Node]) -> str:
    constants = [str(node.value) for node in nodes if isinstance(node, Const)]
    constants += (text for e in nodes if last_word(e).isupper() for text in strings(project, e))
    return " ".join([*map(last_word, nodes), *(each for each in constants if " " not in each)])
