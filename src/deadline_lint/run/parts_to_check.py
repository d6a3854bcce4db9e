"""Chooses the parts of a file that each rule has to see, and has them parsed."""

from collections.abc import Iterator, Sequence

from deadline_lint.checks.rule import Rule
from deadline_lint.program.project import Project
from deadline_lint.semantics.entry_points.offline import is_offline_file
from deadline_lint.semantics.entry_points.request_paths import may_be_on_request_path, searched
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Def, Node
from deadline_lint.syntax.scopes import Scope, scope_of


class Pieces:
    """The function bodies, headers and top-level statements that each rule has to see."""

    def __init__(self, project: Project, module: Module) -> None:
        self._project, self._module = project, module
        self._suspects: dict[object, set[int]] = {}
        self._is_offline = is_offline_file(project, module)
        self._nodes: dict[Node, list[list[Node]]] = {}
        self._parsed: set[Scope] = set()

    def may_hold(self, rule: Rule) -> bool:
        if self._is_offline and rule.scope != "any" and not rule.at_set_up:
            return False
        return not self._project.sliced or bool(self._suspects_of(rule))

    def for_rule(self, rule: Rule) -> Iterator[list[Node]]:
        project, top = self._project, self._module.scope
        if not project.sliced:
            yield from (
                nodes for block in top.blocks for nodes in _with_nested(top.load(block), True)
            )
            return
        seen: set[Node] = set()
        needs_request = rule.scope == "request" and not rule.at_set_up
        for offset in sorted(self._suspects_of(rule)):
            outer = top.outlined_at(offset)
            if needs_request and not self._may_serve(outer, offset):
                continue
            self._parsed.add(outer)
            statements = top.scope_at(offset).statements_at(offset)
            if statements and statements[0] not in seen:
                seen.add(statements[0])
                if statements[0] not in self._nodes:
                    self._nodes[statements[0]] = list(_with_nested(statements, False))
                yield from self._nodes[statements[0]]

    def _suspects_of(self, rule: Rule) -> set[int]:
        if rule.suspects not in self._suspects:
            self._suspects[rule.suspects] = {*rule.suspects(self._project, self._module)}
        return self._suspects[rule.suspects]

    def _may_serve(self, outer: Scope, offset: int) -> bool:
        """A search costs less than a parse, but more than a look at what is parsed already."""
        return outer.kind == "function" and (
            outer in self._parsed
            or may_be_on_request_path(self._project, searched(self._project, outer, offset))
        )


def _with_nested(statements: Sequence[Node], named_too: bool) -> Iterator[list[Node]]:
    if statements and statements is statements[0].scope.body:
        nodes = statements[0].scope.nodes
    else:
        nodes = [node for statement in statements for node in statement.walk()]
    yield nodes
    for node in nodes:
        if isinstance(node, Def) and (named_too or node.kind == "lambda"):
            yield from _with_nested(scope_of(node).body, named_too)
