"""What Redis's locks and file locks share.

A lock that `with` took is released however the request ends, so it is no write. Any other is one
once it is held, because a refusal could skip its release.
"""

from typing import Any

from .._deadline import Using, active
from .._marks import bookkeeping
from .._wrapping import is_async, wrap
from .._writes import is_watching, lift


def watch_blocks(lock_class: Any) -> None:
    enter = "__aenter__" if is_async(lock_class.acquire) else "__enter__"
    setattr(lock_class, enter, wrap(getattr(lock_class, enter), bookkeeping))
    lock_class.release = wrap(lock_class.release, lambda: Using(None))


def note_held() -> None:
    if (deadline := active.get()) and is_watching():
        lift(deadline, "lock")
