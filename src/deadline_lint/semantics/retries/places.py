"""The places in a file where there may be a retry."""

from collections.abc import Iterator

from deadline_lint.program.project import Project
from deadline_lint.semantics.library_uses import is_use, uses_in
from deadline_lint.semantics.timeouts.outbound_calls import outbound_places
from deadline_lint.source.constructs import find_constructs
from deadline_lint.storage.conclusions import concluded
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call


@cached
def retry_places(project: Project, module: Module) -> list[int]:
    found = [end - 1 for end in uses_in(project, "retry", module)]
    for word in project.words_in(module, _task_words(project)):
        found += (e.start for e in module.mentions(word) if e.is_called or e.form == "target")
    return [*found, *_loops(project, module), *_recursive_calls(project, module)]


def may_be_policy(project: Project, call: Call) -> bool:
    return call.name in _task_words(project) or is_use(project, "retry", call)


@cached
def _task_words(project: Project) -> frozenset[str]:
    """Those by which a task asks its broker to run it again."""
    words: set[str | None] = set()
    for name, policy in project.catalog.retries.names.items():
        needs = policy.needs if policy.kind == "task" else None
        if project.mentioning(name.partition(".")[0]):
            if policy.kind == "request" or (needs and needs.position is not None):
                words.add(name.rpartition(".")[2])
            if needs and needs.keyword and project.mentioning(needs.keyword):
                words |= {needs.keyword, policy.base.keyword if policy.base else None}
    return frozenset(filter(None, words))


@cached
def _loops(project: Project, module: Module) -> list[int]:
    return find_constructs(module.text, lambda: module.code, "loop with a way round")


def _recursive_calls(project: Project, module: Module) -> Iterator[int]:
    """Only a function that calls out can retry by calling itself."""
    for function in {module.scope.scope_at(at) for at in outbound_places(project, module)}:
        if function.kind == "function":
            found = module.mentions(function.name, function.body_start, function.end)
            yield from (each.start for each in found if each.is_called)


def own_decorator_places(project: Project, module: Module) -> Iterator[int]:
    """Where a decorator is applied that the project defines with a retry's loop inside."""
    for word, at in module.names.decorators(0, len(module.text)) if "@" in module.text else ():
        if _holds_a_loop(project, module.unaliased(word)):
            yield at


@concluded
def _holds_a_loop(project: Project, name: str) -> bool:
    modules = project.modules(project.mentioning(f"def {name}", "except"))
    inner = (module.scope.scope_at(at) for module in modules for at in _loops(project, module))
    return any(e.name == name for scope in inner for e in [*scope.functions_outwards()][1:])
