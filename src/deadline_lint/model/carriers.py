"""Which words may hold a client or a queue, or name a wrapper: found in the text alone.

Nearly every `.get(` is a dictionary's. Following words from each library's types through
assignments, annotations and factories shows the few that are worth parsing. This only chooses
where to look; what a name really is, the resolver decides.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct, msgpack

from deadline_lint.catalog import Catalog
from deadline_lint.facts.module import Module
from deadline_lint.project.callers import imported_words, siblings
from deadline_lint.project.memo import cached
from deadline_lint.project.project import Project
from deadline_lint.source.search import (
    WORD,
    any_word,
    before,
    call_end,
    enclosing_def,
    lines_before,
    occurrences,
)

# A `client` has known methods; any method of an `sdk` may go out. A `wrapper` passes a timeout
# on to such a call, and a `handoff` passes work on to a pool or a task.
Kind = Literal["client", "sdk", "wrapper", "handoff"]
Words = dict[str, Kind]
_Flow = tuple[str, Kind, bool]

_ROUNDS = 5
_COMMON = 60
_FEW_DEFINITIONS = 8
# What may stand between a target and the word that gives it its value, and after that word.
_LEAD = r"(?:[^=\n]*\b(?:or|else)\s+)?[\s(]*(?:await\s+)?(?:\w+(?:\([^()]*\))?\.)*$"
_TRAIL = re.compile(r"[ \t]*(?:[\n),:=|\]\"']|(?:or|if|as)\b)")
_ASSIGNED = re.compile(rf"(?<![\w\]])([^\W\d]\w*)\s*(?::[^=()]+)?:?=(?!=){_LEAD}")
_ANNOTATED = re.compile(
    r"(?:^\s*(?:self\.)?|[(,]\s*)([^\W\d]\w*): (?:[\w.]+\[|[\w.]+ \| |[\"'])*[\w.]*$"
)
_RESULT = re.compile(rf"-> (?:[\w.]+\[|[\w.]+ \| |[\"'])*[\w.]*$|^\s*(?:return|yield)\b{_LEAD}")
_BASE = re.compile(r"\s*class\s+(\w+)")
_CONTINUED = re.compile(rf"(?!\s*(?:return|yield)\b)\s*\.?{_LEAD}")
_IS_TARGET = re.compile(r"=(?!=)|:\s*\S.*=")
_UNCALLED = re.compile(r"[ \t]*[,)\n]")
_NAMED_AFTER = re.compile(r"\s+as\s+(\w+)")
_LINK = re.compile(r"(?:\[[^\]\n]*\])?\s*\)?\s*\.\s*(\w+)")
_TIMEOUT_GIVEN = re.compile(r"\*\*\w|timeout", re.IGNORECASE)
_FORWARDED = re.compile(r"(?:\*\*|timeout\s*=[^,\n]*?)\b(\w+)\s*(?=[,)\n]|or\b|if\b)")
# The first argument, or the second after what looks like a pool, perhaps inside `partial`.
_WORK_GIVEN = re.compile(
    r"\s*\(\s*(?:(?:None|[\w.]*(?i:executor|pool|exec)[\w.]*(?:\(\))?),\s*)?"
    r"(?:[\w.]*partial\(\s*)?(?:lambda:\s*(\w+)\(|(\w+)\s*[,)])"
)
_PARAMETER = re.compile(r"[(,*]\s*(?!self\b|cls\b)(\w+)\s*(?::\s*([^,=\n]*)|(?=[=,)]))")
_RUNNABLE = re.compile(r"Call|Coro|Await|Future|Any|Func|^_?[A-Z]\b")
# The method that is picked is called further on, under any name.
_PICKED_FROM = ("getattr(", "getattr(self.")
_KEYWORDS = frozenset({"else", "lambda", "try", "if", "self", "cls", "None", "return"})


class _Seeds(Struct):
    # For each import name, the words that start a chain: types, factories and functions.
    by_library: dict[str, Words]
    verbs: frozenset[str]
    handoffs: frozenset[str]
    # The start of a call that gives back what it is given.
    transparent: re.Pattern[str]
    # Libraries where any method gives a client: what finds the receivers of their calls.
    fluent: dict[str, re.Pattern[str]]
    # The verbs whose call gives a reply, and not a client.
    functions: frozenset[str]
    # Classes that are used as clients themselves. Their names are apt to be a project's too.
    static: frozenset[str]
    # All the libraries, starts and hand-offs.
    words: frozenset[str] = frozenset()


class _Derived(Struct, array_like=True):
    local: Words
    # Functions, classes and globals, which other files can reach.
    exported: Words


class Carriers(Struct):
    exported: Words
    # For each file, the exported words that it is taken to use.
    used: dict[str, Words]
    # Every word that holds a client somewhere: an attribute or parameter of that name may too.
    anywhere: Words


@cached
def _seeds(project: Project) -> _Seeds:
    catalog: Catalog = project.catalog
    by_library: dict[str, Words] = defaultdict(dict)
    tables = (catalog.calls, catalog.enqueues, catalog.waits)
    types: dict[str, Kind] = {}
    entries = (item for table in tables for item in table.names.items())
    for name in (
        name for name, entry in entries if name[0] != "?" and getattr(entry, "queued", True)
    ):
        head, called, _ = name.rpartition("()")
        if called and (name in catalog.calls.names or name.rpartition(".")[2] in _EVERYDAY):
            if name.endswith("*") or head not in types:
                types[head] = "sdk" if name.endswith("*") else "client"
        elif name in catalog.calls.names:
            *_, module, function = name.split(".")
            by_library[name.partition(".")[0]].update({module: "client", function: "client"})
    renamed = {
        alias.removesuffix("()"): target.removesuffix("()")
        for alias, target in catalog.aliases.names.items()
    }
    for name in (*types, *renamed):
        if not name.endswith(".*") and (kind := types.get(name) or types.get(renamed[name])):
            by_library[name.partition(".")[0]][name.rpartition(".")[2]] = kind
    for alias, target in renamed.items():
        if "." not in alias and target in by_library:
            by_library[alias] = {**by_library[target], alias: "client"}
    handoffs = [
        name
        for name, entry in catalog.enqueues.names.items()
        if entry.work and entry.kind != "queue"
    ]
    transparent = catalog.words("passthrough", "partial", "dependency") | {"cast", "setdefault"}
    static = [
        alias
        for alias, target in catalog.aliases.names.items()
        if re.fullmatch(r"\w+\.[A-Z]\w*", alias) and target.endswith("()")
    ]
    for library in {alias.partition(".")[0] for alias in static}:
        by_library[library][library] = "client"
    verbs = frozenset().union(*(table.words for table in tables))
    clients = {name.rpartition("()")[0] for name in catalog.calls.names}
    factories = {name.rpartition(".")[2] for name, made in renamed.items() if made in clients}
    seeds = _Seeds(
        dict(by_library),
        verbs,
        frozenset(name.rpartition(".")[2] for name in handoffs) - _EVERYDAY,
        re.compile(rf"(?:await\s+)?[\w.]*{any_word(transparent)}\((?:[^,()]*,\s*)?"),
        _fluent(catalog),
        frozenset(filter(str.islower, verbs)) - factories,
        frozenset(name.rpartition(".")[2] for name in static),
    )
    everything = seeds.handoffs.union(by_library, seeds.fluent, *by_library.values())
    seeds.words = frozenset(filter(str.isidentifier, everything))
    return seeds


def _fluent(catalog: Catalog) -> dict[str, re.Pattern[str]]:
    found = {}
    for chain in (name for name in catalog.aliases.names if name.endswith(".*()")):
        start = chain.removesuffix("*()")
        verbs = [name.removeprefix(start) for name in catalog.calls.names if name.startswith(start)]
        if verbs:
            found[chain.partition(".")[0]] = re.compile(rf"\b(\w+)\.{any_word(verbs)}\(")
    return found


# Method names so usual that they mean nothing unless the receiver is a carrier.
_EVERYDAY = frozenset(
    {"get", "put", "map", "send", "join", "wait", "exception", "add", "schedule", "publish"}
)


def everyday(word: str) -> bool:
    return word in _EVERYDAY


@cached
def carriers(project: Project) -> Carriers:
    stored = project.cache.get("carriers")
    known = msgpack.decode(stored, type=dict[str, _Derived]) if stored else {}
    kept: dict[str, _Derived] = {}
    found = Carriers({}, {}, {})
    holders: set[tuple[str, str]] = set()
    pending = _seed_files(project)
    for _ in range(_ROUNDS):
        fresh: dict[tuple[str, str], Kind] = {}
        for path in sorted(pending):
            used = found.used.get(path, {})
            key = f"{project.index.digests[path]}{sorted(used.items())}"
            kept[key] = derived = known.get(key) or _derive(project, project.module(path), used)
            found.anywhere.update(
                item for item in derived.local.items() if item[1] in ("client", "sdk")
            )
            holders.update((word, path) for word in derived.local)
            for word, kind in derived.exported.items():
                found.exported.setdefault(word, kind)
                fresh[word, path] = kind
        pending = set()
        for (word, path), kind in fresh.items():
            for user in _users(project, word, path):
                if user != path and word not in found.used.setdefault(user, {}):
                    found.used[user][word] = kind
                    pending.add(user)
    for word, files in Counter(word for word, _ in holders).items():
        if word in found.anywhere and len(project.words.mentioning(word)) > files * _COMMON:
            del found.anywhere[word]  # such as `data`, which is almost always something else
    if kept.keys() != known.keys():
        project.cache.put("carriers", msgpack.encode(kept))
    return found


def _seed_files(project: Project) -> set[str]:
    seeds, mentioning = _seeds(project), project.words.mentioning
    paths = {path for word in seeds.handoffs for path in mentioning(word)}
    for library, words in seeds.by_library.items():
        if "*" in library:
            paths.update(mentioning(library.rpartition("_")[2]))
        else:
            for word in words:
                paths.update(mentioning(library) if "*" in word else mentioning(library, word))
    return paths


def _users(project: Project, word: str, path: str) -> list[str]:
    """The files that may mean this file's `word`. A usual word needs its module named too."""
    index, used = project.words, f"use {word}"
    paths = index.mentioning(used)
    is_compound = len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", word)) > 1
    if len(index.mentioning(f"def {word}")) <= _FEW_DEFINITIONS and (
        is_compound or len(paths) <= _COMMON
    ):
        return paths
    parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
    named = index.mentioning(used, *parts[-2:])
    return [*(named if len(named) <= _COMMON or is_compound else ()), *siblings(paths, path)]


