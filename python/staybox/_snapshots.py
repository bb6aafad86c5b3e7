"""What a manager and a sandbox can both do with a task's snapshots."""

from __future__ import annotations

from . import _native
from ._records import Change, DiskUse, PastCommand, Snapshot
from ._waiting import Wait


class Snapshots:
    _builder: _native.Builder
    _wait: Wait

    async def save_snapshot(self, name: str | None = None) -> Snapshot:
        """Saves the system and the workspace as of one instant. Processes pause, and go on."""
        return Snapshot(**await self._wait(self._builder.save_snapshot(name)))

    async def snapshots(self) -> list[Snapshot]:
        """The task's snapshots, from the oldest."""
        return [Snapshot(**it) for it in await self._wait(self._builder.snapshots())]

    async def restore_snapshot(self, name: str, *, force: bool = False) -> None:
        """Puts its files back, and ends all processes. What it replaces becomes `before-restore`.

        Without `force`, this raises `BusyError` while a command runs.
        """
        await self._wait(self._builder.restore_snapshot(name, force))

    async def remove_snapshot(self, name: str) -> Snapshot:
        """Removes a snapshot. What was restored or forked from it keeps its files."""
        return Snapshot(**await self._wait(self._builder.remove_snapshot(name)))

    async def diff(self, snapshot: str | None = None, *, system: bool = False) -> list[Change]:
        """The workspace's changes since a snapshot, or the latest; with `system`, all changes."""
        return [Change(**it) for it in await self._wait(self._builder.diff(snapshot, system))]

    async def history(self) -> list[PastCommand]:
        """The last commands that were run in the task from this machine, from the oldest."""
        return [PastCommand(**it) for it in await self._wait(self._builder.history())]

    async def disk_use(self) -> DiskUse:
        """The space that the task takes."""
        return DiskUse(**await self._wait(self._builder.disk_use()))
