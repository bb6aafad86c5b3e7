"""An environment for Harbor: one ephemeral sandbox per trial.

harbor run -p TASKS -a oracle -e staybox.harbor:StayboxEnvironment
"""

from __future__ import annotations

import math
import os
import posixpath
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import (
    EnvironmentCapabilities,
    EnvironmentResourceCapabilities,
)
from harbor.environments.definition import (
    COMPOSE_FILE_NAME,
    DOCKERFILE_NAME,
    require_agent_environment_definition,
    should_use_prebuilt_docker_image,
)
from harbor.environments.options import EnvironmentOptions
from pydantic import ConfigDict

from . import AsyncSandbox, ClosedError, InvalidInputError, NotDirectoryError, NotFoundError
from ._builds import SERVICE, Builds
from ._sample import Sample

__all__ = ["StayboxEnvironment"]

_LOG_FOLDERS = ["/logs/agent", "/logs/verifier", "/logs/artifacts"]
_MAX_OUTPUT = 64 << 20
_CANNOT_LAUNCH = 126

_builds = Builds()


class _Options(EnvironmentOptions):
    """Any of staybox's settings."""

    model_config = ConfigDict(extra="allow")


class StayboxEnvironment(BaseEnvironment):
    """`--ek KEY=VALUE` gives any of staybox's settings. What the task asks for wins over them."""

    options_model = _Options
    _sample: Sample | None = None

    @staticmethod
    def type() -> str:
        return "staybox"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        # Harbor itself refuses a task that needs more.
        return EnvironmentCapabilities(
            disable_internet=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
            network_allowlist_ipv4_addresses=True,
            network_allowlist_ipv4_cidrs=True,
        )

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(
            cpu_limit=True, memory_limit=True, fractional_cpus=True
        )

    def _validate_definition(self) -> None:
        if (file := self.environment_dir / COMPOSE_FILE_NAME).exists():
            raise InvalidInputError(
                f"staybox cannot run {file}: a trial has one container, made from a Dockerfile or "
                "an image\nhint: run this task with `-e docker`"
            )
        require_agent_environment_definition(
            self.environment_dir, docker_image=self.task_env_config.docker_image
        )

    async def start(self, force_build: bool) -> None:
        settings = self._settings()
        image = self.task_env_config.docker_image
        folder = self.environment_dir.absolute()
        if not should_use_prebuilt_docker_image(
            folder, docker_image=image, force_build=force_build
        ):
            image = await _builds.image(folder / DOCKERFILE_NAME, self.environment_id, settings)
        settings.update(from_=SERVICE, image=image, env=self._startup_env())
        self._sample = Sample(await AsyncSandbox(**settings))
        await self._upload_environment_dir_after_start()
        on_host = {mount["target"] for mount in self._host_mounts}
        folders = {*_LOG_FOLDERS, *self._mount_targets(writable_only=True)} - on_host
        if (made := await self.ensure_dirs(sorted(folders))) and made.return_code != 0:
            raise RuntimeError(f"cannot make the folders for Harbor's logs: {made.stderr!r}")

    def _settings(self) -> dict[str, Any]:
        given = dict(self.options.model_extra or {}) if self.options else {}
        the_tasks = {"image", "from", "from_", "env"}
        if not self._network_is_public:
            the_tasks |= {"allow", "secrets"}
        if refused := given.keys() & the_tasks:
            raise InvalidInputError(
                f"`{min(refused)}` is for the task to say\nhint: set it in its task.toml"
            )
        memory = self._effective_memory_mb
        asked = {
            "cpus": self._effective_cpus,
            "memory": memory and f"{memory}m",
            # `none` also sets aside the rules and secrets of the user's configuration.
            "network": None if self._network_is_public else "none",
            "allow": [f"{host}:*" for host in self.network_policy.allowed_hosts] or None,
            "workdir": self.task_env_config.workdir,
            "mounts": [_mount(it) for it in self._host_mounts] or None,
        }
        given.update({key: value for key, value in asked.items() if value is not None})
        return {"task": self.session_id, **given, "ephemeral": True}

    async def stop(self, delete: bool) -> None:
        """The sandbox could not outlive Harbor, so it goes whatever `delete` says."""
        if self._sample:
            await self._sample.sandbox.close()

    def _use(self, user: str | int | None) -> AbstractContextManager[AsyncSandbox]:
        if self._sample is None:
            raise ClosedError("the environment has not been started")
        return self._sample.use(None if user is None else str(user))

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        kept: dict[str, list[str]] = {"stdout": [], "stderr": []}
        callback, room = self._output_callback(), _MAX_OUTPUT
        with self._use(self._resolve_user(user)) as sandbox:
            try:
                child = await sandbox.spawn(
                    command, cwd=cwd, env=self._merge_env(env), timeout=timeout_sec or math.inf
                )
            except (InvalidInputError, NotFoundError, NotDirectoryError) as error:
                # No such user or directory, for which Docker too gives a status.
                return ExecResult(stderr=f"{error}\n", return_code=_CANNOT_LAUNCH)
            async with child:
                async for chunk in child:
                    if room > 0:
                        kept[chunk.stream].append(chunk.text)
                    room -= len(chunk.data)
                    if callback:
                        await callback(chunk.text, chunk.stream)
                end = await child.wait()
        if end.timed_out:
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds")
        if room < 0:
            kept["stderr"].append(f"\nstaybox: only the first {_MAX_OUTPUT >> 20} MiB are kept")
        stdout, stderr = ("".join(parts) or None for parts in kept.values())
        return ExecResult(stdout=stdout, stderr=stderr, return_code=end.exit_code)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await self._upload(source_path, target_path, posixpath.dirname(target_path) or ".")

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await self._upload(os.path.join(source_dir, "."), target_dir, target_dir)

    async def _upload(self, source: Path | str, target: str, folder: str) -> None:
        with self._use("0") as sandbox:
            await sandbox.run(["mkdir", "-p", "--", folder], check=True)
            await sandbox.copy_in(source, target, follow_symlinks=True)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        Path(target_path).parent.mkdir(parents=True, exist_ok=True)
        # A link that came as a link would have Harbor read a file of the host's.
        with self._use("0") as sandbox:
            await sandbox.copy_out(source_path, target_path, follow_symlinks=True)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        Path(target_dir).mkdir(parents=True, exist_ok=True)
        with self._use("0") as sandbox:
            await sandbox.copy_out(posixpath.join(source_dir, "."), target_dir)


def _mount(mount: Any) -> str:
    if mount["type"] != "bind":
        raise InvalidInputError(
            f"staybox cannot mount the {mount['type']} at {mount['target']}\nhint: use a bind mount"
        )
    return f"{mount['source']}:{mount['target']}:{'ro' if mount.get('read_only') else 'rw'}"
