"""The sandbox `staybox` for Inspect: one ephemeral sandbox per sample.

Task(..., sandbox=("staybox", "python:3.13-slim"))
"""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any, Literal, overload

import anyio
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    sandboxenv,
)
from pydantic import BaseModel, ConfigDict

from . import AsyncSandbox, Error, InvalidInputError, IoError, TimedOutError
from ._inspect_config import builds, open_sandbox
from ._sample import Sample

__all__ = ["StayboxConfig", "StayboxSandboxEnvironment"]

_CANNOT_LAUNCH = 126
_COMPOSE_FILES = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"]


class StayboxConfig(BaseModel):
    """Any of `Sandbox`'s settings: `StayboxConfig(image="node:22", memory="2g")`."""

    model_config = ConfigDict(extra="allow", frozen=True)

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)

    # Inspect hashes configurations, and ours may hold lists.
    def __hash__(self) -> int:
        return hash(frozenset(self.model_dump()))


@sandboxenv(name="staybox")
class StayboxSandboxEnvironment(SandboxEnvironment):
    """Its configuration is a Dockerfile, a Compose file, an image's name or a `StayboxConfig`."""

    def __init__(self, sandbox: AsyncSandbox) -> None:
        super().__init__()
        self.sandbox = sandbox
        self._sample, self._stack = Sample(sandbox), AsyncExitStack()
        self._env: dict[str, str] = {}

    @classmethod
    def config_files(cls) -> list[str]:
        return [*_COMPOSE_FILES, "Dockerfile"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return StayboxConfig(**config)

    @classmethod
    def default_concurrency(cls) -> int | None:
        return 2 * (os.cpu_count() or 1)

    def default_polling_interval(self) -> float:
        return 0.2

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        async with AsyncExitStack() as stack:
            sandbox, env = await open_sandbox(task_name, config, metadata, stack)
            environment = cls(sandbox)
            environment._env, environment._stack = env, stack.pop_all()
        return {"default": environment}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        with anyio.CancelScope(shield=True):
            for environment in environments.values():
                ours = environment.as_type(cls)
                async with ours._stack:
                    await ours.sandbox.close()

    @classmethod
    async def task_cleanup(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool
    ) -> None:
        # A later evaluation in this process must see what has been edited since.
        builds.clear()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        """A command runs at most once, so `timeout_retry` has no effect."""
        try:
            with _availability(), self._sample.use(user) as sandbox:
                out = await sandbox.run(
                    cmd,
                    stdin=input,
                    cwd=cwd,
                    env={**self._env, **(env or {})},
                    timeout=timeout or math.inf,
                    output_limit=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE,
                )
        except (InvalidInputError, FileNotFoundError, NotADirectoryError) as error:
            # No such user or directory, say, which the model that asked should hear of.
            return ExecResult(False, _CANNOT_LAUNCH, "", f"{error}\n")
        if out.timed_out:
            message = f"{shlex.join(cmd)[:200]} timed out after {timeout} s"
            raise SandboxTimeoutError(message, out.stdout + out.stderr or None, reason="command")
        if out.stdout_dropped or out.stderr_dropped:
            limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
            raise OutputLimitExceededError(limit, out.stdout + out.stderr)
        if out.exit_code == _CANNOT_LAUNCH and _was_refused(out.stderr):
            raise PermissionError(out.stderr.strip())
        return ExecResult(out.exit_code == 0, out.exit_code, out.stdout, out.stderr)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        with _availability(), self._sample.use(user) as sandbox:
            await sandbox.write_file(file, contents)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        with _availability(), self._sample.use(user) as sandbox:
            async with await sandbox.open_file(file, length=limit + 1) as reader:
                content = b"".join([chunk async for chunk in reader])
        if len(content) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return content.decode() if text else content


def _was_refused(stderr: str) -> bool:
    """Whether the sandbox itself says so, and not a shell about a line of its script."""
    return stderr.startswith("staybox: ") and "permission denied" in stderr.lower()


@contextmanager
def _availability() -> Iterator[None]:
    """Tells a failure of the sandbox from one of the call."""
    try:
        yield
    except (IoError, InvalidInputError):
        raise
    except TimedOutError as error:
        raise SandboxTimeoutError(str(error), reason="no_response") from error
    except Error as error:
        raise SandboxUnavailableError(str(error)) from error
