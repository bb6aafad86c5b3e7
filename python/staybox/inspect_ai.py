"""The sandbox `staybox` for Inspect: one ephemeral sandbox per sample.

Task(..., sandbox=("staybox", "python:3.13-slim"))
"""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, overload

import anyio
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxUnavailableError,
    sandboxenv,
)
from pydantic import BaseModel, ConfigDict

from . import AsyncSandbox, Error, InvalidInputError, IoError, TimedOutError

__all__ = ["StayboxConfig", "StayboxSandboxEnvironment"]

_CANNOT_LAUNCH = 126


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
    """Its configuration is an image's name or a `StayboxConfig`."""

    def __init__(self, sandbox: AsyncSandbox) -> None:
        super().__init__()
        self.sandbox = sandbox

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
        given = config.model_dump() if isinstance(config, BaseModel) else {"image": config}
        settings: dict[str, Any] = {"task": task_name, **given, "ephemeral": True}
        return {"default": cls(await AsyncSandbox(**settings))}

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
                await environment.as_type(cls).sandbox.close()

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
            with _availability():
                out = await self.sandbox.run(
                    cmd,
                    stdin=input,
                    cwd=cwd,
                    env=env,
                    user=user,
                    timeout=timeout or math.inf,
                    output_limit=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE,
                )
        except (InvalidInputError, FileNotFoundError, NotADirectoryError) as error:
            # No such user or directory, say, which the model that asked should hear of.
            return ExecResult(False, _CANNOT_LAUNCH, "", f"{error}\n")
        if out.timed_out:
            raise TimeoutError(f"{shlex.join(cmd)[:200]} timed out after {timeout} s")
        if out.stdout_dropped or out.stderr_dropped:
            limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
            raise OutputLimitExceededError(limit, out.stdout + out.stderr)
        if out.exit_code == _CANNOT_LAUNCH and _was_refused(out.stderr):
            raise PermissionError(out.stderr.strip())
        return ExecResult(out.exit_code == 0, out.exit_code, out.stdout, out.stderr)

    async def write_file(self, file: str, contents: str | bytes) -> None:
        with _availability():
            await self.sandbox.write_file(file, contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False]) -> bytes: ...

    async def read_file(self, file: str, text: bool = True) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        with _availability():
            async with await self.sandbox.open_file(file, length=limit + 1) as reader:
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
    except (IoError, InvalidInputError, TimedOutError):
        raise
    except Error as error:
        raise SandboxUnavailableError(str(error)) from error