@cached
def local_carriers(project: Project, module: Module) -> Words:
    found = carriers(project)
    used = found.used.get(module.path, {})
    if not project.has(module.path):
        held = project.words_in(module, frozenset(found.exported))
        used = {word: kind for word, kind in found.exported.items() if word in held}
    return _derive(project, module, used).local


def _derive(project: Project, module: Module | None, used: Words) -> _Derived:
    found = _Derived({}, {})
    if module is None:
        return found
    seeds = _seeds(project)
    words = project.words_in(module, seeds.words)
    for library, starts in seeds.by_library.items():
        if library in words or (library[0] == "*" and library[1:] in module.text):
            for start, kind in starts.items():
                spelled = _matching(module, start) if "*" in start else {start} & words
                for word in sorted(spelled):
                    if _is_imported(project, module, word, library, seeds):
                        found.local[word] = kind
    for library in seeds.fluent.keys() & words:
        found.local.update(dict.fromkeys(seeds.fluent[library].findall(module.code), "client"))
    found.local.update(dict.fromkeys(sorted(seeds.handoffs & words), "handoff"))
    for word, kind in used.items():
        # Another file's `client` or `request` must not hide `boto3.client` or `urllib.request`.
        own = found.local.get(word)
        if kind == "sdk" or not (own == "sdk" or (own == "client" and word in seeds.verbs)):
            found.local[word] = kind
    pending = list(found.local)
    while pending:
        word = pending.pop()
        for name, kind, exported in _flows_in(project, module, word, found.local[word]):
            if exported and not name.startswith("__"):
                found.exported.setdefault(name, kind)
            if name not in _KEYWORDS and (
                name not in found.local or (kind, found.local[name]) == ("sdk", "client")
            ):
                found.local[name] = kind
                pending.append(name)
    return found


