"""A function that listens to one of the project's signals is run where that signal is sent."""

import re
from collections.abc import Iterator

from deadline_lint.program.name_search import mentions_of_global
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import definitions
from deadline_lint.program.roles import decorators_that_may_be, has_role
from deadline_lint.syntax.flow import passed_to
from deadline_lint.syntax.mentions import Mention
from deadline_lint.syntax.nodes import Attr, Call, Name, Node, last_word, operands
from deadline_lint.syntax.scopes import Scope

_CALL_BEFORE = re.compile(r"\.(\w+)\((?:[^()]*\breceiver\s*=)?\s*[\w.]*\Z")


def subscribed_by_decorator(project: Project, function: Scope) -> list[Node]:
    """The signals in `@receiver(signal)` and `@signal.connect`."""
    found: list[Node] = []
    for each in decorators_that_may_be(project, function, project.catalog.role("subscription")):
        func = each.func if isinstance(each, Call) else each
        if has_role(project, func, "subscription"):
            given = each.positional[:1] if isinstance(each, Call) else []
            found += [func.value] if isinstance(func, Attr) else []
            found += (part for e in given for part in operands(e, "list", "tuple") or [e])
    return found


def subscribed_at(project: Project, mention: Mention) -> Node | None:
    """The signal in `signal.connect(function)`."""
    before = _CALL_BEFORE.search(mention.module.code, max(0, mention.start - 300), mention.start)
    if mention.is_called or not before or before[1] not in project.catalog.words("subscription"):
        return None
    taker = passed_to(node) if (node := mention.parse()) else None
    return taker.func.value if taker and isinstance(taker.func, Attr) else None


def senders(project: Project, signal: Node) -> Iterator[Mention]:
    """The mentions of its name that seem to send it."""
    verbs = project.catalog.words("sends-signal")
    for binding in definitions(project, signal):
        home, name = binding.node.scope, last_word(binding.node)
        if home.kind == "module" and isinstance(binding.node, Name):
            for each in mentions_of_global(project, home.module, name):
                if (words := each.dotted_name()) and words[1] and words[1][0] in verbs:
                    yield each


def is_same(project: Project, signal: Node, other: Node) -> bool:
    return not {*definitions(project, signal)}.isdisjoint(definitions(project, other))
