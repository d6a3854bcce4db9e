"""The call graph upwards: the index offers mentions, and the resolver confirms each."""

from collections.abc import Iterator
from posixpath import basename, dirname
from typing import NamedTuple

from msgspec import Struct

from deadline_lint.program import bounds, signals
from deadline_lint.program.edges import Certainty, Edge, edge_at
from deadline_lint.program.name_search import (
    holders_of,
    mentions_of_definition,
    mentions_of_global,
    reads,
    users_of_member,
)
from deadline_lint.program.project import Project
from deadline_lint.program.references import foresee
from deadline_lint.program.resolver import (
    attribute,
    decorated_with,
    evaluate,
    has_many_heirs,
    library_bases,
    lineage,
    subclasses,
)
from deadline_lint.program.values import (
    Class,
    Function,
    Given,
    Instance,
    Library,
    Value,
    Values,
    Written,
)
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.arguments import argument_for, passed
from deadline_lint.syntax.flow import passed_to
from deadline_lint.syntax.mentions import Mention
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    Expr,
    Node,
    Param,
    is_none,
    is_on_self,
    is_op,
    is_super,
    last_word,
)
from deadline_lint.syntax.scopes import Scope, function_of

_CONSTRUCTORS = ("__init__", "__new__", "__post_init__")
_RUN_BY_USING_THE_CLASS = frozenset(
    {*_CONSTRUCTORS, "__call__", "__iter__", "__aiter__", "__next__", "__anext__"}
    | {"__enter__", "__aenter__", "__exit__", "__aexit__"}
)
BUILT_IN_METHODS = frozenset(name for kind in (str, list, dict, set) for name in dir(kind))


class Candidate(Struct, frozen=True):
    """A mention that may be an edge into a function."""

    mention: Mention
    # The scope that it stands in.
    caller: Scope
    # It names a table at module level that holds the function.
    table: bool = False
    # It sends this signal, which is such a table.
    signal: Node | None = None


class Candidates(NamedTuple):
    found: list[Candidate]
    complete: bool = True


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


@remembered(Candidates([], False))
def candidates(project: Project, function: Scope) -> Candidates:
    if function.kind != "function" or not function.name:
        return Candidates([])
    found, complete = _mentions(project, function)
    heard = signals.subscribed_by_decorator(project, function)
    heard += filter(None, (signals.subscribed_at(project, each.mention) for each in found))
    sent = (
        Candidate(e, e.scope, True, each) for each in heard for e in signals.senders(project, each)
    )
    return Candidates([*found, *sent], complete)


def _mentions(project: Project, function: Scope) -> Candidates:
    owner, name = function.owner, function.name
    if owner is None:
        found, complete = mentions_of_definition(project, function)
        return Candidates(
            [each for mention in found for each in _or_its_table(project, mention)], complete
        )
    if name in _RUN_BY_USING_THE_CLASS:
        return _uses_of_class(project, owner, name)
    paths, complete = users_of_member(
        project, _declaring(project, owner, name), name, _most_files(project, name)
    )
    modules = dict.fromkeys([function.module, *project.modules(paths)])
    found = [each for module in modules for each in reads(project, module, name)]
    attributes = (Candidate(each, each.scope) for each in found if each.form == "attribute")
    return Candidates([each for each in attributes if _may_be_on(project, each, owner)], complete)


@cached
def _is_shared(project: Project, method: str) -> bool:
    is_frequent = len(project.mentioning(f"def {method}")) > bounds.FEW_DEFINITIONS
    return is_frequent or _is_a_librarys(project, method)


def _most_files(project: Project, method: str) -> int:
    return bounds.SHARED_NAME_FILES if _is_shared(project, method) else bounds.COMMON_NAME_FILES


@cached
def _is_a_librarys(project: Project, method: str) -> bool:
    owners = sorted(project.catalog.method_owners.get(method, ()))
    return method in BUILT_IN_METHODS or any(e == "?" or project.mentioning(e) for e in owners)


def possible_calls(project: Project, function: Scope) -> list[Mention]:
    """Every call that may be to the function, a hub's too. Only a shared name's are confirmed."""
    name = function.name
    if function.parent is function.module.scope:
        found = mentions_of_global(project, function.module, name)
    elif function.owner and not name.startswith("__") and not _is_shared(project, name):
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


