"""Runs any kind of callable inside a context manager, keeping its kind and signature."""

import functools
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
_T = TypeVar("_T")
Block = AbstractContextManager[object]

# Context managers that do their work on entry, by module, and the attribute that holds the work.
_HOLDERS = {"contextlib": "gen", "aiohttp.client": "_coro"}


def is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


def is_generator(function: object) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def wrap(function: Function, new_block: Callable[[], Block]) -> Function:
    """Run each call in a new block. A generator leaves the block whenever it yields."""
    if isinstance(function, staticmethod | classmethod):
        return cast(Function, type(function)(wrap(function.__func__, new_block)))

    def call(*args: Any, **kwargs: Any) -> Any:
        result = None  # The block may suppress an error.
        with new_block():
            result = function(*args, **kwargs)
        # A lambda or a plain decorator can hide a coroutine function.
        return await_in(new_block(), result) if inspect.iscoroutine(result) else result

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with new_block():
            return await function(*args, **kwargs)

    wrapper: Callable[..., Any] = call_async if is_async(function) else call
    if inspect.isasyncgenfunction(function):
        wrapper = _stepping_async(function, new_block)
    elif inspect.isgeneratorfunction(function):
        wrapper = _stepping(function, new_block)
    return cast(Function, functools.wraps(function)(wrapper))


def _stepping(start: Callable[..., Any], new_block: Callable[[], Block]) -> Callable[..., Any]:
    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        block, generator = new_block(), start(*args, **kwargs)
        step, value = generator.send, None
        while True:
            try:
                with block:
                    item = step(value)
            except StopIteration as stop:
                return stop.value
            try:
                step, value = generator.send, (yield item)
            except BaseException as error:  # GeneratorExit too: its cleanup runs in the block.
                step, value = generator.throw, error

    return generate


def _stepping_async(
    start: Callable[..., Any], new_block: Callable[[], Block]
) -> Callable[..., Any]:
    async def generate(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        block, generator = new_block(), start(*args, **kwargs)
        step, value = generator.asend, None
        while True:
            try:
                with block:
                    item = await step(value)
            except StopAsyncIteration:
                return
            try:
                step, value = generator.asend, (yield item)
            except BaseException as error:
                step, value = generator.athrow, error

    return generate


def continue_in(block: Block, result: Any) -> Any:
    """If a call's `result` has its work still to do, have that done in `block` too."""
    if inspect.iscoroutine(result):
        return await_in(block, result)
    if inspect.isgenerator(result):
        return _stepping(lambda: result, lambda: block)()
    if inspect.isasyncgen(result):
        return _stepping_async(lambda: result, lambda: block)()
    holder = _HOLDERS.get(type(result).__module__)
    if holder and hasattr(result, holder):
        setattr(result, holder, continue_in(block, getattr(result, holder)))
    return result


async def await_in(block: Block, awaitable: Awaitable[_T]) -> _T:
    with block:
        return await awaitable


def wrap_whole_call(function: Function, new_scope: Callable[[], Any]) -> Function:
    """Run each call under `with new_scope()`, or `async with` for a coroutine function."""
    if is_generator(function):
        raise TypeError(
            f"cannot decorate the generator {function!r}: its consumer decides how long it "
            "runs, so open the scope around the loop that consumes it"
        )

    def call(*args: Any, **kwargs: Any) -> Any:
        with new_scope():
            return function(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        async with new_scope():
            return await function(*args, **kwargs)

    return cast(Function, functools.wraps(function)(call_async if is_async(function) else call))
