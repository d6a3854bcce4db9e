"""The objects that annotations and tests of type describe."""

import re

from deadline_lint.program.project import Project
from deadline_lint.program.resolver.evaluation import evaluate
from deadline_lint.program.resolver.making_values import instantiated, merged, tuple_of
from deadline_lint.program.resolver.namespaces import definitions, named, plain_attribute
from deadline_lint.program.values import Class, Container, Instance, Value, Values
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.flow import called_as, lookup
from deadline_lint.syntax.nodes import Const, Node, Op, last_word, operands
from deadline_lint.syntax.scopes import Scope

_TRANSPARENT_TYPES = frozenset(
    {"Optional", "Union", "Final", "ClassVar", "Awaitable", "ContextManager", "AsyncContextManager"}
    | {"AbstractContextManager", "AbstractAsyncContextManager"}
)
_COLLECTION_TYPE = re.compile(
    r"(?i)(async|mutable|frozen|default|ordered)?(list|set|dict|tuple|deque|mapping|sequence|collection|iterable|iterator|generator|contextvar|queue)"
)
_TESTED = re.compile(r"isinstance[\s\\(]+(\w+)[\s)]*,")
_INSISTING = re.compile(r"\b(?:assert|not)[\s\\(]+$")


@remembered()
def instances(project: Project, annotation: Node) -> Values:
    """The objects that an annotation, or the type in an `except`, describes."""
    if isinstance(annotation, Const):
        return _quoted(project, annotation) if isinstance(annotation.value, str) else ()
    if options := operands(annotation, "|", "tuple"):
        return merged(value for option in options for value in instances(project, option))
    if parts := operands(annotation, "[]"):
        generic, arguments = annotation.scope.module.unaliased(last_word(parts[0])), parts[1:]
        is_injected = generic in project.catalog.words("transparent-type")
        if generic in _TRANSPARENT_TYPES or generic in ("Annotated", "Coroutine") or is_injected:
            chosen = {"Annotated": arguments[:1], "Coroutine": arguments[-1:]}.get(
                generic, arguments
            )
            return merged(value for each in chosen for value in instances(project, each))
        if generic in ("type", "Type"):
            return tuple(
                Class(v.scope) for v in instances(project, arguments[0]) if isinstance(v, Instance)
            )
        if _COLLECTION_TYPE.fullmatch(generic):
            chosen = (
                arguments[-1:] if generic.lower().endswith(("dict", "mapping")) else arguments[:1]
            )
            if generic.lower() == "tuple" and arguments[-1].text != "...":
                return (tuple_of(instances(project, each) for each in arguments),)
            return (Container(merged(v for each in chosen for v in instances(project, each))),)
        return instances(project, parts[0])
    aliases = [b.value for b in definitions(project, annotation) if isinstance(b.value, Op)]
    if aliases:
        return merged(value for alias in aliases for value in instances(project, alias))
    if last_word(annotation) == "Self" and annotation.scope.kind == "class":
        return (Instance(annotation.scope),)
    return instantiated(project, evaluate(project, annotation))


def _quoted(project: Project, annotation: Const) -> Values:
    found: list[Value] = []
    for name in re.findall(r"(?:^|\|)\s*(?:Optional\[)?([\w.]+)", str(annotation.value)):
        first, *rest = name.split(".")
        bindings = lookup(first, annotation) or annotation.scope.module.scope.bindings(first)
        values = named(project, first, annotation, bindings)
        for word in rest:
            values = merged(
                each for value in values for each in plain_attribute(project, value, word)
            )
        found += instantiated(project, values)
    return merged(found)


def insisted_on(project: Project, name: str, function: Scope) -> Values:
    """The type in `assert isinstance(name, T)` or `if not isinstance(name, T)`."""
    code, found = function.module.code, list[Value]()
    for at in function.find("isinstance"):
        subject = _TESTED.match(code, at)
        if subject and subject[1] == name and _INSISTING.search(code, max(0, at - 80), at):
            test = function.module.node_at(at, "isinstance")
            if test and test.scope is function and (call := called_as(test)):
                found += instances(project, call.positional[-1])
    return tuple(v for v in found if not getattr(v, "name", "").startswith("builtins."))
