"""Works out what an expression stands for, across files, without running anything."""

# These two supply the readers of `evaluation`.
from deadline_lint.program.resolver import bindings, expressions  # noqa: F401
from deadline_lint.program.resolver.annotations import instances
from deadline_lint.program.resolver.containers import elements
from deadline_lint.program.resolver.evaluation import evaluate, libraries, values_of
from deadline_lint.program.resolver.hierarchy import (
    bases,
    decorated_with,
    has_many_heirs,
    is_abstract,
    library_bases,
    lineage,
    subclasses,
)
from deadline_lint.program.resolver.namespaces import definitions, members
from deadline_lint.program.resolver.operations import (
    attribute,
    called,
    entered,
    follow,
    made_instead,
    stands_for,
)
from deadline_lint.program.resolver.records import fields_of
from deadline_lint.program.resolver.results import returned
from deadline_lint.program.resolver.tasks import task_of

__all__ = [
    "attribute", "bases", "called", "decorated_with", "definitions", "elements", "entered",
    "evaluate", "fields_of", "follow", "has_many_heirs", "instances", "is_abstract", "libraries",
    "library_bases", "lineage", "made_instead", "members", "returned", "stands_for", "subclasses",
    "task_of", "values_of",
]  # fmt: skip
