"""The mentions that may be edges into a function, as the index offers them."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from deadline_lint.program import bounds, signals
from deadline_lint.program.name_matches import is_shared, most_files
from deadline_lint.program.name_search import (
    mentions_of_definition,
    mentions_of_global,
    reads,
    users_of_member,
)
from deadline_lint.program.project import Project
from deadline_lint.program.receivers import are_related
from deadline_lint.program.resolver import (
    has_many_heirs,
    lineage,
    subclasses,
)
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.flow import assigned_to, passed_to
from deadline_lint.syntax.mentions import Mention
from deadline_lint.syntax.nodes import (
    Attr,
    Const,
    Node,
)
from deadline_lint.syntax.scopes import Scope

PROTOCOL_METHODS = frozenset(
    {"__call__", "__iter__", "__aiter__", "__next__", "__anext__"}
    | {"__enter__", "__aenter__", "__exit__", "__aexit__"}
)
RUN_BY_USING_THE_CLASS = PROTOCOL_METHODS | {"__init__", "__new__", "__post_init__"}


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
        named = [each for mention in found for each in _or_its_table(project, mention)]
        if function.takes_self:
            named += (each for mention in found for each in _as_a_method(project, mention))
        return Candidates(named, complete)
    if name in RUN_BY_USING_THE_CLASS:
        return _uses_of_class(project, owner, name)
    paths, complete = users_of_member(
        project, _declaring(project, owner, name), name, most_files(project, name)
    )
    modules = dict.fromkeys([function.module, *project.modules(paths)])
    found = [each for module in modules for each in reads(project, module, name)]
    attributes = (Candidate(each, each.scope) for each in found if each.form == "attribute")
    return Candidates([each for each in attributes if _may_be_on(project, each, owner)], complete)


def _as_a_method(project: Project, mention: Mention) -> Iterator[Candidate]:
    """The calls by the name that it gets in `Order.ship = f` or `Order.add_to_class("ship", f)`."""
    if mention.is_called or (node := mention.parse()) is None:
        return
    words = [each.attr for each in assigned_to(node) if isinstance(each, Attr)]
    if (taker := passed_to(node)) and taker.name in project.catalog.words("adds-method"):
        words += (str(arg.value.value) for arg in taker.args if isinstance(arg.value, Const))
    for word in (each for each in words if each.isidentifier() and not is_shared(project, each)):
        paths = project.mentioning(f".{word}")
        modules = project.modules(paths if len(paths) <= bounds.COMMON_NAME_FILES else [])
        calls = (e for module in modules for e in reads(project, module, word) if e.is_called)
        yield from (Candidate(each, each.scope) for each in calls if each.form == "attribute")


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
    """`self.name` and `super().name` can only be the method of a class above or below their own."""
    mention, cls = candidate.mention, candidate.caller.owner
    if cls is None or cls is owner or not project.sliced:
        return True
    if not mention.module.code.endswith("super().", 0, mention.start):
        if (words := mention.dotted_name()) is None or words[0][:-1] != ["self"]:
            return True
    return are_related(project, cls, owner) or not (cls.node.bases or cls.bindings(mention.word))
