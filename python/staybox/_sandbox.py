"""The handle to a sandbox."""

from __future__ import annotations

import builtins
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from . import _native, _settings
from ._command import AsyncChild, CommandOptions, Program, failure_of, prepare
from ._errors import ClosedError
from ._jobs import AsyncJob, job_status
from ._manager import AsyncManager
from ._network import network_of, output_of
from ._records import Copied, Entry, JobStatus, Metadata, Network, Output, ReapReport, Status
from ._settings import Setting, StrPath
from ._snapshots import Snapshots
from ._streams import AsyncConnection, AsyncFileWriter, AsyncForwarder, AsyncReader, Data, as_bytes
from ._waiting import AsyncClosing, Wait, in_event_loop

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncSandbox(AsyncClosing, Snapshots):
    """`Sandbox`, for asyncio. Open it with `async with` or `await`:

    async with AsyncSandbox("fix-login") as box:
        out = await box.run("pytest -q")
    """

    def __init__(
        self, task: str | None = None, *, create: bool = True, **settings: Setting
    ) -> None:
        self._builder, self._may_create = _settings.builder(task, settings), create
        self._wait: Wait = in_event_loop
        self._opened: _native.Sandbox | None = None
        self._name = ""
        self._is_closed = False
        self._user: str | None = None

    def __await__(self) -> Generator[Any, None, AsyncSandbox]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> AsyncSandbox:
        if self._opened is None:
            await self._open()
        return self

    async def _open(self) -> _native.Sandbox:
        before = self._opened
        opened = await self._wait(self._builder.open(self._may_create))
        # If another caller was quicker, dropping ours closes it.
        if self._opened is None or self._opened is before:
            self._opened, self._name = opened, opened.name
        return self._opened

    async def _handle(self) -> _native.Sandbox:
        handle = await self._own_handle()
        return handle if self._user is None else handle.as_user(self._user)

    async def _own_handle(self) -> _native.Sandbox:
        if self._opened is None:
            raise ClosedError("the sandbox is not open\nhint: use `async with`, or await it")
        if not self._opened.inherited:
            return self._opened
        if self._is_closed:
            raise ClosedError("the handle is closed\nhint: open the task again")
        if not self._opened.persistent:
            raise ClosedError(
                "an ephemeral sandbox belongs to the process that this one was forked from\n"
                "hint: open one in each process, or share a persistent one"
            )
        return await self._open()

    @property
    def name(self) -> str:
        """The container's name."""
        opened = self._opened
        return self._name if opened is None or opened.inherited else opened.name

    @property
    def id(self) -> str | None:
        """The engine's id of the container that this handle last reached; `None` once closed."""
        return None if self._opened is None else self._opened.id

    def as_user(self, user: str | None) -> AsyncSandbox:
        """The same open handle, with the rights of `user` in its commands and file calls.

        `None` is the handle's usual user. Closing either closes both.
        """
        twin = object.__new__(AsyncSandbox)
        vars(twin).update(vars(self), _user=user)
        return twin

    async def status(self) -> Status:
        """The sandbox as it is now. Looking does not wake it."""
        return Status(**await self._wait((await self._handle()).status()))

    async def network(self) -> Network:
        """Its rules, and where it has lately tried to go. Looking does not wake it."""
        return network_of(await self._wait((await self._handle()).network()))

    async def close(self) -> None:
        """Lets go of the sandbox, and ends this handle's running commands.

        A persistent sandbox and its processes live on. An ephemeral one is gone on return.
        """
        self._is_closed = True
        if self._opened is not None and not self._opened.inherited:
            await self._wait(self._opened.close())

    async def remove(self) -> None:
        """Closes the handle and removes the container, whoever uses it. The workspace stays."""
        await self._wait((await self._handle()).remove())
        self._is_closed = True

    async def fork(self, task: str | None = None, *, snapshot: str | None = None) -> AsyncSandbox:
        """Opens a copy of this sandbox, or of its `snapshot`, with the same settings.

        With a `task` it is a new persistent one. Without, it is ephemeral.
        """
        opened, builder = await self._wait(self._builder.fork(task, snapshot))
        fork = object.__new__(AsyncSandbox)
        own = {"_builder": builder, "_opened": opened, "_name": opened.name, "_is_closed": False}
        vars(fork).update(vars(self), **own)
        return fork

    async def run(
        self, command: Program, *, check: bool = False, **options: Unpack[CommandOptions]
    ) -> Output:
        """Runs a script, or a list of exact arguments, and collects its output.

        A command that fails or times out raises `CommandFailedError` only with `check`.
        Ctrl-C, or cancelling the task, kills its whole process tree.
        """
        prepared = prepare(await self._handle(), _required(command), options)
        output = output_of(await self._wait(prepared.output()))
        if check and output.exit_code != 0:
            raise failure_of(output)
        return output

    async def spawn(
        self,
        command: Program | None = None,
        *,
        pipe_stdin: bool = False,
        **options: Unpack[CommandOptions],
    ) -> AsyncChild:
        """Starts a command, for its output to be read as it comes.

        With no command it is a shell that reads from a piped stdin.
        """
        prepared = prepare(await self._handle(), command, options, pipe_stdin)
        return AsyncChild(self._wait, *await self._wait(prepared.spawn()))

    async def start_job(
        self, command: Program, *, pipe_stdin: bool = False, **options: Unpack[CommandOptions]
    ) -> AsyncJob:
        """Starts a command that outlives this process. Only its own `timeout` applies to it."""
        prepared = prepare(await self._handle(), _required(command), options, pipe_stdin)
        job = await self._wait(prepared.start_job())
        return AsyncJob(self._wait, self._handle, job.id, job)

    def job(self, id: int) -> AsyncJob:
        """The job with this number, whoever started it."""
        return AsyncJob(self._wait, self._handle, id)

    async def jobs(self) -> builtins.list[JobStatus]:
        """The sandbox's jobs, running and finished."""
        return [job_status(it) for it in await self._wait((await self._handle()).jobs())]

    async def read_bytes(self, path: StrPath) -> bytes:
        """The whole of a file of up to 256 MiB."""
        return await self._wait((await self._handle()).read_file(path))

    async def read_text(
        self, path: StrPath, encoding: str = "utf-8", errors: str = "strict"
    ) -> str:
        """The same as text, with its line ends as they are."""
        return (await self.read_bytes(path)).decode(encoding, errors)

    async def open_file(
        self, path: StrPath, *, offset: int = 0, length: int | None = None
    ) -> AsyncReader[bytes]:
        """Streams a file of any size, or a range of it."""
        source = await self._wait((await self._handle()).open_file(path, offset, length))
        return AsyncReader(self._wait, source, bytes)

    async def write_file(self, path: StrPath, data: Data, *, mode: int | None = None) -> None:
        """Creates or replaces a file in one step. Parents are made, and its owner is kept.

        So is its mode, unless one is given, such as `0o755`. No umask applies to that.
        """
        await self._wait((await self._handle()).write_file(path, as_bytes(data), mode))

    async def create_file(self, path: StrPath) -> AsyncFileWriter:
        """The same, a piece at a time."""
        return AsyncFileWriter(
            self._wait, await self._wait((await self._handle()).create_file(path))
        )

    async def stat(self, path: StrPath, *, follow_symlinks: bool = True) -> Metadata:
        """What is known of a file."""
        return Metadata(**await self._wait((await self._handle()).stat(path, follow_symlinks)))

    async def list_directory(self, path: StrPath = ".") -> builtins.list[Entry]:
        """A directory's entries, sorted by name."""
        entries = await self._wait((await self._handle()).list_directory(path))
        return [Entry(name=name, **metadata) for name, metadata in entries]

    async def remove_file(self, path: StrPath) -> None:
        """Removes a file, a link or an empty directory."""
        await self._wait((await self._handle()).remove_file(path))

    async def remove_tree(self, path: StrPath) -> None:
        """Removes a file, or a directory with all that it holds."""
        await self._wait((await self._handle()).remove_tree(path))

    async def copy_in(
        self, source: StrPath, destination: StrPath, *, follow_symlinks: bool = False
    ) -> Copied:
        """Copies a file or a tree from the host, by the rules of `docker cp`."""
        return await self._copy(True, source, destination, follow_symlinks)

    async def copy_out(
        self, source: StrPath, destination: StrPath, *, follow_symlinks: bool = False
    ) -> Copied:
        """Copies a file or a tree to the host. Nothing is written outside the destination."""
        return await self._copy(False, source, destination, follow_symlinks)

    async def _copy(self, inward: bool, source: StrPath, target: StrPath, follow: bool) -> Copied:
        handle = await self._handle()
        files, size, skipped = await self._wait(handle.copy(inward, source, target, follow))
        return Copied(files=files, bytes=size, skipped=skipped)

    async def connect(self, port: int) -> AsyncConnection:
        """Connects to a TCP port on the sandbox's loopback."""
        return AsyncConnection(self._wait, *await self._wait((await self._handle()).connect(port)))

    async def forward(self, port: int, *, local_port: int = 0) -> AsyncForwarder:
        """Leads a port on the host's loopback, by default a free one, to `port` in the sandbox."""
        forwarder = await self._wait((await self._handle()).forward(local_port, port))
        return AsyncForwarder(self._wait, forwarder)

    @staticmethod
    async def list(*, all_profiles: bool = False, **settings: Any) -> builtins.list[Status]:
        """Short for `AsyncManager(**settings).list()`."""
        return await AsyncManager(**settings).list(all_profiles=all_profiles)

    @staticmethod
    async def reap(
        *,
        max_age: float | None = None,
        dry_run: bool = False,
        all_profiles: bool = False,
        **settings: Any,
    ) -> ReapReport:
        """Short for `AsyncManager(**settings).reap()`."""
        manager = AsyncManager(**settings)
        return await manager.reap(max_age=max_age, dry_run=dry_run, all_profiles=all_profiles)

    @staticmethod
    async def wait_for_cleanup(timeout: float = 15) -> bool:
        """Waits for the teardown of dropped ephemeral sandboxes, and says whether it has ended."""
        return await in_event_loop(_native.wait_for_cleanup(timeout))

    def __repr__(self) -> str:
        return f"AsyncSandbox(name={self.name!r})"


def _required(command: Program | None) -> Program:
    if command is None:
        raise TypeError("a command is a str, or a list of arguments")
    return command
