"""What a method that is matched by name alone is worth."""

import re
from posixpath import basename, commonpath, dirname

from deadline_lint.program import bounds
from deadline_lint.program.bounds import FEW_DEFINITIONS
from deadline_lint.program.edges import Edge
from deadline_lint.program.project import Project
from deadline_lint.program.receivers import has_heirs, may_overlap
from deadline_lint.program.resolver import (
    decorated_with,
    lineage,
)
from deadline_lint.settings.catalog import snake_case
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.flow import is_awaited, origins, passed_to
from deadline_lint.syntax.nodes import (
    Arg,
    Assign,
    Attr,
    Call,
    Const,
    If,
    Jump,
    Loop,
    Suite,
    last_word,
)
from deadline_lint.syntax.scopes import Scope

BUILT_IN_METHODS = frozenset(name for kind in (str, list, dict, set) for name in dir(kind))

_AWAITABLES = ("Awaitable", "Coroutine", "Future", "Task", "Deferred")
# So that `machinery` meets `Machine`, and `stores` meets `Store`.
_STEM = 5


@cached
def is_shared(project: Project, method: str) -> bool:
    is_frequent = len(project.mentioning(f"def {method}")) > bounds.FEW_DEFINITIONS
    return is_frequent or is_a_librarys(project, method)


def most_files(project: Project, method: str) -> int:
    return bounds.SHARED_NAME_FILES if is_shared(project, method) else bounds.COMMON_NAME_FILES


@cached
def is_a_librarys(project: Project, method: str) -> bool:
    owners = sorted(project.catalog.method_owners.get(method, ()))
    return method in BUILT_IN_METHODS or any(e == "?" or project.mentioning(e) for e in owners)


def is_trusted(project: Project, edge: Edge) -> bool:
    """A match by name alone counts only if the name can hardly be anything else's."""
    name = edge.callee.name
    return edge.certainty != "name" or (
        not is_a_librarys(project, name)
        and len(project.mentioning(f".{name}")) <= most_files(project, name)
        and project.may_meet(edge.caller.module.path, edge.callee.module.path)
        and (_fits(edge.call, edge.callee) if edge.call else _is_handed_over(edge))
        and _may_be_met(project, edge)
    )


def _fits(call: Call, method: Scope) -> bool:
    """Whether the method takes these arguments. A decorator may change what it takes."""
    if {*method.decorator_words} - {"staticmethod", "classmethod", "abstractmethod", "override"}:
        return True
    params = method.params[not decorated_with(method, "staticmethod") :]
    kinds, keywords = [each.kind for each in params], {e.keyword for e in call.args if e.keyword}
    unfilled = [each for each in params if each.kind in ("positional", "keyword")]
    unfilled = unfilled[min(len(call.positional), kinds.count("positional")) :]
    needed = {each.name for each in unfilled if each.default is None}
    return (
        ("*" in kinds or len(call.positional) <= kinds.count("positional"))
        and ("**" in kinds or keywords <= {each.name for each in unfilled})
        and (needed <= keywords or any(each.star for each in call.args))
    )


def _is_handed_over(edge: Edge) -> bool:
    """An attribute that is only read is far more often a field than a method of that name."""
    return not decorated_with(edge.callee, "property") and passed_to(edge.node) is not None


def _may_be_met(project: Project, edge: Edge) -> bool:
    """A class that only one plugin uses, and no base stands for, does not turn up in another."""
    cls = edge.callee.owner
    if cls is None or len(project.mentioning(f"def {edge.callee.name}")) == 1:
        return True
    plugin = basename(dirname(cls.module.path))
    is_private = all(plugin in path for path in project.mentioning(cls.name))
    return (
        not is_private
        or plugin in edge.caller.module.path
        or bool(cls.node.bases or has_heirs(project, cls, cls.name))
    )


def is_likely(project: Project, edge: Edge) -> bool:
    cls, name = edge.callee.owner, edge.callee.name
    if cls is None:  # it is added to a class, under a name that nothing else has
        return True
    if name in project.catalog.resources.words or not _is_awaited_alike(edge):
        return False
    homes = project.mentioning(f"def {name}")
    if _names_another(project, edge, cls):
        return False
    if len(homes) == 1 or edge.caller.module.mentions(cls.name):
        return True
    family, folder = lineage(project, cls), dirname(edge.caller.module.path)
    if any(f"{dirname(each.module.path)}/".startswith(f"{folder}/") for each in family):
        return True
    return not _is_a_rivals(edge, cls, homes) and _is_spoken_of(edge, family)


def _names_another(project: Project, edge: Edge, cls: Scope) -> bool:
    """`self.driver.flush()` is a `Driver`'s, if one has that method, and not a `Client`'s."""
    noun = snake_case(last_word(getattr(edge.node, "value", None))).strip("_")
    if any(snake_case(each.name).endswith(noun) for each in lineage(project, cls)):
        return False
    named = (
        each for each in classes_with(project, edge.callee.name) if snake_case(each.name) == noun
    )
    return any(not may_overlap(project, cls, each) for each in named)


@cached
def classes_with(project: Project, method: str) -> list[Scope]:
    modules = project.modules(project.mentioning(f"def {method}"))
    found = (e for module in modules for e in module.mentions(method) if e.form == "definition")
    return [owner for each in found if (owner := each.scope.owner)]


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
