"""The places in a file where there may be a retry."""

from deadline_lint.program.project import Project
from deadline_lint.program.references import spelled
from deadline_lint.semantics.library_uses import is_use, uses_in
from deadline_lint.semantics.queues.hand_offs import queueing_places
from deadline_lint.semantics.timeouts.outbound_calls import outbound_places
from deadline_lint.settings.catalog import names
from deadline_lint.source.constructs import find_constructs, is_in_clause, loops_over_turns
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.flow import enclosing_clause
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call


@cached
def retry_places(project: Project, module: Module) -> list[int]:
    found = [end - 1 for end in uses_in(project, "retry", module)]
    for word in project.words_in(module, _task_words(project)):
        found += (e.start for e in module.mentions(word) if e.is_called or e.form == "target")
    if _task_words(project):  # a task's options may be unpacked from another file
        marks = module.names.decorators(0, len(module.text)) if "**" in module.text else ()
        tasks = (
            at for word, at in marks if module.unaliased(word) in project.catalog.words("task")
        )
        found += (at for at in tasks if "**" in module.code[at : module.code.find("def ", at)])
    found += (end - 1 for end in _puts_after_failure(project, module))
    if calls := outbound_places(project, module):  # a helper may judge what they answer
        loops = (
            (at, at + len(body)) for at, body, leaves in loops_over_turns(module.code) if leaves
        )
        found += (start for start, end in loops if any(start < at < end for at in calls))
    found += (end - 1 for end in _recursive_calls(project, module))
    return [*found, *loop_places(project, module)]


def may_put_back(project: Project, call: Call) -> bool:
    if not project.sliced:
        return enclosing_clause(call) is not None or call.scope.holds("status_code")
    return call.func.end in _puts_after_failure(project, call.scope.module)


@cached
def _puts_after_failure(project: Project, module: Module) -> frozenset[int]:
    """Where the name ends in each call, after a failure, that queues a job or whose callee does."""
    if "except" not in module.text and "status_code" not in module.text:
        return frozenset()
    entries = project.catalog.enqueues.names.items()
    words = names(name for name, spec in entries if spec.kind in ("queue", "broker")).words
    plain = project.catalog.words("job-put") | project.catalog.words("job-return")
    named = [each for each in spelled(project, module, words | plain) if each.is_called]
    places = {*queueing_places(project, module)} if named else set()
    puts = [e for e in named if e.word in plain or places & {e.start, e.end - 1}]
    helpers = {each.scope.name for each in puts if each.scope.kind == "function"}
    found = (*puts, *(each for name in helpers for each in module.mentions(name)))
    return frozenset(
        each.end
        for each in found
        if each.is_called
        and (is_in_clause(module.code, each.start) or each.scope.holds("status_code"))
    )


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
def loop_places(project: Project, module: Module) -> list[int]:
    return find_constructs(module.text, lambda: module.code, "loop with a way round")


def may_come_back(project: Project, call: Call) -> bool:
    return call.func.end in _recursive_calls(project, call.scope.module)


@cached
def _recursive_calls(project: Project, module: Module) -> frozenset[int]:
    """Where the name ends in each call that restarts a function that calls out or pauses."""
    sleeps = spelled(project, module, project.catalog.words("sleep"))
    places = (*outbound_places(project, module), *(e.start for e in sleeps if e.is_called))
    found: set[int] = set()
    for function in {module.scope.scope_at(at) for at in places}:
        if function.kind == "function":
            callers = {e.scope.name for e in module.mentions(function.name) if e.is_called}
            for name in filter(None, callers):
                inside = module.mentions(name, function.body_start, function.end)
                found.update(each.end for each in inside if each.is_called)
    return frozenset(found)
