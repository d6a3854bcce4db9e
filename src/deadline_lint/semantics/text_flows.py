"""Where the value of a word goes within one file, as far as its text shows."""

import re
from collections.abc import Iterator, Set

from deadline_lint.semantics.seeds import Kind, Seeds
from deadline_lint.source.search import (
    AS_NAME,
    before,
    call_end,
    enclosing_defs,
    lines_before,
    occurrences,
)

# A word that gets a value, what it then is, and whether other files can reach it.
Flow = tuple[str, Kind, bool]

# What may stand between a target and the word that gives it its value, and after that word.
_LEAD = (
    r"(?:[^=\n]*\b(?:or|else)\s+)?[\s(]*(?:await\s+)?(?:[\w.]*(?:writing|reading|sending)\()?"
    r"(?:\w+(?:\([^()]*\))?\.)*$"
)
_ITEM = re.compile(r"\[[^\[\]\n]*\]")
_TRAIL = re.compile(r"[ \t]*(?:[\n),:=|\]\"']|(?:or|if|as)\b)")
_ASSIGNED = re.compile(rf"(?<![\w\]])([^\W\d]\w*)\s*(?::[^=()]+)?:?=(?!=){_LEAD}")
# Only a collection of its own: a shared one, such as `app.data`, holds all kinds of things.
_STORED = re.compile(rf"^\s*(?:self\.|cls\.)?(\w+){_ITEM.pattern}\s*=(?!=){_LEAD}")
_ANNOTATED = re.compile(
    r"(?:^\s*(?:self\.)?|[(,]\s*)([^\W\d]\w*): (?:[\w.]+\[|[\w.]+ \| |[\"'])*[\w.]*$"
)
_RESULT = re.compile(rf"-> (?:[\w.]+\[|[\w.]+ \| |[\"'])*[\w.]*$|^\s*(?:return|yield)\b{_LEAD}")
_BASE = re.compile(r"\s*class\s+(\w+)")
_CONTINUED = re.compile(rf"(?!\s*(?:return|yield)\b)\s*\.?{_LEAD}")
_IS_TARGET = re.compile(r"=(?!=)|:\s*\S.*=")
_UNCALLED = re.compile(r"[ \t]*[,)\n]")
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


def flows(code: str, word: str, kind: Kind, seeds: Seeds) -> Iterator[Flow]:
    """Each word that takes its value from `word`."""
    for offset in occurrences(code, word):
        end = offset + len(word)
        # The type that something is cast to stands for the whole cast.
        after = call_end(code, offset - 1 if code.endswith("cast(", 0, offset) else end)
        is_reply = after > end and word in seeds.functions
        if not is_reply and (renamed := AS_NAME.match(code, after)):
            yield renamed[1], _as_renamed(word, kind, seeds), False
            # A client made with the function's own timeout, and not handed out, makes it a wrapper.
            maker = kind != "handoff" and _forwarder(code, offset, code[end:after], kind)
            if maker and not any(f"{way} {renamed[1]}\n" in code for way in ("yield", "return")):
                yield maker, "wrapper", True
        for verb_end, verb in calls_on(code, offset, word, kind, seeds.verbs):
            if code[verb_end] != "(":  # the method itself is kept, perhaps in a partial
                kept = _receivers(code, offset, seeds)
                yield from ((name, "method", exported) for name, exported in kept)
            arguments = code[verb_end : call_end(code, verb_end)]
            made: Kind = "handoff" if kind == "handoff" or verb in seeds.pool_verbs else "wrapper"
            if forwarder := _forwarder(code, offset, arguments, made):
                yield forwarder, made, True
        if picked := picked_from(code, offset):
            arguments = code[picked : call_end(code, picked)]
            if forwarder := _forwarder(code, offset, arguments, "wrapper"):
                yield forwarder, "wrapper", True
        while (link := _LINK.match(code, after)) and link[1] in seeds.makers:
            after = call_end(code, link.end())
        # A collection stands for the clients in it. `Future[int]` is no collection.
        if word.islower() and (item := _ITEM.match(code, end)):
            end = after = item.end()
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


def _as_renamed(word: str, kind: Kind, seeds: Seeds) -> Kind:
    """A function's new name is no verb and has no definition, so every call of it has to count."""
    return "sdk" if word in seeds.functions else "method" if kind == "wrapper" else kind


def _receivers(code: str, offset: int, seeds: Seeds) -> Iterator[tuple[str, bool]]:
    """The variable, parameter, function or subclass that gets the value at `offset`."""
    prefix = before(code, offset)
    if base := _BASE.match(prefix):
        if "(" in prefix and "[" not in prefix:
            yield from ((base[1], True), ("super", False))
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
    elif found := _STORED.match(prefix):
        yield found[1], False
    elif _RESULT.search(prefix) and (function := next(enclosing_defs(code, offset), None)):
        yield function[2], True


def _continues(prefix: str, seeds: Seeds) -> bool:
    """Whether a line that starts so gives its value to what an earlier line has opened."""
    if "=" in prefix:
        return False
    plain = seeds.transparent.sub("", prefix) if "(" in prefix else prefix
    return _CONTINUED.fullmatch(plain) is not None


def picked_from(code: str, offset: int) -> int | None:
    """The end of the `getattr` that takes a method from the word at `offset`."""
    if code.endswith(("getattr(", "getattr(self."), 0, offset):
        return call_end(code, code.rfind("(", 0, offset))
    return None


def calls_on(
    code: str, offset: int, word: str, kind: Kind, verbs: Set[str]
) -> Iterator[tuple[int, str]]:
    """The end and the name of each call in the chain that starts at `word` and may matter."""
    end = offset + len(word)
    if code.endswith(("def ", "class "), 0, offset):
        return
    direct, method = kind != "client" or word in verbs, ""
    while True:
        after = call_end(code, end)
        if direct and (after > end or (method in verbs and _UNCALLED.match(code, end))):
            yield end, method or word
        link = _LINK.match(code, after)
        if link is None or kind not in ("client", "sdk"):
            return
        end, method, direct = link.end(), link[1], kind == "sdk" or link[1] in verbs


def _forwarder(code: str, offset: int, arguments: str, kind: Kind) -> str | None:
    """The nearest function around this call that seems to pass its own timeout or work on to it."""
    passes = _WORK_GIVEN.match(arguments) if kind == "handoff" else _TIMEOUT_GIVEN.search(arguments)
    if passes is None:
        return None
    for header in enclosing_defs(code, offset):
        signature = code[header.end() : call_end(code, code.find("(", header.end()))]
        annotations = dict(_PARAMETER.findall(signature))
        if kind == "handoff":
            given = [annotations[name] for name in passes.groups() if name in annotations]
            return header[2] if any(not each or _RUNNABLE.search(each) for each in given) else None
        has_timeout = any("timeout" in name.lower() for name in annotations)
        if has_timeout or annotations.keys() & {*_FORWARDED.findall(arguments)}:
            return header[2]
    return None