def _declaring(project: Project, cls: Scope, name: str) -> Iterator[Scope]:
    """Callers may know only a base class that has the method too."""
    yield from (each for each in lineage(project, cls) if each is cls or each.bindings(name))


def _uses_of_class(project: Project, owner: Scope, name: str) -> Candidates:
    """Calls to the class and to those that inherit the method, and an override's `super()`."""
    family, found, complete = [owner], [], True
    for cls in family:
        named, is_all = mentions_of_definition(project, cls)
        found += [*named, *cls.module.mentions("cls", cls.start, cls.end)]
        complete &= is_all and not has_many_heirs(project, cls, cls.name)
        for heir in subclasses(project, cls, cls.name):
            if heir.bindings(name):
                found += heir.module.mentions(name, heir.start, heir.end)
            elif heir not in family:
                family.append(heir)
        if bounds.exceeds(project, len(family), bounds.MOST_SUBCLASSES):
            complete = False
            break
    return Candidates([Candidate(e, e.scope) for e in found if e.is_called], complete)


def _or_its_table(project: Project, mention: Mention) -> list[Candidate]:
    """A function that is listed in a table at module level is used where the table is."""
    scope, module = mention.scope, mention.module
    table = None if mention.is_called or scope.parent else module.table_around(mention.start)
    readers = mentions_of_global(project, module, table) if table else []
    found = [Candidate(e, e.scope, True) for e in readers if e.scope.kind == "function"]
    return found or [Candidate(mention, scope)]


def _may_be_on(project: Project, candidate: Candidate, owner: Scope) -> bool:
    """`self.name` can only be the method of a class above or below the one that it is in."""
    mention, cls = candidate.mention, candidate.caller.owner
    words = mention.dotted_name() if cls and cls is not owner and project.sliced else None
    if cls is None or words is None or words[0][:-1] != ["self"]:
        return True
    return are_related(project, cls, owner) or not (cls.node.bases or cls.bindings(mention.word))


def are_related(project: Project, first: Scope, second: Scope) -> bool:
    return first in lineage(project, second) or second in lineage(project, first)


@remembered(None)
def confirm(project: Project, function: Scope, candidate: Candidate) -> Edge | None:
    mention = candidate.mention
    if not candidate.table and not _may_refer_to(project, function, mention):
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


def _may_refer_to(project: Project, function: Scope, mention: Mention) -> bool:
    """The same question as `confirm` asks, where it can be answered without a parse."""
    if (name := mention.dotted_name()) is None:
        return True
    words = name[0]
    if (values := foresee(project, mention, words)) is None:
        return True
    receivers = foresee(project, mention, words[:-1]) if words[1:] else None
    return _match(project, function, mention.word, values, receivers) is not None


def _match(
    project: Project, function: Scope, word: str, values: Values, receivers: Values | None
) -> Certainty | None:
    owner, name = function.owner, function.name
    for value in values:
        is_class = isinstance(value, Class) and name in _RUN_BY_USING_THE_CLASS
        for each in attribute(project, value, name) if is_class else [value]:
            if isinstance(each, Function) and each.scope is function:
                return "resolved"
    if owner is None or receivers is None or word != name:
        return None
    objects = [each for each in receivers if isinstance(each, Class | Instance)]
    if decorated_with(function, "property", "setter"):
        if any(owner in lineage(project, each.scope) for each in objects):
            return "resolved"
    # An object whose making is not known can be of any subclass.
    for each in objects:
        is_base = each.scope in lineage(project, owner)[1:]
        if is_base and (not getattr(each, "origin", None) or _swaps_class(each.scope)):
            return "override"
    if any(_is_made_by(project, each, owner) for each in receivers):
        return "resolved"
    return "name" if all(_is_vague(project, each) for each in receivers) else None


def _swaps_class(cls: Scope) -> bool:
    return bool(cls.find(".__class__ = "))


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


def _is_vague(project: Project, value: Value) -> bool:
    """Whether the value leaves open which class its methods come from."""
    if isinstance(value, Instance):
        return any(base.endswith(".Protocol") for base in library_bases(project, value.scope))
    if isinstance(value, Library):
        if value.owner is None and value.name.partition(".")[0] in _clients(project):
            return False
        is_class = value.name.rpartition(".")[2][:1].isupper() and value.name.endswith("()")
        is_result = "()" in value.name.removesuffix("()")
        return is_result or value.owner is not None or (value.name.count(".") > 1 and not is_class)
    return isinstance(value, Given) or (isinstance(value, Written) and is_none(value.node))


