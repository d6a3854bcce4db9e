"""Whether live code can get to a place, or only offline code and cleanup can."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from deadline_lint.program.bounds import MOST_VISITS_UPWARDS, exceeds
from deadline_lint.program.callers import confirm, edges_into
from deadline_lint.program.candidates import candidates
from deadline_lint.program.edges import Edge, in_cleanup
from deadline_lint.program.name_matches import classes_with, is_trusted
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate, library_bases
from deadline_lint.program.roles import calls_role, has_decorator, has_role
from deadline_lint.program.values import Given
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.entry_points.offline import (
    is_cleanup_function,
    is_offline,
    is_registered_offline,
    under_main_guard,
)
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.semantics.timeouts.deadline_contexts import (
    covers_callback,
    is_detached,
    is_detached_function,
)
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.flow import assigned_to, passed_to
from deadline_lint.syntax.nodes import Attr, Call, Node, jumps, last_word
from deadline_lint.syntax.scopes import Scope

# A place in the code, or the start of a function.
Place = Node | Scope
# Whether something at a call, such as a timeout scope, covers all that the call reaches.
Cover = Callable[[Project, Node], bool]


class Answer(NamedTuple):
    holds: bool
    # False if it rests on a search that met one of its bounds.
    complete: bool = True


class _Way(NamedTuple):
    """A caller, with the cover that could still apply there."""

    function: Scope
    cover: Cover | None
    # The place runs in a task or a scheduled job, which goes on after this caller has returned.
    is_left_running: bool = False


def scope_at(place: Place) -> Scope:
    return place if isinstance(place, Scope) else place.scope


def is_live(project: Project, place: Place, cover: Cover | None = None) -> bool:
    return liveness(project, place, cover).holds


def liveness(project: Project, place: Place, cover: Cover | None) -> Answer:
    """Whether anything but offline code and cleanup can get here with nothing covering it."""
    if isinstance(place, Node) and (
        in_cleanup(project, place)
        or is_detached(project, place)
        or (cover and cover(project, place))
    ):
        return Answer(False)
    return _exposed(project, scope_at(place), cover, True)


def serves_live_code(project: Project, node: Node) -> bool:
    """Whether something that is set up at import is kept for live code to use."""
    if node.scope.kind != "function":
        return _is_imported(project, node)
    edges = edges_into(project, node.scope).edges  # a factory, whose result a global keeps
    kept = (each.call for each in edges if each.call and assigned_to(each.call))
    return any(each.scope.kind != "function" and _is_imported(project, each) for each in kept)


def _is_imported(project: Project, node: Node) -> bool:
    module = node.scope.module
    is_script = under_main_guard(node) or module.scope.holds("__main__")
    return not is_script and not is_offline_file(project, module)


def exposure(project: Project, place: Place, cover: Cover) -> Answer:
    """Whether any caller, even an offline one, can get here with nothing covering it."""
    if isinstance(place, Node) and cover(project, place):
        return Answer(False)
    return _exposed(project, scope_at(place), cover, False)


@cached
def _exposed(project: Project, start: Scope, cover: Cover | None, live_only: bool) -> Answer:
    """Depth first, as one way up is enough and each caller that is looked at costs a parse."""
    seen = {first := _Way(start, cover)}
    open_ways = [_ways_up(project, first, live_only)]
    while open_ways:
        for way in open_ways[-1]:
            if way is None or exceeds(project, len(seen), MOST_VISITS_UPWARDS):
                return Answer(True, complete=way is None)
            if way not in seen:
                seen.add(way)
                open_ways.append(_ways_up(project, way, live_only))
                break
        else:
            open_ways.pop()
    return Answer(False, all(candidates(project, each.function).complete for each in seen))


def _ways_up(project: Project, way: _Way, live_only: bool) -> Iterator[_Way | None]:
    """`None` is a way in from outside."""
    function, cover, is_left_running = way
    if is_left_running and has_decorator(project, function, "start-up-hook"):
        yield None
    if handler_of(project, function) or (live_only and _is_library_hook(project, function)):
        yield None
    if live_only and (
        is_offline(project, function)
        or is_cleanup_function(function)
        or is_detached_function(project, function)
    ):
        return
    used = False
    for edge in _edges(project, function, live_only):
        # A match by name cannot show that there is no other caller.
        used |= edge.certainty != "name" if edge else not _has_unknown_callers(project, function)
        if edge and is_left_running and calls_role(project, passed_to(edge.node), "start-up-hook"):
            yield None
        if edge is None or (live_only and _leaves_live_code(project, edge)):
            continue
        caller = edge.caller.named
        is_main = under_main_guard(edge.node) or "main" in map(last_word, assigned_to(edge.node))
        if caller.kind != "function" and edge.call is None and not is_main:
            yield None  # put in a table or a registry, from which anything may call it
        if edge.call is None and _outlives_its_caller(project, edge):
            yield None
        if edge.call is None and covers_callback(project, cover, edge.node):
            continue
        onward = cover if (edge.call or edge.table) and edge.kind != "spawn" else None
        if not (onward and onward(project, edge.site)):
            goes_on = live_only and (is_left_running or _is_left_running(project, edge))
            yield _Way(caller, onward, goes_on) if onward or live_only else None
    if not used and not (live_only and function.name == "main" and function.owner is None):
        yield None


@cached
def _has_unknown_callers(project: Project, function: Scope) -> bool:
    """As in `driver.name()`, where the module that `driver` stands for is chosen at run time."""
    mentions = (each.mention for each in candidates(project, function).found)
    calls = (each for each in mentions if each.form == "attribute" and each.is_called)
    nodes = (each.parse() for each in calls if not is_offline_file(project, each.module))
    is_called = any(all(isinstance(v, Given) for v in evaluate(project, e)) for e in nodes if e)
    return is_called and not _is_likelier_a_method(project, function.name)


def _is_likelier_a_method(project: Project, name: str) -> bool:
    """A class has a method of that name, and no two modules have it, as drivers would."""
    modules = project.modules(project.mentioning(f"def {name}"))
    live = (each for each in modules if not is_offline_file(project, each))
    is_alone = sum(bool(each.scope.bindings(name)) for each in live) == 1
    return is_alone and bool(classes_with(project, name))


def _is_left_running(project: Project, edge: Edge) -> bool:
    taker = passed_to(edge.site)
    return edge.kind == "spawn" or calls_role(project, taker, "runs-later", "own-thread")


def _outlives_its_caller(project: Project, edge: Edge) -> bool:
    """A listener does, and so does what a function only picks from a table and returns."""
    taker, statement = passed_to(edge.node), [edge.node, *edge.node.ancestors()]
    if edge.table and jumps(statement, "return"):
        return not any(isinstance(e, Call) and not isinstance(e.func, Attr) for e in statement)
    return bool(taker and has_role(project, taker.func, "subscription"))


def _leaves_live_code(project: Project, edge: Edge) -> bool:
    return (
        edge.kind in ("cleanup", "hand-off")
        or is_detached(project, edge.site)
        or is_registered_offline(project, edge.node)
    )


def _edges(project: Project, function: Scope, live_only: bool) -> Iterator[Edge | None]:
    """Those from other functions. `None` stands for one in an offline file, left unparsed.

    Those in code that is parsed already come first. The order changes no answer.
    """
    own = function.module
    if not function.name:
        yield from edges_into(project, function).edges
    for each in sorted(candidates(project, function).found, key=lambda e: not e.caller.is_touched):
        module = each.caller.module
        if module is own and function.start <= each.mention.start < function.end:
            continue
        if module is not own and is_offline_file(project, module):
            # A method that only tests call by name is there for a framework, or for dispatch.
            if live_only and not function.owner:
                yield None
        elif (edge := confirm(project, function, each)) and (
            module is own or is_trusted(project, edge)
        ):
            yield edge


def _is_library_hook(project: Project, function: Scope) -> bool:
    """A method that extends a library class's own is called by that library."""
    extends = function.owner is not None and function.find(f"super().{function.name}")
    if not extends or function.name.startswith("__") or is_offline(project, function):
        return False
    return bool(function.owner and library_bases(project, function.owner))
