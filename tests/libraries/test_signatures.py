"""The packs' arguments, against the signatures of the libraries that are installed."""

import inspect
import sys
from contextlib import suppress
from importlib.util import find_spec
from pkgutil import resolve_name

import pytest
from msgspec.structs import asdict

from deadline_lint.settings.pack_schema import Argument

# These are arguments of the client's constructor, or of the task's decorator.
NOT_THE_CALLS_OWN = {"client_timeout", "retries", "retries_need", "size", "base"}
# The entry serves several calls, of which only some take the argument.
SHARED = {"other_timeouts", "keyed_by"}
FORMER_KEYWORDS = ["method_whitelist"]


def looked_up(name):
    """What a pack's name stands for, where that is a function, a class or one of its methods."""
    owner, called, method = name.partition("().")
    with suppress(ImportError, AttributeError, ValueError):
        found = resolve_name(owner)
        if not called:
            return found, 0
        if inspect.isclass(found) and method.isidentifier() and not method.startswith("__"):
            return getattr(found, method), 1
    raise LookupError(name)


def is_installed(library):
    return library in sys.modules or find_spec(library)  # kombu, once imported, has no spec.


def mistakes(name, entry):
    function, skipped = looked_up(name)
    with suppress(ValueError, TypeError):  # a built-in one may have no signature
        params = [*inspect.signature(function).parameters.values()][skipped:]
        # A decorator may take keywords of its own.
        outer = inspect.signature(function, follow_wrapped=False).parameters.values()
        params += (each for each in outer if each.kind == each.VAR_KEYWORD)
        for field, value in asdict(entry).items():
            for argument in value if isinstance(value, tuple) else [value]:
                if isinstance(argument, Argument) and field not in NOT_THE_CALLS_OWN | SHARED:
                    yield from (f"{name}: {field} {each}" for each in misfits(argument, params))


def misfits(argument, params):
    names, kinds = [each.name for each in params], {each.kind for each in params}
    by_position = [each.name for each in params if each.kind <= each.POSITIONAL_OR_KEYWORD]
    is_taken = argument.position is not None and argument.position < len(by_position)
    is_taken |= argument.keyword in (*names, *FORMER_KEYWORDS, None)
    if not is_taken and inspect.Parameter.VAR_KEYWORD not in kinds:
        yield f"is not among {names}"
    if argument.keyword in by_position and argument.position is not None:
        if by_position.index(argument.keyword) != argument.position:
            yield f"is at {by_position.index(argument.keyword)}"


@pytest.mark.parametrize(
    "table", ["calls", "timeouts", "scopes", "enqueues", "waits", "retries", "resources"]
)
def test_each_argument_is_where_its_pack_says(table, catalog):
    wrong, checked = [], 0
    for name, entry in getattr(catalog, table).names.items():
        library = name.partition(".")[0]
        # Django's objects cannot be looked at without a project's settings.
        if library.isidentifier() and library != "django" and is_installed(library):
            with suppress(LookupError):
                wrong += mistakes(name, entry)
                checked += 1
    assert checked
    assert wrong == []
