"""Finds a name in a module, a package or a class, through imports."""

from msgspec.structs import replace

from deadline_lint.program.bounds import LONGEST_NAME
from deadline_lint.program.imports import import_module, module_of, submodule
from deadline_lint.program.project import Project
from deadline_lint.program.resolver.evaluation import evaluate, of_bindings
from deadline_lint.program.resolver.hierarchy import class_members
from deadline_lint.program.resolver.making_values import library, module_named, spelled_out
from deadline_lint.program.store_search import stored_on
from deadline_lint.program.values import (
    Class,
    Given,
    Instance,
    Library,
    Package,
    Value,
    Values,
    Written,
)
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.bindings import Binding
from deadline_lint.syntax.flow import assigned_to, final, reaching
from deadline_lint.syntax.nodes import Attr, Import, Name, Node, is_none, last_word
from deadline_lint.syntax.scopes import Scope

# The step from a module's name to the module, as if it were an attribute of the string.
IMPORTED = "__import__"


def definitions(project: Project, node: Node) -> list[Binding]:
    """Where a name or an attribute gets its value, followed through the project's imports."""
    if isinstance(node, Name):
        found = reaching(node) or _starred(project, node.scope.module.scope, node.id)
    elif isinstance(node, Attr):
        found = [
            b for base in evaluate(project, node.value) for b in members(project, base, node.attr)
        ]
    else:
        return []
    return [each for binding in dict.fromkeys(found) for each in _followed(project, binding)]


@remembered()
def _followed(project: Project, binding: Binding) -> list[Binding]:
    node = binding.node
    if isinstance(node, Import) and node.name:
        source = import_module(project, node.scope.module, node.module)
        if inner := members(project, source, node.name):
            return [each for found in inner for each in _followed(project, found)]
    return [binding]


def named(project: Project, name: str, place: Node, bindings: list[Binding]) -> Values:
    module = place.scope.module.scope
    if bindings := bindings or _starred(project, module, name):
        return of_bindings(project, bindings)
    for star in module.bindings("*"):
        assert isinstance(star.node, Import)
        source = import_module(project, module.module, star.node.module)
        if isinstance(source, Library) and name in project.catalog.vocabulary(source.name):
            return plain_attribute(project, source, name)
    return (library(project, f"builtins.{name}"),)


@remembered()
def _starred(project: Project, module: Scope, name: str) -> list[Binding]:
    for star in reversed(module.bindings("*")):
        assert isinstance(star.node, Import)
        if found := members(project, import_module(project, module.module, star.node.module), name):
            return found
    return []


def imported(project: Project, node: Import) -> Values:
    name = node.module if node.name or node.alias else node.bound
    source = import_module(project, node.scope.module, name)
    if isinstance(source, Library):
        if node.name in project.catalog.generated:
            return (Library(node.name),)
        source = spelled_out(project, source.name)
    return plain_attribute(project, source, node.name) if node.name else (source,)


def members(project: Project, value: Value, name: str) -> list[Binding]:
    if isinstance(value, Package):
        module = module_of(project, value)
        if module is None:
            return []
        found = final(module.scope.bindings(name)) or list(_starred(project, module.scope, name))
        if found and all(is_none(each.value) for each in found):  # another module may set it
            stores = stored_on(project, value.path.rpartition("/")[2], name)
            return found + [each for each, holder in stores if value in evaluate(project, holder)]
        return found
    return (
        list(class_members(project, value.scope, name))
        if isinstance(value, Class | Instance)
        else []
    )


def plain_attribute(project: Project, value: Value, name: str) -> Values:
    """As `attribute`, where nothing has to run for it: no property, proxy or library's base."""
    if isinstance(value, Library):
        if value.name in project.catalog.role("namespace").names:
            if kept := _kept_in(project, replace(value, via=()), name):
                return kept
        if len(value.name) >= LONGEST_NAME:
            return ()
        own = library(project, f"{value.name}.{name}", value)
        is_app = value.name in project.catalog.role("app-object").names
        return (own, *_kept_on_app(project, name)) if is_app else (own,)
    if isinstance(value, Given):
        is_short = len(value.suffix) < LONGEST_NAME
        return (replace(value, suffix=f"{value.suffix}.{name}"),) if is_short else ()
    if isinstance(value, Written):
        return module_named(project, value.node) if name == IMPORTED else ()
    found = of_bindings(project, members(project, value, name))
    inner = submodule(project, value, name) if isinstance(value, Package) and not found else None
    return (inner,) if inner else found


@remembered()
def _kept_in(project: Project, space: Library, name: str) -> Values:
    """What the project stores on an object that is there to take any attribute."""
    variables = (last_word(each) for call in space.origins[:1] for each in assigned_to(call))
    word = next(variables, "") or space.name.removesuffix("()").rpartition(".")[2]
    stores = stored_on(project, word, name)
    return of_bindings(project, (b for b, holder in stores if space in evaluate(project, holder)))


@remembered()
def _kept_on_app(project: Project, name: str) -> Values:
    """The objects that the project stores on its app, which is seldom known where it is passed."""
    words = sorted(project.catalog.words("app-word"))
    stores = (b for e in words for b, app in stored_on(project, e, name) if last_word(app) == e)
    return tuple(e for e in of_bindings(project, stores) if isinstance(e, Library | Instance))
