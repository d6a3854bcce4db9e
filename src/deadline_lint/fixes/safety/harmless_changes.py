"""Changes to shared memory that commit a request to nothing, and so leave it its deadline."""

import sys

from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.fixes.safety.shared_objects import changed_by, holder_of, is_local, targets_of
from deadline_lint.fixes.safety.writes import is_write
from deadline_lint.program.callees import Descent
from deadline_lint.program.edges import in_cleanup
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import libraries
from deadline_lint.program.roles import calls_role
from deadline_lint.semantics.resources.waits import resource_wait
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.semantics.timeouts.timeout_values import reads_clock
from deadline_lint.settings.catalog import snake_case
from deadline_lint.syntax.flow import enclosing_clause, guards, origins, reaching, results
from deadline_lint.syntax.nodes import (
    Assign,
    Call,
    Const,
    If,
    Loop,
    Name,
    Node,
    is_op,
    last_word,
    operands,
    receiver_of,
    words,
)


def is_harmless(project: Project, change: Node, target: Node) -> bool:
    """`target` is what the change sets, or the collection whose method it calls."""
    return (
        _is_named_as_such(project, target)
        or _is_tally(project, change, target)
        or _is_timestamp(project, change)
        or _is_expiry(project, change)
        or _fills_cache(change, target)
        or _initialises(change, target)
        or _makes_client(project, change)
    )


def is_undone(project: Project, change: Node, target: Node) -> bool:
    """As a connection is put back in its pool, whatever happens."""
    facts = library_facts(project)
    undoing = facts.words("collect") | facts.words("remove") | facts.lasting_writes.words
    for node in (each for each in change.scope.nodes if each.start > change.start):
        receiver = receiver_of(node) if isinstance(node, Call) and node.name in undoing else None
        if _whole(target) in map(_whole, [receiver] if receiver else targets_of(node)):
            # An `except` may not catch a refusal.
            if in_cleanup(project, node) and not enclosing_clause(node):
                return True
    return False


def passes_for_done(project: Project, change: Node, target: Node) -> bool:
    """Whether it satisfies the test that guards a write or a load which is still to come."""
    test = next((each for each, _ in guards(change) if _whole(target) in _parts(each)), None)
    if test is None or not isinstance(change, Assign):
        return False
    rest = [each for each in _guarded_by(test, change) if each.start >= change.end]
    stores = [each for each in rest if changed_by(project, each)]
    loading = Descent(project, [each for each in rest if stores and each.start < stores[-1].end])
    return any(
        outbound(project, each) or resource_wait(project, each) for each, _ in loading
    ) or any(is_write(project, each) for each, _ in Descent(project, rest))


def _guarded_by(test: Node, node: Node) -> list[Node]:
    """The branch that holds the node, or all that follows an early exit."""
    end = test.parent.end if test.parent and test.parent.contains(node) else node.scope.end
    return [each for each in node.scope.nodes if test.end <= each.start < end]


def _whole(target: Node) -> str:
    """The variable or attribute, less any subscripts."""
    return _whole(inner[0]) if (inner := operands(target, "[]")) else target.text


def _parts(node: Node) -> set[str]:
    return {each.text for each in origins(node, 2) if last_word(each)}


def _is_named_as_such(project: Project, target: Node) -> bool:
    names = [target.scope.owner.name] if target.scope.owner and "self" in words(target) else []
    part: Node | None = target
    while part is not None:
        names.append(last_word(part))
        part = holder_of(part)
    listed = library_facts(project).words("bookkeeping")
    return any(f"_{word}_" in f"_{snake_case(name)}_" for name in names for word in listed)


def _is_tally(project: Project, change: Node, target: Node) -> bool:
    """A count that goes up or round. One that is then sent to another service is a cursor."""
    if isinstance(change, Assign) and is_op(change.value, "%"):
        return any(each.text == target.text for each in operands(change.value, "%")[0].walk())
    if not (isinstance(change, Assign) and change.op == "+=" and change.value):
        return False
    if not (isinstance(change.value, Const) or getattr(change.value, "name", "") == "len"):
        return False
    later = (each for each in change.scope.calls if each.start > change.end)
    return not any(target.text in _parts(each) and outbound(project, each) for each in later)


