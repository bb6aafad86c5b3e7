"""A day's work in a real kind of project: a linked worktree with a dev container."""

import asyncio
import os
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from mcp import Client, StdioServerParameters
from support import DEBIAN, docker
from test_mcp import call, find

import staybox

FILES = {
    ".devcontainer/devcontainer.json": """{
        // As editors leave it.
        "name": "calc",
        "build": { "dockerfile": "Dockerfile" },
        "forwardPorts": [8000],
        "customizations": { "vscode": { "extensions": ["ms-python.python"] } },
        "remoteEnv": { "PATH": "${containerWorkspaceFolder}/.venv/bin:${containerEnv:PATH}" },
        "postCreateCommand": "python3 -m venv --without-pip .venv",
    }""",
    ".devcontainer/Dockerfile": f"FROM {DEBIAN}\nRUN touch /built\n",
    ".gitignore": ".venv\n__pycache__\n",
    "calc.py": "def add(a, b):\n    total = a - b\n    return total\n",
    "test_calc.py": "import unittest, calc\n\nclass T(unittest.TestCase):\n"
    "    def test(self):\n        self.assertEqual(calc.add(2, 3), 5)\n",
    "tool/DEBIAN/control": "Package: tool\nVersion: 1\nArchitecture: all\n"
    "Maintainer: none\nDescription: a tool\n",
    "tool/usr/share/tool/word": "installed\n",
}
# A plain user that no image knows.
PLAIN_UID = 4321


class User:
    """Whoever runs the tests or, if that is root, a plain user who may use the engine."""

    def __init__(self, home: Path) -> None:
        self.home, self.uid, self.prefix = home, os.geteuid(), []
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "USER": "ada",
            "STAYBOX_OWNER": f"test-{uuid.uuid4().hex[:12]}",
            "STAYBOX_ENGINE": os.environ["STAYBOX_ENGINE"],
        }
        # The package's own command needs an interpreter, which may be closed to that user.
        self.staybox = shutil.copy(os.environ["STAYBOX_TEST_NATIVE"], home / "staybox")
        if self.uid == 0:
            self.uid = PLAIN_UID
            group = os.stat(self.env["STAYBOX_ENGINE"].removeprefix("unix://")).st_gid
            ids = [f"--reuid={self.uid}", f"--regid={self.uid}", f"--groups={group}"]
            self.prefix = ["setpriv", *ids]

    def sh(self, script: str) -> str:
        command = [*self.prefix, "sh", "-ec", script]
        return subprocess.check_output(command, cwd=self.home, env=self.env, text=True).strip()


@pytest.fixture
def user() -> Iterator[User]:
    with tempfile.TemporaryDirectory() as home:
        user = User(Path(home).resolve())
        for name, text in FILES.items():
            path = user.home / "calc" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        subprocess.run(["chown", "-R", str(user.uid), home], check=True)
        user.sh("""git config --global user.name Ada && git config --global user.email a@example.com
                   cd calc && git init -q && git add . && git commit -qm first
                   git worktree add -q ../fix""")
        yield user
        user.sh("cd fix && ../staybox rm --here --purge --force && ../staybox reap")


async def a_days_work(client: Client) -> None:
    async def run(command: str, **more: Any) -> str:
        return await call(client, "run", command=command, **more)

    async def job(command: str, **more: Any) -> int:
        return int(find(r"job (\d+)", await run(command, background=True, **more)))

    async def type_in(job: int, text: str) -> str:
        return await call(client, "job_send", job=job, text=text, wait_for_text=r"\(Pdb\) $")

    assert "/workspaces/fix/.venv/bin/python" in await run("test -e /built && command -v python")
    slow = asyncio.create_task(
        client.call_tool(
            "run", {"command": "sleep 90; echo slept", "session": "slow"}, read_timeout_seconds=60
        )
    )
    install = "dpkg-deb -b tool /tmp/tool.deb && sudo dpkg -i /tmp/tool.deb"
    assert "installed\n[exit status 0]" in await run(f"{install} && cat /usr/share/tool/word")
    assert "AssertionError: -1 != 5" in await run("python -m unittest")

    debug = "python -c 'import calc, pdb; pdb.runcall(calc.add, 2, 3)'"
    pdb = await job(debug, stdin=True)
    await call(client, "job_output", job=pdb, wait_for_text=r"\(Pdb\) $")
    assert "-> return total" in await type_in(pdb, "next")
    assert "-1\n" in await type_in(pdb, "p total")
    await call(client, "job_kill", job=pdb)
    await call(client, "edit_file", path="calc.py", old_string="a - b", new_string="a + b")
    assert "OK\n[exit status 0]" in await run("python -B -m unittest")

    server = await job("python -m http.server --bind 127.0.0.1 8000")
    assert "is open" in await call(client, "job_output", job=server, wait_for_port=8000)
    assert "a + b" in await run("curl -s http://127.0.0.1:8000/calc.py")
    await call(client, "job_kill", job=server)

    so_far = "".join(block.text for block in (await slow).content if block.type == "text")
    slow_job = int(find(r"(?i)job (\d+)", so_far))
    assert "slept\n" in await call(client, "job_output", job=slow_job, wait=50)
    assert await run("git commit -qam 'Add, and do not subtract'") == "[exit status 0]"


def test_a_plain_user_works_in_a_worktree_with_a_dev_container(user: User) -> None:
    program, *args = [*user.prefix, str(user.staybox), "mcp", "--here", "--from", ".", "--sudo"]
    server = StdioServerParameters(command=program, args=args, env=user.env, cwd=user.home / "fix")

    async def work() -> None:
        async with Client(server) as client:
            await a_days_work(client)

    asyncio.run(work())
    assert user.sh("git -C calc log -1 --format='%an: %s' fix") == "Ada: Add, and do not subtract"
    assert user.sh("git -C fix status --short") == ""
    assert user.sh(f"find . ! -user {user.uid}") == ""


def test_the_library_takes_a_project(tmp_path: Path) -> None:
    (tmp_path / "compose.yaml").write_text(
        f"services: {{web: {{image: '{DEBIAN}', environment: [WORD=taken], privileged: true}}}}"
    )
    with pytest.raises(staybox.Error, match="`privileged`"):
        staybox.Sandbox(ephemeral=True, from_=tmp_path).run("true")
    with staybox.Sandbox(ephemeral=True, from_=tmp_path, from_skip=["privileged"]) as box:
        assert box.run("echo $WORD").stdout == "taken\n"
        assert box.status().project == str(tmp_path.resolve())
        assert docker("inspect", "--format={{.HostConfig.Privileged}}", box.name).strip() == "false"
