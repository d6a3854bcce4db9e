"""Values that are stored in attributes and collections."""

import re

from deadline_lint.source.search import before
from deadline_lint.syntax.bindings import Binding
from deadline_lint.syntax.flow import called_as, final
from deadline_lint.syntax.nodes import Attr, Expr, Node, dotted, last_word
from deadline_lint.syntax.scopes import Scope

_STORED = re.compile(r"\s*(?:[-+]?=(?!=)|:(?!=)[^\n]*\S|,[\w., ]*=(?!=))")
_ADDERS = frozenset({"append", "add", "appendleft"})


def own_members(cls: Scope, name: str) -> list[Binding]:
    """What the class's body and its methods bind to `name`, without what it inherits."""
    return final(cls.bindings(name)) + stores_to(cls, "", name)


def stores_to(scope: Scope, receiver: str, name: str) -> list[Binding]:
    """Assignments to `receiver.name` anywhere inside `scope`; by default to `self` or `cls`."""
    code, places = scope.module.code, []
    target = f"{receiver}.{name}"
    offset = code.find(target, scope.start, scope.end)
    while offset >= 0:
        if _STORED.match(code, offset + len(target)) or " as " in before(code, offset):
            places.append(scope.scope_at(offset))
        offset = code.find(target, offset + 1, scope.end)
    return [
        binding
        for place in dict.fromkeys(places)
        for binding in place.bindings(f".{name}")
        if isinstance(binding.node, Attr)
        and _is_receiver(dotted(binding.node.value), receiver, place, scope)
    ]


def _is_receiver(spelled: str, receiver: str, place: Scope, cls: Scope) -> bool:
    if receiver:
        return spelled.endswith(receiver)
    while place.parent and place.parent.kind == "function":
        place = place.parent
    own = [param.name for param in place.params[:1]]
    return place.owner is cls and spelled in (*own, cls.name)


def additions(collection: Node) -> list[Expr]:
    """What the function puts into a collection, by `append`, `add` or assigning an item."""
    scope, spelled = collection.scope, dotted(collection)
    found = [each.value for each in scope.bindings(f"{spelled}[]") if each.value]
    for use in scope.uses(last_word(collection)):
        method = use.parent
        if isinstance(method, Attr) and method.attr in _ADDERS and dotted(use) == spelled:
            found += call.positional[:1] if (call := called_as(method)) else []
    return found
