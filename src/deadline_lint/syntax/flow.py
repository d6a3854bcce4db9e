"""Control flow within one scope: what reaches a use, what guards it, and how a suite can end."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

from deadline_lint.syntax.bindings import Binding
from deadline_lint.syntax.nodes import (
    Arg,
    Assign,
    Call,
    Comp,
    Const,
    Def,
    Expr,
    Handler,
    If,
    Item,
    Jump,
    Loop,
    Name,
    Node,
    Op,
    Stmt,
    Suite,
    Try,
    With,
    is_op,
    operands,
)
from deadline_lint.syntax.scopes import Scope, scope_of

# Of one name's bindings under different conditions, only this many of the latest are followed.
_MOST_REACHING = 24


def reaching(use: Name) -> list[Binding]:
    """The bindings whose value `use` can read."""
    return lookup(use.id, use)


def lookup(name: str, place: Node) -> list[Binding]:
    scope: Scope | None = place.scope
    while scope is not None:
        own = scope is place.scope
        if (own or scope.kind != "class") and (found := scope.bindings(name)):
            if visible := _reaching_here(found, place) if own else _visible_inside(found, place):
                return visible
            if own and scope.kind == "function" and not all(map(_comprehension_of, found)):
                return []
        scope = scope.parent
    return []


def final(bindings: list[Binding]) -> list[Binding]:
    """Of a scope's bindings of one name, those that can hold once it has run."""
    kept = [binding for binding in bindings if not _comprehension_of(binding)]
    for index in reversed(range(len(kept))):
        binding = kept[index]
        if (
            _replaces(binding)
            and binding.node.scope is kept[0].node.scope
            and not _branch_of(binding.node)
        ):
            overloads = isinstance(binding.node, Def)  # a property's setter comes after its getter
            earlier = [
                b
                for b in kept[:index]
                if b.annotation
                or b.node.scope is not binding.node.scope
                or (overloads and isinstance(b.node, Def))
            ]
            return earlier + kept[index:]
    return kept


def _visible_inside(found: list[Binding], place: Node) -> list[Binding]:
    inner = [each for each in found if (comp := _comprehension_of(each)) and comp.contains(place)]
    if inner or found[0].node.scope.kind != "function":
        return inner or final(found)
    return [each for each in found if not _comprehension_of(each)]


def _reaching_here(found: list[Binding], use: Node) -> list[Binding]:
    around = [node for node in use.ancestors() if isinstance(node, Comp | Loop)]
    for comp in (node for node in around if isinstance(node, Comp)):
        if not comp.loops[0].source.contains(use):
            if own := [each for each in found if _comprehension_of(each) is comp]:
                return own
    visible: list[Binding] = []
    split = bisect_right(found, use.start, key=lambda binding: binding.at)
    for index in range(split - 1, -1, -1):
        binding = found[index]
        if _comprehension_of(binding) or exclusive(binding.node, use):
            continue
        visible.append(binding)
        if len(visible) == _MOST_REACHING:
            break
        branch = _branch_of(binding.node)
        if (
            _replaces(binding)
            and binding.node.scope is use.scope
            and (not branch or branch.contains(use))
        ):
            around = [node for node in around if not node.contains(binding.node)]
            break
    visible.reverse()
    loops = [node for node in around if isinstance(node, Loop) and _repeats(node, use)]
    if loops:
        visible += [
            each
            for each in found[split:]
            if each.at <= loops[-1].end and not _comprehension_of(each)
        ]
    return visible


def _replaces(binding: Binding) -> bool:
    return binding.kind != "update" and (binding.kind != "assign" or binding.value is not None)


def _comprehension_of(binding: Binding) -> Node | None:
    if binding.kind == "element":
        loop = next(node for node in binding.node.ancestors() if isinstance(node, Loop))
        return loop.parent if isinstance(loop.parent, Comp) else None
    return None


def _branch_of(node: Node) -> Node | None:
    """The innermost construct around `node` that may be passed over."""
    for outer in node.ancestors():
        if isinstance(outer, Def):
            return None
        if isinstance(outer, Loop | Handler) or (
            isinstance(outer, Suite) and not isinstance(outer.parent, With)
        ):
            return outer
    return None


