"""Whether a collection's size is set by the code or by its input."""

from deadline_lint.program.project import Project
from deadline_lint.program.resolver import definitions
from deadline_lint.program.roles import says
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import origins
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    Comp,
    Node,
    is_op,
    last_word,
    operands,
    receiver_of,
)
from deadline_lint.syntax.stores import COPIES, VIEWS


@remembered(False)
def is_small(project: Project, collection: Node) -> bool:
    """Whether a collection's size is set by the code, and not by its input."""
    if isinstance(collection, Call):
        return _gives_few(project, collection)
    if parts := operands(collection, "[]"):
        return bool(operands(parts[-1], "slice"))
    if items := operands(collection, "list", "tuple", "set", "dict"):
        return not any(is_op(each, "star", "spread") for each in items)
    if isinstance(collection, Comp):
        return all(is_small(project, loop.source) for loop in collection.loops)
    if last_word(collection).isupper():
        return True
    bindings = definitions(project, collection)
    for binding in bindings:
        if binding.kind == "element" and isinstance(binding.value, Call):
            return says(project, binding.value.name, "batch-word")
    return bool(bindings) and all(
        each.kind == "assign" and each.value and is_small(project, each.value) for each in bindings
    )


def _gives_few(project: Project, call: Call) -> bool:
    if call.name == "range":
        # Any other count, such as that of the workers, comes from the code or its settings.
        sources = (node for each in call.positional for node in origins(each, 2))
        return not any(
            last_word(node) == "len" or (own_parameter(node) and not isinstance(node.parent, Attr))
            for node in sources
        )
    if call.name in VIEWS and (mapping := receiver_of(call)):
        return is_small(project, mapping)
    return call.name == "islice" or (
        call.name in COPIES and any(is_small(project, each) for each in call.positional)
    )