@cached
def _clients(project: Project) -> frozenset[str]:
    """Libraries that only talk to another service, and so give none of the project's objects."""
    packs = project.catalog.packs
    return frozenset(
        e
        for pack in packs
        if pack.call and not (pack.handler or pack.enqueue)
        for e in pack.modules
    )


def receiver_above(project: Project, edge: Edge, needed: Scope | None) -> list[Scope | None]:
    """Dispatch follows the receiver: what `self` must be in the caller for the edge to be taken.

    `needed` is the same for the callee, and `None` asks nothing. Empty if it cannot be taken.
    """
    node, own, cls = edge.node, edge.caller.enclosing_class, needed or edge.callee.owner
    if edge.callee.owner is None:
        return [needed if edge.callee.parent and edge.callee.parent.kind == "function" else None]
    if isinstance(node, Attr) and own and cls and (is_on_self(node) or is_super(node.value)):
        if own in lineage(project, cls)[1:]:
            return [cls]
        return [None] if needed is None or needed in lineage(project, own) else []
    holder = node.value if isinstance(node, Attr) else node
    if needed and any(isinstance(each, Class) for each in evaluate(project, node)):
        holder = node
    return [None] if needed is None or may_be_of(project, holder, needed) else []


def may_be_of(project: Project, node: Node, cls: Scope) -> bool:
    """Whether the object, or the class, that `node` stands for can be of `cls`."""
    values = evaluate(project, node)
    objects = [e for e in values if isinstance(e, Class | Instance) and not _is_vague(project, e)]
    for each in objects:
        # A class that is kept in a variable may have been replaced by a subclass.
        named = each.origin.func if isinstance(each, Instance) and each.origin else node
        is_exact = last_word(named) == each.scope.name and not _swaps_class(each.scope)
        if cls in lineage(project, each.scope):
            return True
        if not is_exact and may_overlap(project, cls, each.scope):
            return True
    return not objects


def may_overlap(project: Project, cls: Scope, other: Scope) -> bool:
    """Whether one object can be of both classes. `cls` may be a mixin."""
    return are_related(project, cls, other) or any(
        other in lineage(project, heir) for heir in subclasses(project, cls, cls.name)
    )


def is_trusted(project: Project, edge: Edge) -> bool:
    """A match by name alone counts only if the name can hardly be anything else's."""
    name = edge.callee.name
    return edge.certainty != "name" or (
        not _is_a_librarys(project, name)
        and len(project.mentioning(f".{name}")) <= _most_files(project, name)
        and project.may_meet(edge.caller.module.path, edge.callee.module.path)
        and (_fits(edge.call, edge.callee) if edge.call else _is_handed_over(edge))
        and _may_be_met(project, edge)
    )


def _fits(call: Call, method: Scope) -> bool:
    """Whether the method takes these arguments. A decorator may change what it takes."""
    if {*method.decorator_words} - {"staticmethod", "classmethod", "abstractmethod", "override"}:
        return True
    params = method.params[not decorated_with(method, "staticmethod") :]
    kinds, keywords = [each.kind for each in params], {e.keyword for e in call.args if e.keyword}
    unfilled = [each for each in params if each.kind in ("positional", "keyword")]
    unfilled = unfilled[min(len(call.positional), kinds.count("positional")) :]
    needed = {each.name for each in unfilled if each.default is None}
    return (
        ("*" in kinds or len(call.positional) <= kinds.count("positional"))
        and ("**" in kinds or keywords <= {each.name for each in unfilled})
        and (needed <= keywords or any(each.star for each in call.args))
    )


def _is_handed_over(edge: Edge) -> bool:
    """An attribute that is only read is far more often a field than a method of that name."""
    return not decorated_with(edge.callee, "property") and passed_to(edge.node) is not None


def _may_be_met(project: Project, edge: Edge) -> bool:
    """A class that only one plugin uses, and no base stands for, does not turn up in another."""
    cls = edge.callee.owner
    if cls is None or len(project.mentioning(f"def {edge.callee.name}")) == 1:
        return True
    plugin = basename(dirname(cls.module.path))
    is_private = all(plugin in path for path in project.mentioning(cls.name))
    return (
        not is_private
        or plugin in edge.caller.module.path
        or bool(cls.node.bases or subclasses(project, cls, cls.name))
    )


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
