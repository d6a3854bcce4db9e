"""Collects the edits of one fix."""

from typing import TypeVar

from deadline_lint.fixes.editing.edits import Declined, Edit, Fix, Needed, Rank, Settings
from deadline_lint.fixes.editing.library_facts import Knowledge, knowledge
from deadline_lint.fixes.editing.naming import RUNTIME, existing_name, new_name
from deadline_lint.fixes.safety.callers import Routes, routes_to
from deadline_lint.program.project import Project
from deadline_lint.run.analysis import Fault
from deadline_lint.source.masking import strings_and_comments
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Node
from deadline_lint.syntax.scopes import Scope

T = TypeVar("T")


def subject_of(fault: Fault, kind: type[T]) -> T:
    """The model's record of what was found."""
    subject = fault.hit and fault.hit.subject
    if not isinstance(subject, kind):
        raise Declined("this form of it has no automatic fix")
    return subject


class Draft:
    """Each `place` says which file an edit is for, and which names it can see."""

    def __init__(self, project: Project, module: Module, settings: Settings) -> None:
        self.project = project
        # The file of the finding.
        self.module = module
        self.settings = settings
        self.known: Knowledge = knowledge(project)
        self.edits: list[Edit] = []
        self.retired: list[tuple[str, str]] = []
        self.guards: list[tuple[str, int]] = []
        self.risk = ""
        self._imports: list[Needed] = []

    def name(self, place: Node, target: str) -> str:
        """How to write the dotted name `target` here. It is imported if it has to be."""
        if target.startswith("builtins."):
            return target.removeprefix("builtins.")
        if spelled := existing_name(self.project, place, target):
            return spelled
        spelled, needed = new_name(self.project, place, target)
        self._imports.append(needed)
        return spelled

    def runtime(self, place: Node, member: str) -> str:
        return self.name(place, f"{RUNTIME}.{member}")

    def routes(self, function: Scope) -> Routes:
        return routes_to(self.project, function, self.settings.most_callers)

    def insert(self, place: Node, offset: int, text: str, rank: Rank) -> None:
        self.edits.append(Edit(place.scope.module.path, offset, offset, rank, text))

    def replace_span(self, place: Node, start: int, end: int, text: str) -> None:
        old = place.scope.module.text[start:end]
        pieces = (old[first:last] for first, last in strings_and_comments(old))
        if any(piece.startswith("#") and piece not in text for piece in pieces):
            raise Declined("the edit would lose a comment")
        self.edits.append(Edit(place.scope.module.path, start, end, Rank.OPENING, text))

    def replace(self, node: Node, text: str) -> None:
        self.replace_span(node, node.start, node.end, text)

    def wrap(self, node: Node, opening: str, closing: str) -> None:
        if opening:
            self.insert(node, node.start, opening, Rank.OPENING)
        if closing:
            self.insert(node, node.end, closing, Rank.CLOSING)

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
        )