def _matching(module: Module, pattern: str) -> set[str]:
    literal = max(pattern.split("*"), key=len)
    lines = (
        " ".join(re.findall(f"(?m)^.*{literal}.*", module.code)) if literal in module.code else ""
    )
    return {word for word in WORD.findall(lines) if fnmatchcase(word, pattern)}


def _is_imported(project: Project, module: Module, word: str, library: str, seeds: _Seeds) -> bool:
    """A function such as `get` starts a chain only where it is imported by that name."""
    if word in seeds.static:
        return f"from {library} import" in module.code
    return (
        word not in seeds.functions
        or not imported_words(project, module).isdisjoint({word, "*"})
        # A submodule can be reached through its package, as in `urllib.request.urlopen`.
        or (
            f".{word}." in module.code
            and any(f".{word}.{each}(" in module.code for each in seeds.by_library[library])
        )
    )


@cached
def _flows_in(project: Project, module: Module, word: str, kind: Kind) -> list[_Flow]:
    """A file is gone through again in each round that brings it a new word."""
    return list(dict.fromkeys(_flows(module.code, word, kind, _seeds(project))))


def _flows(code: str, word: str, kind: Kind, seeds: _Seeds) -> Iterator[_Flow]:
    """Each word that takes its value from `word`, and whether other files can reach it."""
    for offset in occurrences(code, word):
        end = offset + len(word)
        after = call_end(code, end)
        is_reply = after > end and word in seeds.functions
        if not is_reply and (renamed := _NAMED_AFTER.match(code, after)):
            # A function's new name is no verb, so every call of it has to count.
            yield renamed[1], "sdk" if word in seeds.functions else kind, False
            # A client made with the function's own timeout, and not handed out, makes it a wrapper.
            maker = kind != "handoff" and _forwarder(code, offset, code[end:after], kind)
            if maker and not any(f"{way} {renamed[1]}\n" in code for way in ("yield", "return")):
                yield maker, "wrapper", True
        for verb_end in calls_on(code, offset, word, kind, seeds.verbs):
            if code[verb_end] != "(":  # the method itself is kept, perhaps in a partial
                kept = _receivers(code, offset, seeds)
                yield from ((name, "wrapper", exported) for name, exported in kept)
            if forwarder := _forwarder(
                code, offset, code[verb_end : call_end(code, verb_end)], kind
            ):
                yield forwarder, "handoff" if kind == "handoff" else "wrapper", True
        is_value = kind in ("client", "sdk") and not is_reply
        if (
            is_value
            and _TRAIL.match(code, after)
            and not code.endswith(("def ", "class "), 0, offset)
        ):
            if _LINK.match(code, after) or (after == end and _IS_TARGET.match(code, end)):
                continue
            yield from (
                (name, kind, exported) for name, exported in _receivers(code, offset, seeds)
            )


