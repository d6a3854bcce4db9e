"""Dataclasses, models and named tuples, whose constructor is made from their annotated fields."""

from deadline_lint.program.bounds import MOST_CALLERS_READ
from deadline_lint.program.name_search import mentions_of_definition
from deadline_lint.program.project import Project
from deadline_lint.program.resolver.evaluation import evaluate, libraries
from deadline_lint.program.resolver.hierarchy import lineage
from deadline_lint.program.store_search import imports_test_library
from deadline_lint.program.values import Class, Library, Values
from deadline_lint.settings.pack_schema import Argument
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import written
from deadline_lint.syntax.flow import called_as
from deadline_lint.syntax.nodes import Assign, Call, Expr, Name, last_word
from deadline_lint.syntax.scopes import Scope

_SAYS_NOTHING = ("Any", "object")


def fields_of(project: Project, cls: Scope) -> dict[str, Argument]:
    """Where the constructor takes each of the class's own fields."""
    if cls.bindings("__init__") or not (cls.decorator_words or cls.node.bases):
        return {}
    parts = (e for block in cls.blocks if block.kind == "other" for e in cls.load(block))
    statements = parts if cls.blocks else cls.body
    words = [last_word(e.targets[0]) for e in statements if isinstance(e, Assign) and e.annotation]
    inherits = bool(lineage(project, cls)[1:])
    return {
        word: Argument(keyword=word, position=None if inherits else at)
        for at, word in enumerate(words)
    }


def clients_in_field(project: Project, field: Name, annotation: Expr, declared: Values) -> Values:
    """What the record is made with, where the field's type is a client's or says nothing."""
    clients = project.catalog.clients
    is_client = any(isinstance(each, Library) and each.name in clients for each in declared)
    if not is_client and field.scope.module.unaliased(last_word(annotation)) not in _SAYS_NOTHING:
        return ()
    argument = fields_of(project, field.scope).get(field.id)
    given = (written(call, argument) for call in _makers(project, field.scope)) if argument else ()
    found = (value for node in given if node for value in libraries(project, node))
    return tuple(each for each in found if each.origins and each.name in clients)


@remembered()
def _makers(project: Project, cls: Scope) -> list[Call]:
    named = [
        *mentions_of_definition(project, cls)[0],
        *cls.module.mentions("cls", cls.start, cls.end),
    ]
    kept = [e for e in named if e.is_called and not imports_test_library(project, e.module)]
    nodes = filter(None, (each.parse() for each in kept[:MOST_CALLERS_READ]))
    return [call for e in nodes if Class(cls) in evaluate(project, e) and (call := called_as(e))]
