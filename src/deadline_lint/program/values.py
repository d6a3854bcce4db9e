"""What an expression can stand for. No value at all means that it is unknown."""

from msgspec import Struct

from deadline_lint.syntax.nodes import Call, Node, Param
from deadline_lint.syntax.scopes import Scope


class Library(Struct, frozen=True):
    """Something from outside the project, by its rule-pack name: `requests.Session().get`."""

    name: str
    # The calls that made it, first to last, where they are known.
    origins: tuple[Call, ...] = ()
    # The project's subclass that it is an instance of, or the function that it wraps.
    owner: Scope | None = None
    # The calls to factories that returned it, innermost first.
    via: tuple[Call, ...] = ()


class Package(Struct, frozen=True):
    """A module or folder of the project, by its path without a suffix."""

    path: str


class Function(Struct, frozen=True):
    scope: Scope
    # Whether the first parameter is already given.
    bound: bool = False


class Class(Struct, frozen=True):
    scope: Scope


class Instance(Struct, frozen=True):
    scope: Scope
    origin: Call | None = None


class Written(Struct, frozen=True):
    """A literal, a comprehension or an operation, as it stands in the code."""

    node: Node


class Partial(Struct, frozen=True):
    call: Call


class Given(Struct, frozen=True):
    """Whatever callers pass for a parameter, followed by attributes and calls: `.session.get`."""

    param: Param
    suffix: str = ""
    # The calls that the suffix stands for.
    calls: tuple[Call, ...] = ()


class Container(Struct, frozen=True):
    """A collection that is known only by what its elements can be."""

    elements: "tuple[Value, ...]"
    # For a tuple, those at each place.
    places: "tuple[tuple[Value, ...], ...]" = ()


Value = Library | Package | Function | Class | Instance | Written | Partial | Given | Container
Values = tuple[Value, ...]
