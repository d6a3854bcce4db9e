"""filelock."""

from typing import Any

from .._deadline import Using
from . import around
from .locks import note_held, watch_blocks
from .waits import Wait, new_wait, refusing


def patch(module: Any) -> None:
    error = module.Timeout

    @around(module.BaseFileLock, "acquire")
    def acquire(original: Any, lock: Any, timeout: Any = None, *args: Any, **kwargs: Any) -> Any:
        def attempt(seconds: float | None) -> Any:
            with Using(None):  # Making the lock's file is no write.
                return original(lock, -1 if seconds is None else seconds, *args, **kwargs)

        wait = new_wait("lock")
        with refusing(wait, error, error):
            held = wait.wait(_own_timeout(lock, timeout, kwargs, wait), attempt, error, error)
        note_held()
        return held

    watch_blocks(module.BaseFileLock)
    if not hasattr(module, "BaseAsyncFileLock"):
        return

    @around(module.BaseAsyncFileLock, "acquire")
    async def acquire_async(
        original: Any, lock: Any, timeout: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        async def attempt(seconds: float | None) -> Any:
            with Using(None):
                return await original(lock, -1 if seconds is None else seconds, *args, **kwargs)

        wait = new_wait("lock")
        with refusing(wait, error, error):
            own = _own_timeout(lock, timeout, kwargs, wait)
            held = await wait.wait_async(own, attempt, error, error)
        note_held()
        return held

    watch_blocks(module.BaseAsyncFileLock)


def _own_timeout(lock: Any, timeout: Any, kwargs: dict[str, Any], wait: Wait) -> float | None:
    own = lock.timeout if timeout is None else timeout
    blocks = (
        getattr(lock, "blocking", True) if kwargs.get("blocking") is None else kwargs["blocking"]
    )
    wait.bounded = wait.bounded and blocks and own != 0
    return None if own < 0 else own
