"""Helpers for the tests."""

import json
import shutil
import subprocess
import sys
import textwrap
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import staybox

T = TypeVar("T")

DEBIAN = "localhost/staybox-test:debian"
NONROOT = "localhost/staybox-test:nonroot"
BUSYBOX = "localhost/staybox-test:busybox"
STAYBOX = shutil.which("staybox") or "staybox"
PATIENCE = 90


def run(*argv: str, check: bool = True, **options: Any) -> str:
    done = subprocess.run(
        argv, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=300, **options
    )
    assert done.returncode == 0 or not check, f"{argv}: {done.stdout}{done.stderr}"
    return done.stdout


def docker(*arguments: str, check: bool = True) -> str:
    return run("docker", *arguments, check=check)


def exists(container: str) -> bool:
    return bool(docker("ps", "-aq", "--filter", f"id={container}"))


def eventually(condition: Callable[[], T], patience: float = PATIENCE, pause: float = 0.05) -> T:
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(pause)
    return result


class Tree:
    """A script whose processes try to outlive it, and a way to find them."""

    def __init__(self) -> None:
        self._mark = f"sleep 9{uuid.uuid4().int % 10**8}"
        self.script = f"trap '' TERM INT; (setsid {self._mark} &); {self._mark}; :"
        #: The same, but it prints `grown` once the detached process exists.
        self.announced = self.script.replace("&); ", "&); echo grown; ")

    def count(self, container: str) -> int:
        lines = docker("exec", container, "ps", "-eo", "args").splitlines()
        return lines.count(self._mark)

    def wait_until_started(self, container: str) -> None:
        eventually(lambda: self.count(container) == 2)

    def wait_until_gone(self, container: str) -> None:
        eventually(lambda: self.count(container) == 0)


class Sleeper:
    """A command that runs until it is killed, and that the host can see on any local engine."""

    def __init__(self) -> None:
        self.command = f"sleep 9{uuid.uuid4().int % 10**8}"

    def is_running(self) -> bool:
        wanted = self.command.replace(" ", "\0").encode() + b"\0"
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if file.read_bytes() == wanted:
                    return True
        return False

    def kill_its_framework(self, framework: subprocess.Popen[Any]) -> None:
        """Kills it in mid-command, and waits until none of the owner's sandboxes runs."""
        # Most of this wait is for the framework's imports.
        eventually(lambda: self.is_running() or framework.poll() is not None, 3 * PATIENCE, 0.5)
        assert framework.poll() is None, "it ended too soon"
        assert running()
        framework.kill()
        eventually(lambda: not self.is_running() and not running())


def running() -> list[staybox.Status]:
    return [it for it in staybox.Manager().list() if it.state == "running"]


class Program:
    """Another Python process, which says things as lines of JSON."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def hear(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        assert line, f"it ended with status {self.process.wait()}"
        return json.loads(line)

    def tell(self, message: Any = None) -> None:
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def wait(self) -> int:
        return self.process.wait(PATIENCE)


# The alarm ends a program that hangs, and with it the test's wait.
_PRELUDE = f"""
import json, os, signal, sys
signal.alarm({4 * PATIENCE})
os.register_at_fork(after_in_child=lambda: signal.alarm({4 * PATIENCE}))
signal.signal(signal.SIGINT, signal.default_int_handler)
def say(message): print(json.dumps(message), file=sys.__stdout__, flush=True)
def hear(): return json.loads(sys.stdin.readline() or "null")
"""


@contextmanager
def program(
    source: str, *arguments: str, python: str = sys.executable, **options: Any
) -> Iterator[Program]:
    argv = [python, "-c", _PRELUDE + textwrap.dedent(source), *arguments]
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, text=True, **options) as process:
        try:
            yield Program(process)
        finally:
            process.kill()
