"""Calls that hold their thread, and the plain functions through which a coroutine gets to one."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, tee

from msgspec import Struct

from deadline_lint.program.bounds import LONGEST_REQUEST_PATH
from deadline_lint.program.callbacks import uses_of
from deadline_lint.program.callees import Chain, callees, has_unseen_overrides
from deadline_lint.program.callers import foreseen_match
from deadline_lint.program.candidates import Candidate, candidates
from deadline_lint.program.constants import is_false
from deadline_lint.program.edges import in_cleanup
from deadline_lint.program.feasibility import passage_along
from deadline_lint.program.name_matches import is_shared
from deadline_lint.program.project import Project
from deadline_lint.program.properties import may_be_property, sure_properties_at
from deadline_lint.program.references import spelled
from deadline_lint.program.resolver import attribute, decorated_with, evaluate
from deadline_lint.program.roles import calls_role, calls_with_role, has_role, says
from deadline_lint.program.values import Class, Function
from deadline_lint.semantics.call_kinds import is_used_up
from deadline_lint.semantics.coroutine_reach import has_few_coroutines, quiet_packages
from deadline_lint.semantics.library_uses import leads_by_file, uses_in
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.semantics.one_time import is_one_time
from deadline_lint.semantics.queues.hand_offs import handoff, queueing_places
from deadline_lint.semantics.queues.task_uses import fates
from deadline_lint.semantics.queues.waits import is_finished, waiting
from deadline_lint.semantics.resources.unwaited import is_housekeeping, noun_for
from deadline_lint.semantics.resources.waits import NOUNS, has_ended, resource_wait
from deadline_lint.semantics.timeouts.direct_calls import OutboundCall
from deadline_lint.semantics.timeouts.outbound_calls import outbound
from deadline_lint.semantics.wrappers import Calls
from deadline_lint.settings.catalog import names
from deadline_lint.settings.pack_schema import Role
from deadline_lint.storage.conclusions import concluded
from deadline_lint.storage.memo import cached
from deadline_lint.storage.tables import entry_of
from deadline_lint.syntax.flow import enclosing_clause, guards, is_awaited, reaching
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import (
    Assign,
    Attr,
    Call,
    Comp,
    Import,
    Item,
    Loop,
    Name,
    Node,
    Try,
    calls_in,
    dotted,
    is_op,
    operands,
    words,
)
from deadline_lint.syntax.scopes import Scope

# A function with more calls than this counts as several steps down. Far below a few such, some
# branch nearly always blocks, and is seldom taken.
_NARROW, _WIDE_STEP = 8, 2
_MOST_WAITS_TRIED = 4
_BLOCKING: tuple[Role, ...] = ("blocking-sleep", "blocking-call")


class Blocked(Struct, frozen=True):
    # What blocks, and what it waits for. With no noun, it has too many overrides to tell.
    wait: Node
    noun: str
    chain: Chain = ()

    @property
    def is_property(self) -> bool:
        return bool(self.chain) and decorated_with(self.chain[0][1], "property")

    @property
    def node(self) -> Node:
        return self.chain[0][0] if self.chain else self.wait


def is_coroutine(scope: Scope) -> bool:
    return scope.kind == "function" and scope.header_holds("async ") and scope.node.is_async


def may_wait(project: Project, node: Node) -> bool:
    return _is_run(node) or may_be_property(project, node)


def _is_run(node: Node) -> bool:
    return isinstance(node, Call) or isinstance(node.parent, Item | Loop)


@cached
def blocked_at(project: Project, node: Node, depth: int) -> Blocked | None:
    """What blocks at `node`, or within `depth` calls below it."""
    if is_awaited(node):
        return None
    found = Blocked(node, noun) if (noun := _waits_for(project, node)) else None
    if not found and depth > 0 and isinstance(node, Call) and _is_defined(project, node):
        found = next(_sure_first(_below(project, node, _run_by(project, node), depth)), None)
    elif not found and depth > 0 and isinstance(node, Attr):
        if getters := sure_properties_at(project, node):
            read = Call(node.start, node.end, node, [], parent=node.parent, scope=node.scope)
            found = next(_sure_first(_below(project, read, getters, depth)), None)
    if found is None or _is_off_loop(project, node):
        return None
    return None if _is_set_up(node) or is_one_time(project, node) else found


def _below(project: Project, call: Call, run: Iterable[Scope], depth: int) -> Iterator[Blocked]:
    """The waits that the call's arguments and guards leave a way to."""
    for callee in run:
        for index in range(_MOST_WAITS_TRIED):
            if (below := _nth(project, callee, depth, index)) is None:
                break
            passage = passage_along(project, calls := ((call, callee), *below.chain), below.wait)
            if passage and not passage.is_unlikely:
                yield Blocked(below.wait, below.noun, calls)
    if has_unseen_overrides(project, call, None):
        yield Blocked(call, "")


