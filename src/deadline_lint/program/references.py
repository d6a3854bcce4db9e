"""Has the resolver say what a mention stands for, at the least cost in parsing."""

from collections.abc import Iterable, Iterator

from deadline_lint.program.name_search import mentions_of_global, reads
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import attribute, definitions, values_of
from deadline_lint.program.values import Instance, Values
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.flow import called_as, final
from deadline_lint.syntax.mentions import Mention
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call, Node
from deadline_lint.syntax.scopes import Scope


def foresee(project: Project, mention: Mention, words: list[str]) -> Values | None:
    """What `a.b.c` stands for at a mention, without parsing the statement there.

    `None` where that depends on the statement's place among others, so that it has to be parsed.
    """
    scope: Scope | None = mention.scope
    if not project.sliced or (scope and scope.body_start >= scope.end):  # or it is all on one line
        return None
    if not project.catalog.words("shared-state").isdisjoint(words[1:]):
        return None
    if scope and scope.parent and mention.start < scope.body_start:
        scope = scope.parent
    own = scope
    while scope is not None:
        if words[0] == "self" and scope.owner and scope.takes_self:
            return _attributes(project, (Instance(scope.owner),), tuple(words[1:]))
        if (scope is own or scope.kind != "class") and (found := scope.bindings(words[0])):
            if len(found) > 1 and (scope is own or scope.kind == "function"):
                return None
            values = [
                each for binding in final(found) or found for each in values_of(project, binding)
            ]
            return _attributes(project, tuple(values), tuple(words[1:]))
        scope = scope.parent
    return None


@remembered()
def _attributes(project: Project, values: Values, words: tuple[str, ...]) -> Values:
    for word in words:
        values = tuple({e: 0 for value in values for e in attribute(project, value, word)})
    return values


def references_to(project: Project, home: Module, name: str) -> list[Node]:
    """Every read of a module's function, class or variable."""
    own = {*home.scope.bindings(name)}
    nodes = (each.parse() for each in mentions_of_global(project, home, name))
    return [node for node in nodes if node and not own.isdisjoint(definitions(project, node))]


def spelled(project: Project, module: Module, words: Iterable[str]) -> Iterator[Mention]:
    """Each read of the words, or of a name that an import or a global of the file gives to one."""
    seen = {*project.words_in(module, frozenset(words))}
    pending = sorted(seen)
    while pending:
        word = pending.pop()
        others = module.names.aliases_of(word)
        for mention in reads(project, module, word):
            yield mention
            block = module.scope.block_at(mention.start)
            if block and block.kind == "other" and (target := module.names.only_target(block)):
                others.append(target)
        pending += (each for each in dict.fromkeys(others) if each not in seen)
        seen.update(others)


def calls_spelled(project: Project, module: Module, words: Iterable[str]) -> list[Call]:
    nodes = (each.parse() for each in spelled(project, module, words) if each.is_called)
    return [call for node in nodes if node and (call := called_as(node))]


def calls_named(project: Project, word: str, *beside: str) -> list[Call]:
    """Every call that is spelled `word`, in the files that also hold the other words."""
    modules = project.modules(project.mentioning(word, *beside))
    return [call for module in modules for call in calls_spelled(project, module, [word])]
