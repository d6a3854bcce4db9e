"""Where a database is set up, and whether anything limits its statements."""

import re
from collections.abc import Iterator
from posixpath import dirname

from msgspec import Struct

from deadline_lint.program.callees import functions
from deadline_lint.program.project import Project
from deadline_lint.program.references import calls_spelled
from deadline_lint.program.resolver import definitions, libraries
from deadline_lint.program.roles import entry_for, says
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.settings.catalog import names
from deadline_lint.settings.pack_schema import Database
from deadline_lint.source.masking import strings_and_comments
from deadline_lint.storage.conclusions import concluded
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.flow import assigned_to, origins, reaching
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Assign, Call, Const, Name, Node, dotted, is_op, operands

# A URL that names no file.
_IN_MEMORY = re.compile(r"""sqlite[+\w]*://["']""")


class SetUp(Struct, frozen=True):
    # The call, or the alias's key in a setting.
    node: Node
    spec: Database
    # The call, or what the setting has under that key.
    options: Node

    @property
    def alias(self) -> str:
        return str(self.node.value) if isinstance(self.node, Const) else ""


def set_up_places(project: Project, module: Module) -> Iterator[int]:
    return (each.node.start for each in set_ups_in(project, module))


def _words_for(project: Project, module: Module) -> frozenset[str]:
    """The last words of the entries whose library the file names."""
    entries = _entries_by_library(project)
    named = project.words_in(module, _libraries(project))
    if not named or is_offline_file(project, module):
        return frozenset()
    return frozenset(word for library in named for word in entries[library])


@cached
def _libraries(project: Project) -> frozenset[str]:
    return frozenset(_entries_by_library(project))


@cached
def _entries_by_library(project: Project) -> dict[str, frozenset[str]]:
    """A library that is an alias of another, as `sqlmodel` is, has the same."""
    known, aliases = project.catalog.databases.names, project.catalog.aliases.names
    tops = {name.partition(".")[0] for name in known}
    found = {top: names(e for e in known if e.partition(".")[0] == top).words for top in tops}
    return found | {e: found[top] for e, top in aliases.items() if "." not in e and top in found}


@cached
def set_ups_in(project: Project, module: Module) -> list[SetUp]:
    words, table, found = _words_for(project, module), project.catalog.databases, []
    calls = calls_spelled(project, module, words) if words else []
    for call in sorted(calls, key=lambda each: each.start):
        if spec := entry_for(project, call.func, table):
            found.append(SetUp(call, spec, call))
    for word in sorted(words):
        if (spec := table.get(word)) and spec.setting:
            found += (SetUp(key, spec, options) for key, options in _aliases(module, word))
    return found


def _aliases(module: Module, setting: str) -> Iterator[tuple[Node, Node]]:
    """In `DATABASES = {"default": ...}`, and in `DATABASES["replica"] = ...`."""
    for use in module.scope.uses(setting):
        target = use.parent if is_op(use.parent, "[]") else use
        store = target.parent if target and isinstance(use, Name) else None
        if isinstance(store, Assign) and store.value and target in store.targets:
            pairs = [operands(each, "pair") for each in operands(store.value, "dict")]
            for pair in pairs if target is use else [[*operands(target, "[]")[1:], store.value]]:
                if pair and isinstance(pair[0], Const):
                    yield pair[0], pair[-1]


def earlier_twins(project: Project, set_up: SetUp) -> list[SetUp]:
    """The set-ups that stand for the same database, in its file or in the settings beside it."""
    module = set_up.node.scope.module
    paths = project.mentioning(*set_up.spec.names) if set_up.alias else []
    modules = {module, *project.modules([e for e in paths if dirname(e) == dirname(module.path)])}
    # Settings that import others with `*` come after those. A bare connection comes after a pool,
    # and a local file after a server.
    ordered = sorted(modules, key=lambda each: ("*" in each.names.imported, each.path))
    found = [each for other in ordered for each in set_ups_in(project, other)]
    found.sort(key=lambda each: (_is_bare(each), "sqlite" in each.options.text))
    is_extra = _is_bare(set_up) and not opens_unseen(project, set_up)
    return [
        each
        for each in found[: found.index(set_up)]
        if _holder(each) == _holder(set_up) or (is_extra and _address(each) == _address(set_up))
    ]


def _is_bare(set_up: SetUp) -> bool:
    return isinstance(set_up.node, Call) and set_up.node.name == "connect"


def _holder(set_up: SetUp) -> object:
    scope, targets = set_up.node.scope, [dotted(each) for each in assigned_to(set_up.node)]
    return set_up.alias or ((scope, targets) if any(targets) or scope.name else set_up)


def _address(set_up: SetUp) -> object:
    """A class talks to one database. Elsewhere, a variable is known by where it is set."""
    given = next((each.value for each in getattr(set_up.node, "args", ())), None)
    if given is None or isinstance(given, Const):
        return set_up
    named = reaching(given) if isinstance(given, Name) else given.text
    return given.scope.enclosing_class or named


