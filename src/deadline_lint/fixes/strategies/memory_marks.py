"""Marks changes to the queues and collections that requests share, which no rollback undoes."""

from collections.abc import Iterator
from itertools import takewhile

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Settings
from deadline_lint.fixes.editing.layout import insert_after, line_start, statement_of
from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.fixes.safety.callers import callers_of
from deadline_lint.fixes.safety.duties import CLEANUP, duty_at
from deadline_lint.fixes.strategies.write_marks import may_mark, report_write
from deadline_lint.fixes.strategy import Step
from deadline_lint.program.edges import in_cleanup
from deadline_lint.program.project import Project
from deadline_lint.program.references import foresee, spelled
from deadline_lint.program.resolver import evaluate, values_of
from deadline_lint.program.roles import calls_role, names_of
from deadline_lint.program.store_search import stored_on
from deadline_lint.program.values import Library, Value, Written
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.entry_points.hooks import is_hook
from deadline_lint.semantics.entry_points.request_handler import RequestHandler
from deadline_lint.semantics.entry_points.request_paths import may_serve_requests
from deadline_lint.settings.catalog import Table
from deadline_lint.syntax.flow import (
    called_as,
    contexts_around,
    enclosing_clause,
    following,
    is_awaited,
    origins,
    passed_to,
    reaching,
    results,
)
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import (
    Assign,
    Attr,
    Call,
    Const,
    Name,
    Node,
    is_op,
    last_word,
    operands,
)
from deadline_lint.syntax.scopes import Scope

_MOST_CALLERS = 20
_READING_METHODS = {"GET", "HEAD", "OPTIONS"}
_LOOKUPS = ("get", "setdefault")


def _is_local(scope: Scope, name: str) -> bool:
    return name != "self" and bool(scope.bindings(name))


def _may_be_shared(scope: Scope, name: str) -> bool:
    """By the text alone, so that most functions need no parse."""
    if scope.kind != "function" or not name.isidentifier():
        return False
    if not _is_local(scope, name):
        return True
    sources = (_first_word(scope.module, at + len(name) + 3) for at in scope.find(f"{name} = "))
    return any(after in "[." and not _is_local(scope, word) for word, after in sources)


def _first_word(module: Module, offset: int) -> tuple[str, str]:
    """The name that the text starts with, and the character after it."""
    text = module.code[offset : offset + 200].lstrip().removeprefix("del ")
    word = "".join(takewhile(lambda each: each.isalnum() or each == "_", text))
    return word, text[len(word) : len(word) + 1]


def _maker(value: Value, kinds: Table[bool]) -> Node | None:
    """Where it is made, if it is of one of these kinds."""
    if isinstance(value, Written) and is_op(value.node, "dict", "list", "set"):
        return value.node if kinds.get("builtins.dict()") else None
    is_kind = isinstance(value, Library) and value.origins and kinds.get(value.name)
    return value.origins[-1] if isinstance(value, Library) and is_kind else None


def _is_shared(project: Project, holder: Node, kinds: Table[bool]) -> bool:
    """One that a request makes for itself goes with that request."""
    values = [*evaluate(project, holder)]
    space = last_word(holder.value) if isinstance(holder, Attr) else ""
    if space in project.catalog.words("shared-state"):  # as in `app.state.orders = []`
        stores = stored_on(project, space, last_word(holder))
        values += (each for binding, _ in stores for each in values_of(project, binding))
    makers = [made for each in values if (made := _maker(each, kinds))]
    return bool(makers) and not any(
        each.scope.kind == "function" and may_serve_requests(project, each) for each in makers
    )


def _root(part: Node, hops: int = 3) -> Node:
    """The collection that this is an item of, at any depth and under any local name."""
    if inner := operands(part, "[]"):
        return _root(inner[0], hops)
    if isinstance(part, Call) and isinstance(part.func, Attr) and part.name in _LOOKUPS:
        return _root(part.func.value, hops)
    if isinstance(part, Attr):
        return part if (root := _root(part.value, hops)) is part.value else root
    if isinstance(part, Name) and hops and _is_local(part.scope, part.id):
        values = (each.value for each in reaching(part) if each.value)
        roots = (root for each in values if (root := _root(each, hops - 1)) is not each)
        return next(roots, part)
    return part


def _calls(project: Project, module: Module) -> Iterator[tuple[Call, Node]]:
    """Each call that changes a shared collection or empties a shared queue, with that object."""
    facts = library_facts(project)
    dequeue = facts.words("dequeue")
    methods = facts.words("collect") | facts.words("remove") | dequeue
    for mention in (each for each in spelled(project, module, methods) if each.is_called):
        is_dequeue, scope = mention.word in dequeue, mention.scope
        kinds = facts.memory_queues if is_dequeue else facts.collections
        path = (mention.dotted_name() or [[]])[0][:-1]
        if not path:
            if is_dequeue or module.code[mention.start - 2] not in "])":
                continue
        elif not project.catalog.words("shared-state").isdisjoint(path[1:-1]):
            pass
        elif not _may_be_shared(scope, path[0]) or (is_dequeue and _is_local(scope, path[0])):
            continue
        elif not _is_local(scope, path[0]):
            values = foresee(project, mention, path)
            if values is not None and not any(_maker(each, kinds) for each in values):
                continue
        node = mention.parse() if scope.kind == "function" else None
        call = called_as(node) if node else None
        if call and isinstance(node, Attr) and _is_shared(project, _root(node.value), kinds):
            yield call, _root(node.value)


