"""What Hermes's terminal, file and process tools run their commands through."""

from __future__ import annotations

import shlex
import sys
import time
import uuid
from typing import Any

from hermes_cli.config import load_config
from hermes_cli.profiles import get_active_profile_name
from tools.credential_files import get_credential_file_mounts
from tools.env_passthrough import get_all_passthrough
from tools.environments.base import BaseEnvironment, touch_activity_if_due
from tools.interrupt import is_interrupted
from tools.tool_output_limits import get_max_bytes

from .. import Child, ClosedError, Error, InvalidInputError, Output, Sandbox, WaitTimeoutError
from ._private import is_own_secret, rewrite_background

# Each argument of Hermes's backend, with its key under `terminal:` and Hermes's fallback for it.
KEYS: dict[str, tuple[str, Any]] = {
    "image": ("docker_image", ""),
    "timeout": ("timeout", None),
    "cpu": ("container_cpu", 1),
    "memory": ("container_memory", 5120),
    "disk": ("container_disk", 51200),
    "persistent_filesystem": ("container_persistent", True),
    "volumes": ("docker_volumes", []),
    "host_cwd": ("cwd", None),
    "auto_mount_cwd": ("docker_mount_cwd_to_workspace", False),
    "forward_env": ("docker_forward_env", []),
    "env": ("docker_env", {}),
    "run_as_host_user": ("docker_run_as_host_user", False),
    "network": ("docker_network", True),
    "extra_args": ("docker_extra_args", []),
    "persist_across_processes": ("docker_persist_across_processes", True),
    "shm_size": ("docker_shm_size", "1g"),
    "shared_container_key": ("docker_shared_container_key", ""),
    "snap_compat": ("docker_snap_compat", False),
}

_DEFAULT_TIMEOUT = 180
_INTERRUPT_POLL_SECONDS = 0.05
_LOGIN_TIMEOUT = 30
_FAILED, _INTERRUPTED = 125, 130
# Hermes's commands see what a login shell sets up. `login` brings its variables, and this its
# functions. Debian's /etc/profile would take the image's programs out of PATH.
_LOGIN = """
__path=$PATH
[ ! -r /etc/profile ] || . /etc/profile
PATH=$__path:$PATH; unset __path
for profile in ~/.bash_profile ~/.bash_login ~/.profile; do
  if [ -r "$profile" ]; then . "$profile"; break; fi
done
"""


class DockerEnvironment(BaseEnvironment):
    """Hermes goes by this name to guard the folders that it shares with the container."""

    cwd: str
    _session_scoped = False

    def __init__(self, *, cwd: str = "/root", task_id: str = "default", **arguments: Any) -> None:
        refuse_proxy()
        timeout = arguments.get("timeout") or _DEFAULT_TIMEOUT
        super().__init__(cwd="/root" if cwd == "~" else cwd, timeout=timeout)
        self._persistent = arguments.get("persistent_filesystem") is not False
        self._start_directory = self.cwd
        self._session = f"hermes-{uuid.uuid4().hex}"
        self._logged_in_to: str | None = None
        self._sandbox = Sandbox(
            task_id,
            hermes=True,
            profile=get_active_profile_name(),
            config=_configuration(arguments),
            forward_env=_passed_through(),
        )

    def execute(
        self,
        command: str,
        cwd: str = "",
        *,
        timeout: int | None = None,
        stdin_data: str | None = None,
        rewrite_compound_background: bool = True,
        bounded_capture: bool = False,
        **_: Any,
    ) -> dict[str, Any]:
        command, password = self._prepare_command(command)
        if rewrite_compound_background:
            command = rewrite_background(command)
        start, timeout = cwd or self.cwd, timeout or self.timeout
        try:
            self._log_in()
            with self._sandbox.spawn(
                f"command cd -- {_quoted(start)} || exit 126; {command}",
                stdin=(password or "") + (stdin_data or "") or None,
                timeout=timeout,
                session=self._session,
                merge_stderr=True,
                # The file tools read through commands, and must get every byte.
                output_limit=_display_limit() if bounded_capture else sys.maxsize,
            ) as child:
                out, was_interrupted = _attend(child)
        except ClosedError:
            raise
        except Error as error:
            # Hermes answers an exception by running the command again.
            return {"output": f"staybox: {error}", "returncode": _FAILED}
        if was_interrupted:
            return {"output": f"{out.stdout}\n[Command interrupted]", "returncode": _INTERRUPTED}
        note = f"\n[Command timed out after {timeout}s]" if out.timed_out else ""
        result = {"output": out.stdout + note, "returncode": out.exit_code}
        if out.cwd and not out.timed_out:
            result.update(cwd=out.cwd, cwd_observed=True)
            # A poll of a background process must not undo a `cd` that was made meanwhile.
            if cwd or out.cwd != start:
                self.cwd = out.cwd
        return result

    def _log_in(self) -> None:
        """Sets the session up, once for each container."""
        if self._logged_in_to is None or self._logged_in_to != self._sandbox.id:
            script = f"mkdir -p -- {_quoted(self._start_directory)}{_LOGIN}"
            self._sandbox.run(script, session=self._session, timeout=_LOGIN_TIMEOUT)
            self._logged_in_to = self._sandbox.id

    def cleanup(self, *, force_remove: bool = False) -> None:
        if force_remove:
            self._sandbox.remove()
        else:
            self._sandbox.close()

    def wait_for_cleanup(self, timeout: float = 30) -> bool:
        return Sandbox.wait_for_cleanup(timeout)

    def __del__(self) -> None:
        """Dropping the handle closes it, without the wait that `cleanup` would make here."""


def refuse_proxy() -> None:
    """The library reads this from Hermes's file too, but a running Hermes has other sources."""
    if (load_config().get("proxy") or {}).get("enabled"):
        raise InvalidInputError(
            "`proxy.enabled` is set, and staybox cannot use Hermes's egress proxy\n"
            "hint: keep Hermes's own `docker` backend; or turn the proxy off, "
            "and use staybox's own `allow` and `secrets`"
        )


def _attend(child: Child) -> tuple[Output, bool]:
    """Waits for the command, and says whether the user interrupted it."""
    activity = dict.fromkeys(("start", "last_touch"), time.monotonic())
    while True:
        try:
            return child.wait(_INTERRUPT_POLL_SECONDS), False
        except WaitTimeoutError:
            touch_activity_if_due(activity, "terminal command running")
        if is_interrupted():
            child.kill()
            return child.wait(), True


def _configuration(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments that say something.

    Some of Hermes's tools pass fallbacks in place of the user's settings. Those keys are left for
    staybox to read from Hermes's files, so that the sandbox is the same whichever tool opens it.
    """
    config = {
        f"terminal.{key}": arguments[name]
        for name, (key, fallback) in KEYS.items()
        if arguments.get(name) not in (None, fallback)
    }
    config["terminal.credential_files"] = [
        mount["container_path"].removeprefix("/root/.hermes/")
        for mount in get_credential_file_mounts()
    ]
    return config


def _passed_through() -> list[str]:
    """The variables that skills ask for, less Hermes's own secrets."""
    return sorted(name for name in get_all_passthrough() if not is_own_secret(name))


def _display_limit() -> int:
    """Enough bytes for the characters that Hermes will show."""
    return 4 * int(get_max_bytes())


def _quoted(directory: str) -> str:
    if directory == "~" or directory.startswith("~/"):
        return "~/" + shlex.quote(directory[2:])
    return shlex.quote(directory)
