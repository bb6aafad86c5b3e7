"""Commands' options, and a command that is running."""

from __future__ import annotations

import codecs
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypedDict, TypeVar

from . import _native
from ._errors import ClosedError, CommandFailedError
from ._network import explanation, output_of
from ._records import Chunk, Output
from ._settings import StrPath, pairs
from ._streams import Data, as_bytes
from ._waiting import AsyncClosing, Closing, Wait, blocking, direct

T = TypeVar("T")
Program: TypeAlias = "str | Sequence[StrPath]"
"""Text is a script for bash, or else sh. A list is a program and its exact arguments."""

# Linux's numbers, whatever the host is.
_SIGINT, _SIGTERM = 2, 15
_QUOTED_CHARACTERS = 2000


class CommandOptions(TypedDict, total=False):
    """The keyword arguments of `run`, `spawn` and `start_job`."""

    stdin: Data | None
    """The whole of its input. By default it has none."""
    cwd: StrPath | None
    env: Mapping[str, str] | None
    """Variables to add. They are never stored, so they may be secrets."""
    user: str | None
    timeout: float | None
    """Seconds after which its process tree is killed. `math.inf` lifts the configured timeout."""
    session: str | None
    """A shell session, which keeps directory, exports, functions and aliases between commands."""
    merge_stderr: bool
    terminal: tuple[int, int] | None
    """Runs it on a terminal of these rows and columns."""
    output_limit: int | None
    """The most bytes to collect of each stream, half head and half tail. The default is 16 MiB."""


def prepare(
    sandbox: _native.Sandbox,
    program: Program | None,
    options: Mapping[str, Any],
    pipe_stdin: bool = False,
) -> _native.Command:
    if unknown := options.keys() - CommandOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given = {key: value for key, value in options.items() if value is not None}
    if "stdin" in given:
        if pipe_stdin:
            raise TypeError("give stdin or pipe_stdin, not both")
        given["stdin"] = as_bytes(given["stdin"])
    if "env" in given:
        given["env"] = pairs(given["env"])
    if isinstance(program, bytes | os.PathLike):
        raise TypeError("a command is a str, or a list of arguments")
    if program is not None and not isinstance(program, str):
        program = [os.fsdecode(argument) for argument in program]
    return _native.Command(sandbox, program, pipe_stdin=pipe_stdin, **given)


def failure_of(output: Output) -> CommandFailedError:
    """Quotes the end of the output, but not the command, which may hold a secret."""
    if output.timed_out:
        what = "timed out"
    elif output.out_of_memory:
        what = "ran out of memory"
    else:
        what = f"exited with status {output.exit_code}"
    last = (output.stderr or output.stdout)[-_QUOTED_CHARACTERS:].splitlines()
    # A traceback goes to a terminal, which the sandbox must not drive.
    lines = (line if line.isprintable() else repr(line)[1:-1] for line in last)
    error = CommandFailedError(
        "\n  ".join([f"the command {what}", *lines, *explanation(output.blocked)])
    )
    error.output = output
    return error


class AsyncChild(AsyncClosing):
    """A running command. Iterate over it for its output; unread output holds it up.

    Closing it, dropping it, or cancelling a read or a wait kills its whole process tree.
    """

    def __init__(self, wait: Wait, child: _native.Child, stdin: _native.Sink | None) -> None:
        self._wait, self._child, self._stdin = wait, child, stdin
        decoder = codecs.getincrementaldecoder("utf-8")
        self._decoders = {"stdout": decoder("replace"), "stderr": decoder("replace")}

    async def read(self, timeout: float | None = None) -> Chunk | None:
        """Its next output, or `None` at its end. Raises `WaitTimeoutError` after `timeout`."""
        if piece := await self._attend(self._child.next(timeout)):
            stream, data = piece
            return Chunk(stream=stream, data=data, text=self._decoders[stream].decode(data))
        for stream, decoder in self._decoders.items():
            if rest := decoder.decode(b"", final=True):
                return Chunk(stream=stream, data=b"", text=rest)
        return None

    async def wait(self, timeout: float | None = None) -> Output:
        """Waits for its end, and collects the output that has not been read.

        Raises `WaitTimeoutError` after `timeout`, and leaves it running.
        """
        return output_of(await self._attend(self._child.wait(timeout)))

    async def write(self, data: Data) -> None:
        """Writes to its piped stdin, and waits while it is behind with reading."""
        if self._stdin is None:
            raise ClosedError("its stdin is not open\nhint: spawn it with pipe_stdin=True")
        await self._attend(self._stdin.write(as_bytes(data)))

    async def close_stdin(self) -> None:
        """Ends its input."""
        stdin, self._stdin = self._stdin, None
        if stdin is not None:
            await self._attend(stdin.finish())

    def interrupt(self) -> None:
        """Ends it as Ctrl-C would."""
        self.terminate(_SIGINT)

    def terminate(self, signal: int = _SIGTERM) -> None:
        """Signals its process group. What is left of its tree is killed within two seconds."""
        self._child.terminate(signal)

    def kill(self) -> None:
        """Kills its whole process tree. Its output so far and its end can still be read."""
        self._child.kill()

    def resize(self, rows: int, columns: int) -> None:
        """Resizes its terminal."""
        self._child.resize(rows, columns)

    async def close(self) -> None:
        """Kills it, unless it has ended."""
        self._stdin = None
        await self._wait(self._child.close())

    async def _attend(self, operation: _native.Operation[T]) -> T:
        try:
            return await self._wait(operation)
        except Exception:
            raise
        except BaseException:
            self.kill()
            raise

    def __aiter__(self) -> AsyncChild:
        return self

    async def __anext__(self) -> Chunk:
        if (chunk := await self.read()) is None:
            raise StopAsyncIteration
        return chunk


class Child(Closing[AsyncChild]):
    __doc__ = AsyncChild.__doc__

    read = blocking(AsyncChild.read)
    wait = blocking(AsyncChild.wait)
    write = blocking(AsyncChild.write)
    close_stdin = blocking(AsyncChild.close_stdin)
    interrupt = direct(AsyncChild.interrupt)
    terminate = direct(AsyncChild.terminate)
    kill = direct(AsyncChild.kill)
    resize = direct(AsyncChild.resize)
    close = blocking(AsyncChild.close)

    def __iter__(self) -> Child:
        return self

    def __next__(self) -> Chunk:
        if (chunk := self.read()) is None:
            raise StopIteration
        return chunk
