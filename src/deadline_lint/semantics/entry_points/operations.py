"""The functions that an OpenAPI file names as its operations."""

import re
from posixpath import dirname, join, normpath

from deadline_lint.program.project import Project
from deadline_lint.settings.catalog import names
from deadline_lint.storage.conclusions import concluded
from deadline_lint.storage.tables import entry_of

_STRING = re.compile(r"""["']([\w./-]+)["']""")
_NAMED = re.compile(r"""(operationId|router-controller)["']?\s*:\s*["']?([\w.]+)""")


def operations_named(project: Project, name: str) -> list[tuple[str, str]]:
    """The dotted names that a function of this name may have, each with its framework."""
    return entry_of(project, _operations, name)


@concluded
def _operations(project: Project) -> dict[str, list[tuple[str, str]]]:
    found: dict[str, list[tuple[str, str]]] = {}
    for kind in project.catalog.handler_kinds:
        for call in names(kind.specifications).names:
            library, *_, word = call.split(".")
            for module in project.modules(project.mentioning(library, word)):
                for each in _in_files_named_by(project, module.path, module.text):
                    found.setdefault(each.rpartition(".")[2], []).append((each, kind.framework))
    return found


def _in_files_named_by(project: Project, path: str, source: str) -> list[str]:
    """A file's name and its folder's may be two strings, as they are in Connexion."""
    texts, found = sorted({*_STRING.findall(source)}), list[str]()
    for file in (each for each in texts if each.endswith((".yaml", ".yml", ".json"))):
        for folder in ("", *texts):
            place = normpath(join(dirname(path), folder, file))
            pairs = [] if place.startswith(("/", "..")) else _NAMED.findall(project.text_of(place))
            modules = {"", *(f"{value}." for key, value in pairs if key != "operationId")}
            found += (e + value for key, value in pairs if key == "operationId" for e in modules)
    return sorted({each for each in found if "." in each})
