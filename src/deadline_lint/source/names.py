"""Where and how names are written in one file's masked code. What they mean is not asked here."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from sys import intern
from typing import Literal

from deadline_lint.source.outline import Block, bracket_balance, unclosed_bracket
from deadline_lint.source.search import WORD, before, call_end, occurrences

# A `target` is assigned to, or is an argument's keyword. A `quoted` name may be an annotation.
Form = Literal["name", "attribute", "target", "quoted", "import", "definition"]

# Each starts with its word, not with a boundary, which makes the search ten times faster.
_IMPORT = re.compile(r"import\b(?<!\w.{6})[ \t]*+(?:\([^)]*|[^\n;]*)", re.DOTALL)
_DEFINITIONS = (
    re.compile(r"def\s(?<!\w....)\s*(\w+)", re.DOTALL),
    re.compile(r"class\s(?<!\w.{6})\s*(\w+)", re.DOTALL),
)
_BEFORE_IMPORT = re.compile(r"(?:^|[:;])\s*+((?:lazy\s+)?(?:from[\w.\s]+)?)$")
_IMPORTED = re.compile(r"([\w.]+|\*)(?:\s+as\s+(\w+))?")
_DEFINING = re.compile(r"\b(?:def|class)[ \t]+$")
_ASSIGNED = re.compile(r"\s*=(?!=)")
# What precedes the last word of the annotation in `db: orm.Session = ...`.
_ANNOTATING = re.compile(
    r"(?:\||(?:^|[(,])\s*+(?!(?:else|try|except|finally)\b)[\w.]++\s*+:)\s*+[\w.]*+$"
)
# It also takes the parenthesis that follows a mark, as in `writing(post, raises=Timeout)(url)`.
_CALLED = re.compile(r"[ \t]*(?:(?:,\s*\w+=[\w.]+)*,?\s*\))?\(")
_QUALIFIERS = re.compile(r"(?>\.\w+)*+")
_DECORATOR = re.compile(r"@\s*(?:\w+(?:\(\))?\.)*(\w+)")
_UNCALLED = re.compile(r"\b(\w+)\s*[,)\]]")
_ONE_TARGET = re.compile(r"\s*(\w+)\s*(?::[^=\n]*)?=(?!=)(?![^(\[{\n]*=)")
_TABLE = re.compile(r"(\w+)\s*(?::[^=\n]*)?=\s*(?:[\[{]|\((?!\s*[\w.]+\())")
_STORED = re.compile(r"\s*(?:[-+]?=(?!=)|:(?!=)[^\n]*\S|,[\w.,\s]*+[)\]]?\s*=(?!=))")
_COMPOUND = frozenset({"if", "try", "with", "for", "while", "match", "else", "except", "finally"})
_UP_TO_EQUALS = re.compile(r"[\w\s,.*()\[\]]*+(?:[-+*/|&^%@<>]*)=(?!=)")
_BINDS_AFTER = re.compile(r"\s*:[^\n]*\S|[\w\s,*()\[\]]*?\bin\b")
_BINDS_BEFORE = re.compile(r"\b(?:as|def|class|type)[\s(]+$")
_BINDS_ANYWHERE = ("import", "global ", "nonlocal ", "case ", " as (", " as [")


class FileNames:
    """The index of one file."""

    def __init__(self, code: str) -> None:
        self.code = code

    @cached_property
    def _imports(self) -> list[tuple[int, int, int]]:
        """Where each import statement starts, where its names start, and where it ends."""
        found = []
        for each in _IMPORT.finditer(self.code):
            line = self.code.rfind("\n", 0, each.start()) + 1
            if opening := _BEFORE_IMPORT.search(self.code[line : each.start()]):
                found.append((line + opening.start(1), each.start() + len("import"), each.end()))
        return found

    @cached_property
    def imported(self) -> dict[str, str]:
        """Each name that an import binds, `*` included, and its last word where it comes from."""
        names = " ".join([self.code[start:end] for _, start, end in self._imports])
        return {
            intern(alias or name.partition(".")[0]): intern(name.split(".")[-1 if alias else 0])
            for name, alias in _IMPORTED.findall(names)
        }

    def sources(self) -> list[tuple[str, str]]:
        """Each imported name as it is called where it comes from, after that module's last word."""
        return [
            (module.rpartition(".")[2].split(" ")[-1], name.rpartition(".")[2])
            for start, names, end in self._imports
            for module in [self.code[start : names - len("import")].rstrip()]
            for name, _ in _IMPORTED.findall(self.code, names, end)
        ]

    def imported_from(self, package: str) -> set[str]:
        """The words that the import statements which name the package bind, before any `as`."""
        statements = (self.code[start:end] for start, _, end in self._imports)
        words = {word for each in statements if package in each for word in WORD.findall(each)}
        return {name for name in self.imported.values() if name in words or name == "*"}

    @cached_property
    def aliases(self) -> dict[str, str]:
        return {bound: name for bound, name in self.imported.items() if bound != name}

    def aliases_of(self, word: str) -> list[str]:
        return [bound for bound, name in self.aliases.items() if name == word]

    def written(self, word: str, start: int, end: int) -> Iterator[tuple[int, Form, bool]]:
        """Each place where the word stands, with its form and whether it is called there."""
        code = self.code
        for at in occurrences(code, word, start, end):
            after, previous = at + len(word), code[at - 1]
            index = bisect_right(self._imports, (at + 1,))
            form: Form = "attribute" if previous == "." else "name"
            if index and at < self._imports[index - 1][2]:
                form = "import"
            elif previous in " \t" and _DEFINING.search(code, max(0, at - 12), at):
                form = "definition"
            elif code[after] in "\"'" or previous in "\"'":
                form = "quoted"
            elif _ASSIGNED.match(code, after) and not _ANNOTATING.search(before(code, at)):
                form = "target"
            yield at, form, form != "definition" and _CALLED.match(code, after) is not None

    def dotted_name(self, start: int, end: int) -> tuple[list[str], list[str]] | None:
        """The words up to and with this one, and those after it, if they make a plain `a.b.c`."""
        backwards = self.code[max(0, start - 200) : start][::-1]
        first = start - _QUALIFIERS.match(backwards).end()  # type: ignore[union-attr]
        if self.code[first - 1] == ".":
            return None
        later = _QUALIFIERS.match(self.code, end)[0]  # type: ignore[index]
        return self.code[first:end].split("."), later.split(".")[1:]

    def functions(self) -> Iterator[tuple[str, int]]:
        """The name of every function, at any depth, and where it stands."""
        return ((found[1], found.start(1)) for found in _DEFINITIONS[0].finditer(self.code))

    def parameters(self, word: str) -> Iterator[int]:
        """Where the word seems to be a function's parameter."""
        for at in occurrences(self.code, word):
            header = self.code.rfind("def ", max(0, at - 300), at)
            if header >= 0 and self.code.find(":\n", header, at) < 0:
                yield at

    def classes(self) -> Iterator[tuple[str, int]]:
        return ((found[1], found.start(1)) for found in _DEFINITIONS[1].finditer(self.code))

    def decorators(self, start: int, end: int) -> list[tuple[str, int]]:
        """The last word of each decorator's name, and where it stands."""
        found = _DECORATOR.finditer(self.code, start, end)
        return [(e[1], e.start(1)) for e in found if not before(self.code, e.start()).strip(" \t")]

    def passed(self, opening: int) -> list[str]:
        """The words that stand uncalled in `(a)(b)`."""
        second = call_end(self.code, opening)
        end = call_end(self.code, second) if self.code.startswith("(", second) else second
        return _UNCALLED.findall(self.code, opening, end)

    def may_define(self, start: int, end: int) -> bool:
        return any(each.search(self.code, start, end) for each in _DEFINITIONS)

    def only_target(self, block: Block) -> str | None:
        """The one name that a statement assigns to, if it is as plain as that."""
        found = _ONE_TARGET.match(text := self.code[block.start : block.end])
        is_plain = found and found[1] not in _COMPOUND and ";" not in text and ":=" not in text
        return found[1] if found and is_plain else None

    def table_around(self, block: Block, offset: int) -> str | None:
        table = _TABLE.match(self.code, block.start)
        opened = unclosed_bracket(self.code, block.start, offset) if table else None
        is_item = opened is not None and not WORD.match(self.code, opened - 1)
        return table[1] if table and is_item else None

    def may_store_attribute(self, start: int, end: int) -> bool:
        code = self.code
        return code[start - 1] == "." and bool(
            _STORED.match(code, end) or " as " in before(code, start)
        )

    def may_bind(self, block: Block, start: int, end: int) -> bool:
        """Whether the name that is written here may get a value here. A no is certain."""
        code = self.code
        if any(code.find(each, block.start, start) >= 0 for each in _BINDS_ANYWHERE):
            return True
        if _BINDS_BEFORE.search(code, max(0, start - 12), start):
            return True
        if code[start - 1] == "." or code[end] in ".(":
            return False
        equals = _UP_TO_EQUALS.match(code, end)
        is_target = equals and bracket_balance(code, block.start, equals.end()) <= 0
        return bool(is_target or _BINDS_AFTER.match(code, end))