def _receivers(code: str, offset: int, seeds: _Seeds) -> Iterator[tuple[str, bool]]:
    """The variable, parameter, function or subclass that gets the value at `offset`."""
    prefix = before(code, offset)
    if base := _BASE.match(prefix):
        yield from [(base[1], True)] if "(" in prefix and "[" not in prefix else []
        return
    if ")" in prefix or _continues(prefix, seeds):
        above, _, prefix = lines_before(code, offset).rpartition("\n")
        while _continues(prefix, seeds):
            opening = above.replace("()", "  ").rfind("(")
            if opening < 0:
                return
            above, _, prefix = above[: opening + 1].rpartition("\n")
    if "(" in prefix:
        prefix = seeds.transparent.sub("", prefix)
    is_type = code[offset].isupper()
    if found := _ASSIGNED.search(prefix) or (is_type and _ANNOTATED.search(prefix)):
        yield found[1], found.start(1) == 0
    elif _RESULT.search(prefix) and (function := enclosing_def(code, offset)):
        yield function[2], True


def _continues(prefix: str, seeds: _Seeds) -> bool:
    """Whether a line that starts so gives its value to what an earlier line has opened."""
    if "=" in prefix:
        return False
    plain = seeds.transparent.sub("", prefix) if "(" in prefix else prefix
    return _CONTINUED.fullmatch(plain) is not None


