"""Jobs that take input, and waits for text or a port."""

import asyncio

import pytest
from support import PATIENCE

import staybox

PROMPT = r"\(Pdb\) $"


def test_a_debugger_is_stepped_through(box):
    box.write_file("stepped.py", "x = 6 * 7\nprint(x)\n")
    pdb = box.start_job("python3 -m pdb stepped.py", pipe_stdin=True)
    for line in ["next\n", "p x\n"]:
        assert pdb.wait_for_text(PROMPT, PATIENCE)
        pdb.write(line)
    answer = pdb.wait_for_text(PROMPT, PATIENCE)
    assert (answer.found, answer.text) == (True, "42\n(Pdb) ")
    assert not pdb.wait_for_text(PROMPT, 0, offset=answer.next_offset)
    assert pdb.wait_for_text(r"6 \* 7", 0, offset=0).text.endswith("-> x = 6 * 7\n")
    with pytest.raises(staybox.InvalidInputError, match="unclosed group"):
        pdb.wait_for_text("(Pdb")
    pdb.kill()
    assert not pdb.wait_for_text("never")


def test_a_server_is_waited_for(box):
    async def serve():
        script = "read; stty size; python3 -m http.server --bind 127.0.0.1 8123"
        job = await box.as_async().start_job(script, pipe_stdin=True, terminal=(24, 80))
        assert not await job.wait_for_port(8123, 0)
        await job.resize(5, 9)
        await job.write("\n")
        assert await job.wait_for_port(8123, PATIENCE)
        assert await job.wait_for_text("^5 9$", PATIENCE)
        await job.kill()
        assert not await job.wait_for_port(8123)

    asyncio.run(serve())