def _is_timestamp(project: Project, change: Node) -> bool:
    """A time or a duration and nothing else, as in a rate limiter's window."""
    given = change.positional if isinstance(change, Call) else [getattr(change, "value", None)]
    return len(given) == 1 and given[0] is not None and _is_time(project, given[0])


def _is_time(project: Project, value: Node, hops: int = 3) -> bool:
    parts: list[Node] = [*operands(value, "+", "-", "*")]
    if isinstance(value, Name):
        parts += (each.value for each in reaching(value) if each.value)
    return calls_role(project, value, "monotonic-clock", "wall-clock") or any(
        hops and _is_time(project, each, hops - 1) for each in parts
    )


def _is_expiry(project: Project, change: Node) -> bool:
    """The removal of an entry because the clock has passed it."""
    is_removal = getattr(change, "name", "") in library_facts(project).words("remove")
    branch = next((each for each in change.ancestors() if isinstance(each, If | Loop)), None)
    if not (branch and (is_removal or is_op(change, "del")) and branch.body.contains(change)):
        return False
    for each in (branch.test if isinstance(branch, If) else branch.source).walk():
        rising = operands(each, "<", "<=") or operands(each, ">", ">=")[::-1]
        if rising and reads_clock(project, rising[-1]) and not is_op(each.parent, "not"):
            return True
    return False


def _fills_cache(change: Node, target: Node) -> bool:
    """An empty default, or an entry of a table that the function answers from."""
    if isinstance(change, Call) and change.name == "setdefault" and change.positional[1:]:
        default = change.positional[1]  # an empty list, say, or a lock
        is_new = isinstance(default, Call) and not default.args
        return is_new or (is_op(default, "dict", "list") and not default.children())
    table = next(iter(operands(target, "[]")), None)
    if not (table and isinstance(change, Assign) and change.op == "="):
        return False
    if is_local(table.scope, last_word(table)) and isinstance(table, Name):
        return False
    returned = (node for result in results(change.scope) for node in origins(result))
    is_asked = any(e.text == table.text and e.end <= change.start for e in change.scope.nodes)
    return is_asked and any(each.text == table.text for each in returned)


def _initialises(change: Node, target: Node) -> bool:
    """In a branch that makes or fetches what is missing or stale, so that it need not run again."""
    holder = holder_of(target)
    if not isinstance(change, Assign) or change.op != "=":
        return False
    if isinstance(holder, Name) and is_local(holder.scope, holder.id) and holder.id != "cls":
        return False
    for test, _ in guards(change):
        inside = _guarded_by(test, change)
        stores = [(e, part) for e in inside for part in targets_of(e) if not _is_variable(part)]
        is_asked = not _parts(test).isdisjoint(_whole(part) for _, part in stores)
        if is_asked and any(_is_made(each, part) for each, part in stores):
            return True
    return False


def _makes_client(project: Project, change: Node) -> bool:
    value = change.value if isinstance(change, Assign) else None
    made = libraries(project, value) if isinstance(value, Call) else []
    known = project.catalog.libraries - sys.stdlib_module_names
    return any(each.origins == (value,) and each.name.partition(".")[0] in known for each in made)


def _is_variable(target: Node) -> bool:
    return isinstance(target, Name) and is_local(target.scope, target.id)


def _is_made(store: Node, target: Node) -> bool:
    """By a call, or empty; and not from its own old value."""
    if not (isinstance(store, Assign) and store.value) or target.text in _parts(store.value):
        return False
    is_empty = is_op(store.value, "dict", "list") and not store.value.children()
    return is_empty or any(isinstance(each, Call) for each in origins(store.value, 2))
