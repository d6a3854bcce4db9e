"""Reads of settings, and what the code does when a setting is not set."""

from deadline_lint.program.constants import converted, setting_default
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import definitions
from deadline_lint.program.roles import calls_role, has_role, says
from deadline_lint.syntax.flow import guards
from deadline_lint.syntax.nodes import (
    Call,
    Const,
    Expr,
    Node,
    is_op,
    last_word,
    operands,
    receiver_of,
)


def holder_of(read: Call) -> Expr | None:
    """`config` in `config.get("x")` or `getattr(config, "x")`."""
    return read.positional[0] if read.name == "getattr" and read.positional else receiver_of(read)


def reads_config(project: Project, read: Call) -> bool:
    """Any other mapping may hold anything, so its missing key says nothing of a default."""
    holder = holder_of(read)
    spelled = read.scope.module.unaliased(holder.text) if holder else ""
    return has_role(project, read.func, "setting") or says(project, spelled, "setting-word")


def reads_constant(read: Call) -> bool:
    """A read with no arguments from a constant, such as `TIMEOUT.get()`."""
    return not read.args and last_word(receiver_of(read)).isupper()


def runs_when_unset(project: Project, node: Node) -> bool:
    """Whether `node` is in the branch taken when an environment variable is not set."""
    tests = list(guards(node))
    return bool(tests) and all(when_unset(project, test) is holds for test, holds in tests)


def when_unset(project: Project, test: Expr) -> bool | None:
    """How a test of an environment variable comes out when it is not set, if that is known."""
    if inner := operands(test, "not"):
        truth = when_unset(project, inner[0])
        return None if truth is None else not truth
    subject, *others = operands(test, "==", "!=", "is", "is not") or [test]
    sources = [binding.value for binding in definitions(project, subject) if binding.value]
    read = sources[0] if len(sources) == 1 else subject
    read = converted(read) or read
    if not calls_role(project, read, "setting"):
        return None
    default = setting_default(read)
    if default is not None and not isinstance(default, Const):
        return None
    value = default.value if default else None
    if not others:
        return bool(value)
    return (
        (value == others[0].value) is is_op(test, "==", "is")
        if isinstance(others[0], Const)
        else None
    )
