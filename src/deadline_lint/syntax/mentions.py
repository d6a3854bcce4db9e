"""One place where a name is written, known before anything there is parsed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from deadline_lint.source.names import Form
from deadline_lint.syntax.nodes import Attr, Const, Def, Name, Node
from deadline_lint.syntax.scopes import Scope, scope_of

if TYPE_CHECKING:
    from deadline_lint.syntax.module import Module


class Mention(Struct, frozen=True):
    module: Module
    word: str
    start: int
    form: Form
    is_called: bool

    @property
    def end(self) -> int:
        return self.start + len(self.word)

    @property
    def is_read(self) -> bool:
        return self.form in ("name", "attribute")

    @property
    def scope(self) -> Scope:
        """The innermost named scope, which a definition's header counts towards."""
        return self.module.scope.scope_at(self.start)

    def dotted_name(self) -> tuple[list[str], list[str]] | None:
        return self.module.names.dotted_name(self.start, self.end)

    @property
    def is_annotated(self) -> bool:
        return self.module.code.startswith(": ", self.end)

    @property
    def is_kept(self) -> bool:
        """Whether it is an attribute that is taken as it is, perhaps to be called later."""
        following = self.module.code[self.end : self.end + 4]
        return self.form == "attribute" and following.startswith((",", ")", "\n", " if ", " or "))

    @property
    def may_be_stored(self) -> bool:
        return self.module.names.may_store_attribute(self.start, self.end)

    @property
    def in_class_header(self) -> bool:
        code = self.module.code
        opening = code.rfind("class ", max(0, self.start - 400), self.start)
        is_near = opening >= 0 and code.find(":", opening, self.start) < 0
        return is_near and self.scope.kind == "class"

    def parse(self) -> Node | None:
        """The name, attribute or quoted name. Only its own statement is parsed."""
        start, end = self.start, self.end
        pending: list[Node] = [*self.scope.statements_at(start)]
        while pending:
            node = pending.pop()
            if isinstance(node, Def):
                pending += [*node.children(), *(scope_of(node).body if not node.name else ())]
            elif node.start <= start and end <= node.end:
                if isinstance(node, Const) or (isinstance(node, Name | Attr) and node.end == end):
                    return node
                pending += node.children()
        return None
