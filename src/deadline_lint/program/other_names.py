"""Where a function may be run without a call that spells its name."""

from collections.abc import Iterator

from deadline_lint.program.callers import confirm
from deadline_lint.program.candidates import candidates
from deadline_lint.program.name_search import mentions_of_global, reads
from deadline_lint.program.project import Project
from deadline_lint.program.roles import calls_role
from deadline_lint.syntax.flow import assigned_to, passed_to
from deadline_lint.syntax.mentions import Mention
from deadline_lint.syntax.nodes import Attr, Jump, Name, Node, last_word
from deadline_lint.syntax.scopes import Scope


def indirect_uses(project: Project, function: Scope) -> Iterator[Mention]:
    """Where it is passed on, and each use of a name for it, for its partial or for its closure."""
    for each in candidates(project, function).found:
        if not each.mention.is_called and (edge := confirm(project, function, each)):
            if passed_to(edge.node):
                yield each.mention
            yield from _under_other_names(project, edge.node)
            if isinstance(edge.node.parent, Jump) and edge.caller is function.parent:
                yield from _as_made_by(project, edge.caller)


def _as_made_by(project: Project, factory: Scope) -> Iterator[Mention]:
    for each in candidates(project, factory).found:
        if (edge := confirm(project, factory, each)) and edge.call:
            yield from _under_other_names(project, edge.call)


def _under_other_names(project: Project, node: Node) -> Iterator[Mention]:
    taker, scope = passed_to(node), node.scope
    for target in assigned_to(taker if taker and calls_role(project, taker, "partial") else node):
        word = last_word(target)
        if isinstance(target, Name) and scope.kind == "module":
            yield from mentions_of_global(project, scope.module, word)
        elif isinstance(target, Name | Attr):
            is_local = isinstance(target, Name) and scope.kind == "function"
            found = reads(project, scope.module, word)
            yield from (e for e in found if not is_local or scope.start <= e.start < scope.end)
