"""The two questions that every part of the resolver asks, and their remembered answers.

What a name stands for depends on classes, calls and annotations, and those on names again. So the
modules above this one supply the readers, and none has to import another in a cycle.
"""

from collections.abc import Callable, Iterable
from typing import Any

from deadline_lint.program.project import Project
from deadline_lint.program.resolver.making_values import merged
from deadline_lint.program.values import Library, Values, Written
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.bindings import Binding
from deadline_lint.syntax.nodes import Node

Reader = Callable[[Project, Any], Values]

_READERS: dict[type, Reader] = {}


def reader_of(kind: type) -> Callable[[Reader], Reader]:
    return lambda reader: _READERS.setdefault(kind, reader)


@remembered()
def evaluate(project: Project, node: Node) -> Values:
    reader = _READERS.get(type(node))
    return reader(project, node) if reader else (Written(node),)


@remembered()
def values_of(project: Project, binding: Binding) -> Values:
    return _READERS[Binding](project, binding)


def libraries(project: Project, node: Node) -> list[Library]:
    return [value for value in evaluate(project, node) if isinstance(value, Library)]


def of_bindings(project: Project, bindings: Iterable[Binding]) -> Values:
    return merged(value for binding in bindings for value in values_of(project, binding))
