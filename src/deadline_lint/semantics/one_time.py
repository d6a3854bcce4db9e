"""Work that a process does once, for the first request that needs it."""

import re
from collections.abc import Iterator
from itertools import chain

from deadline_lint.program.callees import functions
from deadline_lint.program.name_search import mentions_of_definition
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate, lineage
from deadline_lint.program.roles import has_role
from deadline_lint.program.values import Class
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.flow import guards
from deadline_lint.syntax.nodes import (
    Assign,
    Attr,
    Call,
    Declare,
    Name,
    Node,
    dotted,
    is_none,
    is_on_self,
    last_word,
    operands,
)
from deadline_lint.syntax.scopes import Scope

_TEST_OF_STATE = re.compile(
    r"\bis\s+(?:not\s+)?None\b|\b(?:if|elif|not|or|and)[\s(]+[\w.]+[\s)]*(?::|or\b|and\b)"
)


@remembered(False)
def is_one_time(project: Project, node: Node) -> bool:
    """In a function whose one result is kept, or behind `if _client is None: _client = ...`."""
    function = node.scope.named
    if function.kind != "function":
        return False
    if _is_memoised(project, function) or _makes_singleton(project, function):
        return True
    # Reading the guards takes a parse of the whole function.
    can_keep = function.owner or function.holds("global")
    is_tested = _TEST_OF_STATE.search(function.module.code, function.body_start, node.start)
    return bool(can_keep and is_tested) and any(
        _is_set_after(project, held) and _lasts(project, held, function)
        for test, outcome in guards(node)
        for held in _missing(test, outcome)
    )


def _is_memoised(project: Project, function: Scope) -> bool:
    words = project.catalog.words("memoised")
    if words.isdisjoint(map(function.module.unaliased, function.decorator_words)):
        return False
    if not any(has_role(project, getattr(e, "func", e), "memoised") for e in function.decorators):
        return False
    if function.owner and function.takes_self:
        return len(function.params) == 1 and _is_long_lived(project, function.owner)
    return len(function.params) <= bool(function.owner)


def _makes_singleton(project: Project, function: Scope) -> bool:
    owner = function.owner if function.name == "__init__" else None
    return owner is not None and _is_singleton(project, owner)


def _missing(test: Node, outcome: bool) -> Iterator[Node]:
    """What must be unset for the test to come out so."""
    if parts := operands(test, "not"):
        yield from _missing(parts[0], not outcome)
    elif parts := operands(test, "and" if outcome else "or"):
        yield from (each for part in parts for each in _missing(part, outcome))
    elif (parts := operands(test, "is" if outcome else "is not")) and is_none(parts[-1]):
        yield parts[0]
    elif not outcome and dotted(test):
        yield test


def _is_set_after(project: Project, held: Node) -> bool:
    """By the function itself, or by one of the same file that it then calls."""
    later = [each for each in held.scope.nodes if each.start > held.start]
    own = (
        e.func
        for e in later
        if isinstance(e, Call) and (is_on_self(e.func) or isinstance(e.func, Name))
    )
    helpers = (each.scope for func in own for each in functions(project, func))
    below = (
        use.parent
        for helper in helpers
        if helper.module is held.scope.module and (isinstance(held, Attr) or helper.holds("global"))
        for use in helper.uses(last_word(held))
    )
    stores = (e for e in chain(later, below) if isinstance(e, Assign) and not is_none(e.value))
    return bool(dotted(held)) and any(dotted(held) in map(dotted, each.targets) for each in stores)


def _lasts(project: Project, held: Node, function: Scope) -> bool:
    """Whether the variable outlives the request."""
    if isinstance(held, Name):
        declared = (each for each in function.nodes if isinstance(each, Declare))
        return any(each.kind == "global" and held.id in each.names for each in declared)
    values = evaluate(project, held.value) if isinstance(held, Attr) else ()
    if any(isinstance(each, Class) for each in values):
        return True
    owner = function.owner if is_on_self(held) else None
    return bool(owner and _is_long_lived(project, owner))


def _is_singleton(project: Project, cls: Scope) -> bool:
    """Its metaclass's `__call__` makes an object only if it has none."""
    classes = (each for each in lineage(project, cls) if each.header_holds("metaclass"))
    given = (arg.value for each in classes for arg in each.node.bases if arg.keyword == "metaclass")
    metaclasses = (v.scope for e in given for v in evaluate(project, e) if isinstance(v, Class))
    makers = (each for meta in metaclasses for each in meta.nested if each.name == "__call__")
    made = (call for each in makers for call in each.calls if call.name == "__call__")
    return any(next(guards(call), None) for call in made)


@remembered(False)
def _is_long_lived(project: Project, cls: Scope) -> bool:
    """A singleton, a class that has a lock to be shared by, or one only made outside requests."""
    if _is_singleton(project, cls) or cls.holds(*project.catalog.words("own-lock")):
        return True
    mentions, complete = mentions_of_definition(project, cls)
    makings = [each for each in mentions if each.is_called]
    return (
        bool(makings)
        and complete
        and all(
            each.scope.kind != "function" or ((node := each.parse()) and is_one_time(project, node))
            for each in makings
        )
    )
