"""Definitions, and the brokers' tasks that decorators make of them."""

from collections.abc import Iterator

from deadline_lint.program.project import Project
from deadline_lint.program.resolver.evaluation import evaluate, libraries, reader_of
from deadline_lint.program.resolver.making_values import library
from deadline_lint.program.values import Class, Function, Library, Value, Values
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.flow import called_as, results
from deadline_lint.syntax.nodes import Attr, Call, Def, last_word
from deadline_lint.syntax.scopes import Scope, scope_of

# The packs' name for a task of the project's own job queue.
_OWN_TASK = "OwnTask()"


@reader_of(Def)
def defined(project: Project, node: Def) -> Values:
    scope = scope_of(node)
    if node.kind == "class":
        return (Class(scope),)
    task = task_of(project, scope)
    return (task, Function(scope)) if task else (Function(scope),)


@remembered(None)
def task_of(project: Project, function: Scope) -> Library | None:
    """The broker's task that a decorator makes of the function, itself or through a wrapper."""
    hints = project.catalog.words("task")
    words = map(function.module.unaliased, function.decorator_words)
    for decorator in function.decorators if any(h in w for w in words for h in hints) else ():
        call = decorator if isinstance(decorator, Call) else None
        func = call.func if call else decorator
        if not any(hint in function.module.unaliased(last_word(func)) for hint in hints):
            continue
        wrappers = [v.scope for v in evaluate(project, func) if isinstance(v, Function)]
        inside = (each.func for own in wrappers for scope in own.family() for each in scope.calls)
        for found in (value for each in (func, *inside) for value in libraries(project, each)):
            if found.name in project.catalog.role("task"):
                task = Library(found.name, (call,) if call else (), function)
                return library(project, f"{found.name}()", task)
        if any(_can_be_queued(project, v) for own in wrappers for v in _made_inside(project, own)):
            return Library(_OWN_TASK, (), function)
    return None


def _made_inside(project: Project, decorator: Scope) -> Iterator[Value]:
    made = (each for scope in decorator.family() for each in results(scope))
    makers = (each.func for each in made if isinstance(each, Call))
    return (value for each in makers for value in evaluate(project, each))


def _can_be_queued(project: Project, value: Value) -> bool:
    methods = (e.name for e in value.scope.nested) if isinstance(value, Class) else ()
    return any(f"{_OWN_TASK}.{name}" in project.catalog.enqueues for name in methods)


def bound_task(project: Project, function: Scope) -> Values:
    """A task declared with `bind=True` gets itself as its first argument."""
    if any(isinstance(each, Call) and each.keyword("bind") for each in function.decorators):
        return tuple(v for v in defined(project, function.node) if isinstance(v, Library))
    return ()


def assumed_decorator(project: Project, node: Attr, holders: Values) -> Values:
    """As `@app.task(...)`, where a setting names the app's class, in a project that uses Celery."""
    use = called_as(node) or node
    is_decorator = isinstance(use.parent, Def) and use in use.parent.decorators
    is_unknown = all(isinstance(each, Library) and each.name.endswith("()()") for each in holders)
    names = project.catalog.role("assumed-decorator").names if is_decorator and is_unknown else ()
    spelled = (each for each in names if each.endswith(f".{node.attr}"))
    return tuple(Library(each) for each in spelled if project.mentioning(each.partition(".")[0]))
