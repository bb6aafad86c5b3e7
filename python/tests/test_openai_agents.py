"""The OpenAI Agents SDK's own runner and sessions, with its scripted model."""

import io
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from agents.sandbox import Manifest
from agents.sandbox.entries import File
from agents.sandbox.errors import (
    ExecTimeoutError,
    InvalidManifestPathError,
    WorkspaceArchiveWriteError,
    WorkspaceReadNotFoundError,
)
from agents.sandbox.snapshot import LocalSnapshotSpec
from support import Sleeper, program

import staybox
from staybox.openai_agents import StayboxSandboxClient

pytestmark = pytest.mark.usefixtures("engine")

AGENT = """
    from agents import RunConfig, Runner
    from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
    from agents.sandbox.entries import File
    from agents.testing import ScriptedModel, assistant_message, function_call
    from staybox.openai_agents import StayboxSandboxClient

    call = function_call("exec_command", {"cmd": sys.argv[1]}, call_id="1")
    manifest = Manifest(entries={"word": File(content=b"given")}, environment={"value": {"A": "b"}})
    model = ScriptedModel([[call], [assistant_message("done")]])
    agent = SandboxAgent(name="ours", model=model, default_manifest=manifest)
    sandbox = SandboxRunConfig(client=StayboxSandboxClient(network="none"))
    result = Runner.run_sync(agent, "go", run_config=RunConfig(sandbox=sandbox))
    say([result.final_output, result.new_items[1].output])
    hear()
"""


def test_it_finishes_a_scripted_task():
    with program(AGENT, "echo $(cat word) $A $PWD") as python:
        answer, seen = python.hear()
        assert not staybox.Manager().list()
    assert answer == "done"
    assert "given b /workspace" in seen


def test_kill_9_leaves_no_sandbox():
    sleeper = Sleeper()
    with program(AGENT, sleeper.command) as python:
        sleeper.kill_its_framework(python.process)


async def test_a_session_has_files_users_and_ports():
    async with await StayboxSandboxClient(exposed_ports=[8000]).create() as session:
        await session.write(Path("a/note"), io.BytesIO(b"served"))
        assert (await session.read(Path("a/note"))).read() == b"served"
        assert (await session.exec("id -un", user="agent")).stdout == b"agent\n"
        with pytest.raises(WorkspaceArchiveWriteError):
            await session.write(Path("a/note"), io.BytesIO(), user="agent")
        with pytest.raises(WorkspaceReadNotFoundError):
            await session.read(Path("missing"))
        await session.exec("ln -s /etc out")
        with pytest.raises(InvalidManifestPathError):
            await session.read(Path("out/passwd"))
        with pytest.raises(ExecTimeoutError):
            await session.exec("sleep 600", timeout=0.2)

        serve = "python3 -m http.server -b 127.0.0.1 >/dev/null 2>&1 &"
        wait = "until curl -s --noproxy '*' 127.0.0.1:8000; do sleep 0.1; done"
        await session.exec(f"{serve} {wait}", timeout=90)
        port = await session.resolve_exposed_port(8000)
        url = f"http://{port.host}:{port.port}/a/note"
        assert build_opener(ProxyHandler({})).open(url, timeout=90).read() == b"served"


async def resumed(client, session):
    await client.delete(session)
    saved = client.serialize_session_state(session.state)
    return await client.resume(client.deserialize_session_state(saved))


async def test_an_ephemeral_session_is_resumed_from_its_snapshot(tmp_path):
    client = StayboxSandboxClient()
    manifest = Manifest(entries={"brief": File(content=b"new", ephemeral=True)})
    first = await client.create(snapshot=LocalSnapshotSpec(base_path=tmp_path), manifest=manifest)
    async with first:
        await first.exec("echo kept >note; ln -s /workspace/note link; echo old >brief")
    assert not staybox.Manager().list()
    async with await resumed(client, first) as second:
        assert (await second.exec("cat link brief")).stdout == b"kept\nnew"


async def test_a_tasks_session_keeps_its_whole_sandbox(tmp_path):
    client = StayboxSandboxClient("lasting")
    manifest = Manifest(entries={"note": File(content=b"first")})
    async with await client.create(manifest=manifest) as first:
        await first.exec("echo edited | tee note >/opt/tool")
    async with await resumed(client, first) as second:
        assert (await second.exec("cat note /opt/tool")).stdout == b"edited\nedited\n"
    with pytest.raises(staybox.InvalidInputError, match="NoopSnapshotSpec"):
        await client.create(snapshot=LocalSnapshotSpec(base_path=tmp_path))
    with pytest.raises(staybox.InvalidInputError, match="another sandbox's"):
        await StayboxSandboxClient("other").resume(first.state)
