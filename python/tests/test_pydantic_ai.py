"""Whole runs of a Pydantic AI agent, with a scripted model."""

import pytest
from pydantic_ai.workspaces import WorkspaceRef, WorkspaceUnavailableError
from support import Sleeper, program

import staybox
from staybox.pydantic_ai import StayboxBackend, StayboxWorkspace

pytestmark = pytest.mark.usefixtures("engine")

AGENT = """
    from pydantic_ai import Agent, ModelResponse, RunContext, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from staybox.pydantic_ai import StayboxWorkspace

    def reply(messages, _):
        last = messages[-1].parts[-1]
        if last.part_kind == "tool-return":
            return ModelResponse([TextPart(last.content)])
        return ModelResponse([ToolCallPart("sh", {"script": last.content})])

    workspace = StayboxWorkspace(network="none", lifetime_seconds=1)
    agent = Agent(FunctionModel(reply), capabilities=[workspace])

    @agent.tool
    async def sh(ctx: RunContext, script: str) -> str:
        return (await ctx.workspace.run(script, shell=True)).stdout

    first = agent.run_sync(sys.argv[1])
    again = agent.run_sync(sys.argv[1], message_history=first.all_messages())
    say([first.output, again.output, agent.run_sync(sys.argv[1]).output])
"""


def test_a_conversation_keeps_its_sandbox():
    with program(AGENT, "printf x >>count; cat count") as python:
        assert python.hear() == ["x", "xx", "x"]


def test_after_kill_9_the_command_ends_and_the_sandbox_sleeps():
    sleeper = Sleeper()
    for left in staybox.Manager().list():
        staybox.Manager(left.task).remove(force=True, purge=True)
    with program(AGENT, sleeper.command) as python:
        sleeper.kill_its_framework(python.process)


async def test_a_destroyed_sandbox_is_not_made_again():
    backend = StayboxBackend("destroyed")
    await backend.write_bytes("/workspace/note", b"")
    await backend.destroy()
    with pytest.raises(WorkspaceUnavailableError):
        await backend.run(["true"])
    assert staybox.Manager("destroyed").status() is None


def test_a_history_cannot_name_another_task():
    ref = WorkspaceRef(provider="staybox", id="private")
    assert StayboxWorkspace().get_workspace(None, ref=ref) is None
    assert StayboxWorkspace("mine").get_workspace(None, ref=ref) is None
    assert StayboxWorkspace("private").get_workspace(None, ref=ref).ref == ref
    with pytest.raises(staybox.InvalidInputError, match="cannot be ephemeral"):
        StayboxWorkspace(ephemeral=True)
