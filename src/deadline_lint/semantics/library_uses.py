"""Finds the few calls that reach a client, a queue or a retry policy.

Nearly every `.get(` is a dictionary's. So the search starts where a known library is imported,
and the resolver goes forward from there: when a variable, attribute, function or class proves to
hold one of the library's things, its name is looked up in the index and followed in its turn.
"""

import sys
from collections.abc import Callable

from deadline_lint.program.imports import import_module
from deadline_lint.program.project import Project
from deadline_lint.program.values import (
    Package,
)
from deadline_lint.semantics.coroutine_reach import quiet_packages
from deadline_lint.semantics.library_names import Purpose, library_names
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.semantics.value_follower import Follower, Found, Lead
from deadline_lint.storage.conclusions import concluded
from deadline_lint.storage.memo import cached
from deadline_lint.storage.tables import entry_of
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import (
    Call,
)


@cached
def uses_in(project: Project, purpose: Purpose, module: Module) -> frozenset[int]:
    """Where each name ends that is, or is called as, a library's thing of this kind."""
    path, words = module.path, _words_for(project, purpose, module.path)
    starts = [(path, word) for word in (*_imported(project, purpose, module), *words)]
    followed = _pursued(project, purpose, starts, path.__eq__)[path] if starts else ()
    return frozenset(at for word in followed for at in _follow(project, purpose, path, word).uses)


def is_use(project: Project, purpose: Purpose, call: Call) -> bool:
    return not project.sliced or call.func.end in uses_in(project, purpose, call.scope.module)


def _words_for(project: Project, purpose: Purpose, path: str) -> list[str]:
    if path in project.index.digests:
        return entry_of(project, leads_by_file, path, purpose)
    # Git ignores it, so the index does not know which of them it holds.
    return sorted({word for words in leads_by_file(project, purpose).values() for word in words})


@concluded
def leads_by_file(project: Project, purpose: Purpose) -> dict[str, list[str]]:
    paths: set[str] = set()
    for library, words in library_names(project, purpose).spelled.items():
        if project.mentioning(root := library.rpartition("_")[2] if "*" in library else library):
            for word in (*words, "__getattr__"):  # a proxy need spell no other
                paths.update(project.mentioning(root, *[word] * word.isidentifier()))
    # Queries are sought only to go up from them to coroutines.
    left_out = quiet_packages(project) if purpose == "query" else ()
    kept = project.nearest_first(path for path in paths if not path.startswith(left_out))
    starts = [(path, word) for path in kept for word in _starts(project, purpose, path)]
    for base, word in library_names(project, purpose).models.items():
        users = project.mentioning(f".{word}") if project.mentioning(base.partition(".")[0]) else ()
        starts += ((path, f".{word}") for path in users if not path.startswith(left_out))
    return _pursued(project, purpose, starts, lambda path: not path.startswith(left_out))


def _pursued(
    project: Project, purpose: Purpose, starts: list[Lead], is_wanted: Callable[[str], bool]
) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    seen, fresh = {*starts}, {*starts}
    while fresh:
        words: dict[str, list[str]] = {}
        for path, word in sorted(fresh):
            words.setdefault(path, []).append(word)
        leads = set[Lead]()
        for path in project.nearest_first(words):
            found.setdefault(path, []).extend(words[path])
            leads.update(*(_follow(project, purpose, path, word).leads for word in words[path]))
        seen |= (fresh := {lead for lead in leads - seen if is_wanted(lead[0])})
    return {path: sorted(words) for path, words in found.items()}


@concluded
def _starts(project: Project, purpose: Purpose, path: str) -> list[str]:
    module = project.module(path)
    return _imported(project, purpose, module) if module else []


def _imported(project: Project, purpose: Purpose, module: Module) -> list[str]:
    """The words that the file may take straight from a library."""
    known, (plain, generated) = library_names(project, purpose), _roots(project, purpose)
    libraries = [
        *project.words_in(module, plain),
        *(e for e in generated if e.strip("*") in module.text),
    ]
    found = set[str]()
    for library in libraries:
        is_spelled = (word in module.text for word in known.spelled[library])
        if library in sys.stdlib_module_names and not any(is_spelled):
            continue  # half of all files import these for something else
        if isinstance(import_module(project, module, library), Package):
            continue  # the project is that library
        words, imported = known.importable[library], module.names.imported_from(library.strip("*"))
        found.update([library] * _may_be_loaded(module, library))
        found.update(words.words if "*" in imported else (), (e for e in imported if e in words))
    return sorted(found - {"*"})


def _may_be_loaded(module: Module, library: str) -> bool:
    """By its name, as in `import_module("requests")`."""
    code = module.code
    is_quoted = f'"{library}' in code or f"'{library}" in code
    starts = (e.start for e in module.mentions(library) if e.form == "quoted") if is_quoted else ()
    return any(code[max(0, at - 200) : at - 1].rstrip().endswith("(") for at in starts)


@cached
def _roots(project: Project, purpose: Purpose) -> tuple[frozenset[str], list[str]]:
    roots = library_names(project, purpose).importable
    return frozenset(filter(str.isidentifier, roots)), [each for each in roots if "*" in each]


@concluded
def _follow(project: Project, purpose: Purpose, path: str, word: str) -> Found:
    """One step of the search: all that one file does with one name."""
    module = project.module(path)
    if module is None or (purpose == "query" and is_offline_file(project, module)):
        return Found()
    follower, name = Follower(project, purpose, module), word.lstrip(".")
    aliases = module.names.aliases_of(word)
    for each in (name, *aliases):
        follower.follow_all(module.mentions(each), is_attribute=word != name)
    is_library = word in library_names(project, purpose).importable
    if not is_library and word in _starts(project, purpose, path):
        follower.pass_on(word)
    for alias in aliases:
        follower.pass_on(alias)
    return follower.found