def dominates(first: Node, second: Node) -> bool:
    """Whether `first` has run whenever `second` is reached, exceptions aside."""
    if first.scope is not second.scope or first.start >= second.start:
        return False
    for outer in first.ancestors():
        if outer.contains(second):
            break
        if isinstance(outer, Suite) and isinstance(outer.parent, If | Loop | Handler):
            return False
    return not exclusive(first, second)


def exclusive(first: Node, second: Node) -> bool:
    """Whether one pass through the code cannot run `first` and then `second`."""
    child = first
    for outer in first.ancestors():
        if outer.contains(second):
            if isinstance(outer, If):
                return child is not outer.test and not child.contains(second)
            if isinstance(outer, Try):
                others = (each for each in outer.handlers if each is not child)
                return isinstance(child, Handler) and any(
                    each.contains(second) for each in (*others, outer.orelse)
                )
            if is_op(outer, "if"):
                test = operands(outer, "if")[1]
                return child is not test and not test.contains(second)
            return False
        if isinstance(outer, Suite) and isinstance(outer.parent, If | Handler):
            if exits(outer.statements) <= {"return"} or (
                exits(outer.statements) <= {"return", "raise"} and not _may_be_caught(outer, second)
            ):
                return True
        child = outer
    return False


def _may_be_caught(node: Node, later: Node) -> bool:
    return any(
        isinstance(outer, Try) and outer.body.contains(node) and not outer.body.contains(later)
        for outer in node.ancestors()
    )


def exits(statements: Sequence[Stmt]) -> set[str]:
    """How a suite can end: `next`, `return`, `raise`, `break` or `continue`.

    Only explicit raises count, and each handler of a `try` is taken to be reachable.
    """
    found: set[str] = set()
    for statement in statements:
        ways = _exits(statement)
        found |= ways - {"next"}
        if "next" not in ways:
            return found
    return found | {"next"}


def _exits(node: Stmt) -> set[str]:
    if isinstance(node, Jump):
        return {"next" if node.kind == "pass" else node.kind}
    if isinstance(node, If):
        return exits(node.body.statements) | exits(node.orelse.statements)
    if isinstance(node, With):
        return exits(node.body.statements)
    if isinstance(node, Loop):
        inside = exits(node.body.statements)
        after = set() if is_endless(node) else exits(node.orelse.statements)
        return (inside & {"return", "raise"}) | after | ({"next"} if "break" in inside else set())
    if isinstance(node, Try):
        ways = exits([*node.body.statements, *node.orelse.statements])
        ways = ways.union(*(exits(handler.body.statements) for handler in node.handlers))
        closing = exits(node.finalbody.statements)
        return (closing - {"next"}) | (ways if "next" in closing else set())
    return {"next"}


def following(node: Node, limit: Node | None = None) -> Iterator[Stmt]:
    """The statements that come after `node` in each suite around it, as far out as `limit`."""
    child = node
    for outer in (*node.ancestors(), None):
        if outer is None or isinstance(outer, Suite):
            suite = outer.statements if outer else node.scope.body
            yield from (statement for statement in suite if statement.start >= child.end)
        elif isinstance(outer, Try) and child is not outer.finalbody:
            yield from outer.orelse.statements if child is outer.body else ()
            yield from outer.finalbody.statements
        if outer is None or outer is limit:
            return
        child = outer


def guards(node: Node, limit: Node | None = None) -> Iterator[tuple[Expr, bool]]:
    """The tests that must have come out as given for `node` to run, from `limit` inwards."""
    child = node
    for outer in (*node.ancestors(), None):
        if isinstance(outer, If) and child is not outer.test:
            yield outer.test, child is outer.body
        elif outer is None or isinstance(outer, Suite):
            for earlier in outer.statements if outer else node.scope.body:
                if isinstance(earlier, If) and earlier.end <= child.start:
                    if "next" not in exits(earlier.body.statements):
                        yield earlier.test, False
                    elif "next" not in exits(earlier.orelse.statements):
                        yield earlier.test, True
        if outer is None or outer is limit:
            return
        child = outer


def is_endless(loop: Loop) -> bool:
    return loop.target is None and isinstance(loop.source, Const) and bool(loop.source.value)


