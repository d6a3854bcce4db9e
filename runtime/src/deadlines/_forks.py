"""A forked child has none of its parent's other threads, so it must not inherit their locks."""

import os
import weakref
from typing import Protocol


class Renewable(Protocol):
    def _renew(self) -> None: ...


_alive: weakref.WeakSet[Renewable] = weakref.WeakSet()


def renew_now_and_after_forks(holder: Renewable) -> None:
    holder._renew()
    _alive.add(holder)


def _renew_all() -> None:
    for holder in list(_alive):
        holder._renew()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_all)
