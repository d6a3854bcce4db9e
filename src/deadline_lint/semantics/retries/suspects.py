"""Where a file's text may hold a retry."""

import re
from collections import defaultdict
from collections.abc import Iterator

from deadline_lint.program.project import Project
from deadline_lint.semantics.suspects import has_own_decorator, spelled
from deadline_lint.semantics.timeouts import outbound_calls as calls
from deadline_lint.source.search import enclosing_defs, line_start, suite_end
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Attr, Call

_LOOP = re.compile(r"\n[ \t]*(?:while\b|for [^\n]*? in (?P<source>[^\n]*))")
_REPEATING = frozenset({"while", "range", "sleep", "count"})
_LOOP_WORDS = _REPEATING | {"except", "status_code", "status", "ok"}
# A loop over what a helper of the project makes, which may be a library's policy.
_OVER_ATTEMPTS = re.compile(r"for (?:attempt\w* in |\w+ in [\w.]*?[Rr]etr[yi])")
_COUNTED = re.compile(r"range\(|count\(|cycle\(")
_RETRY_WORD = re.compile(r"(?i)retr[yi]|backoff")
_DECORATOR = re.compile(r"@([\w.]+)")
_KEPT_GLOBALLY = re.compile(r"\n(\w++)(?::[^=\n]*)? = (?:\w+\.)*(\w+)\(")
_RETURNED = re.compile(r"return (?:\w+\.)*(\w+)\(")
_FEW_DEFINITIONS = 3


@cached
def retry_suspects(project: Project, module: Module) -> list[int]:
    return [*_suspects(project, module)]


def _suspects(project: Project, module: Module) -> Iterator[int]:
    words = project.words_in(module, _LOOP_WORDS)
    yield from _policy_words(project, module)
    yield from _around_calls(project, module)
    if any(_may_repeat(project, word) for word in _DECORATOR.findall(module.text)):
        decorators = _DECORATOR.finditer(module.code)
        yield from (found.start(1) for found in decorators if _may_repeat(project, found[1]))
    if _OVER_ATTEMPTS.search(module.text):
        yield from (found.end() - 1 for found in _OVER_ATTEMPTS.finditer(module.code))
    if words & _REPEATING and words - _REPEATING:
        code = module.code
        for loop in _LOOP.finditer(code):
            if loop["source"] is None or _COUNTED.search(loop["source"]) or "sleep" in words:
                body = code[loop.end() : suite_end(code, loop.end() - 1)]
                if _may_retry(body, loop["source"]):
                    yield loop.end() - 1


@cached
def _may_repeat(project: Project, decorator: str) -> bool:
    """Whether its name speaks of retrying, or the project defines it with a loop inside."""
    if _RETRY_WORD.search(decorator):
        return True
    name = decorator.rpartition(".")[2]
    paths = project.mentioning(f"def {name}")
    for module in project.modules(paths) if len(paths) <= _FEW_DEFINITIONS else ():
        for block in module.scope.blocks:
            code = module.code[block.body : block.end] if block.name == name else ""
            if "def " in code and _LOOP.search(code) and _may_retry(code, None):
                return True
    return False


def _around_calls(project: Project, module: Module) -> Iterator[int]:
    """A function that calls out may retry by calling itself, or through any decorator."""
    top, offsets = module.scope, [*calls.suspects(project, module)]
    for function in {*map(top.outlined_at, offsets), *map(top.scope_at, offsets)}:
        if function.kind == "function":
            if function.code.count(f"{function.name}(") > 1:
                yield function.end - 1
            if has_own_decorator(function):
                yield function.start


def _may_retry(body: str, source: str | None) -> bool:
    if source is not None and not _COUNTED.search(source) and "sleep" not in body:
        return False
    return "except" in body or (
        ("status" in body or ".ok" in body or "is_success" in body)
        and any(word in body for word in ("continue", "return", "break"))
    )


@cached
def _policy_spellings(project: Project) -> tuple[frozenset[str], dict[str, set[str]]]:
    """The words that may apply a policy in any file, and those that need their library named."""
    anywhere, by_library = set[str](), defaultdict[str, set[str]](set)
    for name, policy in project.catalog.retries.names.items():
        library, word = name.partition(".")[0], name.rpartition(".")[2]
        if not project.mentioning(library):
            continue
        if policy.needs:
            anywhere.update(filter(None, [policy.needs.keyword]))
            if policy.base and project.mentioning(policy.needs.keyword or ""):
                anywhere.update(filter(None, [policy.base.keyword]))
            if policy.needs.position is not None and policy.kind == "task":
                anywhere.add(word)
        else:
            (by_library[library] if policy.kind == "function" else anywhere).add(word)
    return frozenset(filter(str.isidentifier, anywhere)), by_library


@cached
def _own_policies(project: Project) -> frozenset[str]:
    """The globals that hold a library's policy, and the functions that return one."""
    found = set[str]()
    for library, words in _policy_spellings(project)[1].items():
        paths = {path for word in words for path in project.mentioning(library, word)}
        for module in project.modules(sorted(paths)):
            text = module.text
            found.update(kept[1] for kept in _KEPT_GLOBALLY.finditer(text) if kept[2] in words)
            for made in (each for each in _RETURNED.finditer(text) if each[1] in words):
                found.update(header[2] for header in enclosing_defs(text, made.start()))
    return frozenset(found)


def _policy_words(project: Project, module: Module) -> Iterator[int]:
    present, by_library = _policy_spellings(project)
    present |= _own_policies(project)
    for library in project.words_in(module, frozenset(by_library)):
        present |= by_library[library]
    for start, end in spelled(project, module, present):
        line = module.code[line_start(module.code, start) : start].lstrip()
        if module.code.startswith(("(", "="), end) or line.startswith(("@", "for ", "async for ")):
            yield start
    if "Retry" in module.text:  # the project's own subclass of a policy
        yield from (found.start() for found in re.finditer(r"Retry\w*\(", module.code))


def may_be_policy(project: Project, call: Call) -> bool:
    """A method is looked into only if the call is spelled with some word for retrying."""
    return (
        not isinstance(call.func, Attr)
        or call.name in _own_policies(project)
        or _RETRY_WORD.search(call.text[:200]) is not None
    )
