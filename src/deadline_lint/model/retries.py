"""Every retry in a piece of code, from a library or hand-written."""

import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from deadline_lint.facts.arguments import own_parameter
from deadline_lint.facts.module import Module
from deadline_lint.facts.nodes import Call, Def, Expr, Loop, Node, Param
from deadline_lint.facts.scopes import Scope, function_of
from deadline_lint.model import calls
from deadline_lint.model.reach import Cover
from deadline_lint.model.retry import Retry
from deadline_lint.model.retry_loops import retry_loop
from deadline_lint.model.retry_policies import applied_to, used_at
from deadline_lint.model.retry_recursion import retry_by_recursion
from deadline_lint.model.scopes import is_interrupted, scopes_around
from deadline_lint.model.suspects import has_own_decorator, spelled
from deadline_lint.project.callees import functions
from deadline_lint.project.memo import cached, remembered
from deadline_lint.project.project import Project
from deadline_lint.source.search import line_start, suite_end

_LOOP = re.compile(r"\n[ \t]*(?:while\b|for [^\n]*? in (?P<source>[^\n]*))")
_REPEATING = frozenset({"while", "range", "sleep", "count"})
_LOOP_WORDS = _REPEATING | {"except", "status_code", "status", "ok"}
# A loop over what a helper of the project makes, which may be a library's policy.
_OVER_ATTEMPTS = re.compile(r"for (?:attempt\w* in |\w+ in [\w.]*?[Rr]etr[yi])")
_COUNTED = re.compile(r"range\(|count\(|cycle\(")
_RETRY_WORD = re.compile(r"(?i)retr[yi]|backoff")
_DECORATOR = re.compile(r"@([\w.]+)")
_FEW_DEFINITIONS = 3


def suspects(project: Project, module: Module) -> Iterator[int]:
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
    if _RETRY_WORD.search(decorator) or "esilien" in decorator:
        return True
    name = decorator.rpartition(".")[2]
    paths = project.words.mentioning(f"def {name}")
    for module in project.modules(paths) if len(paths) <= _FEW_DEFINITIONS else ():
        for block in module.scope.blocks:
            code = module.code[block.body : block.end] if block.name == name else ""
            if "def " in code and _LOOP.search(code) and _may_retry(code, None):
                return True
    return False


def _around_calls(project: Project, module: Module) -> Iterator[int]:
    """A function that calls out may retry by calling itself, or through any decorator."""
    for function in dict.fromkeys(map(module.scope.outlined_at, calls.suspects(project, module))):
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
        if not project.words.mentioning(library):
            continue
        if policy.needs:
            anywhere.update(filter(None, [policy.needs.keyword]))
        else:
            (by_library[library] if policy.kind == "function" else anywhere).add(word)
    return frozenset(filter(str.isidentifier, anywhere)), by_library


def _policy_words(project: Project, module: Module) -> Iterator[int]:
    present, by_library = _policy_spellings(project)
    for library in project.words_in(module, frozenset(by_library)):
        present |= by_library[library]
    for start, end in spelled(project, module, present):
        line = module.code[line_start(module.code, start) : start].lstrip()
        if module.code.startswith(("(", "="), end) or line.startswith(("@", "for ", "async for ")):
            yield start
    if "Retry" in module.text:  # the project's own subclass of a policy
        yield from (found.start() for found in re.finditer(r"Retry\w*\(", module.code))


@remembered(None)
def retry_at(project: Project, node: Node) -> Retry | None:
    """The retry that a loop, a call or a decorator is."""
    if isinstance(node.parent, Def) and node in node.parent.decorators:
        return applied_to(project, node.parent, node) if node.parent.kind == "def" else None
    if isinstance(node, Loop) and node.body.statements:
        return used_at(project, node) or retry_loop(project, node)
    if isinstance(node, Call) and node.name == node.scope.name:
        return retry_by_recursion(project, node) or used_at(project, node)
    if isinstance(node, Call) and (not project.sliced or _may_be_policy(node)):
        return used_at(project, node)
    return None


def _may_be_policy(call: Call) -> bool:
    """A method is looked into only if the call is spelled with some word for retrying."""
    return not hasattr(call.func, "attr") or _RETRY_WORD.search(call.text[:200]) is not None


def retries(project: Project, nodes: list[Node]) -> Iterator[Retry]:
    for node in nodes:
        if isinstance(node, Loop | Call) or isinstance(node.parent, Def):
            if found := retry_at(project, node):
                yield found


def decorating(project: Project, function: Scope) -> list[Retry]:
    """The retries that decorators put on a function, the project's own decorators included."""
    found = (
        retry_at(project, each) or own_decorator(project, function, each)
        for each in function.node.decorators
    )
    return [each for each in found if each]


def repeated_parameters(retry: Retry) -> list[Param]:
    """The callables that a helper or a decorator is given, and calls once an attempt."""
    found = (own_parameter(node.func) for node in retry.nodes if isinstance(node, Call))
    return [param for param in found if param]


@remembered(None)
def own_decorator(project: Project, function: Scope, decorator: Expr) -> Retry | None:
    """The loop inside one of the project's decorators, as it applies to `function`."""
    for maker in functions(project, decorator.func if isinstance(decorator, Call) else decorator):
        if "except" in maker.scope.code or "status" in maker.scope.code:
            for scope in maker.scope.family()[1:]:
                for retry in retries(
                    project, [node for node in scope.nodes if isinstance(node, Loop)]
                ):
                    if any(function_of(param) is not scope for param in repeated_parameters(retry)):
                        return replace(
                            retry,
                            node=decorator,
                            nodes=[],
                            functions=[function],
                            decorated=function,
                            attempts=_attempts_given(retry, decorator),
                        )
    return None


def _attempts_given(retry: Retry, decorator: Expr) -> int | None:
    """A count that the decorator's own arguments may override is not known."""
    return None if isinstance(decorator, Call) and decorator.args else retry.attempts


def cover_of(retry: Retry) -> Cover | None:
    """A timeout scope ends a retry only if its attempts and sleeps can be cancelled."""
    return is_interrupted if retry.cancellable else _never_cancelled


def _never_cancelled(project: Project, node: Node) -> bool:
    """Only the project's own kind of scope, such as an alarm, can stop blocking code."""
    return any(not scope.spec.names for scope in scopes_around(project, node))