@cached
def _sources(project: Project, set_up: SetUp) -> list[Node]:
    """Its options as they are written, and the statements that put them together."""
    found = [set_up.options]
    for node in origins(set_up.options):
        found += (each.value for each in definitions(project, node) if each.value)
        for use in node.scope.uses(node.id) if isinstance(node, Name) else ():
            stores = (each for each in use.ancestors() if isinstance(each, Assign))
            found += (e for e in stores if any(target.contains(use) for target in e.targets))
    return found


def is_private(project: Project, set_up: SetUp) -> bool:
    """Whether it is only ever in memory. A value that comes from elsewhere may be anything."""
    text = set_up.options.text
    is_literal = not any(is_op(each, "if", "or") for each in set_up.options.walk())
    return is_literal and bool(_IN_MEMORY.search(text) or says(project, text, "private-database"))


def is_watched(project: Project, set_up: SetUp) -> bool:
    """Whether the runtime can end its statements, going by the driver that is named."""
    given = set_up.options.args[:1] if isinstance(set_up.options, Call) else [set_up.options]
    urls = [each for node in given for part in origins(node) for each in _values(project, part)]
    return set_up.spec.watched and not any(says(project, e, "unwatched-driver") for e in urls)


def opens_unseen(project: Project, set_up: SetUp) -> bool:
    """A C driver's connection that opens on import, before the ingress, needs `watched`."""
    node = set_up.node
    if not isinstance(node, Call) or node.mark or node.scope.kind == "function":
        return False
    table = names(name for pack in project.catalog.packs for name in pack.fix.watched_connections)
    return entry_for(project, node.func, table) is not None


def _values(project: Project, node: Node) -> list[str]:
    found = [node, *(each.value for each in definitions(project, node))]
    texts = (each.value for each in found if isinstance(each, Const))
    return [text.partition("://")[0] for text in texts if isinstance(text, str)]


def has_limit(project: Project, set_up: SetUp) -> bool:
    """In its options; or elsewhere in its file or in a hook, unless that is for another one."""
    module, spec = set_up.node.scope.module, set_up.spec
    telling = tuple(sorted(project.catalog.words("statement-limit")))
    general = tuple(sorted(project.catalog.words("statement-limit", "driver-limit")))
    if any(_pattern(general + spec.limits).search(e.text) for e in _sources(project, set_up)):
        return True
    spread = [each.value for each in getattr(set_up.options, "args", ()) if each.star]
    helpers = [functions(project, e.func) if isinstance(e, Call) else [] for e in spread]
    homes = {module, *(each.scope.module for found in helpers for each in found)}
    own = {name.partition(".")[0] for name in names(spec.names).names}
    limiting = limiting_files(project, general + spec.limits)
    for other in project.modules(project.beside(project.member(module), limiting)):
        # A word such as `read_timeout` may be any client's.
        is_own = any(library in other.text for library in own)
        is_hook = project.words_in(other, project.catalog.words("connection-hook"))
        is_near = other in homes or not all(helpers) or (is_hook and not set_ups_in(project, other))
        if is_near or spec.through_models or (is_own and spec.limits):
            taken = [e for each in set_ups_in(project, other) for e in _sources(project, each)]
            spans = [(each.start, each.end) for each in taken if each.scope.module is other]
            offsets = _offsets(
                other, (general if is_near or is_own else telling) + spec.limits * is_own
            )
            loose = (at for at in offsets if not any(start <= at < end for start, end in spans))
            if not all(_listens_elsewhere(project, other, at, set_up) for at in loose):
                return True
    return False


def _listens_elsewhere(project: Project, module: Module, offset: int, set_up: SetUp) -> bool:
    """Whether it is in a hook whose decorator names another database."""
    hook = module.scope.scope_at(offset)
    decorators = hook.decorators if hook.kind == "function" else []
    targets = (each for call in decorators for each in getattr(call, "positional", ())[:1])
    makers = {e for each in targets for value in libraries(project, each) for e in value.origins}
    databases = {e for e in makers if entry_for(project, e.func, project.catalog.databases)}
    return bool(databases) and set_up.node not in databases


@concluded
def limiting_files(project: Project, words: tuple[str, ...]) -> list[str]:
    paths = {path for word in words for path in project.mentioning(*word.split("."))}
    modules = (e for e in project.modules(sorted(paths)) if not is_offline_file(project, e))
    return [each.path for each in modules if _offsets(each, words)]


def _pattern(words: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(rf"(?i)\b(?:{'|'.join(map(re.escape, words))})\b")


def _offsets(module: Module, words: tuple[str, ...]) -> list[int]:
    """Where the words stand in code or in strings."""
    text = module.text
    comments = [(start, end) for start, end in strings_and_comments(text) if text[start] == "#"]
    found = _pattern(words).finditer(text)
    return [e.start() for e in found if not any(a <= e.start() < b for a, b in comments)]


def all_set_ups(project: Project, folder: str) -> list[SetUp]:
    """Those of the service in that folder."""
    entries = _entries_by_library(project).items()
    paths = {path for top, words in entries for e in words for path in project.mentioning(top, e)}
    modules = project.modules(project.beside(project.workspace.member_of(folder), sorted(paths)))
    return [each for module in modules for each in set_ups_in(project, module)]
