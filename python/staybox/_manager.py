"""Looks at, stops and removes sandboxes without opening them."""

from __future__ import annotations

import builtins
import os

from . import _native, _settings
from ._network import network_of
from ._records import Check, Image, Network, Process, Reaped, ReapReport, Removed, State, Status
from ._settings import Setting
from ._snapshots import Snapshots
from ._waiting import Blocking, Wait, blocking, in_event_loop, in_thread


class AsyncManager(Snapshots):
    """Manages a task's sandbox, and those of its owner and profile, from outside.

    It takes the settings that `Sandbox` does. Only `reset`, `update`, `restore_snapshot` and
    `fork` create or wake anything.
    """

    def __init__(self, task: str | None = None, **settings: Setting) -> None:
        self._builder = _settings.builder(task, settings)
        self._wait: Wait = in_event_loop

    async def list(self, *, all_profiles: bool = False) -> builtins.list[Status]:
        """The owner's sandboxes, in this profile or in all."""
        return [Status(**it) for it in await self._wait(self._builder.list(all_profiles))]

    async def status(self) -> Status | None:
        """The task's sandbox, or `None` if it has neither a container nor a workspace."""
        report = await self._wait(self._builder.status())
        return None if report is None else Status(**report)

    async def processes(self) -> builtins.list[Process]:
        """The processes in the task's sandbox."""
        return [Process(**it) for it in await self._wait(self._builder.processes())]

    async def network(self) -> Network:
        """The rules of the task's sandbox, and where it has lately tried to go."""
        return network_of(await self._wait(self._builder.network()))

    async def stop(self, *, force: bool = False) -> State | None:
        """Puts it to sleep, and returns the state that it was in, if it has a container.

        Without `force`, this raises `BusyError` while a command runs. So do `remove` and `reset`.
        """
        return await self._wait(self._builder.stop(force))

    async def remove(self, *, force: bool = False, purge: bool = False) -> Removed:
        """Removes its container. With `purge` its workspace and snapshots go too."""
        return Removed(**await self._wait(self._builder.remove(force, purge)))

    async def reset(
        self, *, force: bool = False, purge: bool = False, pull: bool = False
    ) -> Status:
        """Replaces its container with a new one, made as the settings now ask."""
        return await self._last_status(await self._wait(self._builder.reset(force, purge, pull)))

    async def update(self, *, force: bool = False) -> bool:
        """Applies the settings, and keeps every file. True if that took a new container."""
        return await self._wait(self._builder.update(force))

    async def fork(self, task: str, *, snapshot: str | None = None) -> Status:
        """Makes a new task that begins as a copy of this one, or of its `snapshot`."""
        fork, _ = await self._wait(self._builder.fork(task, snapshot))
        return await self._last_status(fork)

    async def _last_status(self, sandbox: _native.Sandbox) -> Status:
        try:
            return Status(**await self._wait(sandbox.status()))
        finally:
            await self._wait(sandbox.close())

    async def reap(
        self, *, max_age: float | None = None, dry_run: bool = False, all_profiles: bool = False
    ) -> ReapReport:
        """Sweeps stopped containers now. `max_age`, in seconds, replaces the configured ages."""
        report = await self._wait(self._builder.reap(max_age, dry_run, all_profiles))
        removed, kept = ([Reaped(**it) for it in report[fate]] for fate in ("removed", "kept"))
        return ReapReport(removed=removed, kept=kept, images=report["images"])

    async def images(self) -> builtins.list[Image]:
        """The embedded engine's images. On another engine, this and the next two are refused."""
        return [Image(**it) for it in await self._wait(self._builder.images())]

    async def load_images(self, archive: str | os.PathLike[str]) -> builtins.list[Image]:
        """Adds the images in a file that `docker save`, `podman save` or an OCI tool wrote."""
        loaded = await self._wait(self._builder.load_images(os.fspath(archive)))
        return [Image(**it) for it in loaded]

    async def remove_image(self, name: str) -> Image:
        """Removes an image, by name or id. A sandbox that was made from it keeps working."""
        return Image(**await self._wait(self._builder.remove_image(name)))

    async def doctor(self, *, trial: bool = False) -> builtins.list[Check]:
        """Checks the engine and the settings; with `trial`, in a short-lived sandbox."""
        return [Check(**it) for it in await self._wait(self._builder.doctor(trial))]


class Manager(Blocking[AsyncManager]):
    __doc__ = AsyncManager.__doc__

    def __init__(self, task: str | None = None, **settings: Setting) -> None:
        self._core = AsyncManager(task, **settings)
        self._core._wait = in_thread

    list = blocking(AsyncManager.list)
    status = blocking(AsyncManager.status)
    processes = blocking(AsyncManager.processes)
    network = blocking(AsyncManager.network)
    stop = blocking(AsyncManager.stop)
    remove = blocking(AsyncManager.remove)
    reset = blocking(AsyncManager.reset)
    update = blocking(AsyncManager.update)
    fork = blocking(AsyncManager.fork)
    save_snapshot = blocking(AsyncManager.save_snapshot)
    snapshots = blocking(AsyncManager.snapshots)
    restore_snapshot = blocking(AsyncManager.restore_snapshot)
    remove_snapshot = blocking(AsyncManager.remove_snapshot)
    diff = blocking(AsyncManager.diff)
    history = blocking(AsyncManager.history)
    disk_use = blocking(AsyncManager.disk_use)
    reap = blocking(AsyncManager.reap)
    images = blocking(AsyncManager.images)
    load_images = blocking(AsyncManager.load_images)
    remove_image = blocking(AsyncManager.remove_image)
    doctor = blocking(AsyncManager.doctor)
