"""Who uses a function. Mentions are found in the text, and parsed only to be confirmed."""

import re
from collections.abc import Iterator

from msgspec import Struct

from deadline_lint.facts.arguments import argument_for, passed
from deadline_lint.facts.flow import called_as
from deadline_lint.facts.module import Module
from deadline_lint.facts.nodes import Attr, Call, Expr, Node, Param
from deadline_lint.facts.scopes import Scope, function_of
from deadline_lint.project.memo import remembered
from deadline_lint.project.project import Project
from deadline_lint.project.resolver import evaluate, library_bases, lineage
from deadline_lint.project.values import Class, Function, Given, Instance, Library, Value, Written
from deadline_lint.source.search import before, occurrences

# A name in more files than this is looked for only beside the name of its module or class.
_COMMON = 80
_MOST_CALLERS = 12
_RUN_BY_USING_THE_CLASS = frozenset(
    {
        "__init__",
        "__new__",
        "__post_init__",
        "__call__",
        "__enter__",
        "__aenter__",
        "__exit__",
        "__aexit__",
        "__iter__",
        "__aiter__",
    }
)
_NOT_A_USE = re.compile(r"""(?:\b(?:def|class|as)\s+|["'])$|^\s*(?:lazy\s+)?(?:from|import)\s""")
_ASSIGNED = re.compile(r"\s*=(?!=)")
_RENAMED = re.compile(r"\s+as\s+(\w+)")
_IMPORT = re.compile(r"\s*(?:lazy\s+)?(?:from|import)\s")


class Mention(Struct, frozen=True):
    """A word that may refer to a function, and the named scope in which it stands."""

    scope: Scope
    offset: int
    word: str


class Use(Struct, frozen=True):
    """A confirmed reference: a call, or the function being passed, stored or applied."""

    node: Node
    caller: Scope
    call: Call | None
    bound: bool = False
    # False where only the method's name matches, on a receiver of unknown type.
    certain: bool = True


@remembered()
def mentions(project: Project, function: Scope) -> list[Mention]:
    parent = function.parent
    if parent is None or function.kind != "function":
        return []
    if not function.name:
        return [Mention(parent, function.start, "")]
    target = parent if function.owner and function.name in _RUN_BY_USING_THE_CLASS else function
    assert target.parent is not None
    if target.parent.kind == "function":
        return [
            m
            for m in _in_module(project, target.module, target.name, False)
            if target.parent.start <= m.offset < target.parent.end
        ]
    modules = dict.fromkeys([target.module, *project.modules(_files_near(project, target))])
    found = [
        m
        for module in modules
        for m in _in_module(
            project, module, target.name, target.kind == "function" and target.owner is not None
        )
    ]
    if target is not function:  # an annotation or a base class runs nothing
        code = (m.scope.module.code for m in found)
        found = [
            m
            for m, text in zip(found, code, strict=True)
            if text.startswith("(", m.offset + len(m.word))
        ]
    return found


def _files_near(project: Project, target: Scope) -> list[str]:
    index, path = project.index, target.module.path
    paths = index.mentioning(target.name)
    if len(paths) <= _COMMON:
        return paths
    parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
    folder = path.rpartition("/")[0]
    near = [
        each for each in paths if each.startswith(folder) and each.count("/") == path.count("/")
    ]
    groups = [near, index.mentioning(target.name, *parts[-2:])]
    for cls in lineage(project, target.owner) if target.owner else ():
        groups += [index.mentioning(target.name, cls.name), [cls.module.path]]
    if "_" in target.name.strip("_") and not target.owner:
        groups.append(index.mentioning(target.name, parts[-1])[:_COMMON])
    return [each for group in groups if len(group) <= _COMMON for each in group]


@remembered()
def _in_module(project: Project, module: Module, word: str, is_method: bool) -> list[Mention]:
    code, found = module.code, []
    for offset in occurrences(code, word):
        end = offset + len(word)
        if is_method and code[offset - 1] != ".":
            continue
        if (renamed := _RENAMED.match(code, end)) and renamed[1] != word and not is_method:
            found += _in_module(project, module, renamed[1], False)
        elif not _ASSIGNED.match(code, end) and not _NOT_A_USE.search(before(code, offset)):
            scope = module.scope.scope_at(offset)
            block = scope.block_at(offset)
            if not block or not _IMPORT.match(code, block.start):
                found.append(Mention(scope, offset, word))
    return found


@remembered(None)
def confirm(project: Project, function: Scope, mention: Mention) -> Use | None:
    if not mention.word:
        return Use(function.node, mention.scope, called_as(function.node))
    node = mention.scope.module.node_at(mention.offset, mention.word)
    if node is None:
        return None
    caller = node.scope if not node.scope.name and node.scope.parent else mention.scope
    values = evaluate(project, node)
    for value in values:
        if _refers_to(project, value, function, node):
            return Use(
                node, caller, called_as(node), not isinstance(value, Function) or value.bound
            )
    if function.owner and isinstance(node, Attr) and node.attr == function.name:
        if all(_is_vague(project, value) for value in evaluate(project, node.value)):
            return Use(node, caller, called_as(node), bound=True, certain=False)
        if _is_property_of(project, function, node):
            return Use(node, caller, None, bound=True)
    return None


def _refers_to(project: Project, value: Value, function: Scope, node: Node) -> bool:
    if isinstance(value, Class):
        return function.name in _RUN_BY_USING_THE_CLASS and function.owner in lineage(
            project, value.scope
        )
    if not isinstance(value, Function):
        return False
    if value.scope is function:
        return True
    if not (function.owner and value.bound and value.scope.name == function.name):
        return False
    # A call through a base class can land in any override.
    receiver = node.value if isinstance(node, Attr) else None
    if receiver is None or (isinstance(receiver, Call) and receiver.name == "super"):
        return False
    above = lineage(project, function.owner)
    return any(
        isinstance(each, Class | Instance)
        and each.scope in above
        and not getattr(each, "origin", None)
        for each in evaluate(project, receiver)
    )


def _is_property_of(project: Project, function: Scope, node: Attr) -> bool:
    assert function.owner is not None
    return any(
        isinstance(each, Instance)
        and (
            function.owner in lineage(project, each.scope)
            or each.scope in lineage(project, function.owner)
        )
        and not any(isinstance(value, Function) for value in evaluate(project, node))
        for each in evaluate(project, node.value)
    )


def _is_vague(project: Project, value: Value) -> bool:
    """Whether the value leaves open which class its methods come from."""
    if isinstance(value, Instance):
        return any(base.endswith(".Protocol") for base in library_bases(project, value.scope))
    if isinstance(value, Library):
        return (
            "()" in value.name.removesuffix("()")
            or value.owner is not None
            or "." in value.name.partition(".")[2]
        )
    return isinstance(value, Given) or (
        isinstance(value, Written) and getattr(value.node, "value", 0) is None
    )


def is_distinctive(name: str) -> bool:
    """Whether a method's name alone is good evidence that a call on an unknown object is to it."""
    return "_" in name.strip("_")


def uses(project: Project, function: Scope) -> Iterator[Use]:
    for mention in mentions(project, function):
        use = confirm(project, function, mention)
        if use and (use.certain or is_distinctive(function.name)):
            yield use


@remembered()
def given_for(project: Project, param: Param) -> list[Expr]:
    """What the first few callers pass for a parameter."""
    found: list[Expr] = []
    for count, use in enumerate(uses(project, function_of(param))):
        if use.call:
            found += passed(use.call, argument_for(param, use.bound)).values
        if count >= _MOST_CALLERS:
            break
    return found
