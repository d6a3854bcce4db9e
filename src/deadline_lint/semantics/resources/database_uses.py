"""Follows a database from where it is set up to a request that uses it."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice, product, starmap
from posixpath import commonprefix

from deadline_lint.program import bounds
from deadline_lint.program.callees import functions
from deadline_lint.program.callers import confirm
from deadline_lint.program.candidates import candidates
from deadline_lint.program.feasibility import can_run
from deadline_lint.program.name_matches import is_trusted
from deadline_lint.program.name_search import mentions_of_global, reads, users_of_member
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import bases, definitions, evaluate, libraries, lineage
from deadline_lint.program.store_search import app_item
from deadline_lint.program.values import Class
from deadline_lint.semantics.entry_points.handlers import handlers_in
from deadline_lint.semantics.entry_points.liveness import Cover
from deadline_lint.semantics.entry_points.request_paths import (
    NoPath,
    RequestPath,
    seek_request_path,
)
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.semantics.resources.databases import SetUp
from deadline_lint.semantics.resources.waits import resource_wait
from deadline_lint.syntax.arguments import passed_for
from deadline_lint.syntax.flow import assigned_to, called_as, passed_to
from deadline_lint.syntax.mentions import Mention
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import (
    Arg,
    Assign,
    Attr,
    Call,
    Const,
    Item,
    Jump,
    Name,
    Node,
    is_op,
    last_word,
    operands,
    receiver_of,
)
from deadline_lint.syntax.scopes import Scope

_CARRYING = ("await", "or", "and", "if", "[]", "tuple")


def use_by_request(project: Project, set_up: SetUp, cover: Cover | None) -> Node | None:
    """A place where a request, with nothing covering it, has the database in hand."""
    found = seek_use(project, set_up, cover)
    return found if isinstance(found, Node) else None


def seek_use(project: Project, set_up: SetUp, cover: Cover | None) -> Node | NoPath:
    uses = _in_handlers(project, set_up) if set_up.spec.through_models else _reads(project, set_up)
    answer: NoPath = "none"
    for use in uses:
        path = seek_request_path(project, use, cover) if use else "incomplete"
        if use and isinstance(path, RequestPath):
            return use
        answer = "incomplete" if path == "incomplete" else answer
    return answer


def _in_handlers(project: Project, set_up: SetUp) -> Iterator[Node]:
    """Any handler may use the models. Another alias than the default has to be asked for."""
    module, alias = set_up.node.scope.module, set_up.alias
    frameworks = sorted({kind.framework for kind in project.catalog.handler_kinds} - {""})
    signs = [f".{each}" for each in set_up.spec.queried_by]
    # Other drivers share all but the first.
    beside = product(sorted(project.catalog.libraries.intersection(frameworks)), signs[1:])
    if signs and not any(starmap(project.mentioning, [signs[:1], *beside])):
        return
    if alias not in ("", "default"):
        yield from (asking := [*_asking_for(project, set_up)])
        if not any(each.scope.name in set_up.spec.routed_by for each in asking):
            return
    # One that is seen to query comes first, and then the nearest, which is of the same service.
    for sign in [*set_up.spec.queried_by[:1], ""]:
        paths = {e for name in frameworks for e in project.mentioning(name, *signs[: bool(sign)])}
        near = project.beside(project.member(module), sorted(paths))
        near.sort(key=lambda path: -commonprefix([path, module.path]).count("/"))
        for other in filter(None, map(project.module, near)):
            for function in (each.function for each in handlers_in(project, other)):
                found = other.mentions(sign, function.body_start, function.end) if sign else []
                yield from islice(_parsed(project, found) if sign else function.body, 1)


def _asking_for(project: Project, set_up: SetUp) -> Iterator[Node]:
    """Where functions name the alias, or a setting that holds it."""
    home, alias = set_up.node.scope.module, set_up.alias
    holders = (target for each in _literals(home, alias) for target in assigned_to(each))
    settings = [each.id for each in holders if isinstance(each, Name)]
    # A query is sent to an alias in a file that writes one of these attributes.
    words = [*(f".{e}" for e in set_up.spec.queried_by), *set_up.spec.routed_by, *settings]
    paths = sorted({path for word in words for path in project.mentioning(word)})
    for module in project.modules(project.beside(project.member(home), paths)):
        named = (each for word in settings for each in reads(project, module, word))
        chosen = (e for e in _literals(module, alias) if _choosers(e) & {*set_up.spec.routed_by})
        found = chain(chosen, _parsed(project, named))
        yield from (each for each in found if each.scope.kind == "function")


def _choosers(node: Node) -> set[str | None]:
    """The keyword, call or table that takes it, and the function that it is in."""
    parent, call = node.parent, passed_to(node)
    tables = map(last_word, operands(parent, "[]"))
    return {getattr(parent, "keyword", None), call.name if call else None, node.scope.name, *tables}


def _literals(module: Module, text: str) -> Iterator[Node]:
    for found in re.finditer(rf"['\"]{re.escape(text)}['\"]", module.text):
        scope = module.scope.scope_at(found.start())
        nodes = scope.nodes_of(scope.statements_at(found.start()))
        yield from (each for each in nodes if isinstance(each, Const) and each.value == text)


def _reads(project: Project, set_up: SetUp) -> Iterator[Node | None]:
    """Nearest first, as a search that ends early parses little. `None` is those past a bound."""
    pending: list[Iterable[Node]] = [[set_up.node]]
    seen: set[Node] = set()
    # Requests may call these with another database, so only what they keep counts.
    borrowers: set[Scope] = set()
    for node in (node for batch in pending for node in batch if node not in seen):
        seen.add(node)
        if bounds.exceeds(project, len(seen), bounds.MOST_VISITS_UPWARDS):
            yield None
            return
        is_stored = isinstance(node.parent, Assign) and node in node.parent.targets
        # In its own function, a request has it in hand only by way of the set-up.
        is_beside = node.scope is set_up.node.scope and node is not set_up.node
        if node.scope.kind == "function" and not (
            node.scope in borrowers or is_stored or is_beside
        ):
            yield node
        pending.append(
            filter(partial(_may_get, project, set_up), _next_reads(project, node, borrowers))
        )


def _may_get(project: Project, set_up: SetUp, read: Node) -> bool:
    """A factory's caller gets this database only if its arguments allow that branch."""
    factory = set_up.node.scope
    return not isinstance(read, Call) or can_run(project, ((read, factory),), set_up.node)


