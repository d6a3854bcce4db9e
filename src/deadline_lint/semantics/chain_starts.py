"""Where a chain of carriers starts: the words that a file takes straight from a library."""

from fnmatch import fnmatchcase

from deadline_lint.program.callers import imported_words
from deadline_lint.program.project import Project
from deadline_lint.semantics.seeds import Carrier, seeds_of
from deadline_lint.source.search import WORD
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.module import Module


def files_with_starts(project: Project) -> set[str]:
    seeds, mentioning = seeds_of(project), project.mentioning
    paths = {path for word in seeds.handoffs for path in mentioning(word)}
    for library, words in seeds.by_library.items():
        if "*" in library:
            paths.update(mentioning(library.rpartition("_")[2]))
        else:
            for word in words:
                paths.update(mentioning(library) if "*" in word else mentioning(library, word))
    return paths


@cached
def starts_in(project: Project, module: Module) -> set[Carrier]:
    seeds = seeds_of(project)
    words = project.words_in(module, seeds.words)
    found = {Carrier(word, "handoff") for word in seeds.handoffs & words}
    generated = (each for each in seeds.generated if each.strip("*") in module.text)
    imported = {each for each in seeds.by_library.keys() & words if _imports(project, module, each)}
    for library in (*imported, *generated):
        for start, kind in seeds.by_library[library].items():
            for word in _matching(module, start) if "*" in start else {start} & words:
                if _is_the_librarys(project, module, word, library):
                    found.add(Carrier(word, kind, library))
    for library in seeds.fluent.keys() & imported:
        found.update(Carrier(verb, "client", library) for verb in seeds.fluent[library])
    return found


def _imports(project: Project, module: Module, library: str) -> bool:
    """Many libraries are named after words that any comment may use."""
    return f"from {library}" in module.code or _may_import(project, module, library)


def _may_import(project: Project, module: Module, word: str) -> bool:
    return not imported_words(project, module).isdisjoint((word, "*"))


def _matching(module: Module, pattern: str) -> set[str]:
    literal = max(pattern.split("*"), key=len)
    if literal not in module.text:
        return set()
    lines = " ".join(line for line in module.code.split("\n") if literal in line)
    return {word for word in WORD.findall(lines) if fnmatchcase(word, pattern)}


def _is_the_librarys(project: Project, module: Module, word: str, library: str) -> bool:
    """A function such as `get` starts a chain only where it is imported by that name."""
    seeds, code = seeds_of(project), module.code
    if word in seeds.static:
        return f"from {library} import" in code
    is_function = word in seeds.functions or word in seeds.own_functions[library]
    if word == library or not is_function:
        return True
    is_opened = f"from {library}" in code or f"import {library}." in code
    if is_opened and _may_import(project, module, word):
        return True
    # A submodule can be reached through its package, as in `urllib.request.urlopen`.
    calls = (f".{word}.{each}(" for each in seeds.by_library[library])
    return f".{word}." in code and any(call in code for call in calls)
