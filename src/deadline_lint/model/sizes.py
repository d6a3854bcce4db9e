"""Whether a collection's size is set by the code or by its input."""

from deadline_lint.facts.nodes import Attr, Call, Comp, Name, Node, is_op, last_word, operands
from deadline_lint.model.constants import number
from deadline_lint.project.project import Project
from deadline_lint.project.resolver import definitions


def is_small(project: Project, collection: Node) -> bool:
    """Whether a collection's size is set by the code, and not by its input."""
    if isinstance(collection, Call):
        if collection.name == "range":
            return all(
                number(project, each) is not None or last_word(each).isupper()
                for each in collection.positional
            )
        if collection.name in ("items", "values", "keys"):
            return is_small(project, getattr(collection.func, "value", collection.func))
        if collection.name in ("enumerate", "zip", "list", "sorted", "tuple", "set"):
            return any(is_small(project, each) for each in collection.positional)
        return collection.name == "islice"
    if parts := operands(collection, "[]"):
        return is_op(parts[-1], "slice") and bool(operands(parts[-1], "slice"))
    if is_op(collection, "list", "tuple", "set", "dict"):
        return bool(collection.operands) and not any(
            is_op(each, "star", "spread") for each in collection.operands
        )  # type: ignore[attr-defined]
    if isinstance(collection, Comp):
        return all(is_small(project, loop.source) for loop in collection.loops)
    bindings = definitions(project, collection)
    if any(binding.kind == "element" and _is_batches(binding.value) for binding in bindings):
        return True
    return last_word(collection).isupper() or (
        bool(bindings)
        and all(
            b.kind == "assign"
            and b.value
            and b.value.end <= b.at
            and b.value is not collection
            and not b.value.contains(collection)
            and not isinstance(b.value, Name | Attr)
            and is_small(project, b.value)
            for b in bindings
        )
    )


def _is_batches(source: Node | None) -> bool:
    return isinstance(source, Call) and any(
        word in source.name.lower() for word in ("batch", "chunk")
    )
