"""The names that seem to be given to a framework as handlers. Nothing is parsed for this."""

import re
from http import HTTPMethod

from deadline_lint.program.bounds import COMMON_NAME_FILES
from deadline_lint.program.project import Project
from deadline_lint.settings.catalog import names
from deadline_lint.source.names import FileNames
from deadline_lint.source.outline import logical_line_end
from deadline_lint.source.search import WORD, before, call_end
from deadline_lint.storage.conclusions import concluded
from deadline_lint.storage.tables import entry_of
from deadline_lint.syntax.mentions import Mention

# A name that is passed, called or listed, or that ends a dotted one in a string.
_GIVEN = re.compile(r"\b(\w+)(?=\s*[,()\]}]|\s*\Z)|\.(\w+)['\"]")
_HOLDS = re.compile(r"""['"]?\s*[:=]""")
_MADE = re.compile(r"=\s[\s(]*(?:\w+\.)*(\w+)\(")
_PATH_FIRST = re.compile(r"""\(\s*['"]/[^'"]*['"],\s*\w+[,)]""")
# A variable that stands for other names: `view = index`, or `for view in (index, about)`.
_PASSED_ON = re.compile(
    r"\n *+(?:(\w++)(?::[^=\n]*)? = (?=[\w.]++ *+\n|\(\s*+[\w.]++\s*+\))"
    r"|for ([\w,\s()]+?) in (?=[(\[{]))"
)
_CLASS = re.compile(r"class (\w+)\(([^)]*)")
# A call whose name is made for each service, as `add_ShopServicer_to_server` is.
_GENERATED = re.compile(r"add_\w+")
_EVERYDAY_METHODS = {*dir(list), *map(str.lower, HTTPMethod)}


def registering_files(project: Project, name: str) -> list[str]:
    """The files that may register a function, a class or an object of this name."""
    return entry_of(project, _registered, name)


def registered_heirs(project: Project, name: str) -> list[str]:
    """The classes that may be registered, and that seem to inherit from one of this name."""
    return entry_of(project, _heirs, name)


def may_add_routes(project: Project, name: str) -> bool:
    """Whether one of the project's functions of this name seems to."""
    return bool(entry_of(project, _helpers, name))


@concluded
def _registering_words(project: Project) -> dict[str, list[str]]:
    """Those of the frameworks' calls and holders that each file spells."""
    words: dict[str, set[str]] = {}
    for kind in project.catalog.handler_kinds:
        calls = names((*kind.registrations, *kind.decorators))
        roots = {name.partition(".")[0] for name in calls.names} | {kind.framework}
        # An app may be imported or handed to a file that imports no framework.
        methods = names(each for each in kind.registrations if each[0] == "?" or "()." in each)
        anywhere = methods.words - _EVERYDAY_METHODS
        for root in filter(project.mentioning, sorted(filter(str.isidentifier, roots))):
            for word in calls.words | names(kind.holders).words:
                for path in project.mentioning(*[root][: word not in anywhere], word):
                    words.setdefault(path, set()).add(word)
            for path in project.mentioning(root) if "*" in kind.registered_methods else ():
                words.setdefault(path, set())
    return {path: sorted(words[path]) for path in sorted(words)}


@concluded
def _helpers(project: Project) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for path, words in _registering_words(project).items():
        for helper in _registering_functions(project, path, tuple(words)):
            found.setdefault(helper, []).append(path)
    return found


@concluded
def _registered(project: Project) -> dict[str, list[str]]:
    words = {path: {*spelled} for path, spelled in _registering_words(project).items()}
    for helper, homes in _helpers(project).items():
        users = project.mentioning(helper)
        for user in users if len(users) <= COMMON_NAME_FILES else homes:
            words.setdefault(user, set()).add(helper)
    found: dict[str, list[str]] = {}
    for path in project.nearest_first(words):
        for name in _given_in(project, path, tuple(sorted(words[path]))):
            found.setdefault(name, []).append(path)
    return {name: sorted(found[name]) for name in sorted(found)}


@concluded
def _registering_functions(project: Project, path: str, words: tuple[str, ...]) -> list[str]:
    """The project's own helpers that may pass a view on to one of these calls."""
    module, routes = project.module(path), project.catalog.routes
    plain = (
        {*words} & routes.words & project.catalog.handler_registrations.words
    ) - _EVERYDAY_METHODS
    calls = (e for word in plain for e in module.mentions(word) if e.is_called) if module else ()
    return sorted(
        {outer.name for each in calls for outer in each.scope.functions_outwards()} - {""}
    )


@concluded
def _given_in(project: Project, path: str, words: tuple[str, ...]) -> list[str]:
    if (module := project.module(path)) is None:
        return []
    catalog, code, found = project.catalog, module.code, set[str]()
    aliases = [alias for alias, word in module.names.aliases.items() if word in words]
    generated = {
        each for each in _GENERATED.findall(code) if catalog.handler_registrations.may_end_in(each)
    }
    for mention in (
        each for word in (*words, *aliases, *generated) for each in module.mentions(word)
    ):
        start = end = mention.end
        if mention.is_called and mention.is_read:
            # `app.get("/")(view)` takes it in the second parentheses.
            second = call_end(code, start)
            end = call_end(code, second) if code.startswith("(", second) else second
            start = start if _takes_a_handler(project, mention) else second
        elif mention.word in catalog.handler_holders and _HOLDS.match(code, start):
            end = logical_line_end(code, start, len(code))
        found.update(map("".join, _GIVEN.findall(code, start, end)))
    for each in _PASSED_ON.finditer(code) if found else ():
        if found.intersection(WORD.findall(each[1] or each[2])):
            end = logical_line_end(code, each.end(), len(code))
            found.update(map("".join, _GIVEN.findall(code, each.end(), end)))
    made = {
        each[1]
        for each in (_MADE.finditer(code) if found else ())
        if found.intersection(WORD.findall(before(code, each.start()).partition(":")[0])[-1:])
    }
    return sorted(found | made | {module.unaliased(word) for word in found | made})


def _takes_a_handler(project: Project, mention: Mention) -> bool:
    """A word as usual as `get` does only in `web.get(...)`."""
    module, registrations = mention.module, project.catalog.handler_registrations
    word, name = module.unaliased(mention.word), mention.dotted_name()
    if word.upper() not in HTTPMethod.__members__:
        return (
            registrations.may_end_in(word)
            or word not in project.catalog.handler_decorators.words
            or _PATH_FIRST.match(module.text, mention.end) is not None
        )
    ending = "." + ".".join([*map(module.unaliased, name[0][-2:])] if name else "?")
    return any(each.endswith(ending) for each in registrations.names)


@concluded
def _heirs(project: Project) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for heir in sorted(name for name in _registered(project) if name[0].isupper()):
        family = [heir]
        for name in family:
            bases = (
                _bases_in(project, path).get(name, ()) for path in project.mentioning(f"def {name}")
            )
            family += sorted({base for each in bases for base in each} - {*family})
        for base in family[1:]:
            found.setdefault(base, []).append(heir)
    return found


@concluded
def _bases_in(project: Project, path: str) -> dict[str, list[str]]:
    text = module.text if (module := project.module(path)) else ""
    aliases = FileNames(text).aliases
    return {
        name: [aliases.get(e, e) for e in WORD.findall(bases)]
        for name, bases in _CLASS.findall(text)
    }
