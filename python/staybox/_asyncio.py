"""Waits for native operations in an asyncio loop, with one bell for all of the loop's calls."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, TypeVar

from . import _native
from ._waiting import log_notices

if TYPE_CHECKING:
    from ._native import Operation

T = TypeVar("T")


class _Listener:
    """It exists only while something waits, so an idle or closed loop holds nothing of ours."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.bell = _native.Bell()
        self.events: dict[int, asyncio.Event] = {}
        self.descriptor = self.bell.fileno()
        loop.add_reader(self.descriptor, self.answer)

    def answer(self) -> None:
        for token in self.bell.answer():
            if event := self.events.get(token):
                event.set()


_listeners: dict[asyncio.AbstractEventLoop, _Listener] = {}


async def wait(operation: Operation[T]) -> T:
    try:
        if operation.done:
            # A stream that always has more must not starve other tasks.
            await asyncio.sleep(0)
        else:
            await _until_done(operation)
        log_notices()
        return operation.result()
    finally:
        operation.cancel()


async def _until_done(operation: Operation[T]) -> None:
    loop, token = asyncio.get_running_loop(), id(operation)
    listener = _listeners.get(loop) or _listeners.setdefault(loop, _Listener(loop))
    rung = listener.events[token] = asyncio.Event()
    try:
        operation.listen(listener.bell, token)
        while not operation.done:
            await rung.wait()
            rung.clear()
            log_notices()
    finally:
        del listener.events[token]
        if not listener.events:
            del _listeners[loop]
            loop.remove_reader(listener.descriptor)