def _run_by(project: Project, call: Call) -> Iterator[Scope]:
    """A generator only where it is iterated over. Also what `with` and `for` run on a class."""
    found = callees(project, call)
    item = call.parent
    is_entered = isinstance(item, Item) and not getattr(item.parent, "is_async", False)
    if is_entered or _is_iterated(call):
        method = "__enter__" if is_entered else "__iter__"
        classes = (each for each in evaluate(project, call.func) if isinstance(each, Class))
        ways = (v for each in classes for v in attribute(project, each, method))
        found += (each.scope for each in ways if isinstance(each, Function))
    for callee in (each for each in found if _runs_in_place(project, each)):
        if not is_generator(callee) or any(map(_is_iterated, uses_of(call))):
            yield callee


def _is_iterated(items: Node) -> bool:
    loop = items.parent
    if isinstance(loop, Loop) and not isinstance(loop.parent, Comp):
        return not loop.is_async and loop.source is items
    is_yielded_whole = is_op(loop, "yield") and "from" not in getattr(loop, "text", "")[:12]
    return is_used_up(items) and not is_yielded_whole


def is_generator(function: Scope) -> bool:
    is_lazy = function.holds("yield") and bool(function.yields)
    return is_lazy and not decorated_with(function, "contextmanager")


def _sure_first(found: Iterator[Blocked]) -> Iterator[Blocked]:
    first, second = tee(found)
    return chain((e for e in first if e.noun), (e for e in second if not e.noun))


def _is_off_loop(project: Project, node: Node) -> bool:
    """Behind a test that this is not the loop's thread, or a failure to find a running loop."""
    for test, outcome in guards(node):
        is_other = is_op(test, "!=", "is not") if outcome else is_op(test, "==", "is")
        if is_other and says(project, "_".join(sorted(words(test))), "loop-word"):
            if calls_with_role(project, test.walk(), "this-thread"):
                return True
    clause = enclosing_clause(node)
    tried = clause.parent.body if clause and isinstance(clause.parent, Try) else None
    calls = calls_in(tried) if tried else []
    return len(calls) == 1 and calls_role(project, calls[0], "running-loop")


def _is_defined(project: Project, call: Call) -> bool:
    """Whether the project has a function or class of that name. Most calls are to none."""
    name = call.scope.module.unaliased(call.name)
    return name == "cls" or bool(name and project.mentioning(f"def {name}"))


def _is_set_up(node: Node) -> bool:
    """Behind a test of lasting state that the function then sets, as a lazy start is."""
    scope = node.scope
    for test, _ in guards(node):
        stores = (e for e in scope.nodes if isinstance(e, Assign) and e.start > test.end)
        targets = (target for each in stores for target in each.targets)
        held = (next(iter(operands(each, "[]")), each) for each in targets)
        lasting = {dotted(e) for e in held if not (isinstance(e, Name) and scope.bindings(e.id))}
        if not (lasting - {""}).isdisjoint(map(dotted, test.walk())):
            return True
    return False


@cached
def _nth(project: Project, function: Scope, depth: int, index: int) -> Blocked | None:
    """Its own waits come before those of its callees."""
    nodes = [each for each in _nodes_to_ask(project, function) if may_wait(project, each)]
    left = depth - _steps(function)
    found = (blocked_at(project, node, most) for most in (0, left) for node in nodes)
    kept = (each for each in found if each and not in_cleanup(project, each.node))
    return next(islice(_sure_first(kept), index, None), None)


