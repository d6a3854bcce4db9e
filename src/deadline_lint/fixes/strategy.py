"""What a fix is registered as."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from msgspec import Struct

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Settings
from deadline_lint.program.project import Project
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Node

Subject = TypeVar("Subject")


class Strategy(Struct, Generic[Subject], frozen=True):
    """One way to fix the findings of these rules whose `Hit.subject` has this type."""

    codes: tuple[str, ...]
    subject: type[Subject]
    # Adds edits to the draft, raises `Declined`, or does neither where it does not apply.
    build: Callable[[Draft, Subject], None]


class Step(Struct, Generic[Subject], frozen=True):
    """An edit that no finding stands for, such as the middleware that `--budget` asks for."""

    # What the summary lists beside a place that was left, and what it calls those that were done.
    label: str
    summary: str
    find: Callable[[Project, Module, Settings], Iterable[tuple[Node, Subject]]]
    build: Callable[[Draft, Subject], None]
    # It is made only in a project that uses the runtime, or is about to.
    supports_runtime: bool = False
