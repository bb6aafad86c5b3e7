"""Opens the sandbox that a configuration of Inspect's describes, by the rules of its Docker one."""

from __future__ import annotations

import asyncio
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import yaml
from inspect_ai.util import ComposeConfig, is_compose_yaml, is_dockerfile
from pydantic import BaseModel

from . import AsyncSandbox, InvalidInputError, TimedOutError
from ._builds import SERVICE, Builds

_HEALTH_SECONDS, _HEALTH_POLL_SECONDS = 300, 0.2

builds = Builds()


async def open_sandbox(
    task: str, config: BaseModel | str | None, metadata: dict[str, str], stack: AsyncExitStack
) -> tuple[AsyncSandbox, dict[str, str]]:
    """Gives the sandbox, which goes with `stack`, and variables for each of its commands."""
    settings: dict[str, Any] = {"task": task}
    service: dict[str, Any] = {}
    hidden: dict[str, str] = {}
    if isinstance(config, ComposeConfig):
        document = config.model_dump(mode="json", by_alias=True, exclude_none=True)
        service = _service(document)
        if "build" in service:
            dockerfile = _dockerfile(service.pop("build"))
            service["image"] = await builds.image(dockerfile, None, settings)
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="staybox-"))
        settings["from_"] = Path(folder, "compose.yaml")
        settings["from_"].write_text(yaml.safe_dump(document))
    elif isinstance(config, BaseModel):
        settings.update(config.model_dump())
    elif config and is_dockerfile(config):
        image = await builds.image(Path(config).absolute(), None, settings)
        settings.update(from_=SERVICE, image=image, network="none")
    elif config and (is_compose_yaml(config) or config.endswith((".yaml", ".yml"))):
        file = Path(config).absolute()
        text = file.read_text()
        service = _service(yaml.safe_load(text))
        settings.update(from_=file, env=_metadata_variables(text, metadata))
        # They are for the file's eyes: one may be the answer.
        own = {str(it).partition("=")[0] for it in service.get("environment") or ()}
        hidden = dict.fromkeys(settings["env"].keys() - own, "")
        if "build" in service:
            version = repr([service.get(it) for it in ("build", "platform")])
            used = tuple(it for it in settings["env"].items() if it[0] in version)
            settings["image"] = await builds.image(file, used, settings)
    else:
        settings["image"] = config
    settings["ephemeral"] = True
    sandbox = await AsyncSandbox(**settings)
    stack.push_async_callback(sandbox.close)
    await _wait_until_healthy(sandbox, service.get("healthcheck") or {})
    return sandbox, hidden


def _service(document: Any) -> dict[str, Any]:
    """The only service. The library says what is wrong with a file that has none, or several."""
    match document:
        case {"services": dict(services)} if len(services) == 1:
            [service] = services.values()
        case {"services": dict(services)}:
            usual = [it for it in services.values() if not (it or {}).get("profiles")]
            service = usual[0] if len(usual) == 1 else None
        case _:
            service = None
    if not isinstance(service, dict):
        return {}
    options = document.get("x-inspect_docker_sandbox") or {}
    if options.get("unsafe_allow_writable_host_mounts") is not True:
        for volume in filter(_is_writable, service.get("volumes") or ()):
            raise InvalidInputError(
                f"the volume {volume!r} would let a sample write on the host\nhint: make it "
                "read-only, or set x-inspect_docker_sandbox.unsafe_allow_writable_host_mounts"
            )
    return service


def _is_writable(volume: Any) -> bool:
    if isinstance(volume, dict):
        return "source" in volume and volume.get("read_only") is not True
    # A path alone is no host's, unless a variable makes more of it.
    may_have_source = ":" in str(volume) or "$" in str(volume)
    return may_have_source and "ro" not in str(volume).rpartition(":")[2].split(",")


def _dockerfile(build: str | dict[str, Any]) -> Path:
    keys = {"context": build} if isinstance(build, str) else dict(build)
    context = Path(keys.pop("context", ".")).absolute()
    file: Path = context / keys.pop("dockerfile", "Dockerfile")
    if keys or file.parent != context:
        what = ", ".join(keys) or "a Dockerfile that is not directly in its context"
        raise InvalidInputError(
            f"staybox cannot build a ComposeConfig with {what}\nhint: write it as a compose.yaml"
        )
    return file


def _metadata_variables(text: str, metadata: dict[str, str]) -> dict[str, str]:
    named = {f"SAMPLE_METADATA_{key.replace(' ', '_').upper()}": it for key, it in metadata.items()}
    return {name: str(value) for name, value in named.items() if name in text}


async def _wait_until_healthy(sandbox: AsyncSandbox, check: dict[str, Any]) -> None:
    command: str | list[str]
    match None if check.get("disable") else check.get("test"):
        case str(script) | ["CMD-SHELL", script]:
            command = str(script).replace("$$", "$")
        case ["CMD", *argv]:
            command = [str(it).replace("$$", "$") for it in argv]
        case _:
            return
    deadline = time.monotonic() + _HEALTH_SECONDS
    while (out := await sandbox.run(command, timeout=30, merge_stderr=True)).exit_code != 0:
        if time.monotonic() > deadline:
            raise TimedOutError(
                f"the service's healthcheck still fails after {_HEALTH_SECONDS} s: "
                f"{out.stdout[-500:]!r}\nhint: see that the service has a `command` that starts it"
            )
        await asyncio.sleep(_HEALTH_POLL_SECONDS)
