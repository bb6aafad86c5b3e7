"""A session of the OpenAI Agents SDK: its commands, files and workspace archives."""

from __future__ import annotations

import io
import math
import shlex
import tarfile
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, Literal

from agents.sandbox.errors import (
    ExecTimeoutError,
    ExecTransportError,
    WorkspaceArchiveReadError,
    WorkspaceArchiveWriteError,
    WorkspaceReadNotFoundError,
)
from agents.sandbox.session import BaseSandboxSession, SandboxSessionState
from agents.sandbox.session.tar_workspace import shell_tar_exclude_args
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.types import ExecResult, ExposedPortEndpoint, User
from agents.sandbox.util.tar_utils import (
    UnsafeTarMemberError,
    prepare_tar_for_hydration,
    strip_tar_member_prefix,
    validate_tarfile,
)

from . import AsyncForwarder, AsyncSandbox, ClosedError, Error, NotFoundError
from ._sample import Sample

_MAX_ARCHIVE = 2 << 30


class State(SandboxSessionState):
    type: Literal["staybox"] = "staybox"
    task: str | None = None


class Session(BaseSandboxSession):
    state: State

    def __init__(self, state: State, settings: dict[str, Any]) -> None:
        self.state, self._settings = state, settings
        self._sample: Sample | None = None
        self._forwarders: dict[int, AsyncForwarder] = {}
        self._env: dict[str, str] = {}

    async def open(self, *, is_resumed: bool) -> None:
        sandbox = None
        if is_resumed and self.state.task:
            with suppress(NotFoundError):
                sandbox = await AsyncSandbox(create=False, **self._settings)
        self._set_start_state_preserved(sandbox is not None)
        self._sample = Sample(sandbox or await AsyncSandbox(**self._settings))

    async def _ensure_backend_started(self) -> None:
        if self._sample is None:
            await self.open(is_resumed=True)

    async def _prepare_backend_workspace(self) -> None:
        self._env = await self.state.manifest.environment.resolve()
        with self._use() as sandbox:
            await sandbox.run(["mkdir", "-p", "--", self.state.manifest.root], check=True)

    async def _shutdown_backend(self) -> None:
        while self._forwarders:
            await self._forwarders.popitem()[1].close()
        sample, self._sample = self._sample, None
        if sample:
            await sample.sandbox.close()

    async def running(self) -> bool:
        # Until it has started, the runner must not take it for ready.
        return self._sample is not None and self._start_workspace_root_ready is not None

    def _use(self, user: str | User | None = None) -> AbstractContextManager[AsyncSandbox]:
        if self._sample is None:
            raise ClosedError("the session has been shut down\nhint: start it again")
        name = user.name if isinstance(user, User) else user
        if self.state.task:
            return nullcontext(self._sample.sandbox.as_user(name))
        return self._sample.use(name)

    async def exec(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
    ) -> ExecResult:
        """The inherited one would need `sudo` for a `user`."""
        argv = self._prepare_exec_command(*command, shell=shell, user=None)
        return await self._exec_internal(*argv, timeout=timeout, user=user)

    async def _exec_internal(
        self, *command: str | Path, timeout: float | None = None, user: str | User | None = None
    ) -> ExecResult:
        cwd, limit = self.state.manifest.root, math.inf if timeout is None else timeout
        try:
            with self._use(user) as sandbox:
                out = await sandbox.run(command, cwd=cwd, env=self._env, timeout=limit)
        except Error as error:
            raise ExecTransportError(command=command, cause=error, message=str(error)) from error
        if out.timed_out:
            raise ExecTimeoutError(command=command, timeout_s=timeout)
        return ExecResult(stdout=out.stdout_bytes, stderr=out.stderr_bytes, exit_code=out.exit_code)

    async def _validate_path_access(self, path: Path | str, *, for_write: bool = False) -> Path:
        return await self._validate_remote_path_access(path, for_write=for_write)

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        allowed = await self._validate_path_access(path)
        try:
            with self._use(user) as sandbox:
                return io.BytesIO(await sandbox.read_bytes(allowed))
        except NotFoundError as error:
            raise WorkspaceReadNotFoundError(path=path, cause=error) from error
        except Error as error:
            raise WorkspaceArchiveReadError(path=path, cause=error) from error

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        stream = coerce_write_payload(path=path, data=data).stream
        allowed = await self._validate_path_access(path, for_write=True)
        try:
            with self._use(user) as sandbox:
                async with await sandbox.create_file(allowed) as file:
                    while piece := stream.read(1 << 20):
                        await file.write(piece)
        except Error as error:
            raise WorkspaceArchiveWriteError(path=path, cause=error) from error

    async def _resolve_exposed_port(self, port: int) -> ExposedPortEndpoint:
        if port not in self._forwarders:
            with self._use() as sandbox:
                self._forwarders[port] = await sandbox.forward(port)
        host, local_port = self._forwarders[port].address
        return ExposedPortEndpoint(host=host, port=local_port, tls=False)

    async def persist_workspace(self) -> io.IOBase:
        root = self._workspace_root_path()
        skipped = (root.name / it for it in self._persist_workspace_skip_relpaths())
        place = shlex.join(["-C", str(root.parent), f"./{root.name}"])
        script = " ".join(["tar -c -f -", *shell_tar_exclude_args(skipped), place])
        with self._use("0") as sandbox:
            out = await sandbox.run(script, timeout=math.inf, output_limit=_MAX_ARCHIVE)
        # 1 says that a file changed while it was read, if there is an archive at all.
        if out.exit_code not in (0, 1) or not out.stdout_bytes or out.stdout_dropped:
            reason = "it is over 2 GiB" if out.stdout_dropped else out.stderr[-500:]
            raise WorkspaceArchiveReadError(path=root, context={"reason": reason})
        archive = io.BytesIO(out.stdout_bytes)
        return strip_tar_member_prefix(archive, prefix=root.name, relativize_symlinks_under=root)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        root = self._workspace_root_path()
        archive = io.BytesIO(coerce_write_payload(path=root, data=data).stream.read())
        try:
            with tarfile.open(fileobj=archive) as tar:
                validate_tarfile(tar, allow_external_symlink_targets=False)
            archive.seek(0)
            with prepare_tar_for_hydration(archive) as prepared, self._use("0") as sandbox:
                argv = ["tar", "-x", "-C", str(root), "-f", "-"]
                await sandbox.run(argv, stdin=prepared.read(), timeout=math.inf, check=True)
        except (UnsafeTarMemberError, tarfile.TarError, Error) as error:
            raise WorkspaceArchiveWriteError(path=root, cause=error) from error