def _steps(function: Scope) -> int:
    return 1 if function.code.count("(") <= _NARROW else _WIDE_STEP


def _nodes_to_ask(project: Project, function: Scope) -> list[Node]:
    if not project.sliced or has_few_coroutines(project, function.module.path):
        return function.nodes
    offsets = entry_of(project, calls_that_may_block, function.module.path)
    inside = (end - 1 for end in offsets if function.start + 1 < end <= function.end)
    return function.nodes_of(dict.fromkeys(e for at in inside for e in function.statements_at(at)))


def _runs_in_place(project: Project, function: Scope) -> bool:
    if is_coroutine(function):
        return False
    words = map(function.module.unaliased, function.decorator_words)
    return not any(says(project, word, "elsewhere-word") for word in words)


@cached
def _waits_for(project: Project, node: Node) -> str:
    if wait := resource_wait(project, node):
        is_async = wait.is_asynchronous or _is_awaited_later(project, node)
        is_over = is_async or wait.limit.seconds == 0 or has_ended(project, wait)
        return "" if is_over else NOUNS[wait.spec.kind]
    if not isinstance(node, Call):
        return ""
    if sent := outbound(project, node):
        return "the network" if not sent.inner and _is_blocking(project, sent) else ""
    if node.scope.module.unaliased(node.name) in project.catalog.words(*_BLOCKING):
        if node.args and has_role(project, node.func, "blocking-sleep"):
            return "" if is_false(project, node.args[0].value) else "a sleep"
        if has_role(project, node.func, "blocking-call"):
            return "the network"
    if (job := handoff(project, node)) and job.spec.blocks and not job.inner:
        return "the broker"
    queued = waiting(project, node)
    if not queued or not queued.spec.queued or queued.spec.asynchronous:
        return ""
    is_over = is_finished(project, queued) or is_housekeeping(project, queued)
    return "" if is_over or queued.limit.seconds == 0 else noun_for(project, queued)


def _is_blocking(project: Project, call: OutboundCall) -> bool:
    """Packs give an async client the name of its blocking twin, so its making has to tell."""
    is_elsewhere = call.interruptible or call.pooled
    if is_elsewhere or call.spec.connected or _is_awaited_later(project, call.node):
        return False
    makers = [each.func for each in call.target.origins[:1]] or [call.node.func]
    spellings = " ".join(each.scope.module.unaliased(each.text) for each in makers)
    is_twin = says(project, f"{call.target.name} {spellings}", "async-word")
    return not is_twin and not any(_imports_twin(project, each, call) for each in makers)


def _imports_twin(project: Project, maker: Node, call: OutboundCall) -> bool:
    """By the import that the maker is known to come from, or else by any of its file."""
    library, index = call.target.name.partition(".")[0], maker.scope.module.names
    roots = (each for each in maker.walk() if isinstance(each, Name))
    found = [binding.node for each in roots for binding in reaching(each)]
    imports = [f"{e.module} {e.name}" for e in found if isinstance(e, Import)]
    if found and sum(e.startswith(library) for e in imports) == len(found):
        return says(project, " ".join(imports), "async-word")
    if any(says(project, word, "async-word") for word in index.imported_from(library)):
        return True
    return any(f"{library}.{word}" in maker.scope.module.code for word in ("asyncio", "aio"))


def _is_awaited_later(project: Project, node: Node) -> bool:
    is_kept = isinstance(node, Call) and not isinstance(node.parent, Item | Loop)
    return is_kept and is_coroutine(node.scope) and "waited" in fates(project, node)


def blocking_places(project: Project, module: Module) -> Iterator[int]:
    """Where a coroutine of the file may block, and the headers of functions with unseen callers."""
    if has_few_coroutines(project, module.path):
        named = module.names.functions() if "async " in module.text else ()
        scopes = (module.scope.scope_at(at) for _, at in named)
        for function in filter(is_coroutine, scopes):
            yield from [block.start for block in function.blocks] or [function.end - 1]
    else:
        offsets = (end - 1 for end in entry_of(project, calls_that_may_block, module.path))
        scopes_at = ((at, module.scope.scope_at(at)) for at in offsets)
        yield from (at for at, each in scopes_at if is_coroutine(each) or at < each.body_start)