def _next_reads(project: Project, node: Node, borrowers: set[Scope]) -> Iterator[Node]:
    """Goes outwards while the expression holds the database, and on to what keeps it."""
    while parent := node.parent:
        call = parent.parent if isinstance(parent, Arg) else called_as(node)
        if isinstance(call, Call):
            yield from _in_callee(project, call, node, borrowers)
            if not _gives_database(project, call):
                return
            node = call
        elif isinstance(parent, Attr) or is_op(parent, *_CARRYING):
            node = parent
        else:
            break
    if isinstance(parent, Assign | Item):
        targets = parent.targets if isinstance(parent, Assign) else [parent.target]
        for target in targets if node is parent.value else ():
            yield from _reads_of(project, target)
    elif (isinstance(parent, Jump) or is_op(parent, "yield")) and node.scope not in borrowers:
        function = node.scope.named
        edges = (confirm(project, function, each) for each in candidates(project, function).found)
        yield from (edge.site for edge in edges if edge and is_trusted(project, edge))


def _gives_database(project: Project, call: Call) -> bool:
    tops = {each.name.partition(".")[0] for each in libraries(project, call)}
    wait = resource_wait(project, call)
    return bool(tops & project.catalog.stores or "sqlite3" in tops) and (
        wait is None or wait.spec.kind == "connection"
    )


def _in_callee(
    project: Project, call: Call, argument: Node, borrowers: set[Scope]
) -> Iterator[Node]:
    if call.keyword("bind") is argument:  # as in `Session.configure(bind=engine)`
        yield from _reads_of(project, receiver_of(call) if call.name == "configure" else None)
    for callee in functions(project, call.func) if argument is not call.func else ():
        for param in callee.scope.params:
            if passed_for(call, param, callee.bound) is argument:
                borrowers.add(callee.scope)
                yield from _parsed(project, _within(callee.scope, param.name))


def _reads_of(project: Project, target: Node | None) -> Iterator[Node]:
    if isinstance(target, Name):
        scope, module = target.scope, target.scope.module
        if scope.kind == "function" and scope.bindings(target.id):
            yield from _parsed(project, _within(scope, target.id))
            return
        mentions = mentions_of_global(project, module, target.id)
        own = {*definitions(project, target), *module.scope.bindings(target.id)}
        found = _parsed(project, mentions)
        yield from (each for each in found if own.intersection(definitions(project, each)))
    elif isinstance(target, Attr):
        classes = filter(None, [target.scope.enclosing_class])
        paths, _ = users_of_member(project, classes, target.attr, bounds.COMMON_NAME_FILES)
        modules = dict.fromkeys([target.scope.module, *project.modules(paths)])
        named = (each for module in modules for each in reads(project, module, target.attr))
        found = _parsed(project, (each for each in named if each.form == "attribute"))
        yield from (each for each in found if _may_read(project, each, target))
    elif target and (item := app_item(project, target)):
        users = project.modules(project.mentioning(*item))
        tables = _parsed(project, (each for user in users for each in user.mentions(item[0])))
        yield from (e.parent for e in tables if e.parent and app_item(project, e.parent) == item)
    else:
        for part in operands(target, "[]")[:1] or operands(target, "tuple"):
            yield from _reads_of(project, part)


def _may_read(project: Project, node: Node, target: Attr) -> bool:
    own = {target, *(each.node for each in definitions(project, target))}
    if own.intersection(each.node for each in definitions(project, node)):
        return True
    makers = {maker for each in libraries(project, target) for maker in each.origins}
    if any(makers.intersection(each.origins) for each in libraries(project, node)):
        return True
    return isinstance(node, Attr) and _inherits(project, node.value, target.value)


def _inherits(project: Project, model: Node, base: Node) -> bool:
    """For what is set on a library's base class, as in `Base.query = session.query_property()`."""
    classes = (each.scope for each in evaluate(project, model) if isinstance(each, Class))
    above = (each for cls in classes for each in lineage(project, cls))
    return any(each in evaluate(project, base) for cls in above for each in bases(project, cls))


def _within(function: Scope, word: str) -> list[Mention]:
    found = function.module.mentions(word, function.body_start, function.end)
    return [each for each in found if each.form == "name"]


def _parsed(project: Project, mentions: Iterable[Mention]) -> Iterator[Node]:
    live = (each for each in mentions if not is_offline_file(project, each.module))
    return filter(None, (each.parse() for each in live))
