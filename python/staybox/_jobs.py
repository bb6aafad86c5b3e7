"""Background jobs."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from ._records import JobStatus, Log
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
        self, wait: Wait, handle: Callable[[], Awaitable[_native.Sandbox]], id: int
    ) -> None:
        self._wait, self._handle, self._id = wait, handle, id

    @property
    def id(self) -> int:
        """Its number in its sandbox."""
        return self._id

    async def status(self) -> JobStatus:
        """The job as it is now."""
        return job_status(await self._wait((await self._handle()).job_status(self._id)))

    async def wait(self, timeout: float | None = None) -> JobStatus:
        """Waits for its end. After `timeout` it returns all the same, with the state `running`."""
        return job_status(await self._wait((await self._handle()).job_wait(self._id, timeout)))

    async def kill(self) -> JobStatus:
        """Kills its whole process tree."""
        return job_status(await self._wait((await self._handle()).job_kill(self._id)))

    async def write(self, data: Data) -> None:
        """Writes to its stdin, if it was started with `pipe_stdin`."""
        await self._wait((await self._handle()).job_write(self._id, as_bytes(data)))

    async def close_stdin(self) -> None:
        """Ends its input."""
        await self._wait((await self._handle()).job_close_stdin(self._id))

    async def logs(
        self, *, offset: int | None = None, tail: int | None = None, limit: int | None = None
    ) -> Log:
        """Its output so far: from the byte `offset`, its last `tail` lines, up to `limit` bytes."""
        return _log(
            await self._wait((await self._handle()).job_logs(self._id, offset, tail, limit))
        )

    async def follow(
        self, *, offset: int | None = None, tail: int | None = None
    ) -> AsyncReader[Log]:
        """Its output as it comes, until its end."""
        source = await self._wait((await self._handle()).job_follow(self._id, offset, tail))
        return AsyncReader(self._wait, source, _log)

    def __repr__(self) -> str:
        return f"AsyncJob(id={self._id})"


class Job(Blocking[AsyncJob]):
    __doc__ = AsyncJob.__doc__

    status = blocking(AsyncJob.status)
    wait = blocking(AsyncJob.wait)
    kill = blocking(AsyncJob.kill)
    write = blocking(AsyncJob.write)
    close_stdin = blocking(AsyncJob.close_stdin)
    logs = blocking(AsyncJob.logs)
    follow = blocking_as(Reader[Log], AsyncJob.follow)

    @property
    def id(self) -> int:
        """Its number in its sandbox."""
        return self._core.id
