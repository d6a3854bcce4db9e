"""Whether a method that is matched by name alone is likely to be the one that runs.

Only request paths ask this. A fix has to allow for the unlikely callers too.
"""

import re
from posixpath import commonpath, dirname

from deadline_lint.program.bounds import FEW_DEFINITIONS
from deadline_lint.program.edges import Edge
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import lineage
from deadline_lint.settings.catalog import snake_case
from deadline_lint.syntax.flow import is_awaited, origins
from deadline_lint.syntax.nodes import Arg, Assign, Attr, Const, If, Jump, Loop, Suite, last_word
from deadline_lint.syntax.scopes import Scope

_AWAITABLES = ("Awaitable", "Coroutine", "Future", "Task", "Deferred")
# So that `machinery` meets `Machine`, and `stores` meets `Store`.
_STEM = 5


def is_likely(project: Project, edge: Edge) -> bool:
    cls, name = edge.callee.owner, edge.callee.name
    if cls is None or name in project.catalog.resources.words or not _is_awaited_alike(edge):
        return False
    homes = project.mentioning(f"def {name}")
    if len(homes) == 1 or edge.caller.module.mentions(cls.name):
        return True
    family, folder = lineage(project, cls), dirname(edge.caller.module.path)
    if any(f"{dirname(each.module.path)}/".startswith(f"{folder}/") for each in family):
        return True
    return not _is_a_rivals(edge, cls, homes) and _is_spoken_of(edge, family)


def _is_awaited_alike(edge: Edge) -> bool:
    """A coroutine is awaited or passed on, and a plain method seldom gives one."""
    call, method = edge.call, edge.callee
    if call is None or method.decorator_words:
        return True
    if not method.node.is_async:
        returns = method.node.returns
        may_give_one = not returns or any(each in returns.text for each in _AWAITABLES)
        return not is_awaited(call) or (may_give_one and method.holds("return"))
    if method.holds("yield"):
        return is_awaited(call) or isinstance(call.parent, Arg | Assign | Jump)
    return is_awaited(call) or not isinstance(call.parent, Suite | Attr | Loop | If)


def _is_a_rivals(edge: Edge, cls: Scope, homes: list[str]) -> bool:
    """Among plugins in sibling folders, several of which have the method, none calls another's."""
    paths = [edge.caller.module.path, cls.module.path]
    root = f"{commonpath(paths)}/"
    plugins = {e[len(root) :].partition("/")[0] for e in homes if dirname(e).startswith(root)}
    return len(plugins) >= FEW_DEFINITIONS and all(dirname(e).startswith(root) for e in paths)


def _is_spoken_of(edge: Edge, family: list[Scope]) -> bool:
    """Whether the receiver, or what it comes from, shares a word with the class or a base."""
    sources = origins(edge.node.value, depth=2) if isinstance(edge.node, Attr) else ()
    spelled = (str(each.value) if isinstance(each, Const) else last_word(each) for each in sources)
    return not _stems(*spelled).isdisjoint(_stems(*(each.name for each in family)))


def _stems(*names: str) -> set[str]:
    return {word[:_STEM] for word in re.findall(r"[a-z]{2,}", snake_case("_".join(names)))}
