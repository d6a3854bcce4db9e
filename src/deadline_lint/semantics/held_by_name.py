"""What an attribute of an object of unknown class holds, where its name has one use."""

from collections.abc import Iterator

from deadline_lint.program.bounds import SHARED_NAME_FILES
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import attribute, called, evaluate, values_of
from deadline_lint.program.values import Given, Instance, Library, Value, Values, Written
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.flow import reaching
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Attr, Call, Name, Node, is_on_self, operands
from deadline_lint.syntax.stores import stores_from_outside


@remembered()
def by_name(project: Project, node: Node) -> Values:
    """As in `site.http.get`, where every `http` in the project is a client."""
    if isinstance(node, Name):
        bindings = reaching(node) if node.scope.kind == "function" else []
        only = bindings[0] if len(bindings) == 1 and not bindings[0].unpacked else None
        return by_name(project, only.value) if only and only.value and only.kind == "assign" else ()
    if isinstance(node, Call):
        return tuple(v for each in by_name(project, node.func) for v in called(project, each, node))
    if not isinstance(node, Attr):
        return tuple(v for each in operands(node, "await") for v in by_name(project, each))
    if is_on_self(node) or not is_unknown(project, evaluate(project, node)):
        return ()
    holders = by_name(project, node.value)
    found = tuple(v for each in holders for v in attribute(project, each, node.attr))
    return found or held_in(project, node.attr)


def is_unknown(project: Project, values: Values) -> bool:
    """As is what comes of a class that a library looks up: `import_string(name)()`."""
    return all(
        isinstance(each, Given)
        or (
            isinstance(each, Library)
            and ("()()" in each.name or not project.catalog.knows(each.name))
        )
        for each in values
    )


@remembered()
def held_in(project: Project, name: str) -> Values:
    """All that the project keeps under the name, other than literals and what it is handed."""
    found = (v for module in few_holding(project, f".{name}") for v in _kept(project, module, name))
    return tuple(each for each in dict.fromkeys(found) if not isinstance(each, Given | Written))


def few_holding(project: Project, word: str) -> list[Module]:
    """The service's files that hold the word, unless it is too usual to tell anything."""
    paths = project.mentioning(word)
    paths = paths if len(paths) <= SHARED_NAME_FILES else []
    defined = project.mentioning(f"def {word[1:]}") if paths and word[0] == "." else []
    modules = project.modules(sorted({*paths, *defined[:SHARED_NAME_FILES]}))
    return [each for each in modules if not is_offline_file(project, each)]


def _kept(project: Project, module: Module, name: str) -> Iterator[Value]:
    for mention in module.mentions(name):
        scope = mention.scope
        is_member = mention.may_be_stored or mention.form == "definition"
        if cls := scope if scope.kind == "class" else scope.owner if is_member else None:
            yield from attribute(project, Instance(cls), name)
    for binding, _ in stores_from_outside(module, name):
        yield from values_of(project, binding)
