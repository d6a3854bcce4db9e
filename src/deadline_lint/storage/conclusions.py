"""Answers that outlive a run, each with what it read.

An `@observed` function is an input, such as a file's digest or a look-up in the index. A
`@concluded` one is stored. It holds for as long as every input and conclusion that it read,
however indirectly, gives the same result when asked again. So a conclusion that is worked out
again and comes out the same leaves all that rest on it standing.

Both kinds take the project and then plain data, and return plain data, as their annotations say.
"""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property, wraps
from hashlib import sha1
from importlib import import_module
from typing import Any, Protocol, TypeVar, get_type_hints

from msgspec import Struct, msgpack
from msgspec.structs import replace

from deadline_lint.storage.cache import Cache
from deadline_lint.storage.exchange import Exchange
from deadline_lint.storage.memo import Basis, F, Memo, packed, unpacked

T = TypeVar("T")

_encode = msgpack.Encoder(order="deterministic").encode
# The entry is rewritten without what was replaced, once that is this share of its conclusions.
_MOST_REPLACED = 1 / 8


class _Records(Struct, array_like=True):
    """A question is its function's name, a space and its encoded arguments.

    Reads are packed, as a hook has to load all of them and looks at few.
    """

    # By the question, the answer and what it read.
    conclusions: dict[bytes, tuple[bytes, bytes]] = {}
    # By the read.
    questions: dict[int, bytes] = {}
    groups: dict[int, bytes] = {}
    # Reads that never hold.
    distrusted: set[int] = set()

    def take_in(self, later: "_Records") -> None:
        self.conclusions |= later.conclusions
        self.questions |= later.questions
        self.groups |= later.groups
        self.distrusted |= later.distrusted

    def still_needed(self) -> "_Records":
        """The conclusions that no other has read, such as files' findings, and all below them."""
        read = {*self.questions.values()}
        kept = _Records({key: each for key, each in self.conclusions.items() if key not in read})
        pending, kept.distrusted = kept.conclusions, self.distrusted
        while pending:
            step = _Records(pending)
            step.gather(self.questions, self.groups, kept)
            kept.take_in(step)
            asked = {*step.questions.values()} - kept.conclusions.keys()
            pending = {key: self.conclusions[key] for key in asked if key in self.conclusions}
        return kept

    def gather(
        self, questions: dict[int, bytes], groups: dict[int, bytes], known: "_Records"
    ) -> None:
        """Takes those that the conclusions here rest on, unless they are `known`."""
        pending, seen = [reads for _, reads in self.conclusions.values()], set[int]()
        while pending:
            seen |= (fresh := set(unpacked(pending.pop())) - seen)
            for read in fresh:
                if read in known.questions or read in known.groups:
                    continue
                if read in groups:
                    pending.append(self.groups.setdefault(read, groups[read]))
                elif read in questions:
                    self.questions.setdefault(read, questions[read])


class Concluding(Protocol):
    memo: Memo
    conclusions: "Conclusions"


class _Kind:
    """One marked function."""

    ask: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], is_stored: bool) -> None:
        self.function, self.is_stored = function, is_stored
        self.prefix = f"{function.__module__.partition('.')[2]}.{function.__name__} ".encode()
        assert _KINDS.setdefault(self.prefix, self) is self

    @cached_property
    def decoders(self) -> tuple[msgpack.Decoder[Any], msgpack.Decoder[Any]]:
        """For its arguments, and for its result."""
        types, code = get_type_hints(self.function), self.function.__code__
        named = tuple(types[name] for name in code.co_varnames[1 : code.co_argcount])
        takes_any_number = code.co_flags & 0x04
        each = (types[code.co_varnames[1]], ...) if takes_any_number else named
        return msgpack.Decoder(tuple[each]), msgpack.Decoder(types["return"])  # type: ignore[valid-type]


_KINDS: dict[bytes, _Kind] = {}


def kind_named(prefix: bytes) -> _Kind:
    if prefix not in _KINDS:  # its module is one of those that are imported late
        import_module(f"deadline_lint.{prefix.decode().rpartition('.')[0]}")
    return _KINDS[prefix]


def observed(function: F) -> F:
    """For a cheap look at the project's files. Only its result counts, not what it reads."""
    return _asking(function, _Kind(function, is_stored=False))


def concluded(function: F) -> F:
    """For a dear answer that is in no cycle of questions."""
    return _asking(function, _Kind(function, is_stored=True))


def _asking(function: F, kind: _Kind) -> F:
    @wraps(function)
    def ask(project: Concluding, *args: Hashable) -> Any:
        memo = project.memo
        known = memo.answers[kind].get(args) or project.conclusions.answer(project, kind, args)
        memo.reads.update(known[1])
        return known[0]

    vars(ask)["kind"], kind.ask = kind, ask
    return ask  # type: ignore[return-value]


