"""Where a search for blocking calls goes down from coroutines, and where it goes up to them.

Most code has few coroutines, or few calls that block, and the search starts from the fewer. A
repository may hold services of both kinds, so each outermost package is judged by itself.
"""

from collections import Counter
from itertools import accumulate

from deadline_lint.program.project import Project
from deadline_lint.storage.conclusions import concluded

# The share of files with coroutines up to which it costs less to read them all.
_FEW = 0.15


def has_few_coroutines(project: Project, path: str) -> bool:
    """Whether that is so of the file's package, and of all code that imports the package."""
    return path.startswith(quiet_packages(project))


@concluded
def quiet_packages(project: Project) -> tuple[str, ...]:
    """Their folders, each with a slash at the end. An empty one stands for the whole project."""
    files, with_coroutines = project.files(), project.mentioning("async")
    if len(with_coroutines) <= len(files) * _FEW:
        return ("",)
    sizes = Counter(_package_of(path, files) for path in files)
    counts = Counter(_package_of(path, files) for path in with_coroutines)
    quiet = tuple(sorted(e for e, size in sizes.items() if e and counts[e] <= size * _FEW))
    while (kept := tuple(e for e in quiet if not _is_imported(project, e, quiet))) != quiet:
        quiet = kept
    return quiet


def _package_of(path: str, files: frozenset[str]) -> str:
    folders = accumulate(f"{name}/" for name in path.split("/")[:-1])
    return next((each for each in folders if f"{each}__init__.py" in files), "")


def _is_imported(project: Project, package: str, quiet: tuple[str, ...]) -> bool:
    name = package[:-1].rpartition("/")[2]
    others = (project.module(e) for e in project.mentioning(name) if not e.startswith(quiet))
    return any(module and module.names.imported_from(name) for module in others)
