"""The call graph downwards: the functions that a call runs, and all that lies below some code."""

from collections.abc import Callable, Iterator, Sequence
from typing import cast

from deadline_lint.program import bounds
from deadline_lint.program.callers import given_for
from deadline_lint.program.edges import Certainty, Edge, edge_at
from deadline_lint.program.project import Project
from deadline_lint.program.receivers import has_heirs
from deadline_lint.program.resolver import (
    attribute,
    evaluate,
    follow,
    has_many_heirs,
    lineage,
    subclasses,
)
from deadline_lint.program.roles import has_role
from deadline_lint.program.values import Class, Function, Given, Instance, Partial, Values
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.nodes import Arg, Attr, Call, Def, Expr, Name, Node, is_on_self, is_super
from deadline_lint.syntax.scopes import Scope

# The calls that lead to a function, each with the function that it enters.
Chain = tuple[tuple[Call, Scope], ...]


@remembered()
def functions(project: Project, node: Node) -> list[Function]:
    """The project's functions that run when `node` is called."""
    found: list[Function] = []
    for value in evaluate(project, node):
        if isinstance(value, Partial):
            found += functions(project, value.call.positional[0])
        elif isinstance(value, Class | Instance):
            name = "__init__" if isinstance(value, Class) else "__call__"
            found += _methods(project, Instance(value.scope), name)
        elif isinstance(value, Function):
            found.append(value)
    return found


def _methods(project: Project, receiver: Instance, name: str) -> list[Function]:
    return [each for each in attribute(project, receiver, name) if isinstance(each, Function)]


@remembered()
def _targets(
    project: Project, call: Call, own: Instance | None
) -> list[tuple[Function, Certainty]]:
    func = call.func
    if not isinstance(func, Attr) or is_super(func.value):
        return [(each, "resolved") for each in functions(project, func)]
    own = own if is_on_self(func) else None
    found = _methods(project, own, func.attr) if own else functions(project, func)
    overrides = [
        method
        for each in ([own] if own else evaluate(project, func.value) if found else ())
        if isinstance(each, Instance) and each.origin is None
        for cls in subclasses(project, each.scope, func.attr)
        for method in _methods(project, Instance(cls), func.attr)
    ]
    certain: dict[Function, Certainty] = dict.fromkeys(found, "resolved")
    return [(each, certain.get(each, "override")) for each in dict.fromkeys(found + overrides)]


def has_unseen_overrides(project: Project, call: Call, own: Instance | None) -> bool:
    func = call.func
    if not isinstance(func, Attr) or is_super(func.value) or not _targets(project, call, own):
        return False
    return any(
        isinstance(each, Instance)
        and each.origin is None
        and len(project.mentioning(f"def {func.attr}")) > 1
        and has_many_heirs(project, each.scope, func.attr)
        for each in ([own] if own and is_on_self(func) else evaluate(project, func.value))
    )


def callees(project: Project, call: Call, own: Instance | None = None) -> list[Scope]:
    """As `functions`, with overrides. `own` is what `self` is in the caller, if that is known."""
    return [function.scope for function, _ in _targets(project, call, own)]


def receiver_in(
    project: Project, call: Call | Attr, callee: Scope, own: Instance | None
) -> Instance | None:
    """What `self` is in the method or property that is entered, if more than its own class."""
    func = call.func if isinstance(call, Call) else call
    if isinstance(func, Attr) and (is_on_self(func) or is_super(func.value)):
        owner = call.scope.named.owner
        found: Values = (own,) if own else (Instance(owner),) if owner else ()
    elif isinstance(func, Attr):
        found = evaluate(project, func.value)
    else:
        classes = (each for each in evaluate(project, func) if isinstance(each, Class))
        found = tuple(Instance(each.scope, cast("Call", call)) for each in classes)
    objects = [each for each in found if isinstance(each, Instance)]
    if len({each.scope for each in objects}) != 1:
        return None
    cls, is_exact = objects[0].scope, all(each.origin for each in objects)
    if cls is callee.owner and not (is_exact and has_heirs(project, cls, cls.name)):
        return None
    receiver = objects[0] if is_exact else Instance(cls)
    return receiver if callee.owner in lineage(project, cls) else None


