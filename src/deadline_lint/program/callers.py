"""The call graph upwards: the resolver confirms each mention that the index offers."""

from typing import NamedTuple

from deadline_lint.program import bounds, signals
from deadline_lint.program.candidates import RUN_BY_USING_THE_CLASS, Candidate, candidates
from deadline_lint.program.edges import Certainty, Edge, edge_at
from deadline_lint.program.name_matches import is_shared, is_trusted
from deadline_lint.program.name_search import (
    holders_of,
    mentions_of_global,
    reads,
)
from deadline_lint.program.project import Project
from deadline_lint.program.receivers import is_vague, swaps_class
from deadline_lint.program.references import foresee
from deadline_lint.program.resolver import (
    attribute,
    decorated_with,
    evaluate,
    library_bases,
    lineage,
)
from deadline_lint.program.values import (
    Class,
    Function,
    Instance,
    Library,
    Value,
    Values,
    Written,
)
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import argument_for, passed
from deadline_lint.syntax.mentions import Mention
from deadline_lint.syntax.nodes import (
    Attr,
    Expr,
    Node,
    Param,
    is_op,
    is_super,
    last_word,
)
from deadline_lint.syntax.scopes import Scope, function_of


class Edges(NamedTuple):
    edges: list[Edge]
    # False if the function may have callers that the search could not find or tell apart.
    complete: bool = True


@remembered(Edges([], False))
def edges_into(project: Project, function: Scope) -> Edges:
    """Every use of the function. A search that may stop early confirms `candidates` one by one."""
    if function.kind == "function" and not function.name:
        return Edges([edge_at(project, function.node, function)])
    found, complete = candidates(project, function)
    edges = [edge for each in found if (edge := confirm(project, function, each))]
    trusted = [edge for edge in edges if is_trusted(project, edge)]
    return Edges(trusted, complete and len(trusted) == len(edges))


def possible_calls(project: Project, function: Scope) -> list[Mention]:
    """Every call that may be to the function, a hub's too. Only a shared name's are confirmed."""
    name = function.name
    if function.parent is function.module.scope:
        found = mentions_of_global(project, function.module, name)
    elif function.owner and not name.startswith("__") and not is_shared(project, name):
        modules = project.modules(project.mentioning(f".{name}"))
        found = [each for module in modules for each in reads(project, module, name)]
    else:
        offered, complete = candidates(project, function)
        if function.owner and not complete and not name.startswith("__"):
            # A service's own HTTP client is a hub, and has a name such as `post`.
            modules = project.modules(holders_of(project, function.owner, name))
            named = (each for module in modules for each in reads(project, module, name))
            offered = [*dict.fromkeys([*offered, *(Candidate(each, each.scope) for each in named)])]
        called = (each for each in offered if each.mention.is_called)
        found = [each.mention for each in called if confirm(project, function, each)]
    return [each for each in found if each.is_called]


@remembered(None)
def confirm(project: Project, function: Scope, candidate: Candidate) -> Edge | None:
    mention = candidate.mention
    if not candidate.table and not foreseen_match(project, function, mention):
        return None
    if (node := mention.parse()) is None:
        return None
    if candidate.table:
        signal = candidate.signal
        holds = (
            signals.is_same(project, node, signal) if signal else _holds(project, node, function)
        )
        return edge_at(project, node, function, table=True) if holds else None
    if is_op(node.parent, "is", "is not") and not decorated_with(function, "property"):
        return None
    values = evaluate(project, node)
    receivers = evaluate(project, node.value) if isinstance(node, Attr) else None
    is_fixed = isinstance(node, Attr) and is_super(node.value)
    certainty = _match(project, function, mention.word, values, None if is_fixed else receivers)
    bound = all(each.bound for each in values if isinstance(each, Function))
    return certainty and edge_at(project, node, function, certainty, bound)


def foreseen_match(project: Project, function: Scope, mention: Mention) -> Certainty | None:
    """What `confirm` will say, or `resolved` where that cannot be told without a parse."""
    found = _foreseen(project, mention)
    return _match(project, function, mention.word, *found) if found else "resolved"


@remembered(None)
def _foreseen(project: Project, mention: Mention) -> tuple[Values, Values | None] | None:
    """Its values and its receiver's. Every method of that name asks for them."""
    name = mention.dotted_name()
    if name is None or (values := foresee(project, mention, words := name[0])) is None:
        return None
    return values, foresee(project, mention, words[:-1]) if words[1:] else None


def _match(
    project: Project, function: Scope, word: str, values: Values, receivers: Values | None
) -> Certainty | None:
    owner, name = function.owner, function.name
    for value in values:
        is_class = isinstance(value, Class) and name in RUN_BY_USING_THE_CLASS
        for each in attribute(project, value, name) if is_class else [value]:
            if isinstance(each, Function) and each.scope is function:
                return "resolved"
    if owner is None and receivers is not None and word != name:  # it is added to a class
        return None if any(isinstance(each, Function) for each in values) else "name"
    if owner is None or receivers is None or word != name:
        return None
    objects = [each for each in receivers if isinstance(each, Class | Instance)]
    if decorated_with(function, "property", "setter"):
        if any(owner in lineage(project, each.scope) for each in objects):
            return "resolved"
    # An object whose making is not known can be of any subclass.
    for each in objects:
        is_base = each.scope in lineage(project, owner)[1:]
        if is_base and (not getattr(each, "origin", None) or swaps_class(each.scope)):
            return "override"
    if any(_is_made_by(project, each, owner) for each in receivers):
        return "resolved"
    return "name" if all(is_vague(project, each) for each in receivers) else None


def _is_made_by(project: Project, value: Value, cls: Scope) -> bool:
    """What a library's base gives when it is asked through the class: `Order.objects.get()`."""
    if not (isinstance(value, Library) and value.owner and value.name.endswith("()")):
        return False
    bases = library_bases(project, value.owner) if value.owner.kind == "class" else []
    return not any(value.name.startswith(f"{e}()") for e in bases) and cls in lineage(
        project, value.owner
    )


def _holds(project: Project, table: Node, function: Scope) -> bool:
    written = (value.node for value in evaluate(project, table) if isinstance(value, Written))
    names = (each for node in written for each in node.walk() if last_word(each) == function.name)
    return any(Function(function) in evaluate(project, name) for name in names)


@remembered()
def given_for(project: Project, param: Param) -> list[Expr]:
    """What the first few callers pass for a parameter."""
    function, found, read = function_of(param), [], 0
    for candidate in candidates(project, function).found:
        edge = confirm(project, function, candidate) if candidate.mention.is_called else None
        if edge and edge.call and is_trusted(project, edge):
            found += passed(edge.call, argument_for(param, edge.bound)).values
            if bounds.exceeds(project, read := read + 1, bounds.MOST_CALLERS_READ):
                break
    return found


def has_unread_callers(project: Project, param: Param) -> bool:
    """Whether `given_for` may leave some out, so that what rests on it is incomplete."""
    found, complete = candidates(project, function_of(param))
    calls = sum(each.mention.is_called for each in found)
    return not complete or bounds.exceeds(project, calls - 1, bounds.MOST_CALLERS_READ)
