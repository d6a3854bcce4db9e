"""The oracle's index, built from a full parse. It shares no search of text with a normal run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from deadline_lint.source.names import FileNames, Form
from deadline_lint.syntax.flow import called_as
from deadline_lint.syntax.mentions import Mention
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Assign, Attr, Const, Def, Import, Name, Node, Param
from deadline_lint.syntax.scopes import scope_of

_WORD = re.compile(r"\w+")
_MARKS = {"attribute": ".", "definition": "def "}


class ParsedModule(Module):
    """A file that is parsed in one piece, and whose nodes say where each name is written."""

    @cached_property
    def _nodes(self) -> list[Node]:
        top = self.scope
        found = top.nodes_of(top.load(top.blocks[0]))
        for node in found:
            found += scope_of(node).nodes if isinstance(node, Def) else ()
        return found

    @cached_property
    def index(self) -> dict[str, list[Mention]]:
        found = defaultdict(list)
        for node in self._nodes:
            for word, start, form in _names_of(node):
                found[word].append(Mention(self, word, start, form, called_as(node) is not None))
        return found

    @cached_property
    def names(self) -> FileNames:
        return _ImportsFromNodes(self)

    def mentions(self, word: str, start: int = 0, end: int | None = None) -> list[Mention]:
        found = (e for e in self.index.get(word, ()) if start <= e.start < (end or len(self.text)))
        return sorted(found, key=lambda each: each.start)


class _ImportsFromNodes(FileNames):
    def __init__(self, module: ParsedModule) -> None:
        super().__init__(module.code)
        self._module = module

    @cached_property
    def imported(self) -> dict[str, str]:
        imports = (node for node in self._module._nodes if isinstance(node, Import))
        return {
            each.bound: each.name or (each.module.rpartition(".")[2] if each.alias else each.bound)
            for each in imports
        }


def _names_of(node: Node) -> Iterator[tuple[str, int, Form]]:
    if isinstance(node, Name | Attr):
        word = node.id if isinstance(node, Name) else node.attr
        is_target = isinstance(node.parent, Assign) and node in node.parent.targets
        form: Form = "name" if isinstance(node, Name) else "attribute"
        yield word, node.end - len(word), "target" if is_target else form
    elif isinstance(node, Def):
        yield node.name, node.start, "definition"
    elif isinstance(node, Param):
        yield node.name, node.end - len(node.text.lstrip("* ")), "name"
    elif isinstance(node, Import | Const):
        kind: Form = "import" if isinstance(node, Import) else "quoted"
        yield from ((e[0], node.start + e.start(), kind) for e in _WORD.finditer(node.text))


class NodeIndex:
    """Answers as `WordIndex.mentioning` does."""

    def __init__(self, modules: Iterable[Module]) -> None:
        self._files: dict[str, set[str]] = defaultdict(set)
        for module in (each for each in modules if isinstance(each, ParsedModule)):
            for word, mentions in module.index.items():
                for each in mentions:
                    is_dotted = module.text[each.start - 1] == "."
                    mark = "." if is_dotted else _MARKS.get(each.form, "use ")
                    for key in (word, mark + word, *[f"use {word}"] * is_dotted):
                        self._files[key].add(module.path)

    def mentioning(self, *words: str) -> list[str]:
        return sorted(set.intersection(*(self._files.get(word, set()) for word in words)))
