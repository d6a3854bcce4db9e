"""Chooses the statements of a file that each rule has to see, and has them parsed."""

from collections.abc import Iterator

from deadline_lint.checks.rule import Rule, Trigger
from deadline_lint.program.project import Project
from deadline_lint.program.references import spelled
from deadline_lint.semantics.entry_points.request_paths import seems_on_request_path
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.settings.pack_schema import Role
from deadline_lint.source.constructs import find_constructs, is_caught_to_go_on
from deadline_lint.storage.conclusions import concluded
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Def, Node
from deadline_lint.syntax.scopes import Scope, scope_of


class PartsToCheck:
    def __init__(self, project: Project, module: Module, undecided: set[Scope]) -> None:
        self._project, self._module = project, module
        self._is_offline = is_offline_file(project, module)
        self._places: dict[Trigger, list[int]] = {}
        # It gets the functions that are passed over for want of a request path that may yet exist.
        self._undecided = undecided

    def for_rule(self, rule: Rule) -> Iterator[list[Node]]:
        """The nodes of each statement, header or whole function, and of each lambda in them."""
        project, top = self._project, self._module.scope
        if self._is_offline and rule.scope != "any" and not rule.at_set_up:
            return
        if not project.sliced:
            yield from _with_nested(top.nodes_of(top.load(top.blocks[0])), named_too=True)
            return
        seen: set[Node] = set()
        for offset in sorted({at for each in rule.triggers for at in self._places_of(each)}):
            scope = top.scope_at(offset)
            if rule.scope == "request" and not rule.at_set_up and not self._may_serve(scope):
                continue
            statements = scope.statements_at(offset)
            if statements and statements[0].scope is scope and rule.sees_whole_function:
                statements = scope.body or statements
            if statements and statements[0] not in seen:
                seen.add(statements[0])
                yield from _with_nested(statements[0].scope.nodes_of(statements), named_too=False)

    def _may_serve(self, scope: Scope) -> bool:
        found = scope.kind == "function" and seems_on_request_path(self._project, scope)
        if found == "incomplete":
            self._undecided.add(scope)
        return found == "yes"

    def _places_of(self, trigger: Trigger) -> list[int]:
        if trigger not in self._places:
            module, groups = self._module, trigger.beside
            self._places[trigger] = [
                offset
                for offset in self._offsets(trigger)
                if all(module.outermost_holds(offset, group) for group in groups)
            ]
        return self._places[trigger]

    def _offsets(self, trigger: Trigger) -> Iterator[int]:
        project, module = self._project, self._module
        if trigger.calls:
            found = spelled(project, module, project.catalog.words(*trigger.calls))
            yield from (each.start for each in found if each.is_called)
        if trigger.catches:
            for each in spelled(project, module, frozenset(_error_words(project, trigger.catches))):
                if trigger.whatever_follows or is_caught_to_go_on(module.code, each.start):
                    yield each.start
        if trigger.construct and all(any(map(module.text.__contains__, e)) for e in trigger.beside):
            yield from find_constructs(module.text, lambda: module.code, trigger.construct)
        if trigger.places:
            yield from trigger.places(project, module)


@concluded
def _error_words(project: Project, role: Role) -> list[str]:
    """The errors' own names, and the globals that list one, which other files may import."""
    words = project.catalog.words(role)
    found = {*words}
    for word in (each for each in words if not each.islower()):
        for module in project.modules(project.mentioning(word)):
            found.update(module.listings_of(word))
    return sorted(found)


def _with_nested(nodes: list[Node], named_too: bool) -> Iterator[list[Node]]:
    yield nodes
    for node in nodes:
        if isinstance(node, Def) and (named_too or node.kind == "lambda"):
            yield from _with_nested(scope_of(node).nodes, named_too)
