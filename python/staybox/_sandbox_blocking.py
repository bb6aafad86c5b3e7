"""The handle to a sandbox, for code that is not async."""

from __future__ import annotations

import builtins
from typing import Any

from . import _native
from ._command import Child
from ._jobs import Job
from ._manager import Manager
from ._records import ReapReport, Status
from ._sandbox import AsyncSandbox
from ._settings import Setting
from ._streams import Connection, FileWriter, Forwarder, Reader
from ._waiting import Closing, blocking, blocking_as, finish, in_event_loop, in_thread


class Sandbox(Closing[AsyncSandbox]):
    """Opens a task's sandbox, creating or waking it if need be.

    Keyword arguments are the keys of `config.toml`, and count as flags do: `image`, `mounts`,
    `network`, `user`, `memory` and so on. There are also `ephemeral`, `here`, `timeout`,
    `env_file`, `command_user`, `home`, and `config`, a mapping of keys that are not flags. With
    `create=False`, a task that has neither a container nor a workspace raises `NotFoundError`.

    The handle heals itself, and can be shared by threads. Closing it does not stop a persistent
    sandbox.
    """

    def __init__(
        self, task: str | None = None, *, create: bool = True, **settings: Setting
    ) -> None:
        self._core = AsyncSandbox(task, create=create, **settings)
        self._core._wait = in_thread
        finish(self._core.__aenter__())

    @property
    def name(self) -> str:
        """The container's name."""
        return self._core.name

    @property
    def id(self) -> str | None:
        """The engine's id of the container that this handle last reached; `None` once closed."""
        return self._core.id

    status = blocking(AsyncSandbox.status)
    network = blocking(AsyncSandbox.network)
    close = blocking(AsyncSandbox.close)
    remove = blocking(AsyncSandbox.remove)

    save_snapshot = blocking(AsyncSandbox.save_snapshot)
    snapshots = blocking(AsyncSandbox.snapshots)
    restore_snapshot = blocking(AsyncSandbox.restore_snapshot)
    remove_snapshot = blocking(AsyncSandbox.remove_snapshot)
    diff = blocking(AsyncSandbox.diff)
    history = blocking(AsyncSandbox.history)
    disk_use = blocking(AsyncSandbox.disk_use)

    def fork(self, task: str | None = None, *, snapshot: str | None = None) -> Sandbox:
        """Opens a copy of this sandbox, or of its `snapshot`: a new `task`, or else ephemeral."""
        return Sandbox._around(finish(self._core.fork(task, snapshot=snapshot)))

    run = blocking(AsyncSandbox.run)
    spawn = blocking_as(Child, AsyncSandbox.spawn)
    start_job = blocking_as(Job, AsyncSandbox.start_job)
    jobs = blocking(AsyncSandbox.jobs)

    def job(self, id: int) -> Job:
        """The job with this number, whoever started it."""
        return Job._around(self._core.job(id))

    read_bytes = blocking(AsyncSandbox.read_bytes)
    read_text = blocking(AsyncSandbox.read_text)
    open_file = blocking_as(Reader[bytes], AsyncSandbox.open_file)
    write_file = blocking(AsyncSandbox.write_file)
    create_file = blocking_as(FileWriter, AsyncSandbox.create_file)
    stat = blocking(AsyncSandbox.stat)
    list_directory = blocking(AsyncSandbox.list_directory)
    remove_file = blocking(AsyncSandbox.remove_file)
    remove_tree = blocking(AsyncSandbox.remove_tree)
    copy_in = blocking(AsyncSandbox.copy_in)
    copy_out = blocking(AsyncSandbox.copy_out)

    connect = blocking_as(Connection, AsyncSandbox.connect)
    forward = blocking_as(Forwarder, AsyncSandbox.forward)

    def as_user(self, user: str | None) -> Sandbox:
        """The same handle, with the rights of `user` in its commands and file calls.

        `None` is the handle's usual user. Closing either closes both.
        """
        return Sandbox._around(self._core.as_user(user))

    def as_async(self) -> AsyncSandbox:
        """The same handle, for asyncio. Closing either closes both."""
        twin = object.__new__(AsyncSandbox)
        vars(twin).update(vars(self._core), _wait=in_event_loop)
        return twin

    @staticmethod
    def list(*, all_profiles: bool = False, **settings: Any) -> builtins.list[Status]:
        """Short for `Manager(**settings).list()`."""
        return Manager(**settings).list(all_profiles=all_profiles)

    @staticmethod
    def reap(
        *,
        max_age: float | None = None,
        dry_run: bool = False,
        all_profiles: bool = False,
        **settings: Any,
    ) -> ReapReport:
        """Short for `Manager(**settings).reap()`."""
        return Manager(**settings).reap(max_age=max_age, dry_run=dry_run, all_profiles=all_profiles)

    @staticmethod
    def wait_for_cleanup(timeout: float = 15) -> bool:
        """Waits for the teardown of dropped ephemeral sandboxes, and says whether it has ended."""
        return finish(in_thread(_native.wait_for_cleanup(timeout)))
