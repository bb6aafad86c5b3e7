"""What LangChain's standard tests leave out."""

import asyncio

import pytest
from deepagents import create_deep_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from support import Tree

from staybox.deepagents import StayboxBackend


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


def test_an_agent_works_in_the_sandbox(box):
    calls = [
        ("write_file", {"file_path": "/workspace/a.py", "content": "print(6 * 7)"}),
        ("execute", {"command": "python3 a.py >answer"}),
    ]
    turns = [AIMessage("", tool_calls=[{"id": n, "name": n, "args": args}]) for n, args in calls]
    model = ScriptedModel(messages=iter([*turns, AIMessage("done")]))
    create_deep_agent(model, backend=StayboxBackend(box)).invoke({"messages": "go"})
    assert box.read_text("answer") == "42\n"


def test_a_timeout_is_reported_and_zero_lifts_it(box):
    backend = StayboxBackend(box, timeout=0.05)
    response = backend.execute("sleep 600")
    assert (response.exit_code, "timed out" in response.output) == (124, True)
    assert backend.execute("sleep 0.3", timeout=0).exit_code == 0


async def test_cancelling_kills_the_command(box):
    tree = Tree()
    task = asyncio.create_task(StayboxBackend(box).aexecute(tree.script))
    await asyncio.to_thread(tree.wait_until_started, box.id)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    tree.wait_until_gone(box.id)
