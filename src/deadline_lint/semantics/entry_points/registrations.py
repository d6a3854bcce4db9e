"""The names that are passed to what looks like a call that registers a handler."""

from http import HTTPMethod

from deadline_lint.program.project import Project
from deadline_lint.settings.catalog import names
from deadline_lint.storage.conclusions import concluded, observed


@observed
def registering_files(project: Project, name: str) -> list[str]:
    """The files that may register a function of this name."""
    return _registered(project).get(name, [])


@concluded
def _registered(project: Project) -> dict[str, list[str]]:
    words: dict[str, set[str]] = {}
    for kind in project.catalog.handler_kinds:
        patterns = names((*kind.registrations, *kind.decorators)).names
        roots = {name.partition(".")[0] for name in patterns} - {"?"}
        for root in filter(project.mentioning, sorted(roots)):
            for word in names(kind.registrations).words | names(kind.decorators).words:
                for path in project.mentioning(root, word):
                    words.setdefault(path, set()).add(word)
    found: dict[str, list[str]] = {}
    for path in sorted(words):
        for name in _passed_in(project, path, tuple(sorted(words[path]))):
            found.setdefault(name, []).append(path)
    return found


@concluded
def _passed_in(project: Project, path: str, words: tuple[str, ...]) -> list[str]:
    if (module := project.module(path)) is None:
        return []
    catalog, found = project.catalog, set[str]()
    aliases = [alias for alias, word in module.names.aliases.items() if word in words]
    for mention in (each for word in (*words, *aliases) for each in module.mentions(word)):
        if mention.is_called and mention.is_read:
            word, name = module.unaliased(mention.word), mention.dotted_name()
            is_plain = word in catalog.handler_registrations.words
            # A word as usual as `get` counts only in `web.get(...)`, or in `app.get(...)(view)`.
            if is_plain and word.upper() in HTTPMethod.__members__:
                ending = "." + ".".join([*map(module.unaliased, name[0][-2:])] if name else "?")
                is_plain = any(e.endswith(ending) for e in catalog.handler_registrations.names)
            found.update(module.names.passed(mention.end, is_plain))
    return sorted(found | {module.unaliased(word) for word in found})
