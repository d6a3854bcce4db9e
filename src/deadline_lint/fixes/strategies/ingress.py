"""`--budget` and `--propagate-to`: a deadline starts at each app's door, and is passed on."""

from collections.abc import Iterator

from msgspec import Struct

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined, Rank
from deadline_lint.fixes.editing.import_lines import after_imports
from deadline_lint.fixes.editing.layout import (
    add_argument,
    binds_loosely,
    indent_at,
    insert_after,
    line_end,
    line_start,
    prepend_item,
    quoted,
    statement_of,
)
from deadline_lint.fixes.editing.library_facts import knowledge
from deadline_lint.fixes.editing.line_length import fit
from deadline_lint.fixes.editing.naming import imported_name
from deadline_lint.program.constants import strings
from deadline_lint.program.project import Project
from deadline_lint.program.references import calls_spelled, spelled
from deadline_lint.program.roles import entry_for
from deadline_lint.semantics.entry_points.applications import (
    application_at,
    has_own_middleware,
    ingress_of,
)
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.settings.pack_schema import IngressRecipe
from deadline_lint.syntax.arguments import passed
from deadline_lint.syntax.flow import assigned_to
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call, Const, Def, Node, Op, dotted, is_none, is_op


class Door(Struct):
    """Where requests come in: an app, a function that is its own entry, or a list of middleware."""

    node: Node
    framework: str
    recipe: IngressRecipe | None
    has_deadline: bool


def doors_in(project: Project, module: Module) -> Iterator[Door]:
    recipes = knowledge(project).ingress
    for node in dict.fromkeys(_candidates(project, module)):
        if app := application_at(project, node):
            recipe = recipes.get(app.framework)
            if isinstance(node, Call):
                own = recipes.get(imported_name(project, node.func))
                recipe = own or entry_for(project, node.func, recipes) or recipe
            if not (recipe and recipe.settings):
                is_set = bool(ingress_of(project, app)) or has_own_middleware(project, app)
                yield Door(node, app.framework, recipe, is_set)
    for framework, recipe in recipes.names.items():
        if recipe.settings and (found := _middleware_list(project, module, framework, recipe)):
            yield Door(found, framework, recipe, recipe.use in module.text)


def _candidates(project: Project, module: Module) -> Iterator[Node]:
    yield from calls_spelled(project, module, project.catalog.applications.words)
    for kind in project.catalog.handler_kinds:
        for mention in spelled(project, module, kind.signature[:1]):
            scope = mention.scope
            if scope.kind == "function" and mention.start < scope.node.header_end:
                yield scope.node


def _middleware_list(
    project: Project, module: Module, framework: str, recipe: IngressRecipe
) -> Node | None:
    """The last plain list that is assigned to the setting, in a file that names the framework."""
    assert recipe.settings is not None
    if recipe.settings[0] not in module.text or is_offline_file(project, module):
        return None
    bindings = module.scope.bindings(recipe.settings[0])
    for value in (each.value for each in reversed(bindings) if each.kind == "assign"):
        while isinstance(value, Op) and value.op == "+":
            value = value.operands[0]
        if isinstance(value, Op) and value.op in ("list", "tuple") and value.text[0] in "[(":
            is_extension = any(is_op(each, "star") for each in value.operands)
            if not is_extension and (not value.operands or framework in module.text):
                return value
    return None


def install(draft: Draft, door: Door) -> None:
    node, recipe, budget = door.node, door.recipe, repr(draft.settings.budget)
    if recipe is None:
        raise Declined(f"wrap this {door.framework} app in the runtime's WSGI or ASGI middleware")
    if recipe.settings:
        assert isinstance(node, Op)
        prepend_item(draft, node, quoted(node.scope.module, recipe.use))
        if not node.scope.bindings(recipe.settings[1]):
            insert_after(draft, statement_of(node), f"{recipe.settings[1]} = {budget}")
        return
    use = draft.name(node, recipe.use)
    if isinstance(node, Def):
        module = node.scope.module
        top = line_start(module, node.decorators[0].start if node.decorators else node.start)
        line = f"{indent_at(module, node.start)}@{use}(budget={budget})\n"
        draft.insert(node, top, line, Rank.STATEMENT)
    elif recipe.statement:
        names = [dotted(each) for each in assigned_to(node)]
        if not any(names) or node.parent is not statement_of(node):
            raise Declined("the app is not given a name, so nothing can be added to it")
        line = recipe.statement.format(app=max(names, key=bool), use=use, budget=budget)
        insert_after(draft, statement_of(node), line)
    else:
        assert isinstance(node, Call)
        _add_interceptor(draft, node, recipe, f"{use}(budget={budget})")


def _add_interceptor(draft: Draft, server: Call, recipe: IngressRecipe, text: str) -> None:
    """It comes first, so that the other interceptors run under the deadline."""
    assert recipe.interceptors is not None
    given = passed(server, recipe.interceptors)
    if given.absent:
        add_argument(draft, server, f"{recipe.interceptors.keyword}=[{text}]")
    elif len(given.values) != 1 or not server.contains(old := given.values[0]):
        raise Declined("the server's options are put together elsewhere")
    elif isinstance(old, Op) and old.op in ("list", "tuple"):
        prepend_item(draft, old, text)
        return
    elif is_none(old):
        draft.replace(old, f"[{text}]")
    else:
        loose = binds_loosely(old)
        draft.wrap(old, f"[{text}, *(" + "(" * loose, ")" * loose + " or ())]")
    fit(draft, server)


def propagate(draft: Draft, door: Door) -> None:
    """Straight after the imports, which is before this file makes any client."""
    project, module = draft.project, door.node.scope.module
    hosts = [each for each in draft.settings.propagate_to if each not in _named(project, module)]
    if not hosts:
        return
    listed = ", ".join(quoted(module, host) for host in hosts)
    end = after_imports(project, module)
    top = door.node
    while top.scope.parent is not None:
        top = top.scope.node
    if (door.recipe and door.recipe.settings) or not end or end > top.start:
        if isinstance(top, Def):
            raise Declined("the file has no imports before its app; call `propagate` at start-up")
        end = line_end(module, _outermost(top).end)
    place = Const(end, end, None, scope=module.scope)
    draft.insert(place, end, f"\n\n{draft.runtime(place, 'propagate')}({listed})", Rank.BLOCK)


def _outermost(node: Node) -> Node:
    return [node, *node.ancestors()][-1]


def _named(project: Project, module: Module) -> set[str]:
    calls = calls_spelled(project, module, ["propagate"])
    return {text for call in calls for each in call.positional for text in strings(project, each)}
