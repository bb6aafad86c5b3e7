"""Background jobs."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from ._records import JobStatus, Log, TextWait
from ._streams import AsyncReader, Data, Reader, as_bytes
from ._waiting import Blocking, Wait, blocking, blocking_as

if TYPE_CHECKING:
    from . import _native

_NO_EXIT = {"code": None, "signal": None, "timed_out": False, "out_of_memory": False}


def job_status(report: dict[str, Any]) -> JobStatus:
    """Names the parts of the job's end as `Output` does."""
    end = dict(report.pop("exit") or _NO_EXIT)
    return JobStatus(**report, exit_code=end.pop("code"), **end)


def _log(parts: tuple[int, bytes, int]) -> Log:
    offset, data, dropped = parts
    return Log(offset=offset, data=data, dropped=dropped)


class AsyncJob:
    """A command that runs on with no client. Any process can find it by its `id`."""

    def __init__(
        self,
        wait: Wait,
        handle: Callable[[], Awaitable[_native.Sandbox]],
        id: int,
        known: _native.Job | None = None,
    ) -> None:
        self._wait, self._handle, self._id, self._known = wait, handle, id, known

    async def _job(self) -> _native.Job:
        sandbox = await self._handle()
        # It is kept because it knows its container, and so is never taken for a later one's job.
        if self._known is None or self._known.inherited:
            self._known = sandbox.job(self._id)
        return self._known

    @property
    def id(self) -> int:
        """Its number in its sandbox."""
        return self._id

    async def status(self) -> JobStatus:
        """The job as it is now."""
        return job_status(await self._wait((await self._job()).status()))

    async def wait(self, timeout: float | None = None) -> JobStatus:
        """Waits for its end. After `timeout` it returns all the same, with the state `running`."""
        return job_status(await self._wait((await self._job()).wait(timeout)))

    async def wait_for_text(
        self, pattern: str, timeout: float | None = None, *, offset: int | None = None
    ) -> TextWait:
        """Waits until its output since its last input, or since `offset`, matches `pattern`.

        Returns that output, up to the end of the line that matched. The result is false if
        `timeout` passed, or the job ended, first. The pattern is a regular expression without
        look-around or back-references, in which `^` and `$` match at each line.
        """
        found, log = await self._wait((await self._job()).wait_for_text(pattern, offset, timeout))
        return TextWait(found=found, **vars(_log(log)))

    async def wait_for_port(self, port: int, timeout: float | None = None) -> bool:
        """Waits until something listens on a TCP port. False after `timeout`, or the job's end."""
        return await self._wait((await self._job()).wait_for_port(port, timeout))

    async def kill(self) -> JobStatus:
        """Kills its whole process tree."""
        return job_status(await self._wait((await self._job()).kill()))

    async def write(self, data: Data) -> None:
        """Writes to its stdin, if it was started with `pipe_stdin`."""
        await self._wait((await self._job()).write(as_bytes(data)))

    async def close_stdin(self) -> None:
        """Ends its input."""
        await self._wait((await self._job()).close_stdin())

    async def resize(self, rows: int, columns: int) -> None:
        """Resizes its terminal."""
        await self._wait((await self._job()).resize(rows, columns))

    async def logs(
        self, *, offset: int | None = None, tail: int | None = None, limit: int | None = None
    ) -> Log:
        """Its output so far: from the byte `offset`, its last `tail` lines, up to `limit` bytes."""
        return _log(await self._wait((await self._job()).logs(offset, tail, limit)))

    async def follow(
        self, *, offset: int | None = None, tail: int | None = None
    ) -> AsyncReader[Log]:
        """Its output as it comes, until its end."""
        source = await self._wait((await self._job()).follow(offset, tail))
        return AsyncReader(self._wait, source, _log)

    def __repr__(self) -> str:
        return f"AsyncJob(id={self._id})"


class Job(Blocking[AsyncJob]):
    __doc__ = AsyncJob.__doc__

    status = blocking(AsyncJob.status)
    wait = blocking(AsyncJob.wait)
    wait_for_text = blocking(AsyncJob.wait_for_text)
    wait_for_port = blocking(AsyncJob.wait_for_port)
    kill = blocking(AsyncJob.kill)
    write = blocking(AsyncJob.write)
    close_stdin = blocking(AsyncJob.close_stdin)
    resize = blocking(AsyncJob.resize)
    logs = blocking(AsyncJob.logs)
    follow = blocking_as(Reader[Log], AsyncJob.follow)

    @property
    def id(self) -> int:
        """Its number in its sandbox."""
        return self._core.id