def edges_from(project: Project, call: Call, own: Instance | None = None) -> list[Edge]:
    """To what the call runs, and to the functions that it is given."""
    targets = _targets(project, call, own)
    return [
        *(edge_at(project, call.func, each.scope, how, each.bound) for each, how in targets),
        *(edge_at(project, at, each.scope, bound=each.bound) for at, each in _given(project, call)),
    ]


@cached
def invocation(project: Project, edge: Edge) -> Call | None:
    """The call; or, for `to_thread(function, a, b=c)` and the like, the one that it comes to."""
    arg = edge.node.parent
    if edge.call or edge.table or not isinstance(arg, Arg) or arg.keyword or arg.star:
        return edge.call
    if not isinstance(taker := arg.parent, Call):
        return None
    place = taker.args.index(arg) + 1
    # The project's own takes `*args` right after the function.
    kinds = [e.scope.params[place + e.bound :][:1] for e in functions(project, taker.func)]
    is_own = kinds and all(each and each[0].kind == "*" for each in kinds)
    if not is_own and not has_role(project, taker.func, "partial", "calls-with-rest"):
        return None
    func, rest = cast("Expr", edge.node), taker.args[place:]
    return Call(taker.start, taker.end, func, rest, parent=taker.parent, scope=taker.scope)


def handed_over(project: Project, call: Call) -> Iterator[Scope]:
    """The project's functions that `call` gets as arguments, and so may run."""
    return (function.scope for _, function in _given(project, call))


def _given(project: Project, call: Call) -> Iterator[tuple[Node, Function]]:
    for node in (arg.value for arg in call.args):
        if isinstance(node, Name | Attr | Def) or getattr(node, "name", "") == "partial":
            if not any(isinstance(value, Class | Instance) for value in evaluate(project, node)):
                yield from ((node, each) for each in functions(project, node))


class Descent:
    """Each call among `nodes`, in `functions` and in what they call, nearest first.

    Only those of the functions that are `wanted`, so that the others need not all be parsed.
    """

    def __init__(
        self,
        project: Project,
        nodes: Sequence[Node],
        functions: Sequence[Scope] = (),
        wanted: Callable[[Project, Scope], bool] = lambda project, function: True,
    ) -> None:
        self._project, self._nodes, self._functions, self._wanted = (
            project,
            nodes,
            functions,
            wanted,
        )
        # Known once the iteration has ended.
        self.complete = True

    def __iter__(self) -> Iterator[tuple[Call, Chain]]:
        project, first = self._project, [node for node in self._nodes if isinstance(node, Call)]
        first += (call for function in self._functions for call in function.calls)
        yield from ((call, ()) for call in first)
        seen = {*self._functions, *(node.scope for node in self._nodes[:1])}
        unopened: list[tuple[Scope | None, Chain, Instance | None]] = [(None, (), None)]
        for function, chain, own in unopened:
            if len(chain) >= bounds.DEEPEST_DESCENT:
                self.complete = False
                return
            for call in function.calls if function else first:
                if bounds.exceeds(project, len(seen), bounds.MOST_VISITS_DOWNWARDS):
                    self.complete = False
                    return
                self.complete &= not has_unseen_overrides(project, call, own)
                for edge in edges_from(project, call, own):
                    if edge.kind != "hand-off" and (callee := edge.callee) not in seen:
                        seen.add(callee)
                        inner = receiver_in(project, call, callee, own) if edge.call else None
                        unopened.append((callee, longer := (*chain, (call, callee)), inner))
                        if self._wanted(project, callee) or not project.sliced:
                            yield from ((each, longer) for each in callee.calls)


def from_callers(
    project: Project, given: Given, call: Call, hops: int = bounds.MOST_HAND_ONS
) -> Values:
    """What a parameter, and the attributes taken of it, turn out to be at the call sites."""
    found: Values = ()
    for argument in given_for(project, given.param):
        for value in follow(project, evaluate(project, argument), given):
            if not isinstance(value, Given):
                found += (value,)
            elif hops > 1 and not found:
                found += from_callers(project, value, call, hops - 1)
    return tuple(dict.fromkeys(found))
