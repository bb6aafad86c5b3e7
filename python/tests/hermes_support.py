"""Real Hermes in a process of its own, driven through its tools with no model."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from support import DEBIAN, STAYBOX, Program, docker, program, run

_BIN = os.environ.get("STAYBOX_TEST_HERMES")

# SIGUSR1 stands for the user's interrupt.
_SERVER = """
import threading
sys.stdout = sys.stderr
from hermes_cli.config import apply_terminal_config_to_env
apply_terminal_config_to_env()
import model_tools
from tools.interrupt import set_interrupt
signal.signal(signal.SIGUSR1, lambda *_: set_interrupt(True, threading.get_ident()))
while request := hear():
    if isinstance(request, str):
        exec(request)
    else:
        say(json.loads(model_tools.handle_function_call(*request)))
    set_interrupt(False, threading.get_ident())
"""


class Hermes(Program):
    def call(self, tool: str, **arguments: Any) -> Any:
        self.tell([tool, arguments])
        return self.hear()

    def sh(self, command: str) -> str:
        result = self.call("terminal", command=command)
        assert result["exit_code"] == 0, result
        return result["output"]

    def exit(self) -> None:
        self.tell()
        assert self.wait() == 0


class Install:
    """A Hermes home. Its profile is unique, since stock Hermes goes by labels alone."""

    def __init__(self, root: Path, **terminal: Any) -> None:
        self.profile = f"test-{uuid.uuid4().hex[:12]}"
        self.home = root / "hermes/profiles" / self.profile
        self.home.mkdir(parents=True)
        # With no disk limit, stock Hermes does not try to pull an image to test for one.
        terminal = {"backend": "docker", "docker_image": DEBIAN, "container_disk": 0, **terminal}
        # Hermes would download a scanner for commands.
        config = {"terminal": terminal, "security": {"tirith_enabled": False}}
        (self.home / "config.yaml").write_text(json.dumps(config))
        self.env = {**os.environ, "HERMES_HOME": str(self.home), "HOME": str(root)}
        del self.env["STAYBOX_IMAGE"]

    def configure(self, section: str, **keys: Any) -> None:
        file = self.home / "config.yaml"
        config = yaml.safe_load(file.read_text())
        file.write_text(json.dumps({**config, section: {**config.get(section, {}), **keys}}))

    def plugin(self, verb: str) -> None:
        run(f"{_BIN}/hermes", "plugins", verb, "staybox", env=self.env)

    @contextmanager
    def start(self, before: str = "", **options: Any) -> Iterator[Hermes]:
        with program(
            before + _SERVER, python=f"{_BIN}/python", env=self.env, cwd=self.home, **options
        ) as python:
            yield Hermes(python.process)

    def staybox(self, command: str, *arguments: str) -> str:
        return run(STAYBOX, command, "--hermes", *arguments, env=self.env)

    def containers(self) -> dict[str, str]:
        """Ids, by name."""
        label = f"label=hermes-profile={self.profile}"
        lines = docker("ps", "-a", "--filter", label, "--format", "{{.Names}} {{.ID}}")
        return dict(line.split() for line in lines.splitlines())

    def container(self) -> str:
        [only] = self.containers().values()
        return only

    def __enter__(self) -> "Install":
        return self

    def __exit__(self, *_: object) -> None:
        if containers := self.containers():
            docker("rm", "--force", "--volumes", *containers.values(), check=False)
