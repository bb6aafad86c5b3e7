"""The two ways to wait for a native operation, and the blocking API's one trick.

Every call is written once, as a coroutine that awaits `self._wait(operation)`. In the blocking
classes that is `in_thread`, which never suspends, so the coroutine runs to its end in one step.
"""

from __future__ import annotations

import select
from collections.abc import Awaitable, Callable, Coroutine
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

from . import _native

if TYPE_CHECKING:
    from ._native import Operation

P = ParamSpec("P")
T = TypeVar("T")
Core = TypeVar("Core")
Face = TypeVar("Face", bound="Blocking[Any]")


class Wait(Protocol):
    def __call__(self, operation: Operation[T], /) -> Awaitable[T]: ...


async def in_thread(operation: Operation[T]) -> T:
    """Blocks, without the GIL. An exception from a signal handler cancels the operation."""
    try:
        if not operation.done:
            bell, readable = _native.Bell(), select.poll()
            readable.register(bell, select.POLLIN)
            operation.listen(bell, 0)
            while not operation.done:
                readable.poll()
                bell.answer()
                log_notices()
        log_notices()
        return operation.result()
    finally:
        operation.cancel()


def in_event_loop(operation: Operation[T]) -> Awaitable[T]:
    """Suspends the task. Cancelling the task cancels the operation."""
    from ._asyncio import wait  # asyncio is slow to import.

    return wait(operation)


def log_notices() -> None:
    for level, text in _native.take_notices():
        import logging

        logging.getLogger("staybox").log(level, "%s", text)


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that waits only `in_thread`."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a blocking call was suspended")


class Blocking(Generic[Core]):
    """The blocking face of an object whose methods are coroutines."""

    _core: Core

    @classmethod
    def _around(cls: type[Face], core: object) -> Face:
        face = object.__new__(cls)
        face._core = core
        return face

    def __repr__(self) -> str:
        return repr(self._core).replace("Async", "", 1)


def blocking(
    method: Callable[Concatenate[Core, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    """The blocking twin of a coroutine method, with its signature and its documentation."""

    @wraps(method)
    def twin(self: Blocking[Core], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self._core, *args, **kwargs))

    return twin


def blocking_as(
    face: type[Face], method: Callable[Concatenate[Core, P], Coroutine[Any, Any, object]]
) -> Callable[Concatenate[Any, P], Face]:
    """The same, for a method whose result needs a blocking face too."""

    @wraps(method)
    def twin(self: Blocking[Core], /, *args: P.args, **kwargs: P.kwargs) -> Face:
        return face._around(finish(method(self._core, *args, **kwargs)))

    return twin


def direct(method: Callable[Concatenate[Core, P], T]) -> Callable[Concatenate[Any, P], T]:
    """The twin of a method that never waits."""

    @wraps(method)
    def twin(self: Blocking[Core], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return method(self._core, *args, **kwargs)

    return twin


class AsyncClosing:
    """`async with` closes it."""

    async def close(self) -> None:
        raise NotImplementedError

    async def __aenter__(self: T) -> T:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await self.close()


Closable = TypeVar("Closable", bound=AsyncClosing)


class Closing(Blocking[Closable]):
    """`with` closes it."""

    def __enter__(self: T) -> T:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        finish(self._core.__aexit__(kind, *details))
