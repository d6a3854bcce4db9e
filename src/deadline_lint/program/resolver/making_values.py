"""Builds and combines values, where nothing has to be evaluated for it."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from deadline_lint.program.bounds import MOST_VALUES
from deadline_lint.program.imports import import_module
from deadline_lint.program.project import Project
from deadline_lint.program.values import Class, Container, Instance, Library, Value, Values
from deadline_lint.syntax.nodes import Call, Const, Node

# It ends a list of values that was cut short, so that nobody takes the list for all that can be.
_OTHERS = Container(())


def merged(values: Iterable[Value]) -> Values:
    found = dict.fromkeys(values)
    if len(found) > 1:  # a declared type adds nothing to an object whose making is known
        made = {value.name for value in found if isinstance(value, Library) and value.origins}
        kept = [v for v in found if not isinstance(v, Library) or v.origins or v.name not in made]
        return tuple(kept) if len(kept) <= MOST_VALUES else (*kept[: MOST_VALUES - 1], _OTHERS)
    return tuple(found)


def library(project: Project, name: str, like: Library | None = None) -> Library:
    name = project.catalog.aliases.get(name) or name
    return replace(like, name=name) if like else Library(name)


def spelled_out(project: Project, name: str) -> Library:
    """Applies aliases word by word, as if the name had been reached by attributes."""
    head, _, last = name.rpartition(".")
    return library(project, f"{spelled_out(project, head).name}.{last}" if head else name)


def tuple_of(places: Iterable[Values]) -> Container:
    kept = tuple(places)
    return Container(merged(value for place in kept for value in place), kept)


def instantiated(project: Project, types: Values) -> Values:
    return tuple(
        Instance(value.scope) if isinstance(value, Class) else library(project, f"{value.name}()")
        for value in types
        if isinstance(value, Class)
        or (isinstance(value, Library) and not value.name.startswith("typing."))
    )


def module_named(project: Project, name: Node) -> Values:
    if not isinstance(name, Const) or not re.fullmatch(r"\w+(\.\w+)*", text := str(name.value)):
        return ()
    source = import_module(project, name.scope.module, text)
    return (spelled_out(project, text) if isinstance(source, Library) else source,)


def returned_by(value: Value, call: Call) -> Value:
    return replace(value, via=(*value.via[:4], call)) if isinstance(value, Library) else value
