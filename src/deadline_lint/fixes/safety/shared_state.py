"""State in memory that other requests read, and that a refusal would leave wrong."""

from collections.abc import Iterator

from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.flow import contexts_around, exits, handlers_around
from deadline_lint.syntax.nodes import (
    Assign,
    Attr,
    Call,
    Const,
    Handler,
    If,
    Name,
    Node,
    Try,
    is_on_self,
    last_word,
    operands,
    words,
)
from deadline_lint.syntax.scopes import Scope


def is_midway(project: Project, node: Node) -> bool:
    """Whether an error here would leave a lock held or a flag set, which it never had to mind."""
    opened = (each.value for each in contexts_around(node) if isinstance(each.value, Call))
    managers = (each.scope for call in opened for each in functions(project, call.func))
    places = (node, *(pause for each in managers for pause in each.yields))
    return any(is_between(project, each) for each in places)


@cached
def is_between(project: Project, node: Node) -> bool:
    scope, listed = node.scope, library_facts(project).words
    take, give_back = listed("take"), listed("give-back")
    if not (scope.holds(*give_back, "True") or scope.find("-=")):
        return False
    held: dict[str, Node] = {}
    for each in (e for e in scope.nodes if e.end <= node.start and isinstance(e, Call | Assign)):
        taken, given = _changed(each, take, True), _changed(each, give_back, False)
        if (taken or given) and not _is_apart(each, node):
            held.pop(given, None)
            held |= {taken: each} if taken else {}
    later = [each for each in scope.nodes if held and each.start >= node.start]
    for name, taking in held.items():
        undoing = [each for each in later if _changed(each, give_back, False) == name]
        if not any(_runs_on_error(each, node) for each in undoing):
            if undoing or _is_marked_done(taking, node):
                return True
    return False


def _changed(node: Node, methods: frozenset[str], is_raised: bool) -> str:
    """What it calls one of the methods on, or the flag or count that it raises or lowers."""
    if isinstance(node, Call) and isinstance(node.func, Attr) and node.name in methods:
        return node.func.value.text if not node.positional or _is_shared(node.func) else ""
    if not (isinstance(node, Assign) and isinstance(node.value, Const)):
        return ""
    is_change = node.value.value is is_raised or node.op == ("+=" if is_raised else "-=")
    return node.targets[0].text if is_change and _is_shared(node.targets[0]) else ""


def _is_shared(target: Node) -> bool:
    """A global, or a part of one or of `self`."""
    while inner := [target.value] if isinstance(target, Attr) else operands(target, "[]")[:1]:
        target = inner[0]
    if not isinstance(target, Name):
        return False
    return target.id in ("self", "cls") or not target.scope.bindings(target.id)


def _leaves_before(node: Node) -> bool:
    return isinstance(node, Handler) or (
        isinstance(node, If) and "next" not in exits(node.body.statements)
    )


def _is_apart(change: Node, node: Node) -> bool:
    """Whether it is made on a way that does not pass the node."""
    return any(_leaves_before(each) and not each.contains(node) for each in change.ancestors())


def _runs_on_error(change: Node, node: Node) -> bool:
    blocks = [each.finalbody for each in node.ancestors() if isinstance(each, Try)]
    return any(each.contains(change) for each in (*blocks, *filter(_raises, handlers_around(node))))


def _raises(clause: Handler) -> bool:
    return exits(clause.body.statements) == {"raise"}


def _is_marked_done(change: Node, node: Node) -> bool:
    """As in `if not self.loaded: self.loaded = True`, before the loading."""
    if not (isinstance(change, Assign) and getattr(change.value, "value", None) is True):
        return False
    flag = last_word(change.targets[0])
    return any(
        flag in words(each.test)
        and (each.contains(node) if each.contains(change) else _leaves_before(each))
        for each in node.scope.nodes
        if isinstance(each, If) and each.start < change.start
    )


def breaker_in(project: Project, clause: Handler) -> Node | None:
    """Its statement that notes a failure where a later call looks before it tries."""
    before = [each for each in clause.scope.nodes if each.end <= clause.start]
    for statement in clause.body.statements:
        if noted := {*_noted(project, _with_helpers(project, [*statement.walk()]))}:
            tests = (each.test for each in _with_helpers(project, before) if isinstance(each, If))
            asked = _with_helpers(project, [node for test in tests for node in test.walk()])
            # What was changed on the way in is being undone.
            if (noted - {*_noted(project, before)}) & {*map(last_word, asked)}:
                return statement
    return None


def _with_helpers(project: Project, nodes: list[Node]) -> list[Node]:
    calls = (each for each in nodes if isinstance(each, Call))
    helpers: set[Scope] = {e.scope for call in calls for e in functions(project, call.func)}
    return [*nodes, *(node for e in helpers for node in e.nodes if not _fills_new_object(node))]


def _fills_new_object(node: Node) -> bool:
    is_own = isinstance(node, Assign) and all(map(is_on_self, node.targets))
    return is_own and node.scope.name == "__init__"


def _noted(project: Project, nodes: list[Node]) -> Iterator[str]:
    adding = library_facts(project).words("collect")
    for node in nodes:
        targets = node.targets if isinstance(node, Assign) else []
        if isinstance(node, Call) and isinstance(node.func, Attr) and node.name in adding:
            targets = [node.func.value]
        if not (isinstance(node, Assign) and getattr(node.value, "value", 1) is None):
            parts = ((operands(each, "[]") or [each])[0] for each in targets if _is_shared(each))
            yield from filter(None, map(last_word, parts))
