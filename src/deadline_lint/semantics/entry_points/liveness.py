"""Whether live code can get to a place, or only offline code and cleanup can."""

from collections.abc import Callable, Iterator

from deadline_lint.program.callers import Use, confirm, is_distinctive, mentions
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import library_bases
from deadline_lint.program.roles import entry_for
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.entry_points.offline import (
    in_cleanup,
    is_cleanup_function,
    is_offline,
    is_offline_file,
    is_registered_offline,
    under_main_guard,
)
from deadline_lint.semantics.timeouts.deadline_contexts import is_detached, is_detached_function
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.flow import is_awaited, passed_to
from deadline_lint.syntax.nodes import Node
from deadline_lint.syntax.scopes import Scope

# A place in the code, or the start of a function.
Place = Node | Scope
# Whether something at a call, such as a timeout scope, covers all that the call reaches.
Cover = Callable[[Project, Node], bool]

# How many functions one search may visit, which keeps a hub of the call graph cheap.
_MOST_VISITS = 300


def scope_at(place: Place) -> Scope:
    return place if isinstance(place, Scope) else place.scope


def is_live(project: Project, place: Place, cover: Cover | None = None) -> bool:
    """Whether anything but offline code and cleanup can get here with nothing covering it."""
    if isinstance(place, Node) and (
        in_cleanup(place) or is_detached(project, place) or (cover and cover(project, place))
    ):
        return False
    return bool(_exposed(project, scope_at(place), cover, True))


def serves_live_code(project: Project, node: Node) -> bool:
    """Whether something that is set up at import is kept for live code to use."""
    module = node.scope.module
    at_import = node.scope.kind != "function" and not under_main_guard(node)
    return at_import and not is_offline_file(project, module) and "__main__" not in module.code


def is_covered(project: Project, place: Place, cover: Cover) -> bool:
    """Whether `cover` holds here or in every caller, offline ones included."""
    return (isinstance(place, Node) and cover(project, place)) or not _exposed(
        project, scope_at(place), cover, False
    )


@remembered(True)
def _exposed(project: Project, start: Scope, cover: Cover | None, live_only: bool) -> bool:
    """Depth first, as one way up is enough and each caller that is looked at costs a parse."""
    seen = {(start, cover)}
    open_ways = [_ways_up(project, start, cover, live_only)]
    while open_ways:
        for way in open_ways[-1]:
            if way is None or len(seen) >= _MOST_VISITS:
                return True
            if way not in seen:
                seen.add(way)
                open_ways.append(_ways_up(project, *way, live_only))
                break
        else:
            open_ways.pop()
    return False


def _ways_up(
    project: Project, function: Scope, cover: Cover | None, live_only: bool
) -> Iterator[tuple[Scope, Cover | None] | None]:
    """Each caller, with the cover that could still apply there. `None` is a way in from outside."""
    if handler_of(project, function) or (live_only and _is_library_hook(project, function)):
        yield None
    if (
        is_offline(project, function)
        or is_cleanup_function(function)
        or is_detached_function(project, function)
    ):
        if live_only:
            return
        if function.kind != "function":
            yield None
    used = False
    for use in _uses(project, function, live_only):
        used |= use is None or use.certain  # a match by name cannot show that there is no other
        if use is None:
            continue
        node = use.call or use.node
        if live_only and (
            in_cleanup(node)
            or is_detached(project, node)
            or is_registered_offline(project, use.node)
        ):
            continue
        if use.caller.kind != "function" and use.call is None and not under_main_guard(node):
            yield None  # put in a table or a registry, from which anything may call it
        onward = cover if (use.call or use.table) and not _is_spawned(project, node) else None
        if not (onward and onward(project, node)):
            yield (use.caller, onward) if onward or live_only else None
    if not used and not (live_only and _is_entry_point(function)):
        yield None


def _uses(project: Project, function: Scope, live_only: bool) -> Iterator[Use | None]:
    """The function's uses by others. `None` stands for one in an offline file, left unparsed.

    Those in code that is parsed already come first. The order changes no answer.
    """
    own = function.module
    for mention in sorted(mentions(project, function), key=lambda each: not each.outer.is_parsed):
        module = mention.outer.module
        if mention.word and module is own and function.start <= mention.offset < function.end:
            continue
        if module is not own and is_offline_file(project, module):
            # A method that only tests call by name is there for a framework, or for dispatch.
            if live_only and not function.owner:
                yield None
        elif use := confirm(project, function, mention):
            if use.certain or is_distinctive(function.name) or module is own:
                yield use


def _is_library_hook(project: Project, function: Scope) -> bool:
    """A method that extends a library class's own is called by that library."""
    extends = function.owner is not None and f"super().{function.name}" in function.code
    if not extends or function.name.startswith("__") or is_offline(project, function):
        return False
    return bool(function.owner and library_bases(project, function.owner))


def _is_entry_point(function: Scope) -> bool:
    return function.name == "main" and function.owner is None


def _is_spawned(project: Project, call: Node) -> bool:
    taker = passed_to(call)
    spec = taker and entry_for(project, taker.func, project.catalog.enqueues)
    return bool(spec and not spec.supervised and not is_awaited(taker))  # type: ignore[arg-type]
