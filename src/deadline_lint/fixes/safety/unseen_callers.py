"""Says why cleanup may reach a function by a call that the call graph lacks."""

from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.fixes.safety.callers import Callers, callers_of
from deadline_lint.fixes.safety.duties import CLEANUP, duty_at
from deadline_lint.fixes.safety.fallbacks import where
from deadline_lint.program.bounds import COMMON_NAME_FILES
from deadline_lint.program.callees import functions
from deadline_lint.program.callers import confirm, edges_into
from deadline_lint.program.candidates import candidates
from deadline_lint.program.edges import in_cleanup
from deadline_lint.program.imports import module_name
from deadline_lint.program.project import Project
from deadline_lint.program.references import calls_spelled
from deadline_lint.program.resolver import attribute, evaluate, library_bases, lineage
from deadline_lint.program.roles import entry_for, has_role
from deadline_lint.program.values import Class, Function, Given, Instance, Package
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.settings.catalog import snake_case
from deadline_lint.source.discovery import Listing, PathPatterns
from deadline_lint.storage.conclusions import concluded, observed
from deadline_lint.storage.memo import cached
from deadline_lint.storage.word_index import vocabulary
from deadline_lint.syntax.flow import assigned_to, called_as, passed_to
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Attr, Call, Const, Expr, Jump, is_op, last_word, operands
from deadline_lint.syntax.scopes import Scope

# As `del locks[key]` calls `__delitem__`.
_CALLED_BY_SYNTAX = ("__setitem__", "__delitem__", "__setattr__", "__delattr__")
_CALLERS_OF_LOOKUP = 10
_PLAIN_BASES = ("builtins.", "abc.", "typing.")


def unseen_cleanup(project: Project, callers: Callers) -> str:
    """Why some may reach the function unseen. Nothing if none can."""
    if callers.is_cut:
        return "it has too many callers"
    for function in (each for each in callers.into if each in callers.entries):
        if _may_be_dispatched(project, function):
            return f"the callers of `{function.name}` cannot be found"
    return next(filter(None, (unseen_caller(project, each) for each in callers.into)), "")


@cached
def _may_be_dispatched(project: Project, function: Scope) -> bool:
    """Whether a library may run it in cleanup: as a listener, or as a method of its subclass."""
    edges = edges_into(project, function).edges
    takers = (passed_to(each.node) for each in edges if not each.call)
    facts = library_facts(project)
    for each in filter(None, (*function.node.decorators, *takers)):
        func = getattr(each, "func", each)
        if has_role(project, func, "subscription") or entry_for(project, func, facts.listeners):
            return True
    bases = library_bases(project, function.owner) if function.owner and not edges else ()
    is_named = snake_case(function.name).partition("_")[0] in facts.words("cleanup")
    is_override = any(not each.startswith(_PLAIN_BASES) for each in bases)
    return (is_named or is_override) and not handler_of(project, function)


@cached
def unseen_caller(project: Project, function: Scope) -> str:
    """Why the call graph may lack a call to it. Nothing if it has them all."""
    is_special = function.owner is not None and function.name.startswith("__")
    name = function.owner.name if function.owner and is_special else function.name
    if function.name in _CALLED_BY_SYNTAX:
        return f"the uses of `{function.name}` cannot be found"
    if not name or (function.parent and function.parent.kind == "function"):
        return ""
    if path := _unread_file_with(
        project, name, module_name(project, function.module).rpartition(".")[2]
    ):
        return f"{path} was not analysed, and may use `{name}`"
    found, complete = candidates(project, function)
    if not complete and is_special:
        return f"`{name}` has too many subclasses to find its callers"
    for mention in (each.mention for each in found if each.mention.module.failures):
        if mention.parse() is None and not is_offline_file(project, mention.module):
            return f"{mention.module.path} could not be parsed, and may use `{name}`"
    # A framework is what calls a handler, however common its name is.
    if not (edges_into(project, function).complete or handler_of(project, function)):
        return f"`{name}` is too common a name to find all its callers"
    # A table may come to hold more than what it is written with.
    for each in (e for e in found if function.owner and not e.mention.dotted_name()):
        node = None if confirm(project, function, each) else each.mention.parse()
        if isinstance(node, Attr) and is_op(node.value, "[]") and in_cleanup(project, node):
            return f"the cleanup at {where(node)} may call `{name}`"
    if lookup := _lookup_by_name(project, function):
        return f"the `getattr` at {where(lookup)} may give `{name}`"
    return ""


