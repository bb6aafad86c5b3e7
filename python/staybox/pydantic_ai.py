"""A workspace for Pydantic AI.

agent = Agent(model, capabilities=[StayboxWorkspace("fix-login", network="none")])
"""

from __future__ import annotations

import asyncio
import math
import posixpath
import re
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

from . import (
    AsyncManager,
    AsyncSandbox,
    InvalidInputError,
    IoError,
    LostError,
    Metadata,
    NotFoundError,
    Setting,
)
from ._remote_paths import make_directory, real_path

__all__ = ["StayboxBackend", "StayboxWorkspace"]

_PROVIDER = "staybox"
_MADE_UP_TASK = re.compile("pydantic-ai-[0-9a-f]{32}")
_MAX_OUTPUT = 64 << 20


class StayboxWorkspace(AbstractCapability[Any]):
    """Gives each run the sandbox of `task`, or with none, each conversation a sandbox of its own.

    Keyword arguments are those of `Sandbox`.
    """

    def __init__(self, task: str | None = None, **settings: Setting) -> None:
        super().__init__()
        self._task, self._settings = task, _checked(settings)

    def get_workspace(
        self, ctx: RunContext[Any], *, ref: WorkspaceRef | None
    ) -> StayboxBackend | None:
        if ref is None:
            return StayboxBackend(self._task, **self._settings)
        # A history may come from a client, who must not name the user's other tasks.
        is_ours = ref.id == self._task if self._task else _MADE_UP_TASK.fullmatch(ref.id)
        if ref.provider == _PROVIDER and is_ours:
            return StayboxBackend(ref=ref, **self._settings)
        return None


class StayboxBackend:
    """The sandbox that `ref` names, or else that of `task`, or else a new one. It is opened, or
    made, by the first operation, and lasts until `destroy`."""

    def __init__(
        self, task: str | None = None, *, ref: WorkspaceRef | None = None, **settings: Setting
    ) -> None:
        if ref and (ref.provider != _PROVIDER or task not in (None, ref.id)):
            raise InvalidInputError(f"{ref} is not this sandbox's\nhint: give a task or a ref")
        self._task = ref.id if ref else task or f"pydantic-ai-{uuid.uuid4().hex}"
        self._ref, self._settings = ref, _checked(settings)
        self._creation: asyncio.Task[None] | None = None
        self._working_dir: str | None = None

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._ref

    async def destroy(self) -> None:
        """Removes the sandbox and its workspace."""
        await AsyncManager(self._task, **self._settings).remove(force=True, purge=True)

    async def _create(self) -> None:
        try:
            async with AsyncSandbox(self._task, **self._settings):
                self._ref = WorkspaceRef(provider=_PROVIDER, id=self._task)
        finally:
            self._creation = None

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[AsyncSandbox]:
        """A handle for each call: a kept one would heal a destroyed sandbox with a new one."""
        if self._ref is None:
            self._creation = self._creation or asyncio.create_task(self._create())
            # A caller who is cancelled must not leave a sandbox that has no ref.
            await asyncio.shield(self._creation)
        try:
            sandbox = await AsyncSandbox(self._task, create=False, **self._settings)
        except NotFoundError as error:
            raise WorkspaceUnavailableError(str(error)) from error
        try:
            async with sandbox:
                yield sandbox
        except LostError as error:
            raise WorkspaceUnavailableError(str(error)) from error

    async def working_dir(self) -> str:
        if self._working_dir is None:
            async with self._open() as sandbox:
                out = await sandbox.run("pwd -P", check=True)
            self._working_dir = out.stdout.removesuffix("\n")
        return self._working_dir

    async def run(
        self,
        command: str | Sequence[str],
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("a str needs shell=True, and a list of arguments shell=False")
        if timeout is not None and not 0 < timeout < math.inf:
            raise ValueError("timeout must be a positive, finite number, or None")
        async with self._open() as sandbox:
            out = await sandbox.run(command, env=env, timeout=timeout, output_limit=_MAX_OUTPUT)
        if out.timed_out:
            raise WorkspaceTimeoutError(
                "the command timed out", stdout=out.stdout, stderr=out.stderr
            )
        if out.stdout_dropped or out.stderr_dropped:
            message = f"the command wrote more than {_MAX_OUTPUT >> 20} MiB"
            raise WorkspaceOutputLimitError(
                message, limit=_MAX_OUTPUT, stdout=out.stdout, stderr=out.stderr
            )
        return CommandResult(exit_code=out.exit_code, stdout=out.stdout, stderr=out.stderr)

    async def read_bytes(self, path: str) -> bytes:
        async with self._open() as sandbox:
            try:
                return await sandbox.read_bytes(path)
            except InvalidInputError as error:
                # A pipe, a device, or a file that is too large.
                raise OSError(str(error)) from error

    async def write_bytes(self, path: str, data: bytes) -> None:
        async with self._open() as sandbox:
            await sandbox.write_file(path, data)

    async def stat(self, path: str) -> FileEntry:
        async with self._open() as sandbox:
            return _entry(path, await sandbox.stat(path))

    async def list_dir(self, path: str) -> list[FileEntry]:
        entries = []
        async with self._open() as sandbox:
            for found in await sandbox.list_directory(path):
                child = posixpath.join(path, found.name)
                target = await _stat(sandbox, child) if found.kind == "symlink" else None
                entries.append(_entry(child, target or found))
        return entries

    async def exists(self, path: str) -> bool:
        async with self._open() as sandbox:
            return await _stat(sandbox, path) is not None

    async def make_dir(self, path: str) -> None:
        async with self._open() as sandbox:
            await make_directory(sandbox, path)

    async def remove(self, path: str) -> None:
        working_dir = await self.working_dir()
        async with self._open() as sandbox:
            is_link = (await sandbox.stat(path, follow_symlinks=False)).kind == "symlink"
            real = await real_path(sandbox, posixpath.join(working_dir, path))
            if not is_link and posixpath.commonpath([real, working_dir]) == real:
                raise ValueError(f"{path} holds the working directory, and cannot be removed")
            await sandbox.remove_tree(path)

    async def realpath(self, path: str) -> str:
        path = posixpath.join(await self.working_dir(), path)
        async with self._open() as sandbox:
            return await real_path(sandbox, path)


def _checked(settings: dict[str, Any]) -> dict[str, Any]:
    if settings.get("ephemeral") or settings.get("persist_across_processes") is False:
        raise InvalidInputError(
            "a workspace of Pydantic AI's must outlive its run, so it cannot be ephemeral\n"
            "hint: call the backend's destroy() when you are done with it"
        )
    return {**settings, "ephemeral": False}


async def _stat(sandbox: AsyncSandbox, path: str) -> Metadata | None:
    try:
        return await sandbox.stat(path)
    except IoError:
        return None


def _entry(path: str, metadata: Metadata) -> FileEntry:
    size = metadata.size if metadata.kind == "file" else None
    name, is_dir = posixpath.basename(path), metadata.kind == "directory"
    return FileEntry(name=name, path=path, is_dir=is_dir, size=size)
