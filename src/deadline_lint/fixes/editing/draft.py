"""Collects the edits of one fix."""

from deadline_lint.fixes.editing.edits import Declined, Edit, Fix, Needed, Rank, Settings
from deadline_lint.fixes.editing.naming import existing_name, new_name
from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.fixes.prerequisites import RUNTIME, runtime_obstacle
from deadline_lint.program.project import Project
from deadline_lint.source.masking import strings_and_comments
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call, Const, Node, operands


class Draft:
    """Each `place` says which file an edit is for, and which names it can see."""

    def __init__(
        self, project: Project, module: Module, settings: Settings, message: str = ""
    ) -> None:
        self.project = project
        # The file and the message of the finding.
        self.module, self.message = module, message
        self.settings = settings
        self.most_callers = settings.most_callers
        self.facts = library_facts(project)
        # The team's own function for the time left, which takes the runtime's place.
        self.own_time_left = project.settings(module).time_left_function
        self.edits: list[Edit] = []
        self.retired: list[tuple[str, str]] = []
        self.guards: list[tuple[str, int]] = []
        self.risk = ""
        self.keeps_finding = self._uses_runtime = False
        self._imports: list[Needed] = []

    def name(self, place: Node, target: str) -> str:
        """How to write the dotted name `target` here. It is imported if it has to be."""
        if target.startswith(f"{RUNTIME}."):
            self.require_runtime(place)
        if target.startswith("builtins."):
            return target.removeprefix("builtins.")
        if spelled := existing_name(self.project, place, target):
            return spelled
        spelled, needed = new_name(self.project, place, target)
        self._imports.append(needed)
        return spelled

    def require_runtime(self, place: Node) -> None:
        if self.own_time_left:
            raise Declined(f"it needs `{RUNTIME}`, and `{self.own_time_left}` keeps the budget")
        if obstacle := runtime_obstacle(self.project, place.scope.module):
            raise Declined(obstacle)
        self._uses_runtime = True

    def runtime(self, place: Node, member: str) -> str:
        return self.name(place, f"{RUNTIME}.{member}")

    def insert(self, place: Node, offset: int, text: str, rank: Rank) -> None:
        self._add(place, Edit(place.scope.module.path, offset, offset, rank, text))

    def replace_span(self, place: Node, start: int, end: int, text: str) -> None:
        old = place.scope.module.text[start:end]
        pieces = (old[first:last] for first, last in strings_and_comments(old))
        if any(piece.startswith("#") and piece not in text for piece in pieces):
            raise Declined("the edit would lose a comment")
        self._add(place, Edit(place.scope.module.path, start, end, Rank.OPENING, text))

    def _add(self, place: Node, edit: Edit) -> None:
        text = place.scope.module.text
        for field in (each for outer in place.ancestors() for each in operands(outer, "format")):
            is_echoed = text[field.end : field.end + 80].lstrip(") \n").startswith("=")
            if is_echoed and field.contains(place) and not isinstance(field, Const):
                raise Declined("it is in an f-string field that prints its own source")
        self.edits.append(edit)

    def replace(self, node: Node, text: str) -> None:
        self.replace_span(node, node.start, node.end, text)

    def wrap(self, node: Node, opening: str, closing: str) -> None:
        if opening:
            self.insert(node, node.start, opening, Rank.OPENING)
        if closing:
            self.insert(node, node.end, closing, Rank.CLOSING)

    def mark(self, call: Call, name: str, *options: str) -> None:
        """As in `deadlines.writing(requests.post)(url)`. A mark adds no value to the call."""
        closing = "".join(f", {each}" for each in options)
        self.wrap(call.func, f"{self.runtime(call, name)}(", f"{closing})")

    def unsafe(self, risk: str) -> None:
        """The first risk that is found is the one that the user is told."""
        self.risk = self.risk or risk

    def finish(self) -> Fix:
        return Fix(
            tuple(sorted({*self.edits})),
            tuple(sorted({*self._imports})),
            tuple(self.retired),
            tuple(sorted({*self.guards})),
            self.risk,
            self.keeps_finding,
            self._uses_runtime,
        )
