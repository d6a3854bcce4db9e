"""Says why cleanup may reach a function by a call that the call graph lacks."""

from deadline_lint.fixes.library_facts import library_facts
from deadline_lint.fixes.safety.callers import Callers
from deadline_lint.fixes.safety.duties import CLEANUP, duty_at
from deadline_lint.program.bounds import COMMON_NAME_FILES
from deadline_lint.program.callers import Candidate, candidates, confirm, edges_into
from deadline_lint.program.imports import module_name
from deadline_lint.program.name_search import reads
from deadline_lint.program.project import Project
from deadline_lint.semantics.entry_points.handlers import handler_of
from deadline_lint.semantics.offline_files import is_offline_file
from deadline_lint.settings.catalog import snake_case
from deadline_lint.source.discovery import Listing, PathPatterns
from deadline_lint.source.headers import enclosing_headers
from deadline_lint.storage.conclusions import observed
from deadline_lint.storage.memo import cached
from deadline_lint.storage.word_index import vocabulary
from deadline_lint.syntax.flow import called_as, is_awaited
from deadline_lint.syntax.mentions import Mention
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Suite
from deadline_lint.syntax.scopes import Scope

# As `del locks[key]` calls `__delitem__`.
_CALLED_BY_SYNTAX = ("__setitem__", "__delitem__", "__setattr__", "__delattr__")
_CLEANUP_WORDS = frozenset({"finally", "except", "__exit__", "__aexit__"})


def unseen_cleanup(project: Project, callers: Callers) -> str:
    """Why some may reach the function unseen. Nothing if none can."""
    if callers.is_cut:
        return "it has too many callers"
    for function in (each for each in callers.into if each in callers.entries):
        verb = snake_case(function.name).partition("_")[0]
        if verb in library_facts(project).words("cleanup") and not handler_of(project, function):
            return f"the callers of `{function.name}` cannot be found"
    return next(filter(None, (_unseen_caller(project, each) for each in callers.into)), "")


@cached
def _unseen_caller(project: Project, function: Scope) -> str:
    is_special = function.owner is not None and function.name.startswith("__")
    name = function.owner.name if function.owner and is_special else function.name
    if function.name in _CALLED_BY_SYNTAX:
        return f"the uses of `{function.name}` cannot be found"
    if not name or (function.parent and function.parent.kind == "function"):
        return ""
    if path := _unread_file_with(
        project, name, module_name(project, function.module).rpartition(".")[2]
    ):
        return f"{path} was not analysed, and may use `{name}`"
    found, complete = candidates(project, function)
    if not complete and is_special:
        return f"`{name}` has too many subclasses to find its callers"
    edges, are_all_known = edges_into(project, function)
    for mention in (each.mention for each in found if each.mention.module.failures):
        if mention.parse() is None and not is_offline_file(project, mention.module):
            return f"{mention.module.path} could not be parsed, and may use `{name}`"
    for mention in () if are_all_known else _called_in_cleanup(project, name):
        edge = confirm(project, function, Candidate(mention, mention.scope))
        if (
            edge
            and edge not in edges
            and project.may_meet(mention.module.path, function.module.path)
        ):
            return f"{mention.module.path}:{edge.site.line} may call `{name}`"
    return ""


@cached
def _called_in_cleanup(project: Project, method: str) -> list[Mention]:
    """The call graph leaves out a common name's calls on objects of unknown class."""
    found = []
    for module in project.modules(project.mentioning(f".{method}")):
        is_worth_reading = project.words_in(module, _CLEANUP_WORDS) and not is_offline_file(
            project, module
        )
        for mention in reads(project, module, method) if is_worth_reading else ():
            headers = enclosing_headers(module.code, mention.start) if mention.is_called else ()
            node = (
                any(word in each for each in headers for word in _CLEANUP_WORDS) and mention.parse()
            )
            call = called_as(node) if node else None
            # A dictionary's own methods are mostly called for their result.
            is_lookup = (
                call
                and hasattr({}, method)
                and not (isinstance(call.parent, Suite) or is_awaited(call))
            )
            if call and not is_lookup and duty_at(project, call) == CLEANUP:
                found.append(mention)
    return found


@observed
def _unread_file_with(project: Project, word: str, home: str) -> str:
    paths = project.mentioning(word)
    paths = project.mentioning(word, home) if len(paths) > COMMON_NAME_FILES else paths
    unreadable = (path for path in paths if project.module(path) is None)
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
