"""Values that are stored in attributes and collections."""

import re
from collections.abc import Iterator

from deadline_lint.syntax.bindings import Binding
from deadline_lint.syntax.flow import called_as, final
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Attr, Expr, Node, dotted, last_word
from deadline_lint.syntax.scopes import Scope

# Methods that put one item into a collection, and those that put in several.
ADDERS = frozenset({"append", "add", "appendleft", "put", "put_nowait", "set"})
FILLERS = ADDERS | {"extend", "update"}
# Functions that give the items of a collection again, and methods that do.
COPIES = frozenset({"list", "set", "tuple", "frozenset", "sorted", "reversed", "zip", "enumerate"})
VIEWS = frozenset({"items", "values", "keys", "copy"})
_FILLING = re.compile(rf"\[[^=]{{,200}}\]\s*=(?!=)|\.(?:{'|'.join(sorted(ADDERS))})\(")


def own_members(cls: Scope, name: str) -> list[Binding]:
    """What the class's body and its methods bind to `name`, without what it inherits."""
    return final(cls.bindings(name)) + stores_to(cls, "", name)


def stores_to(scope: Scope, receiver: str, name: str) -> list[Binding]:
    """Assignments to `receiver.name` anywhere inside `scope`; by default to `self` or `cls`."""
    module = scope.module
    stored = (each for each in module.mentions(name, scope.start, scope.end) if each.may_be_stored)
    places = (each.scope for each in stored)
    return [
        binding
        for place in dict.fromkeys(places)
        for binding in place.bindings(f".{name}")
        if isinstance(binding.node, Attr)
        and _is_receiver(dotted(binding.node.value), receiver, place, scope)
    ]


def stores_from_outside(module: Module, name: str) -> Iterator[tuple[Binding, Node]]:
    """Each assignment to `holder.name` with its holder, other than those to `self`."""
    stored = (each for each in module.mentions(name) if each.may_be_stored)
    places = (each.scope for each in stored if not module.code.endswith("self.", 0, each.start))
    for binding in (b for place in dict.fromkeys(places) for b in place.bindings(f".{name}")):
        if isinstance(node := binding.node, Attr) and not node.scope.name.startswith("test"):
            yield binding, node.value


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
        if isinstance(method, Attr) and method.attr in ADDERS and dotted(use) == spelled:
            found += call.positional[:1] if (call := called_as(method)) else []
    return found


def additions_below(scope: Scope, word: str) -> Iterator[Expr]:
    """The same for a module's or an object's collection, in every function of `scope`."""
    code = scope.module.code
    for mention in scope.module.mentions(word, scope.start, scope.end):
        if _FILLING.match(code, mention.end) and (node := mention.parse()):
            if isinstance(node, Attr) or node.scope is scope or not node.scope.bindings(word):
                yield from additions(node)
