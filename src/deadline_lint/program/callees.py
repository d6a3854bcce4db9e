"""What a call runs: functions of the project, or library calls."""

from collections.abc import Iterator

from deadline_lint.program.callers import given_for
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import attribute, evaluate, follow, subclasses
from deadline_lint.program.values import Class, Function, Given, Instance, Partial, Values
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.nodes import Attr, Call, Def, Name, Node
from deadline_lint.syntax.scopes import Scope, scope_of

_MOST_HOPS = 3


@remembered()
def functions(project: Project, node: Node) -> list[Function]:
    """The project's functions that run when `node` is called."""
    found: list[Function] = []
    for value in evaluate(project, node):
        if isinstance(value, Partial):
            found += functions(project, value.call.positional[0])
        elif isinstance(value, Class | Instance):
            name = "__init__" if isinstance(value, Class) else "__call__"
            found += [
                v
                for v in attribute(project, Instance(value.scope), name)
                if isinstance(v, Function)
            ]
        elif isinstance(value, Function):
            found.append(value)
    return found


@remembered()
def callees(project: Project, call: Call) -> list[Scope]:
    """As `functions`, with the overrides in direct subclasses where the receiver may be one."""
    found = [each.scope for each in functions(project, call.func)]
    func = call.func
    if (
        isinstance(func, Attr)
        and found
        and not (isinstance(func.value, Call) and func.value.name == "super")
    ):
        for receiver in evaluate(project, func.value):
            if isinstance(receiver, Instance) and receiver.origin is None:
                for cls in subclasses(project, receiver.scope, func.attr):
                    found += [
                        scope_of(b.node) for b in cls.bindings(func.attr) if isinstance(b.node, Def)
                    ]
    return list(dict.fromkeys(found))


def handed_over(project: Project, call: Call) -> Iterator[Scope]:
    """The project's functions that `call` gets as arguments, and so may run."""
    for arg in call.args:
        if isinstance(arg.value, Name | Attr | Def) or (
            isinstance(arg.value, Call) and arg.value.name == "partial"
        ):
            if not any(
                isinstance(value, Class | Instance) for value in evaluate(project, arg.value)
            ):
                yield from (each.scope for each in functions(project, arg.value))


def from_callers(project: Project, given: Given, call: Call, hops: int = _MOST_HOPS) -> Values:
    """What a parameter, and the attributes taken of it, turn out to be at the call sites."""
    found: Values = ()
    for argument in given_for(project, given.param):
        for value in follow(project, evaluate(project, argument), given.suffix, call):
            if not isinstance(value, Given):
                found += (value,)
            elif hops > 1 and not found:
                found += from_callers(project, value, call, hops - 1)
    return tuple(dict.fromkeys(found))