def recalled(function: Callable[..., T], project: Concluding, *args: Hashable) -> T | None:
    """What a `@concluded` function would return, if that is known without running it."""
    kind, conclusions = vars(function)["kind"], project.conclusions
    stored = conclusions.standing(project, conclusions.question(kind, args))
    return kind.decoders[1].decode(stored) if stored else None


class Conclusions:
    """With no cache, nothing is recorded."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._journal = cache.journal("conclusions")
        self.exchange: Exchange | None = None
        self._unsaved = _Records()
        self._questions: dict[int, bytes] = {}
        self._holding: set[int] = set()
        self._doubted: set[int] = set()

    def question(self, kind: _Kind, args: tuple[Hashable, ...]) -> bytes:
        is_needed = self._journal or (self.exchange and kind.is_stored)
        return kind.prefix + self._encoded(args) if is_needed else b""

    def answer(self, project: Concluding, kind: _Kind, args: tuple[Any, ...]) -> tuple[Any, Basis]:
        memo, question = project.memo, self.question(kind, args)
        if not (encoded := self._drawn(project, question) if kind.is_stored else b""):
            answer, reads = memo.apart(kind.function, project, *args)
            encoded = self._encoded(answer) if kind.is_stored or self._journal else b""
            if kind.is_stored and self._journal:
                self._unsaved.conclusions[question] = encoded, packed(reads)
            if kind.is_stored and self.exchange and not self._cache.unsettled:
                self.exchange.offer(question, encoded)
        if kind.is_stored and encoded:  # also when new, or a dict's order could differ when warm
            answer = kind.decoders[1].decode(encoded)
        basis: Basis = ()
        if self._journal:
            self._questions[read := _number(question, encoded)] = question
            basis = (read,)
        memo.answers[kind][args] = answer, basis
        return answer, basis

    def _drawn(self, project: Concluding, question: bytes) -> bytes:
        """By another worker, or in an earlier run."""
        return (self.exchange and self.exchange.take(question)) or self.standing(project, question)

    def standing(self, project: Concluding, question: bytes) -> bytes:
        """The stored answer, if it still holds."""
        stored = self._stored.conclusions.get(question)
        return stored[0] if stored and self._all_hold(project, stored[1]) else b""

    def _all_hold(self, project: Concluding, reads: bytes) -> bool:
        if self._holding.issuperset(numbers := unpacked(reads)):
            return True
        for read in numbers:
            if read not in self._holding:
                if read in self._doubted:
                    return False
                self._doubted.add(read)  # already, in case an edit has made it ask its own asker
                if not self._holds(project, read):
                    return False
                self._holding.add(read)
        return True

    def _holds(self, project: Concluding, read: int) -> bool:
        if read in self._stored.distrusted:
            return False
        if not (question := self._stored.questions.get(read)):
            return read in self._stored.groups and self._all_hold(
                project, self._stored.groups[read]
            )
        cut = question.index(b" ") + 1
        kind = kind_named(question[:cut])
        if kind.is_stored and (stored := self.standing(project, question)):
            return _number(question, stored) == read
        args = kind.decoders[0].decode(question[cut:])
        try:
            known = project.memo.answers[kind].get(args) or self.answer(project, kind, args)
        except Exception:  # it may be about a file that is gone; if it still matters, it is asked
            return False
        return read in known[1]

    def save(self, memo: Memo, distrusted: Iterable[int]) -> None:
        """Whatever rests on a `distrusted` read is worked out again in every run."""
        new, self._unsaved = self._unsaved, _Records()
        if self._journal and new.conclusions and not self._cache.unsettled:
            new.distrusted = {*distrusted} - (stored := self._stored).distrusted
            new.gather(self._questions, memo.groups, stored)
            stored.take_in(replace(new, conclusions={}))
            self._journal.append(msgpack.encode(new))

    def take_in_others(self) -> None:
        """Those that other runs have saved meanwhile, as a host's other processes do."""
        self._catch_up(self._stored)

    @cached_property
    def _stored(self) -> _Records:
        written = self._catch_up(whole := _Records())
        if self._journal and written > len(whole.conclusions) * (1 + _MOST_REPLACED):
            whole = whole.still_needed()
            self._journal.clear()
            self._journal.append(msgpack.encode(whole))
        return whole

    def _catch_up(self, stored: _Records) -> int:
        """Returns the number of conclusions that were read."""
        count = 0
        for data in self._journal.appended() if self._journal else ():
            stored.take_in(records := msgpack.decode(data, type=_Records))
            count += len(records.conclusions)
        return count

    def _encoded(self, value: object) -> bytes:
        try:
            return _encode(value)
        except UnicodeError:  # such as a file name that is not text
            self._cache.unsettled = True
            return b""


def _number(question: bytes, answer: bytes) -> int:
    return int.from_bytes(sha1(question + answer, usedforsecurity=False).digest()[:8], signed=True)
