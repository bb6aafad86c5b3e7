"""The official MCP client drives `staybox mcp` through a day's work on a web app."""

import asyncio
import os
import re
import subprocess
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from mcp import Client, StdioServerParameters

BINARY = os.environ.get("STAYBOX_TEST_BINARY", "staybox")
PATIENCE_SECONDS = 90

APP = """\
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"hello from {sys.prefix}".encode())


HTTPServer(("127.0.0.1", 8000), Page).serve_forever()
"""


@pytest.fixture
def server(tmp_path: Path) -> Iterator[StdioServerParameters]:
    """How to start the server, for a task that is purged afterwards."""
    assert "STAYBOX_TEST_ENGINE" in os.environ, "this test needs an engine: run scripts/test"
    env = {
        **os.environ,
        "STAYBOX_HOME": str(tmp_path),
        "STAYBOX_OWNER": f"test-{uuid.uuid4().hex[:12]}",
    }
    settings = ["--image", "localhost/staybox-test:debian", "--network", "none"]
    yield StdioServerParameters(command=BINARY, args=["mcp", *settings], env=env)
    subprocess.run([BINARY, "rm", "--purge", "--force"], env=env, check=True)


async def call(client: Client, tool: str, **arguments: Any) -> str:
    result = await client.call_tool(tool, arguments, read_timeout_seconds=PATIENCE_SECONDS)
    text = "\n".join(block.text for block in result.content if block.type == "text")
    assert not result.is_error, text
    return text


def find(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    assert match, f"no {pattern} in {text!r}"
    return match[1]


def fetch(url: str) -> str:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, timeout=PATIENCE_SECONDS) as response:
        return str(response.read().decode())


async def fetch_once_up(url: str) -> str:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return fetch(url)
        except OSError:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.05)


async def start_app(client: Client) -> tuple[int, str]:
    """Gives the job's id and the app's address."""
    started = await call(client, "run", command="python app.py", background=True)
    exposed = await call(client, "expose_port", port=8000)
    return int(find(r"job (\d+)", started)), find(r"(http://\S+)", exposed)


async def build_the_app(client: Client) -> None:
    await call(client, "write_file", path="site/app.py", content=APP)
    setup = "cd site && python3 -m venv --without-pip venv && . venv/bin/activate"
    assert await call(client, "run", command=setup) == "[exit status 0]"
    _, url = await start_app(client)
    assert await fetch_once_up(f"{url}/first-visit") == "hello from /workspace/site/venv"


async def change_the_app(client: Client) -> None:
    job = int(find(r"job (\d+) \(running\): python app.py", await call(client, "status")))
    assert '"GET /first-visit HTTP/1.1" 200' in await call(client, "job_output", job=job)

    await call(client, "edit_file", path="site/app.py", old_string="hello", new_string="goodbye")
    line = await call(client, "read_file", path="site/app.py", start_line=9, end_line=9)
    assert "goodbye from" in line
    assert await call(client, "job_kill", job=job) == f"Job {job}: killed."

    # The new app can listen only if the old one has let go of the port.
    await call(client, "run", command="cd site && . venv/bin/activate")
    job, url = await start_app(client)
    assert await fetch_once_up(url) == "goodbye from /workspace/site/venv"
    await call(client, "job_kill", job=job)
    with pytest.raises((ConnectionError, urllib.error.URLError)):
        fetch(url)


# The protocol's versions differ in whether a connection starts with a handshake.
@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_work_on_a_web_app_outlasts_the_server(server: StdioServerParameters, mode: str) -> None:
    async def work() -> None:
        async with Client(server, mode=mode) as client:
            assert "run" in {tool.name for tool in (await client.list_tools()).tools}
            await build_the_app(client)
        async with Client(server, mode=mode) as client:
            await change_the_app(client)

    asyncio.run(work())
