"""Who uses a function. Mentions are found in the text, and parsed only to be confirmed."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate, library_bases, lineage
from deadline_lint.program.values import Class, Function, Given, Instance, Library, Value, Written
from deadline_lint.source.search import (
    AS_NAME,
    IMPORT_START,
    WORD,
    before,
    defined_at,
    lines_before,
    occurrences,
)
from deadline_lint.storage.memo import cached, remembered
from deadline_lint.syntax.arguments import argument_for, passed
from deadline_lint.syntax.flow import called_as
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Attr, Call, Expr, Node, Param, last_word
from deadline_lint.syntax.scopes import Scope, function_of

# A name that is used in more files than this, or that several files define, is looked for only
# where its module or class is named too.
_COMMON = 80
_FEW_DEFINITIONS = 3
_FEW_USERS = 25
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
_TABLE = re.compile(r"(\w+)\s*(?::[^=\n]*)?=\s*[(\[{]")
_IN_A_CALL = re.compile(r"\w\([^()]*$")
_QUALIFIER = re.compile(r"\b(?!self\b)(\w+)\.$")
_BASE = re.compile(r"[(,]\s*(?:\w+\.)*([^\W\d]\w*)\s*(?=[,)\[])")
_ON_SELF = ("self.", "cls.", "super().")
_DEFINED = re.compile(r"def (\w+)\(")
_IMPORTED = re.compile(r"import\b\s*(?:\([^)]*|.*)")
_NAMED_AS = re.compile(r" as \w+")


class Mention(Struct, frozen=True, eq=False):
    """A word that may refer to a function."""

    # The scope in which it stands, or the function that this scope is nested in.
    outer: Scope
    offset: int
    word: str
    # Whether the word names a table at module level that holds the function.
    table: bool = False

    @property
    def scope(self) -> Scope:
        return self.outer.scope_at(self.offset) if self.word else self.outer

    def is_followed_by(self, *texts: str) -> bool:
        return self.outer.module.code.startswith(texts, self.offset + len(self.word))


class Use(Struct, frozen=True):
    """A confirmed reference: a call, or the function being passed, stored or applied."""

    node: Node
    caller: Scope
    call: Call | None
    bound: bool = False
    # False where only the method's name matches, on a receiver of unknown type.
    certain: bool = True
    # The reference is to a table that holds the function, so the caller picks it from there.
    table: bool = False


@cached
def mentions(project: Project, function: Scope) -> list[Mention]:
    parent, module = function.parent, function.module
    if parent is None or function.kind != "function":
        return []
    if not function.name:
        return [Mention(parent, function.start, "")]
    if function.owner and function.name in _RUN_BY_USING_THE_CLASS:
        # An annotation or a base class runs nothing.
        return [each for each in _of_name(project, parent) if each.is_followed_by("(")]
    if function.owner is None:
        return [
            use for each in _of_name(project, function) for use in _through_table(project, each)
        ]
    modules = dict.fromkeys([module, *project.modules(_method_users(project, function, parent))])
    found = (each for user in modules for each in _in_module(project, user, function.name, True))
    return [each for each in found if _may_share_a_class(project, each, parent)]


def _of_name(project: Project, target: Scope) -> list[Mention]:
    """The mentions of a function or class that is reached by its name."""
    assert target.parent is not None
    if target.parent.kind == "function":
        found = _in_module(project, target.module, target.name, False)
        return [each for each in found if target.parent.start <= each.offset < target.parent.end]
    return _of_global(project, target.module, target.name)


@cached
def _of_global(project: Project, module: Module, name: str) -> list[Mention]:
    used = f"use {name}"
    paths = project.mentioning(used)
    if not _are_all_near(paths, module) and (
        name.startswith("_")
        or len(paths) > _COMMON
        or len(project.mentioning(f"def {name}")) > _FEW_DEFINITIONS
    ):
        near = [siblings(paths, module.path), project.mentioning(used, *module_words(module.path))]
        paths = [path for group in near for path in group[:_COMMON]]
    modules = dict.fromkeys([module, *project.modules(paths)])
    found = (each for user in modules for each in _in_module(project, user, name, False))
    return [each for each in found if _may_name_global(project, each, module)]


def _may_name_global(project: Project, mention: Mention, home: Module) -> bool:
    """Before a dot there must be a module, and a bare name elsewhere must have been imported."""
    user = mention.outer.module
    if user.code[mention.offset - 1] != ".":
        return user is home or mention.word not in _defined_words(project, user)
    qualifier = _QUALIFIER.search(user.code, max(0, mention.offset - 60), mention.offset)
    return qualifier is not None and (
        qualifier[1] in imported_words(project, user) or qualifier[1] in WORD.findall(home.path)
    )


@cached
def _defined_words(project: Project, module: Module) -> frozenset[str]:
    return frozenset(_DEFINED.findall(module.code))


@cached
def imported_words(project: Project, module: Module) -> frozenset[str]:
    """The words that follow `import` or `as`, and `*` if the file imports that."""
    imported = " ".join(_IMPORTED.findall(module.code) + _NAMED_AS.findall(module.code))
    return frozenset([*WORD.findall(imported), *("*" if "*" in imported else "")])


def _through_table(project: Project, mention: Mention) -> list[Mention]:
    """A function that is listed in a table at module level is used where the table is."""
    scope = mention.outer
    start = scope.statement_start(mention.offset) if scope.kind == "module" else None
    table = None if start is None else _TABLE.match(scope.module.code, start)
    if (
        table
        and not mention.is_followed_by("(", ".")
        and not _IN_A_CALL.search(lines_before(scope.module.code, mention.offset).replace("()", ""))
    ):
        readers = [
            each
            for each in _of_global(project, scope.module, table[1])
            if each.outer.kind == "function"
        ]
        return [replace(each, table=True) for each in readers] or [mention]
    return [mention]


def _method_users(project: Project, method: Scope, owner: Scope) -> list[str]:
    attribute = f".{method.name}"
    paths = project.mentioning(attribute)
    if _are_all_near(paths, method.module):
        return paths
    is_rare = len(project.mentioning(f"def {method.name}")) <= _FEW_DEFINITIONS
    is_public = not method.name.startswith("_")
    if len(paths) <= (_COMMON if is_rare else _FEW_USERS * is_public * is_distinctive(method.name)):
        return paths
    # Callers may know only a base class, and may name only the variable that holds the object.
    known = [base for base in _named_bases(project, owner) if f"def {method.name}(" in base.code]
    groups = []
    for cls in (owner, *sorted(known, key=lambda base: (base.module.path, base.start))):
        groups.append(siblings(paths, cls.module.path))
        groups += (project.mentioning(attribute, word) for word in (cls.name, cls.name.lower()))
    return [path for group in groups if len(group) <= _COMMON for path in group]


def _are_all_near(paths: list[str], module: Module) -> bool:
    return len(paths) <= _COMMON and len(siblings(paths, module.path)) == len(paths)


def _may_share_a_class(project: Project, mention: Mention, owner: Scope) -> bool:
    """`self.name` can only be the method of a class above or below the one that it is in."""
    cls, code = mention.outer.owner, mention.outer.module.code
    if cls is None or cls is owner or not code.endswith(_ON_SELF, 0, mention.offset):
        return True
    if cls in _named_bases(project, owner) or owner in _named_bases(project, cls):
        return True
    # A mixin may call what only the classes that it is mixed with define.
    return "(" not in cls.header_code and f"def {mention.word}(" not in cls.code


@cached
def _named_bases(project: Project, cls: Scope) -> set[Scope]:
    """The classes that the text suggests `cls` inherits from, which spares parsing imports."""
    found, pending = set[Scope](), [cls]
    while pending:
        fresh = {*_named_parents(project, pending.pop())} - found
        found |= fresh
        pending += fresh
    return found


@cached
def _named_parents(project: Project, cls: Scope) -> list[Scope]:
    found: list[Scope] = []
    header = cls.header_code.partition(f"class {cls.name}")[2]
    for word in _BASE.findall(header):
        renamed = (
            re.search(rf"(\w+) as {word}\b", cls.module.code)
            if f" as {word}" in cls.module.code
            else None
        )
        name = renamed[1] if renamed else word
        paths = project.mentioning(f"def {name}")
        if len(paths) > _FEW_DEFINITIONS:
            paths = siblings(paths, cls.module.path) or paths[:_FEW_USERS]
        for module in project.modules(paths):
            for offset in defined_at(module.code, "class", name):
                base = module.scope.outlined_at(offset)
                found += [base] if base.kind == "class" and base is not cls else []
    return found


def module_words(path: str) -> list[str]:
    """The words by which an import names the file: its package's and its own."""
    return path.removesuffix(".py").removesuffix("/__init__").split("/")[-2:]


