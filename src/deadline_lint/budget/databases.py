"""Which database a query is on, and whether the runtime ends it there."""

import re
from os.path import commonpath

from msgspec import Struct

from deadline_lint.budget.costs import Site
from deadline_lint.budget.leaves import site_of
from deadline_lint.program.constants import strings
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import libraries
from deadline_lint.program.roles import names_of, says
from deadline_lint.semantics.resources.database_uses import use_by_request
from deadline_lint.semantics.resources.databases import (
    SetUp,
    all_set_ups,
    has_limit,
    is_private,
    is_watched,
    set_ups_in,
)
from deadline_lint.semantics.resources.waits import ResourceWait
from deadline_lint.storage.conclusions import concluded
from deadline_lint.syntax.flow import origins
from deadline_lint.syntax.nodes import Call, Node, is_op

_FIRST_WORD = re.compile(r"""(?:[rf]*["']+)?\s*(\w*)""")


class Database(Struct):
    site: Site
    library: str
    # Set-ups that share this are of one database: an alias, or one file's way to name it.
    identity: str
    through_models: bool
    is_private: bool
    is_local: bool
    may_be_limited: bool
    is_watched: bool
    has_uncut_writes: bool
    autocommits: bool


@concluded
def _databases(project: Project, folder: str) -> list[Database]:
    return [_described(project, each) for each in all_set_ups(project, folder)]


def _described(project: Project, set_up: SetUp) -> Database:
    node = set_up.node
    name = next(iter(names_of(project, node.func)), "") if isinstance(node, Call) else ""
    address = node.args[0].text if isinstance(node, Call) and node.args else ""
    return Database(
        site_of(project, node),
        name.partition(".")[0],
        set_up.alias or f"{node.scope.module.path} {name} {address or node.start}",
        set_up.spec.through_models,
        is_private(project, set_up),
        is_local(project, set_up),
        has_limit(project, set_up),
        is_watched(project, set_up),
        says(project, " ".join(_drivers(project, set_up)), "read-cutting-driver"),
        set_up.spec.autocommit,
    )


def _drivers(project: Project, set_up: SetUp) -> list[str]:
    """Its library's name, and the URL schemes and backends that it may be given."""
    options = set_up.options
    named = names_of(project, options.func) if isinstance(options, Call) else []
    given = options.args[:1] if isinstance(options, Call) else [options]
    parts = [part for each in given for part in origins(each)]
    texts = (text for part in parts for text in strings(project, part) or [part.text])
    return named + [
        each.partition("://")[0] for each in texts if "://" in each or "backends." in each
    ]


def is_local(project: Project, set_up: SetUp) -> bool:
    """Whether it is a file on this machine, however the service is configured."""
    options, drivers = set_up.options, _drivers(project, set_up)
    if isinstance(options, Call) and drivers and says(project, drivers[0], "local-store"):
        return True
    parts = [*origins(options)][1:]
    is_fixed = not any(isinstance(each, Call) or is_op(each, "if", "or") for each in parts)
    named = drivers[isinstance(options, Call) :]
    return is_fixed and bool(named) and all(says(project, each, "local-store") for each in named)


def databases_for(project: Project, query: ResourceWait) -> list[Database]:
    """Those that it may be on, the likeliest first: by its making, its library, then its file."""
    node = query.node
    known = _databases(project, project.member(node.scope.module).folder)
    values = libraries(project, node.func if isinstance(node, Call) else node)
    makings = [site_of(project, call) for each in values for call in each.origins]
    if made := {each.identity for each in known if each.site in makings}:
        return [each for each in known if each.identity in made]
    library, shared = query.name.partition(".")[0], [e for e in known if not e.is_private]
    alike = (
        [each for each in shared if library in each.library]
        or [each for each in shared if each.through_models]
        or shared * (len(shared) == 1)
    )
    home = next(iter(makings), site_of(project, node)).path
    beside = [each for each in alike if each.site.path == home]
    if beside or len({each.identity for each in alike}) < 2:
        return beside or alike
    used = [each for each in alike if _is_used(project, each.site.module, each.site.start)]
    return sorted(used or alike, key=lambda each: -len(commonpath([each.site.path, home])))


@concluded
def _is_used(project: Project, path: str, start: int) -> bool:
    """By a request, and not only by a migration or a tool."""
    found = (each for each in set_ups_in(project, project.open(path)) if each.node.start == start)
    return any(use_by_request(project, each, None) for each in found)


def is_write(project: Project, query: Node) -> bool | None:
    """By its method, or else by its statement's first word. `None` if that cannot be read."""
    if not isinstance(query, Call):
        return False
    if says(project, query.name, "write-word"):
        return True
    if not says(project, query.name, "statement-word"):
        return False
    for part in (each for statement in query.positional[:1] for each in origins(statement)):
        for text in (
            [part.name] if isinstance(part, Call) else strings(project, part) or [part.text]
        ):
            word = match[1].lower() if (match := _FIRST_WORD.match(text)) else ""
            if word == "select" or word in project.catalog.role("write-word"):
                return word != "select"
    return None
