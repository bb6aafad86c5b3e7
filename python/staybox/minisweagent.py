"""An environment for mini-swe-agent.

mini --environment-class staybox.minisweagent.StayboxEnvironment
python -m staybox.minisweagent --subset verified    # in place of `mini-extra swebench`
"""

from __future__ import annotations

from typing import Any

from minisweagent.exceptions import Submitted
from pydantic import BaseModel, ConfigDict

from . import InvalidInputError, NotDirectoryError, NotFoundError, Sandbox
from ._sample import Sample

__all__ = ["StayboxEnvironment"]

_MARKER = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
_UNAME = {"system": "s", "node": "n", "release": "r", "version": "v", "machine": "m"}


class _Config(BaseModel):
    """The keys of mini-swe-agent's Docker environment. Any other is a setting of staybox's."""

    model_config = ConfigDict(extra="allow")

    task: str | None = None
    image: str | None = None
    cwd: str = ""
    env: dict[str, str] = {}
    forward_env: list[str] = []
    timeout: int = 30
    interpreter: list[str] = ["bash", "-lc"]
    run_args: list[str] = []
    # A pull ends when it stalls, however long it has taken.
    pull_timeout: int | None = None


class StayboxEnvironment:
    """An ephemeral sandbox, or with `task`, that task's lasting one."""

    def __init__(self, **config: Any) -> None:
        self.config = it = _Config(**config)
        settings: dict[str, Any] = {
            "ephemeral": it.task is None,
            "image": it.image,
            "workdir": it.cwd or None,
            "forward_env": [name for name in it.forward_env if name not in it.env],
            "env": it.env,
            **(it.model_extra or {}),
            **_from_run_args(it.run_args),
        }
        self.sandbox = Sandbox(it.task, **settings)
        self._sample = None if it.task else Sample(self.sandbox.as_async())
        script = "; ".join(f"uname -{flag}" for flag in _UNAME.values())
        self._uname = dict(zip(_UNAME, self.sandbox.run(script).stdout.splitlines(), strict=False))

    def execute(
        self, action: dict[str, Any], cwd: str = "", *, timeout: int | None = None
    ) -> dict[str, Any]:
        argv = [*self.config.interpreter, action.get("command", "")]
        timeout = timeout or self.config.timeout
        try:
            out = self.sandbox.run(argv, cwd=cwd or None, timeout=timeout, merge_stderr=True)
        except (InvalidInputError, NotFoundError, NotDirectoryError) as error:
            return _failure("", error)
        if self._sample:
            self._sample.check()
        if out.timed_out:
            return _failure(out.stdout, TimeoutError(f"it timed out after {timeout} seconds"))
        first, _, submission = out.stdout.lstrip().partition("\n")
        if first.strip() == _MARKER and out.exit_code == 0:
            if out.stdout_dropped:
                return _failure("", ValueError("the submission is too long"))
            extra = {"exit_status": "Submitted", "submission": submission}
            raise Submitted({"role": "exit", "content": submission, "extra": extra})
        return {"output": out.stdout, "returncode": out.exit_code, "exception_info": ""}

    def get_template_vars(self, **kwargs: Any) -> dict[str, Any]:
        # The agent has a `task` of its own.
        return {**self.config.model_dump(exclude={"task"}), **self._uname, **kwargs}

    def serialize(self) -> dict[str, Any]:
        config = {
            "environment": self.config.model_dump(mode="json"),
            "environment_type": f"{type(self).__module__}.{type(self).__name__}",
        }
        return {"info": {"config": config}}

    def cleanup(self) -> None:
        """Dropping the environment does the same."""
        self.sandbox.close()


def _from_run_args(arguments: list[str]) -> dict[str, str]:
    settings = {}
    words = (word for argument in arguments for word in argument.split("=", 1))
    for flag in words:
        if flag in ("--network", "--memory", "--cpus", "--user", "--platform"):
            settings[flag.removeprefix("--")] = next(words, "")
        elif flag != "--rm":
            raise InvalidInputError(
                f"staybox cannot apply {flag!r} of `run_args`\n"
                "hint: remove it, or give a setting of staybox's under `environment`"
            )
    return settings


def _failure(output: str, error: Exception) -> dict[str, Any]:
    return {
        "output": output,
        "returncode": -1,
        "exception_info": f"The command failed: {error}",
        "extra": {"exception_type": type(error).__name__, "exception": str(error)},
    }


def _run_swebench() -> None:
    """That runner tells an instance's image only to its own environments, so ours takes a name."""
    from minisweagent import environments
    from minisweagent.run.benchmarks.swebench import app

    environments._ENVIRONMENT_MAPPING["docker"] = "staybox.minisweagent.StayboxEnvironment"
    app()


if __name__ == "__main__":
    _run_swebench()