def siblings(paths: list[str], path: str) -> list[str]:
    """Those of the sorted paths that are in the same folder as `path`."""
    folder = path[: path.rfind("/") + 1]
    inside = paths[bisect_left(paths, folder) : bisect_left(paths, f"{folder}\U0010ffff")]
    return [each for each in inside if "/" not in each[len(folder) :]]


@remembered()
def _in_module(project: Project, module: Module, word: str, is_method: bool) -> list[Mention]:
    code, found = module.code, []
    for offset in occurrences(code, word):
        end = offset + len(word)
        if is_method and code[offset - 1] != ".":
            continue
        if (renamed := AS_NAME.match(code, end)) and renamed[1] != word and not is_method:
            found += _in_module(project, module, renamed[1], False)
        elif not _ASSIGNED.match(code, end) and not _NOT_A_USE.search(before(code, offset)):
            scope = module.scope.outlined_at(offset)
            start = scope.statement_start(offset)
            if start is None or not IMPORT_START.match(code, start):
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
    if mention.table:
        return Use(node, caller, None, table=True) if _holds(project, node, function) else None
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


def _holds(project: Project, table: Node, function: Scope) -> bool:
    written = (value.node for value in evaluate(project, table) if isinstance(value, Written))
    names = (each for node in written for each in node.walk() if last_word(each) == function.name)
    return any(Function(function) in evaluate(project, name) for name in names)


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
