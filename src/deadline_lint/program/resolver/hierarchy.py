"""The project's classes: their bases, their subclasses, and where their members are bound."""

from deadline_lint.program.bounds import MOST_SUBCLASSES, exceeds
from deadline_lint.program.project import Project
from deadline_lint.program.resolver.evaluation import evaluate
from deadline_lint.program.resolver.making_values import library, merged
from deadline_lint.program.store_search import may_inherit, stored_on
from deadline_lint.program.values import Class, Instance, Library, Values
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.bindings import Binding
from deadline_lint.syntax.nodes import Call, Def, is_none
from deadline_lint.syntax.scopes import Scope
from deadline_lint.syntax.stores import own_members


@remembered()
def bases(project: Project, cls: Scope) -> Values:
    return merged(
        value
        for base in cls.node.bases
        if not base.keyword
        for value in evaluate(project, base.value)
    )


@remembered()
def lineage(project: Project, cls: Scope) -> list[Scope]:
    """The class, then the project's classes that it inherits from; shared bases come last."""
    above = [
        each
        for base in bases(project, cls)
        if isinstance(base, Class)
        for each in lineage(project, base.scope)
    ]
    return [cls, *reversed(dict.fromkeys(each for each in reversed(above) if each is not cls))]


@remembered()
def library_bases(project: Project, cls: Scope) -> list[str]:
    found = (
        base.name
        for each in lineage(project, cls)
        for base in bases(project, each)
        if isinstance(base, Library)
    )
    return [
        name
        for name in dict.fromkeys(found)
        if not name.startswith(("abc.", "typing.Generic", "builtins.object"))
    ]


@remembered()
def subclasses(project: Project, cls: Scope, word: str) -> list[Scope]:
    """The direct subclasses in files that mention `word`, unless there are very many."""
    paths = [] if has_many_heirs(project, cls, word) else project.mentioning(cls.name, word)
    heirs = (heir for module in project.modules(paths) for heir in may_inherit(module, cls.name))
    return [heir for heir in dict.fromkeys(heirs) if Class(cls) in bases(project, heir)]


def has_many_heirs(project: Project, cls: Scope, word: str) -> bool:
    """Whether `subclasses` gives up, so that what rests on it is incomplete."""
    return exceeds(project, len(project.mentioning(cls.name, word)), MOST_SUBCLASSES)


@remembered()
def class_members(project: Project, cls: Scope, name: str) -> list[Binding]:
    found: list[Binding] = []
    for each in lineage(project, cls):
        found += own_members(each, name)
        if any(isinstance(b.node, Def) or (b.value and not is_none(b.value)) for b in found):
            return found
    # A mixin or an abstract base may leave the attribute to its subclasses.
    found += (b for each in subclasses(project, cls, name) for b in own_members(each, name))
    if any(isinstance(b.node, Def) or (b.value and not is_none(b.value)) for b in found):
        return found
    is_inherited = not found and library_bases(project, cls)
    return found if is_inherited or name.startswith("__") else found + _set_late(project, cls, name)


def _set_late(project: Project, cls: Scope, name: str) -> list[Binding]:
    """By a subclass further down or a mixin beside it, or from outside: `x.client = Client()`."""
    family = [cls]
    for each in family:
        if not exceeds(project, len(family), MOST_SUBCLASSES):
            family += (heir for heir in subclasses(project, each, each.name) if heir not in family)
    kin = dict.fromkeys(each for heir in family[1:] for each in lineage(project, heir))
    own = lineage(project, cls)
    beside = (b for each in kin if each not in own for b in own_members(each, name))
    stores = stored_on(project, cls.name, name)
    return [b for b in beside if b.value or isinstance(b.node, Def)] + [
        binding
        for binding, holder in stores
        if any(getattr(each, "scope", None) in family for each in evaluate(project, holder))
    ]


def super_objects(project: Project, call: Call) -> Values:
    scope: Scope | None = call.scope
    while scope and scope.kind != "class":
        scope = scope.parent
    return tuple(
        Instance(base.scope)
        if isinstance(base, Class)
        else library(project, f"{base.name}()", Library("", (), scope))
        for base in (bases(project, scope) if scope else ())
        if isinstance(base, Class | Library)
    )


def is_abstract(method: Scope) -> bool:
    decorators = map(method.module.unaliased, method.decorator_words)
    return "abstractmethod" in decorators or method.holds("NotImplementedError")


def decorated_with(function: Scope, *names: str) -> bool:
    """Whether a decorator's spelling ends in one of the names, for Python's own decorators."""
    return any(word.endswith(names) for word in function.decorator_words)