@concluded
def calls_that_may_block(project: Project) -> Calls:
    """Those that may block by themselves, and those of the plain functions above them."""
    if "" in (quiet := quiet_packages(project)):
        return {}
    paths = {*leads_by_file(project, "outbound"), *leads_by_file(project, "queueing")}
    paths.update(leads_by_file(project, "resource"), leads_by_file(project, "query"))
    # No lead goes to a hand-off whose word gives it away.
    sends = names(name for name, spec in project.catalog.enqueues.names.items() if spec.blocks)
    for word in sends.words - project.catalog.words("everyday-verb"):
        paths.update(project.mentioning(f"use {word}"))
    for name in project.catalog.role(*_BLOCKING).names:
        paths.update(project.mentioning(name.partition(".")[0], name.rpartition(".")[2]))
    levels = [Calls() for _ in range(LONGEST_REQUEST_PATH + _WIDE_STEP + 1)]
    kept = project.nearest_first(path for path in paths if not path.startswith(quiet))
    levels[0].update((path, _own_waits(project, path)) for path in kept)
    found: dict[str, set[int]] = {}
    for steps, level in enumerate(levels):
        for path in project.nearest_first(level):
            fresh = tuple(sorted({*level[path]} - found.setdefault(path, set())))
            found[path].update(fresh)
            is_open = fresh and steps <= LONGEST_REQUEST_PATH
            for step, caller, end in _calls_above(project, path, fresh) if is_open else ():
                levels[steps + step].setdefault(caller, []).append(end)
    return {path: sorted(ends) for path, ends in found.items() if ends}


@concluded
def _own_waits(project: Project, path: str) -> list[int]:
    module = project.module(path)
    if module is None or is_offline_file(project, module):
        return []
    ends = {at + 1 for at in queueing_places(project, module)}
    ends.update(*(uses_in(project, each, module) for each in ("outbound", "resource", "query")))
    ends.update(e.end for e in spelled(project, module, project.catalog.words(*_BLOCKING)))
    return [end for end in sorted(ends) if _blocks_at(project, module, end)]


def _seems_awaited(module: Module, end: int) -> bool:
    return "await " in module.code[module.code.rfind("\n", 0, end) : end].rpartition("(")[2]


def _blocks_at(project: Project, module: Module, end: int) -> bool:
    if _seems_awaited(module, end):
        return False
    scope = module.scope.scope_at(end - 1)
    nodes = scope.nodes_of(scope.statements_at(end - 1)) if scope.kind == "function" else []
    here = (e for e in nodes if _is_run(e) and e.start < end <= e.end)
    waits = (each for each in here if not is_awaited(each) and _waits_for(project, each))
    return any(not _is_off_loop(project, each) for each in waits)


@concluded
def _calls_above(project: Project, path: str, calls: tuple[int, ...]) -> list[tuple[int, str, int]]:
    """For each call to a plain function around these: its steps, its file and its name's end.

    None is parsed: most lie where no coroutine leads, and the way down resolves the rest.
    The function's own header stands for the calls that the search could not find.
    """
    module, found = project.module(path), list[tuple[int, str, int]]()
    if module is None or is_offline_file(project, module):
        return found
    for function in dict.fromkeys(module.scope.scope_at(end - 1) for end in calls):
        if function.kind == "function" and _runs_in_place(project, function):
            offered, complete = candidates(project, function)
            is_property = decorated_with(function, "property")
            is_rare = not is_shared(project, function.name)
            found += [] if complete else [(_WIDE_STEP, path, function.start + 1)]
            found += (
                (_steps(function), each.mention.module.path, each.mention.end)
                for each in offered
                if (each.mention.is_called or is_property) and _may_hold_loop(project, each)
                if is_rare or foreseen_match(project, function, each.mention) not in (None, "name")
            )
    return found


def _may_hold_loop(project: Project, candidate: Candidate) -> bool:
    """What can be told without a parse."""
    mention, module = candidate.mention, candidate.mention.module
    if candidate.caller.kind != "function":
        return False
    is_apart = is_offline_file(project, module) or module.path.startswith(quiet_packages(project))
    return not is_apart and not _seems_awaited(module, mention.end)