def loops_around(node: Node) -> list[Loop]:
    """The loops that repeat `node`, a comprehension's included, innermost first."""
    found: list[Loop] = []
    for outer in node.ancestors():
        if isinstance(outer, Loop) and _repeats(outer, node):
            found.append(outer)
        elif isinstance(outer, Comp) and not outer.loops[0].source.contains(node):
            found += reversed(outer.loops)
    return found


def _repeats(loop: Loop, node: Node) -> bool:
    return loop.body.contains(node) or (loop.target is None and loop.source.contains(node))


def own_nodes(loop: Loop) -> list[Node]:
    """The nodes of a loop's body that are in no loop statement nested in it."""
    nested = [node for node in loop.body.walk() if isinstance(node, Loop) and node.body.statements]
    inner = {node for each in nested for node in each.body.walk()}
    return [node for node in loop.body.walk() if node not in inner]


def turn_exits(loop: Loop, statement: Node, first: Sequence[Stmt] = ()) -> set[str]:
    """How a turn of `loop` can end when `first` runs in place of one of its statements."""
    return exits([*first, *following(statement, loop.body)])


def goes_round(ways: set[str]) -> bool:
    return not ways.isdisjoint(("next", "continue"))


def enclosing_clause(node: Node, within: Node | None = None) -> Handler | None:
    """The innermost `except` clause that `node` is in."""
    clause = next((outer for outer in node.ancestors() if isinstance(outer, Handler)), None)
    return clause if clause and (within is None or within.contains(clause)) else None


def handlers_around(node: Node) -> Iterator[Handler]:
    """The `except` clauses that can see an error from `node`, in the order they are tried."""
    child = node
    for outer in node.ancestors():
        if isinstance(outer, Try) and child is outer.body:
            yield from outer.handlers
        child = outer


def contexts_around(node: Node) -> Iterator[Item]:
    """The context managers that are open at `node`, innermost first."""
    child = node
    for outer in node.ancestors():
        if isinstance(outer, With):
            yield from (item for item in reversed(outer.items) if item.end <= child.start)
        child = outer


def suspends(node: Node) -> bool:
    """Whether `node` itself is a point where a coroutine can be cancelled."""
    return is_op(node, "await") or (isinstance(node, Loop | With) and node.is_async)


def is_awaited(node: Node) -> bool:
    parent = node.parent
    if isinstance(parent, Item):
        return isinstance(parent.parent, With) and parent.parent.is_async
    return parent is not None and suspends(parent) and not isinstance(parent, With)


def passed_to(node: Node) -> Call | None:
    """The call that gets `node` as an argument, alone or inside a literal or comprehension."""
    parent = node.parent
    while isinstance(parent, Comp) or is_op(parent, "list", "tuple", "set", "star"):
        parent = parent.parent  # type: ignore[union-attr]
    return parent.parent if isinstance(parent, Arg) and isinstance(parent.parent, Call) else None


def called_as(node: Node) -> Call | None:
    parent = node.parent
    return parent if isinstance(parent, Call) and parent.func is node else None


def assigned_to(node: Node) -> list[Expr]:
    """The targets that take the value of `node`, awaited or not."""
    parent = node.parent
    if isinstance(parent, Op) and parent.op in ("await", "or", "if"):
        return assigned_to(parent)
    if isinstance(parent, Item):
        return [parent.target] if parent.target else []
    return parent.targets if isinstance(parent, Assign) and parent.value is node else []


def results(function: Scope) -> list[Expr]:
    """What a function returns or yields."""
    found = [
        node.value for node in function.nodes if isinstance(node, Jump) and node.kind == "return"
    ]
    found += [operand for node in function.nodes for operand in operands(node, "yield")]
    return [node for node in found if node is not None]


def deep_walk(node: Node) -> Iterator[Node]:
    """As `walk`, but also through the bodies of lambdas."""
    for each in node.walk():
        yield each
        if isinstance(each, Def) and each.kind == "lambda":
            for statement in scope_of(each).body:
                yield from deep_walk(statement)


def origins(node: Node, depth: int = 4) -> Iterator[Node]:
    """`node` and all that flows into it through variables, itself first."""
    seen: set[Node] = set()
    level = [node]
    for _ in range(depth):
        sources: list[Node] = []
        for each in (part for root in level for part in deep_walk(root)):
            if each not in seen:
                seen.add(each)
                yield each
                if isinstance(each, Name):
                    sources += [b.value for b in reaching(each) if b.value is not None]
        level = sources
