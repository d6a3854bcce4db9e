"""One integration for each library. `_imports` loads each when its library is imported."""

import functools
from collections.abc import Callable
from typing import Any

from .._deadline import active
from .._wrapping import is_async


def around(
    owner: Any, name: str, *, always: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorate `hook(original, *args)` to have it run for `owner.name` under any deadline."""

    def install(hook: Callable[..., Any]) -> Callable[..., Any]:
        found = vars(owner).get(name)
        original = found.__func__ if isinstance(found, classmethod) else getattr(owner, name)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if active.get() is None and not always:
                return original(*args, **kwargs)
            return hook(original, *args, **kwargs)

        @functools.wraps(original)
        async def wrapper_async(*args: Any, **kwargs: Any) -> Any:
            return await wrapper(*args, **kwargs)

        chosen = wrapper_async if is_async(original) else wrapper
        setattr(owner, name, classmethod(chosen) if isinstance(found, classmethod) else chosen)
        return hook

    return install
