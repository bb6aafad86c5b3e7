"""The backend `staybox`, for versions of Hermes that have a hook for backends."""

from __future__ import annotations

import os
from typing import Any

from agent.terminal_env_provider import TerminalEnvironmentProvider
from hermes_cli.config import load_config
from hermes_cli.profiles import get_active_profile_name

from .. import Error, Manager
from ._environment import KEYS, DockerEnvironment, refuse_proxy


class Provider(TerminalEnvironmentProvider):
    name = "staybox"
    cache_path_base = "/root/.hermes"
    # A sandbox may have folders of the host mounted, so dangerous commands still need approval.
    skip_container_guards = False
    session_isolated_when_nonpersistent = True

    def is_available(self) -> bool:
        # Hermes wants no I/O here. A missing engine is reported by the first command.
        return True

    def doctor_checks(self) -> list[tuple[bool, str, str]]:
        try:
            refuse_proxy()
            checks = Manager(hermes=True, profile=get_active_profile_name()).doctor()
        except Error as error:
            return [(False, "staybox", str(error))]
        return [(it.health != "error", f"staybox: {it.name}", it.detail) for it in checks]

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
        # The default image differs between versions, and only the running Hermes knows its own.
        if not (arguments["image"] or os.environ.get("TERMINAL_DOCKER_IMAGE")):
            arguments["image"] = (load_config().get("terminal") or {}).get("docker_image")
        keeps_files = arguments["persistent_filesystem"] is not False
        is_a_sessions = not keeps_files and task_id != "default"
        if is_a_sessions:
            arguments["persist_across_processes"] = False
        elif task_id.startswith("session:"):
            task_id = _profiles_task(arguments["shared_container_key"])
        environment = DockerEnvironment(cwd=cwd, task_id=task_id, **arguments)
        # Hermes then keeps it from one turn to the next, and closes it with the session.
        environment._session_scoped = is_a_sessions
        return environment


def _profiles_task(shared_key: str | None) -> str:
    """The task that Hermes's Docker backend has for all of a gateway's sessions."""
    if shared_key:
        return f"shared:{shared_key}"
    profile = get_active_profile_name()
    return "default" if profile == "default" else f"profile:{profile}"