def _lookup_by_name(project: Project, function: Scope) -> Call | None:
    """A `getattr` on its class or module, with a name that may come to be its own."""
    owner, module = function.owner, function.module
    home = owner.name if owner else module_name(project, module).rpartition(".")[2]
    users = project.mentioning("getattr", home)
    paths = {module.path, *(users if len(users) <= COMMON_NAME_FILES else ())}
    paths.update(each.module.path for each in (lineage(project, owner) if owner else ()))
    for each in project.modules(sorted(paths)):
        for holder, call in () if is_offline_file(project, each) else _lookups(project, each):
            if isinstance(holder, Package):
                is_home = function in (e.scope for e in _functions_of(project, holder, function))
            else:
                is_home = owner is not None and (
                    holder.scope in lineage(project, owner)
                    or owner in lineage(project, holder.scope)
                )
            if is_home and _may_spell(call.positional[1], function.name):
                return call
    return _blind_lookup(project, function) if owner else None


def _blind_lookup(project: Project, method: Scope) -> Call | None:
    """One that cleanup makes on an object of unknown type, from a string with part of its name."""
    name, users = method.name, project.mentioning(method.name)
    first, *rest = name.split("_")
    pieces = [f"{first}_", f"_{rest[-1]}"] if first and rest else []
    paths = {path for each in (name, *pieces) for path in project.mentioning("getattr", each)}
    modules = project.modules(users if len(users) <= COMMON_NAME_FILES else [])
    quotes = [each for module in modules for each in module.mentions(name) if each.form == "quoted"]
    for taker in filter(None, (passed_to(node) for each in quotes if (node := each.parse()))):
        paths.update(each.scope.module.path for each in functions(project, taker.func))
    for module in project.modules(sorted(paths)):
        for call in () if is_offline_file(project, module) else _called_lookups(project, module):
            holder, text = call.positional[:2]
            is_named = _may_spell(text, name) and (quotes or is_op(text, "+", "format"))
            is_blind = is_named and all(isinstance(e, Given) for e in evaluate(project, holder))
            if is_blind and _serves_cleanup(project, call):
                return call
    return None


@cached
def _serves_cleanup(project: Project, call: Call) -> bool:
    links = callers_of(project, call.scope, _CALLERS_OF_LOOKUP).links
    return CLEANUP in (duty_at(project, call), *(each.duty for each in links))


def _functions_of(project: Project, holder: Package, like: Scope) -> list[Function]:
    return [each for each in attribute(project, holder, like.name) if isinstance(each, Function)]


@cached
def _lookups(project: Project, module: Module) -> list[tuple[Class | Instance | Package, Call]]:
    return [
        (holder, call)
        for call in _called_lookups(project, module)
        for holder in evaluate(project, call.positional[0])
        if isinstance(holder, Class | Instance | Package)
    ]


@cached
def _called_lookups(project: Project, module: Module) -> list[Call]:
    calls = calls_spelled(project, module, ["getattr"])
    return [each for each in calls if each.positional[1:] and _may_be_called(each)]


def _may_be_called(lookup: Call) -> bool:
    """Most look-ups by name are of data, such as a model's fields."""
    uses = (use for each in assigned_to(lookup) for use in lookup.scope.uses(last_word(each)))
    return isinstance(lookup.parent, Jump) or any(map(called_as, (lookup, *uses)))


def _may_spell(text: Expr, name: str) -> bool:
    parts = operands(text, "+", "format") or [text]
    return all(str(each.value) in name for each in parts if isinstance(each, Const))


@concluded
def _unread_file_with(project: Project, word: str, home: str) -> str:
    paths = project.mentioning(word)
    paths = project.mentioning(word, home) if len(paths) > COMMON_NAME_FILES else paths
    unreadable = (path for path in paths if project.module(path) is None)
    return next(unreadable, "") or _excluded_file_with(project, word)


@observed
def _excluded_file_with(project: Project, word: str) -> str:
    return next((path for path, words in _excluded_files(project).items() if word in words), "")


@cached
def _excluded_files(project: Project) -> dict[str, set[str]]:
    """The words of each, less tests and the like, which no request runs."""
    members = (each for each in project.workspace.members if each.config.exclude)
    paths = (m.prefix + path for m in members for path in Listing(m.root, PathPatterns([])).files)
    modules = (Module(path, project.text_of(path)) for path in paths if not project.has(path))
    return {
        each.path: vocabulary(each.text) for each in modules if not is_offline_file(project, each)
    }