def _stores(project: Project, module: Module) -> Iterator[tuple[Node, Node]]:
    """The same for statements that set or delete an item or a part of one, or count a global."""
    scopes: dict[Scope, bool] = {}
    spaces = project.catalog.words("shared-state")
    for at in module.scope.find(" = ", " += ", " -= ", "del "):
        start = line_start(module, at)
        (name, after), scope = _first_word(module, start), module.scope.scope_at(at)
        is_field = name == "self" and "]" not in module.code[start:at] and module.code[at] == " "
        is_change = (after in "[." and not is_field) or module.code[at + 1] in "+-"
        is_on_app = any(f".{word}." in module.code[start:at] for word in spaces)
        if is_change and scope not in scopes and scope.kind == "function":
            if is_on_app or _may_be_shared(scope, name):
                scopes[scope] = True
    kinds = library_facts(project).collections
    for node in (node for scope in scopes for node in scope.nodes):
        if shared := [each for each in _stored_in(node) if _is_shared(project, each, kinds)]:
            yield node, shared[0]
        elif isinstance(node, Assign) and node.op in ("+=", "-="):
            target = node.targets[0]
            if isinstance(target, Name) and not _is_local(node.scope, target.id):
                if module.scope.bindings(target.id):
                    yield node, target


def _stored_in(node: Node) -> list[Node]:
    targets = node.targets if isinstance(node, Assign) else operands(node, "del")
    parts = (each for each in targets if not isinstance(each, Name))
    return [root for each in parts if (root := _root(each)) is not each]


def _is_undone(project: Project, change: Node, holder: Node) -> bool:
    """As a connection is put back in its pool, whatever happens."""
    facts = library_facts(project)
    undoing = facts.words("collect") | facts.words("remove") | facts.lasting_writes.words
    for node in change.scope.nodes:
        func = node.func if isinstance(node, Call) and node.name in undoing else None
        changed = [_root(func.value)] if isinstance(func, Attr) else _stored_in(node)
        changed += getattr(node, "targets", ())
        if node.start > change.start and holder.text in (each.text for each in changed):
            # An `except` may not catch a refusal.
            if in_cleanup(project, node) and not enclosing_clause(node):
                return True
    return False


def _is_bookkeeping(change: Node, holder: Node) -> bool:
    """A tally, or the filling of a cache that the function answers from."""
    if isinstance(change, Call) and change.name == "setdefault" and change.positional[1:]:
        default = change.positional[1]  # an empty list, say, or a lock
        is_new = isinstance(default, Call) and not default.args
        return is_new or (is_op(default, "dict", "list") and not default.children())
    if not isinstance(change, Assign):
        return False
    if change.op != "=":
        return change.op == "+=" and isinstance(change.value, Const)
    if [each.text for each in operands(change.targets[-1], "[]")[:1]] != [holder.text]:
        return False
    returned = (node for result in results(change.scope) for node in origins(result))
    is_asked = any(e.text == holder.text and e.end <= change.start for e in change.scope.nodes)
    return is_asked and any(each.text == holder.text for each in returned)


def _serves_a_write(project: Project, function: Scope) -> bool:
    """What a GET or a middleware leaves in memory is taken for a cache or a statistic."""
    if not (handler_of(project, function) or may_serve_requests(project, function)):
        return False
    callers = callers_of(project, function, _MOST_CALLERS)
    handlers = filter(None, (handler_of(project, each) for each in callers.entries))
    return callers.is_cut or any(_may_write(project, each) for each in handlers)


def _may_write(project: Project, handler: RequestHandler) -> bool:
    route = handler.declaration
    if isinstance(route, Call) and route.name in library_facts(project).words("get-route"):
        if len(route.args) == 1 and route.positional:
            return False
    is_read = handler.methods and {*handler.methods} <= _READING_METHODS
    return not (is_read or is_hook(project, handler))


def _is_marked(project: Project, change: Node) -> bool:
    taker = passed_to(change.parent if change.parent and is_awaited(change) else change)
    after = None if isinstance(change, Call) else next(following(change), None)
    return (
        (isinstance(after, Call) and "deadlines.wrote" in names_of(project, after.func))
        or getattr(change, "mark", None) is not None
        or bool(taker and "deadlines.taken" in names_of(project, taker.func))
        or any(calls_role(project, each.value, "write-mark") for each in contexts_around(change))
    )


def _takes(project: Project, change: Node) -> bool:
    """Whether it hands the request an item that nobody else can then have."""
    facts = library_facts(project)
    if not isinstance(change, Call):
        return False
    is_used = statement_of(change) is not change
    return change.name in facts.words("dequeue") or (
        is_used and change.name in facts.words("remove")
    )


def _changes(project: Project, module: Module, _: Settings) -> Iterator[tuple[Node, Node]]:
    if not may_mark(project, module):
        return
    for change, holder in (*_calls(project, module), *_stores(project, module)):
        if _is_marked(project, change) or duty_at(project, change) == CLEANUP:
            continue
        if _is_undone(project, change, holder) or _is_bookkeeping(change, holder):
            continue
        is_take = _takes(project, change)
        if (
            may_serve_requests(project, change)
            if is_take
            else _serves_a_write(project, change.scope)
        ):
            yield change, change


def mark_change(draft: Draft, change: Node) -> None:
    if _takes(draft.project, change):
        # Only once it has the item, so that the wait for one still ends at the deadline.
        item = change.parent if change.parent and is_awaited(change) else change
        draft.wrap(item, f"{draft.runtime(change, 'taken')}(", ")")
    elif isinstance(change, Call):
        report_write(draft, change)
    else:
        # Afterwards, since its value may come of a read that is to end at the deadline.
        insert_after(draft, statement_of(change), f"{draft.runtime(change, 'wrote')}()")


FIXES = [Step("memory", "changes to shared memory marked", _changes, mark_change, True)]
