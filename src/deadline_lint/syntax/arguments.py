"""Matches a call's arguments to parameters, also through `*` and `**`."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from deadline_lint.settings.pack_schema import Argument
from deadline_lint.syntax.flow import called_as, reaching
from deadline_lint.syntax.nodes import (
    Attr,
    Call,
    Const,
    Expr,
    Name,
    Node,
    Param,
    dotted,
    is_op,
    operands,
)
from deadline_lint.syntax.scopes import Scope, function_of


class Passed(Struct):
    """What a call gives for one parameter."""

    values: list[Expr]
    # The function's own `*args`, `**kwargs` or dict of options, which may hold it.
    forwarded: list[Param]
    # Something else that is unpacked here and cannot be read.
    opaque: list[Expr]
    # Where the function's callers put it, if it is forwarded. The position counts `self`.
    onward: Argument | None = None

    @property
    def absent(self) -> bool:
        return not (self.values or self.forwarded or self.opaque)

    def forward(self, use: Expr, param: Param, onward: Argument) -> None:
        earlier = self.onward or onward
        if earlier != onward and (earlier.keyword or onward.position is not None):
            self.opaque.append(use)  # it can come in two ways that are not one argument
        self.forwarded.append(param)
        self.onward = replace(onward, position=earlier.position)


def written(call: Call, argument: Argument | None) -> Expr | None:
    """The argument where it stands in the call itself."""
    if argument is None:
        return None
    if argument.keyword and (found := call.keyword(argument.keyword)):
        return found
    if argument.position is not None:
        leading = call.args[: argument.position + 1]
        if len(leading) > argument.position and not any(arg.keyword or arg.star for arg in leading):
            return leading[-1].value
    return None


def dependency_in(call: Call) -> Expr | None:
    """What a call such as `Depends(get_user)` tells the framework to run."""
    return written(call, Argument(keyword="dependency", position=0))


def passed(call: Call, argument: Argument | None) -> Passed:
    found = Passed([], [], [])
    if direct := written(call, argument):
        found.values.append(direct)
    elif argument is not None:
        for index, arg in enumerate(call.args):
            if arg.star == "**" and argument.keyword:
                _read_mapping(arg.value, argument.keyword, found, 4)
            elif arg.star == "*" and argument.position is not None and index <= argument.position:
                _read_sequence(arg.value, argument.position - index, found)
    for key in argument.inside if argument else ():
        holders, found.values = found.values, []
        found.onward = found.onward and replace(found.onward, inside=(*found.onward.inside, key))
        for holder in holders:
            _read_options(holder, key, found)
    return found


def _read_sequence(node: Expr, place: int, found: Passed) -> None:
    if (param := own_parameter(node)) and param.kind == "*":
        found.forward(
            node, param, Argument(position=function_of(param).params.index(param) + place)
        )
    else:
        found.opaque.append(node)


def _read_options(node: Expr, key: str, found: Passed) -> None:
    """From a dict, or from the call that makes an options object."""
    bindings = reaching(node) if isinstance(node, Name) else []
    made = bindings[0].value if len(bindings) == 1 and bindings[0].kind == "assign" else node
    if isinstance(made, Call) and made.scope.module.unaliased(made.name)[:1].isupper():
        given = passed(made, Argument(keyword=key))
        found.values += given.values
        found.opaque += [made] if given.opaque or given.forwarded else []
    elif not isinstance(made, Const):
        _read_mapping(node, key, found, 4)


def entries(mapping: Expr, key: str) -> Passed:
    """What a dict, literal or built up in a variable, holds under `key`."""
    found = Passed([], [], [])
    _read_mapping(mapping, key, found, 4)
    return found


def _read_mapping(node: Expr, key: str, found: Passed, depth: int) -> None:
    inner: list[Expr] = []
    if is_op(node, "dict"):
        for item in operands(node, "dict"):
            inner += operands(item, "spread")
            if pair := operands(item, "pair"):
                found.values += pair[1:] if _is_key(pair[0], key) else []
    elif options := operands(node, "|", "or") or operands(node, "if")[::2]:
        inner = options
    elif isinstance(node, Call) and dotted(node.func) == "dict":
        found.values += filter(None, [node.keyword(key)])
        inner = [arg.value for arg in node.args if not arg.keyword]
    elif isinstance(node, Call) and isinstance(node.func, Attr) and node.name == "copy":
        inner = [node.func.value]
    elif isinstance(node, Name) and (bindings := reaching(node)):
        inner = [*_updates(node, key, found)]
        for binding in bindings:
            if isinstance(param := binding.node, Param):
                inside = replace(argument_for(param, False), inside=(key,))
                found.forward(node, param, Argument(keyword=key) if param.kind == "**" else inside)
            elif binding.value and binding.kind in ("assign", "update") and not binding.unpacked:
                inner.append(binding.value)
            else:
                found.opaque.append(node)
    else:
        found.opaque.append(node)
    for each in inner:
        if depth:
            _read_mapping(each, key, found, depth - 1)
        else:
            found.opaque.append(each)


def _updates(variable: Name, key: str, found: Passed) -> Iterator[Expr]:
    """Records what is stored under `key`, and yields the mappings that are merged in."""
    scope = variable.scope
    for binding in scope.bindings(f"{variable.id}[]"):
        index = operands(binding.node, "[]")[1]
        if binding.value and _is_key(index, key):
            found.values.append(binding.value)
        elif not isinstance(index, Const):
            found.opaque.append(index)
    for use in scope.uses(variable.id):
        if (
            isinstance(use.parent, Attr)
            and (call := called_as(use.parent))
            and use.start <= variable.start
        ):
            given = call.positional
            if call.name == "setdefault" and given[1:] and _is_key(given[0], key):
                found.values.append(given[1])
            elif call.name == "update":
                found.values += filter(None, [call.keyword(key)])
                yield from given


def _is_key(node: Node, key: str) -> bool:
    return isinstance(node, Const) and node.value == key


def argument_for(param: Param, bound: bool) -> Argument:
    """Where a call to the parameter's function passes it."""
    position = function_of(param).params.index(param) if param.kind == "positional" else None
    return as_bound(Argument(keyword=param.name, position=position), bound)


def as_bound(argument: Argument, bound: bool) -> Argument:
    """The same argument in a call that, if `bound`, leaves the first one out."""
    if not bound or argument.position is None:
        return argument
    return replace(argument, position=argument.position - 1 if argument.position else None)


def passed_for(call: Call, param: Param, bound: bool) -> Expr | None:
    return next(iter(passed(call, argument_for(param, bound)).values), None)


def takes_keyword(function: Scope, keyword: str) -> bool:
    return any(param.name == keyword or param.kind == "**" for param in function.params)


def own_parameter(node: Node | None) -> Param | None:
    """The parameter that `node` names, if it has not been reassigned."""
    found = [binding.node for binding in reaching(node)] if isinstance(node, Name) else []
    return found[0] if len(found) == 1 and isinstance(found[0], Param) else None