def calls_on(code: str, offset: int, word: str, kind: Kind, verbs: frozenset[str]) -> Iterator[int]:
    """Where the name ends of each call in the chain that starts at `word` and may matter."""
    end = offset + len(word)
    if code.endswith(("def ", "class "), 0, offset):
        return
    direct, method = kind != "client" or word in verbs, ""
    while True:
        after = call_end(code, end)
        if direct and (after > end or (method in verbs and _UNCALLED.match(code, end))):
            yield end
        link = _LINK.match(code, after)
        if link is None or kind in ("wrapper", "handoff"):
            return
        end, method, direct = link.end(), link[1], kind == "sdk" or link[1] in verbs


def _forwarder(code: str, offset: int, arguments: str, kind: Kind) -> str | None:
    """The enclosing function, if it seems to pass its own timeout or work on to this call."""
    passes = _WORK_GIVEN.match(arguments) if kind == "handoff" else _TIMEOUT_GIVEN.search(arguments)
    header = enclosing_def(code, offset) if passes else None
    if passes is None or header is None:
        return None
    signature = code[header.end() : call_end(code, code.find("(", header.end()))]
    annotations = dict(_PARAMETER.findall(signature))
    if kind == "handoff":
        given = [annotations[name] for name in passes.groups() if name in annotations]
        return header[2] if any(not each or _RUNNABLE.search(each) for each in given) else None
    has_timeout = any("timeout" in name.lower() for name in annotations)
    return (
        header[2] if has_timeout or annotations.keys() & {*_FORWARDED.findall(arguments)} else None
    )


@cached
def _weak_words(project: Project) -> frozenset[str]:
    return frozenset(carriers(project).anywhere) - _seeds(project).verbs


@cached
def suspect_calls(project: Project, module: Module) -> dict[int, Kind]:
    """For each call that may reach a client, a queue or a wrapper, where its name ends."""
    verbs = _seeds(project).verbs
    local, anywhere = local_carriers(project, module), carriers(project).anywhere
    held = project.words_in(module, _weak_words(project))
    weak = {word: anywhere[word] for word in sorted(held) if word not in local}
    found: dict[int, Kind] = {}
    for word, kind in (weak | local).items():
        if word in weak and not any(f"{word}{link}" in module.text for link in (".", "().")):
            continue
        for offset in occurrences(code := module.code, word):
            if word in local and code.endswith(_PICKED_FROM, 0, offset):
                found[offset + len(word)] = kind
            inherited = code.endswith("self.", 0, offset) and f"self.{word} = " not in code
            wide = word in local or inherited or "_" in word.strip("_")
            found.update(
                dict.fromkeys(calls_on(code, offset, word, kind if wide else "client", verbs), kind)
            )
    return found
