"""`--budget` and `--propagate-to`: a deadline starts at each app's door, and is passed on."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined, Rank, Settings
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
from deadline_lint.fixes.editing.line_length import fit
from deadline_lint.fixes.editing.naming import imported_name
from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.fixes.safety.protection import detach_what_must_finish
from deadline_lint.fixes.strategy import Step
from deadline_lint.program.constants import number, strings
from deadline_lint.program.project import Project
from deadline_lint.program.references import calls_spelled, spelled
from deadline_lint.program.roles import entry_for, has_role
from deadline_lint.semantics.entry_points.applications import (
    application_at,
    has_own_middleware,
    ingress_of,
)
from deadline_lint.semantics.entry_points.request_paths import request_path
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.semantics.timeouts.outbound_calls import outbound_calls_in
from deadline_lint.settings.pack_schema import Argument, IngressRecipe
from deadline_lint.source.masking import strings_and_comments
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.arguments import passed
from deadline_lint.syntax.flow import assigned_to, called_as, passed_to
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call, Const, Def, Node, Op, dotted, is_none, is_op

_TRUST = "trust_callers"


class Door(Struct):
    """Where requests come in: an app, a function that is its own entry, or a list of middleware."""

    node: Node
    framework: str
    recipe: IngressRecipe | None
    has_deadline: bool
    # The budget that its middleware has, where that can be read.
    budget: float | None = None


@cached
def doors_in(project: Project, module: Module) -> list[Door]:
    return [*_doors(project, module)]


def _doors(project: Project, module: Module) -> Iterator[Door]:
    recipes = library_facts(project).ingress
    for node in dict.fromkeys(_candidates(project, module)):
        if app := application_at(project, node):
            recipe = recipes.get(app.framework)
            if isinstance(node, Call):
                own = recipes.get(imported_name(project, node.func))
                recipe = own or entry_for(project, node.func, recipes) or recipe
            if not (recipe and recipe.settings):
                own_ingress = ingress_of(project, app)
                is_set = bool(own_ingress) or has_own_middleware(project, app)
                yield Door(
                    node, app.framework, recipe, is_set, getattr(own_ingress, "budget", None)
                )
    for framework, recipe in recipes.names.items():
        if recipe.settings and (found := _middleware_list(project, module, framework, recipe)):
            budgets = [
                number(project, each.value) for each in module.scope.bindings(recipe.settings[1])
            ]
            yield Door(
                found,
                framework,
                recipe,
                _has_string(module, recipe.use),
                next(reversed(budgets), None),
            )


def _has_string(module: Module, value: str) -> bool:
    """Not in a comment."""
    return any(module.text[a + 1 : b - 1] == value for a, b in strings_and_comments(module.text))


def _candidates(project: Project, module: Module) -> Iterator[Node]:
    yield from calls_spelled(
        project, module, project.catalog.spellings(project.catalog.applications)
    )
    firsts = {word for kind in project.catalog.handler_kinds for word in kind.signature[:1]}
    for mention in spelled(project, module, firsts):
        if (scope := mention.scope).kind == "function" and scope.parent is module.scope:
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
    node, recipe, settings = door.node, door.recipe, draft.settings
    if door.has_deadline:
        if door.budget not in (None, settings.budget):
            raise Declined(f"it already has a budget of {door.budget:g} s; change that by hand")
        return
    if recipe is None:
        raise Declined(f"wrap this {door.framework} app in the runtime's WSGI or ASGI middleware")
    budget = repr(settings.budget) + f", {_TRUST}=True" * settings.trust_callers
    if recipe.settings:
        assert isinstance(node, Op)
        draft.require_runtime(node)
        prepend_item(draft, node, quoted(node.scope.module, recipe.use))
        if door.budget is None and not node.scope.bindings(recipe.settings[1]):
            insert_after(draft, statement_of(node), f"{recipe.settings[1]} = {settings.budget!r}")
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


def trust_callers(draft: Draft, door: Door) -> None:
    """For a middleware that is there already, and for one that is configured by settings."""
    node, recipe = door.node, door.recipe
    if recipe and recipe.settings:
        name = f"{recipe.settings[1].partition('_')[0]}_{_TRUST.upper()}"
        if door.has_deadline and not node.scope.bindings(name):
            budgets = [each.node for each in node.scope.bindings(recipe.settings[1])]
            insert_after(draft, statement_of(next(reversed(budgets), node)), f"{name} = True")
    elif door.has_deadline:
        calls = _installations(draft.project, node.scope.module)
        if not calls:
            raise Declined(f"its middleware is set up elsewhere: pass `{_TRUST}=True` there")
        for call in (each for each in calls if passed(each, Argument(keyword=_TRUST)).absent):
            add_argument(draft, call, f"{_TRUST}=True")
            fit(draft, call)


def _installations(project: Project, module: Module) -> list[Call]:
    """The calls that take the options of one of the runtime's ingresses."""
    nodes = filter(
        None, (each.parse() for each in spelled(project, module, project.catalog.words("ingress")))
    )
    uses = (node for node in nodes if has_role(project, node, "ingress"))
    return [call for node in uses if (call := called_as(node) or passed_to(node))]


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
    end = after_imports(module)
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


def _doors_if(option: str, most: int | None = None) -> Callable[..., list[tuple[Node, Door]]]:
    def find(project: Project, module: Module, settings: Settings) -> list[tuple[Node, Door]]:
        doors = doors_in(project, module) if getattr(settings, option) else []
        return [(door.node, door) for door in doors[:most]]

    return find


def _sent_on(project: Project, module: Module, settings: Settings) -> Iterator[tuple[Node, Call]]:
    """The next hop may turn down cleanup that brings too little time."""
    is_wanted = settings.propagate_to and not project.settings(module).time_left_function
    for call in outbound_calls_in(project, module) if is_wanted else ():
        if not call.spec.connected and request_path(project, call.node):
            yield call.node, call.node


BUDGET = Step("--budget", "deadline started at the door", _doors_if("budget"), install)
FIXES = [
    BUDGET,
    Step("--trust-callers", "callers' budgets believed", _doors_if("trust_callers"), trust_callers),
    Step("--propagate-to", "time left passed on", _doors_if("propagate_to", 1), propagate),
    Step("guard", "", _sent_on, detach_what_must_finish),
]
