"""Whether a collection's size is set by the code or by its input."""

from collections.abc import Sequence

from deadline_lint.program.callees import functions
from deadline_lint.program.callers import given_for
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import definitions
from deadline_lint.program.roles import says
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.settings.catalog import snake_case
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import own_parameter
from deadline_lint.syntax.flow import guards, loops_around, origins, reaching, results
from deadline_lint.syntax.nodes import (
    Arg,
    Attr,
    Call,
    Comp,
    Name,
    Node,
    Param,
    dotted,
    is_op,
    last_word,
    operands,
    receiver_of,
    words,
)
from deadline_lint.syntax.scopes import function_of
from deadline_lint.syntax.stores import COPIES, VIEWS, additions

_KEEPING_SIZE = ("or", "if", "+", "-", "|", "list", "tuple", "set", "star")


@remembered(False)
def is_small(project: Project, collection: Node) -> bool:
    """Whether a collection's size is set by the code, and not by its input."""
    if isinstance(collection, Call):
        return _gives_few(project, collection)
    if awaited := operands(collection, "await"):
        return is_small(project, awaited[0])
    if parts := operands(collection, "[]"):
        return bool(operands(parts[-1], "slice"))
    if items := operands(collection, "list", "tuple", "set", "dict"):
        return not any(is_op(each, "star", "spread") for each in items)
    if isinstance(collection, Comp):
        return all(is_small(project, loop.source) for loop in collection.loops)
    if last_word(collection).isupper():
        return True
    if any(_caps(test, holds, collection) for test, holds in guards(collection)):
        return True
    bindings = definitions(project, collection)
    for binding in bindings:
        declared = (binding.annotation, binding.value, getattr(binding.node, "default", None))
        if any(_is_told_a_size(project, each) for each in declared if each):
            return True
        if [*map(dotted, operands(binding.value, "[]")[:1])] == [dotted(collection)]:
            return binding.value is not None and is_small(project, binding.value)  # it is cut down
        if binding.kind == "element" and isinstance(binding.value, Call):
            return says(project, binding.value.name, "batch-word")
    return bool(bindings) and all(
        each.kind == "assign" and each.value and is_small(project, each.value) for each in bindings
    )


def _is_told_a_size(project: Project, node: Node) -> bool:
    """As in `find(limit=10)`, or a field that is declared with `max_length=10`."""
    keywords = (each.keyword for each in node.walk() if isinstance(each, Arg))
    return any(each in project.catalog.role("size-limit") for each in keywords if each)


def _caps(test: Node, holds: bool, collection: Node) -> bool:
    """As `if len(items) > MOST: raise` does."""
    sides = operands(test, "<", "<=") if holds else operands(test, ">", ">=")
    counts = (each for each in sides[:1] if isinstance(each, Call) and each.name == "len")
    return any(words(e) == words(collection) for each in counts for e in each.positional)


def _gives_few(project: Project, call: Call) -> bool:
    if any(isinstance(each, Call) and each.name == "limit" for each in _spine(call)):
        return True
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


@remembered(False)
def grows_with_input(project: Project, node: Node, is_holder: bool = False) -> bool:
    """Whether a request or stored data is seen to set the size. A configured list is neither."""
    if says(project, " ".join(map(last_word, _spine(node))), "setting-word"):
        return False
    if isinstance(node, Call) and _gives_data(project, node):
        return True
    if isinstance(node, Name):
        params = [each.node for each in reaching(node) if isinstance(each.node, Param)]
        if any(_is_input(project, each, is_holder) for each in params):
            return True
    is_holder |= isinstance(node, Attr)
    return any(grows_with_input(project, each, is_holder) for each in _made_from(project, node))


def _spine(node: Node) -> list[Node]:
    """In `a.b(x)[y]`, the expression itself, `a.b(x)`, `a.b` and `a`."""
    inner = node.func if isinstance(node, Call) else node.value if isinstance(node, Attr) else None
    inner = inner or next(iter(operands(node, "[]", "await")), None)
    return [node, *(_spine(inner) if inner else ())]


def _gives_data(project: Project, call: Call) -> bool:
    verb = snake_case(call.name).partition("_")[0]
    is_named = isinstance(call.func, Attr) and verb in project.catalog.role("data-word")
    return is_named and not functions(project, call.func)


def _is_input(project: Project, param: Param, is_holder: bool) -> bool:
    """With no caller to read, a collection counts as input, but not an object that has one."""
    if param.name in ("self", "cls"):
        return False
    if handler_of(project, function_of(param)):
        return True
    given = given_for(project, param)
    return any(grows_with_input(project, e, is_holder) for e in given) if given else not is_holder


def _made_from(project: Project, node: Node) -> Sequence[Node]:
    """The expressions whose size is passed on to this one."""
    if isinstance(node, Name):
        bindings = (each for each in reaching(node) if each.node.scope.kind == "function")
        found: list[Node] = [each.value for each in bindings if each.value]
        for added in additions(node):
            for loop in loops_around(added):  # a `while` cuts what it adds from something else
                names = (each for each in origins(added) if own_parameter(each))
                found += [loop.source] if loop.target else names
        return found
    if isinstance(node, Comp):
        return [loop.source for loop in node.loops]
    if isinstance(node, Attr):
        return [node.value]
    if not isinstance(node, Call):
        return operands(node, "[]", "await")[:1] or operands(node, *_KEEPING_SIZE)
    if isinstance(node.func, Name) and node.name in COPIES | {"range", "len", "iter"}:
        return node.positional
    if says(project, node.name, "batch-word"):
        return node.positional[:1]
    given = [value for each in functions(project, node.func) for value in results(each.scope)]
    return given or [*filter(None, [receiver_of(node)])]
