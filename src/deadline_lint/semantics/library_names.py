"""The dotted names by which code gets from an import to a client, a queue or a retry policy."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct

from deadline_lint.program.project import Project
from deadline_lint.settings.catalog import Catalog, Table, names
from deadline_lint.settings.pack_schema import Resource
from deadline_lint.storage.conclusions import observed
from deadline_lint.storage.memo import cached

Purpose = Literal["outbound", "queueing", "retry", "resource", "query"]

_STEP = re.compile(r"\.|\(\)|(?<=\*\*)|$")


class LibraryNames(Struct):
    # The packs' entries, such as `requests.Session().get`, and every name on the way to one.
    entries: Table[bool]
    on_the_way: Table[bool]
    # For each library, the words that a file may import from it, and those that it must spell.
    importable: dict[str, Table[bool]]
    spelled: dict[str, set[str]]
    # Base classes that matter for one attribute only, each with its name.
    models: dict[str, str]


@cached
def library_names(project: Project, purpose: Purpose) -> LibraryNames:
    return _leading_to(project.catalog, *(e for e in _entries(project, purpose) if e[0] != "?"))


@lru_cache(maxsize=20)
def _leading_to(catalog: Catalog, *entries: str) -> LibraryNames:
    ends, aliases = {*entries}, dict(catalog.aliases.names)
    while True:
        on_the_way = names(
            sorted({name[: at.start()] for name in ends for at in _STEP.finditer(name)})
        )
        if not (leading := [alias for alias, target in aliases.items() if target in on_the_way]):
            break
        ends.update(leading)
        aliases = {alias: target for alias, target in aliases.items() if alias not in ends}
    for alias, target in catalog.aliases.names.items():
        if "." not in alias:  # a whole library under another name
            ends |= {alias + end[len(target) :] for end in ends if end.startswith(f"{target}.")}
    importable, spelled = defaultdict(set), defaultdict(set)
    are_clients = all(each in catalog.calls.names for each in entries)
    for name in ends:
        words = name.partition("(")[0].replace("**", "*").split(".")
        importable[words[0]].update(words)
        spelled[words[0]].add(words[-1].lstrip("*") if "*" not in words[0] else "")
        if are_clients and words[0] not in sys.stdlib_module_names:
            # A file may only pass a module on, as `from google.cloud import storage` does.
            spelled[words[0]].update(filter(str.isidentifier, words[1:][-2:-1]))
    tables = {library: names(sorted(words)) for library, words in importable.items()}
    models = (e.rpartition(".")[::2] for e in catalog.role("model-attribute").names if e in ends)
    return LibraryNames(names(entries), on_the_way, tables, dict(spelled), dict(models))


@observed
def _is_ever_none(project: Project, keyword: str) -> bool:
    unset = re.compile(rf"{keyword}\W+None")
    return any(unset.search(each.text) for each in project.modules(project.mentioning(keyword)))


def _may_be_endless(project: Project, wait: Resource) -> bool:
    keyword = None if wait.none_is_default else wait.client_timeout and wait.client_timeout.keyword
    return wait.default is None or bool(keyword and _is_ever_none(project, keyword))


def _entries(project: Project, purpose: Purpose) -> Iterator[str]:
    """Not those that a word gives away wherever it stands, as `apply_async` does."""
    catalog = project.catalog
    if purpose == "outbound":
        yield from catalog.calls.names
    elif purpose == "retry":
        for name, policy in catalog.retries.names.items():
            if policy.kind != "request" and not (policy.kind == "task" and policy.needs):
                yield from (name, f"{name}().wraps")
    elif purpose in ("resource", "query"):
        # Only those that a rule can report: with no limit, or blocking the event loop.
        for name, wait in catalog.resources.names.items():
            is_query = wait.kind in ("query", "commit") or not _may_be_endless(project, wait)
            if (is_query and not wait.asynchronous) if purpose == "query" else not is_query:
                yield name
    else:
        tables: list[Table[Any]] = [catalog.enqueues, catalog.waits]
        for name, entry in (item for table in tables for item in table.names.items()):
            is_plain = name.endswith("()") or name.rpartition(".")[2] in catalog.role(
                "everyday-verb"
            )
            if is_plain and getattr(entry, "queued", True):
                yield name
