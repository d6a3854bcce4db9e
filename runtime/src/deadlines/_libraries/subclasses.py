"""C classes cannot be patched, so their instances are made from subclasses."""

import functools
from typing import Any, cast

from .sql import unsupported


def beneath(factory: Any, watching: type) -> Any:
    """A factory like the service's own, with `watching` between it and the driver's class."""
    if factory is None:
        return watching
    if isinstance(factory, type) and issubclass(factory, watching.__bases__[0]):
        return _combined(cast(Any, factory), watching)
    unsupported(f"a {watching.__bases__[0].__module__} factory that is no subclass")
    return factory


@functools.lru_cache(maxsize=256)  # Tracers make a class for each connection.
def _combined(own: type, watching: type) -> type:
    if issubclass(watching, own) or issubclass(own, watching):
        return watching if issubclass(watching, own) else own
    return type(own.__name__, (own, watching), {"__module__": own.__module__})
