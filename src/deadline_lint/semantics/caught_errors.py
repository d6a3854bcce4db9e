"""Which exceptions a clause catches."""

from deadline_lint.program.imports import exists
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate, library_bases, lineage
from deadline_lint.program.roles import calls_with_role, qualified_name
from deadline_lint.program.values import Class, Library, Written
from deadline_lint.settings.pack_schema import Role
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.nodes import Call, Handler, Node, With, operands

EVERYTHING = "builtins.BaseException"
EXCEPTION = "builtins.Exception"
UNKNOWN_ERROR = "?"


@remembered()
def error_types(project: Project, node: Node | None) -> list[str]:
    """The dotted names of the classes that `node` lists; a missing one is a bare `except`."""
    if node is None:
        return [EVERYTHING]
    if own_parameter(node):  # its default is only one of the things that callers pass
        return [UNKNOWN_ERROR]
    found: list[str] = []
    for value in evaluate(project, node):
        if isinstance(value, Library):
            found.append(value.name)
        elif isinstance(value, Class):
            found.append(qualified_name(project, value.scope))
        elif isinstance(value, Written):
            found += [
                name
                for part in operands(value.node, "tuple", "list", "star", "+")
                for name in error_types(project, part)
            ]
    return found or [UNKNOWN_ERROR]


def suppressed_by(project: Project, statement: With) -> list[str]:
    calls = calls_with_role(project, (item.value for item in statement.items), "suppress")
    return [name for call in calls for arg in call.args for name in error_types(project, arg.value)]


def raised_types(project: Project, node: Node) -> list[str]:
    """The class that a `raise` names, then its bases."""
    found: list[str] = []
    for value in evaluate(project, node.func if isinstance(node, Call) else node):
        if isinstance(value, Class):
            found += [qualified_name(project, each) for each in lineage(project, value.scope)]
            found += [
                name
                for base in library_bases(project, value.scope)
                for name in project.catalog.lineage(base)
            ]
        elif isinstance(value, Library):
            found += project.catalog.lineage(value.name)
    return found


def is_own_error(project: Project, error: str) -> bool:
    path = error.rpartition(".")[0].replace(".", "/")
    return bool(path) and (exists(project, path) or exists(project, f"src/{path}"))


def covers(project: Project, caught: list[str], error: str) -> bool:
    """Whether any of the `caught` classes is the ordinary exception `error`, or a base of it."""
    return not {*project.catalog.lineage(error), EXCEPTION, EVERYTHING}.isdisjoint(caught)


def catches_role(project: Project, clause: Handler, role: Role) -> bool:
    return any(name in project.catalog.role(role) for name in error_types(project, clause.type))


def short(error: str) -> str:
    return error.rpartition(".")[2]
