"""The backend `staybox`, for versions of Hermes that have a hook for backends."""

from __future__ import annotations

from typing import Any

from agent.terminal_env_provider import TerminalEnvironmentProvider

from ._environment import KEYS, DockerEnvironment


class Provider(TerminalEnvironmentProvider):
    name = "staybox"
    cache_path_base = "/root/.hermes"
    # A sandbox may have folders of the host mounted, so dangerous commands still need approval.
    skip_container_guards = False

    def is_available(self) -> bool:
        # Hermes wants no I/O here. A missing engine is reported by the first command.
        return True

    def create_environment(
        self,
        *,
        cwd: str,
        task_id: str = "default",
        container_config: dict[str, Any] | None = None,
        **given: Any,
    ) -> DockerEnvironment:
        config = container_config or {}
        arguments = {name: config.get(key) for name, (key, _) in KEYS.items()}
        arguments.update({name: value for name, value in given.items() if name in KEYS and value})
        return DockerEnvironment(cwd=cwd, task_id=task_id, **arguments)
