"""How the project sets a library up away from its calls, as in `openai.timeout = 5`."""

from collections.abc import Iterator

from deadline_lint.program.project import Project
from deadline_lint.program.resolver import libraries
from deadline_lint.program.values import Library
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.flow import called_as
from deadline_lint.syntax.nodes import Assign, Attr, Call, Expr


@remembered()
def library_setting(project: Project, name: str | None) -> list[Expr]:
    """The values that the service's own code gives one of a library's variables."""
    if name is None:
        return []
    if "." not in name:  # a framework reads it from the project's own settings
        modules = project.modules(project.mentioning(name))
        served = (each for each in modules if not is_offline_file(project, each))
        return [b.value for each in served for b in each.scope.bindings(name) if b.value]
    return [
        value
        for node in _attributes(project, name.rpartition(".")[2], name.partition(".")[0])
        for value in assigned_at(node)
        if any(each.name == name for each in libraries(project, node))
    ]


def later_set_up(project: Project, client: Library, method: str | None) -> list[Call]:
    """The calls of that method on this very client, wherever they are."""
    if method is None or not client.origins:
        return []
    return [call for maker, call in _set_up_calls(project, method) if maker is client.origins[0]]


@remembered()
def _set_up_calls(project: Project, method: str) -> list[tuple[Call, Call]]:
    return [
        (receiver.origins[0], call)
        for node in _attributes(project, method)
        if (call := called_as(node)) and any(arg.keyword or arg.star for arg in call.args)
        for receiver in libraries(project, node.value)
        if receiver.origins
    ]


def _attributes(project: Project, word: str, *others: str) -> Iterator[Attr]:
    for module in project.modules(project.mentioning(word, *others)):
        for mention in () if is_offline_file(project, module) else module.mentions(word):
            if (mention.may_be_stored or mention.is_called) and isinstance(
                node := mention.parse(), Attr
            ):
                yield node


def assigned_at(node: Attr) -> list[Expr]:
    statement = node.parent
    if isinstance(statement, Assign) and statement.op == "=" and statement.value:
        return [statement.value] if node in statement.targets else []
    return []
