"""What is read or written a piece at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from ._waiting import AsyncClosing, Closing, Wait, blocking, finish

if TYPE_CHECKING:
    from . import _native

T = TypeVar("T")
Data: TypeAlias = str | bytes | bytearray | memoryview
"""Text is sent as UTF-8."""


def as_bytes(data: Data) -> bytes:
    if isinstance(data, str):
        return data.encode(errors="surrogateescape")
    return data if isinstance(data, bytes) else memoryview(data).tobytes()


class _Stream:
    """Waits on a stream, and closes it if the wait is cancelled, which may leave a gap in it."""

    def __init__(self, wait: Wait, *ends: _native.Source[Any] | _native.Sink) -> None:
        self._wait, self._ends = wait, ends

    async def wait(self, operation: _native.Operation[T]) -> T:
        try:
            return await self._wait(operation)
        except Exception:
            raise
        except BaseException:
            for end in self._ends:
                end.close()
            raise

    async def close(self) -> None:
        for closing in [end.close() for end in self._ends]:
            await self._wait(closing)


class AsyncReader(AsyncClosing, Generic[T]):
    """Iterate over it for the pieces of a file or a log. Closing it stops the reading."""

    def __init__(self, wait: Wait, source: _native.Source[Any], make: Callable[[Any], T]) -> None:
        self._stream, self._source, self._make = _Stream(wait, source), source, make

    async def read(self, timeout: float | None = None) -> T | None:
        """The next piece, or `None` at the end. Raises `WaitTimeoutError` after `timeout`."""
        piece = await self._stream.wait(self._source.next(timeout))
        return None if piece is None else self._make(piece)

    async def close(self) -> None:
        """Stops the reading."""
        await self._stream.close()

    def __aiter__(self) -> AsyncReader[T]:
        return self

    async def __anext__(self) -> T:
        if (piece := await self.read()) is None:
            raise StopAsyncIteration
        return piece


class Reader(Closing[AsyncReader[T]]):
    __doc__ = AsyncReader.__doc__

    close = blocking(AsyncReader.close)

    def read(self, timeout: float | None = None) -> T | None:
        """The next piece, or `None` at the end. Raises `WaitTimeoutError` after `timeout`."""
        return finish(self._core.read(timeout))

    def __iter__(self) -> Reader[T]:
        return self

    def __next__(self) -> T:
        if (piece := self.read()) is None:
            raise StopIteration
        return piece


class AsyncFileWriter(AsyncClosing):
    """A file that is being written. A `with` block commits it, unless the block raises."""

    def __init__(self, wait: Wait, sink: _native.Sink) -> None:
        self._stream, self._sink, self._is_settled = _Stream(wait, sink), sink, False

    async def write(self, data: Data) -> None:
        """Adds to the file."""
        await self._stream.wait(self._sink.write(as_bytes(data)))

    async def commit(self) -> None:
        """Puts the file in place."""
        self._is_settled = True
        await self._stream.wait(self._sink.finish())

    async def close(self) -> None:
        """Commits the file, unless it has been committed or discarded."""
        if not self._is_settled:
            await self.commit()

    async def discard(self) -> None:
        """Gives the file up, and leaves the sandbox as it was."""
        self._is_settled = True
        await self._stream.close()

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await (self.close() if kind is None else self.discard())


class FileWriter(Closing[AsyncFileWriter]):
    __doc__ = AsyncFileWriter.__doc__

    write = blocking(AsyncFileWriter.write)
    commit = blocking(AsyncFileWriter.commit)
    close = blocking(AsyncFileWriter.close)
    discard = blocking(AsyncFileWriter.discard)


class AsyncConnection(AsyncClosing):
    """A TCP connection to a server in the sandbox."""

    def __init__(self, wait: Wait, source: _native.Source[bytes], sink: _native.Sink) -> None:
        self._stream, self._source, self._sink = _Stream(wait, source, sink), source, sink

    async def read(self, timeout: float | None = None) -> bytes:
        """The next bytes, or none at the end. Raises `WaitTimeoutError` after `timeout`."""
        return await self._stream.wait(self._source.next(timeout)) or b""

    async def write(self, data: Data) -> None:
        """Sends all of `data`."""
        await self._stream.wait(self._sink.write(as_bytes(data)))

    async def write_eof(self) -> None:
        """Ends what is sent. Reading can go on."""
        await self._stream.wait(self._sink.finish())

    async def close(self) -> None:
        """Closes both directions."""
        await self._stream.close()


class Connection(Closing[AsyncConnection]):
    __doc__ = AsyncConnection.__doc__

    read = blocking(AsyncConnection.read)
    write = blocking(AsyncConnection.write)
    write_eof = blocking(AsyncConnection.write_eof)
    close = blocking(AsyncConnection.close)


class AsyncForwarder(AsyncClosing):
    """A port on the host's loopback that leads into the sandbox, until it is closed or dropped."""

    def __init__(self, wait: Wait, forwarder: _native.Forwarder) -> None:
        self._wait, self._forwarder = wait, forwarder

    @property
    def address(self) -> tuple[str, int]:
        """Where it listens."""
        return self._forwarder.address

    async def close(self) -> None:
        """Closes the port and its connections."""
        await self._wait(self._forwarder.close())


class Forwarder(Closing[AsyncForwarder]):
    __doc__ = AsyncForwarder.__doc__

    close = blocking(AsyncForwarder.close)

    @property
    def address(self) -> tuple[str, int]:
        """Where it listens."""
        return self._core.address
