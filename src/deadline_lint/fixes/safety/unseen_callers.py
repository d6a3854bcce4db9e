"""Says why the call graph may lack a caller of a function. Safe fixes need them all."""

from deadline_lint.fixes.safety.duties import WORK, duty_at
from deadline_lint.program.callers import candidates, confirm, edges_into
from deadline_lint.program.project import Project
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.source.discovery import Listing, PathPatterns
from deadline_lint.storage.conclusions import observed
from deadline_lint.storage.memo import cached
from deadline_lint.storage.word_index import vocabulary
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.scopes import Scope

# As `del locks[key]` calls `__delitem__`.
_CALLED_BY_SYNTAX = ("__setitem__", "__delitem__", "__setattr__", "__delattr__")


def unseen_caller(project: Project, function: Scope) -> str:
    """Nothing if there can be none that matters."""
    is_special = function.owner is not None and function.name.startswith("__")
    name = function.owner.name if function.owner and is_special else function.name
    if function.name in _CALLED_BY_SYNTAX:
        return f"the uses of `{function.name}` cannot be found"
    if not name or (function.parent and function.parent.kind == "function"):
        return ""
    found, complete = candidates(project, function)
    if not complete:
        return f"`{name}` is too common a name to find its callers"
    if path := _unread_file_with(project, name):
        return f"{path} was not analysed, and may use `{name}`"
    trusted = {*edges_into(project, function).edges}
    for candidate in found:
        mention, edge = candidate.mention, confirm(project, function, candidate)
        if is_offline_file(project, mention.module) or edge in trusted:
            continue
        if edge is None and mention.module.failures and mention.parse() is None:
            return f"{mention.module.path} could not be parsed, and may use `{name}`"
        # A method of that name, on an object of unknown class.
        if edge and edge.call and not hasattr({}, name) and duty_at(project, edge.call) != WORK:
            return f"{mention.module.path}:{edge.call.line} may call it"
    return ""


@observed
def _unread_file_with(project: Project, word: str) -> str:
    unreadable = (path for path in project.mentioning(word) if project.module(path) is None)
    excluded = (path for path, words in _excluded_files(project).items() if word in words)
    return next(unreadable, "") or next(excluded, "")


@cached
def _excluded_files(project: Project) -> dict[str, set[str]]:
    """The words of each, less tests and the like, which no request runs."""
    members = (each for each in project.workspace.members if each.config.exclude)
    paths = (m.prefix + path for m in members for path in Listing(m.root, PathPatterns([])).files)
    modules = (Module(path, project.text_of(path)) for path in paths if not project.has(path))
    return {
        each.path: vocabulary(each.text) for each in modules if not is_offline_file(project, each)
    }
