"""What the project declares in comments and config: durable work and idempotent operations."""

from fnmatch import fnmatchcase

from deadline_lint.program.project import Project
from deadline_lint.program.roles import qualified_name
from deadline_lint.source.directives import Directive, directives
from deadline_lint.source.search import next_code, past_closing_parentheses
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Def, Handler, If, Loop, Node, Try, With
from deadline_lint.syntax.scopes import Scope


@cached
def directives_by_line(project: Project, module: Module) -> dict[int, list[Directive]]:
    found: dict[int, list[Directive]] = {}
    for directive in directives(module.text):
        below = next_code(module.masked.code, directive.end) if directive.alone else None
        line = module.lines.line(below or directive.start)
        found.setdefault(line, []).append(directive)
    return found


def head_end(node: Node) -> int:
    """Where a construct's first part ends: a compound statement's header, or all of any other."""
    if isinstance(node, Def) and node.kind != "lambda":
        return node.header_end
    return (
        node.body.start
        if isinstance(node, Loop | With | Handler | If | Try) and node.body.statements
        else node.end
    )


def directives_on(project: Project, node: Node) -> list[Directive]:
    """Those on any line of the construct's head, or on the lines just above it."""
    module = node.scope.module
    by_line = directives_by_line(project, module)
    if not by_line:
        return []
    start = node.decorators[0].start if isinstance(node, Def) and node.decorators else node.start
    # A formatter that wraps a value in parentheses moves the comment after them.
    end = past_closing_parentheses(module.masked.code, head_end(node))
    lines = range(module.lines.line(start), module.lines.line(max(start, end - 1)) + 1)
    return [directive for line in lines for directive in by_line.get(line, ())]


def is_declared(project: Project, kind: str, place: Node | Scope) -> bool:
    if isinstance(place, Scope):
        config = project.settings(place.module)
        patterns = config.durable_tasks if kind == "durable" else config.idempotent_operations
        if matches_any(qualified_name(project, place), patterns):
            return True
        if place.parent is None:
            return False
    return any(
        each.kind == kind
        for each in directives_on(project, place.node if isinstance(place, Scope) else place)
    )


def matches_any(name: str, patterns: tuple[str, ...]) -> bool:
    """A pattern may leave out the leading parts of a dotted name."""
    return any(
        fnmatchcase(name, pattern) or fnmatchcase(name, f"*.{pattern}") for pattern in patterns
    )
