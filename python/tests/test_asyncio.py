"""What is particular to the async classes. They share all the rest with the blocking ones."""

import asyncio
import os

import pytest
from support import Tree, docker, exists

import staybox


async def test_it_opens_by_await_or_async_with(box):
    unopened = staybox.AsyncSandbox("shared")
    with pytest.raises(staybox.ClosedError, match="async with"):
        await unopened.run("true")
    assert (await unopened).id == box.id
    async with staybox.AsyncSandbox(ephemeral=True) as own:
        container = own.id
        await own.write_file("note", "hello")
        async with await own.spawn("cat note") as child:
            assert [chunk.text async for chunk in child] == ["hello"]
        job = await own.start_job("cat note")
        assert [part.data async for part in await job.follow()] == [b"hello"]
        assert own.name in [it.name for it in await staybox.AsyncSandbox.list()]
    assert not exists(container)
    assert await staybox.AsyncSandbox.wait_for_cleanup()


async def test_calls_go_on_side_by_side_and_share_descriptors(box):
    twin = box.as_async()
    await twin.run("mkfifo gate")
    before = len(os.listdir("/proc/self/fd"))
    waiting = asyncio.create_task(twin.run("cat gate"))
    many = asyncio.gather(*(twin.run(["echo", str(n)]) for n in range(100)))
    await asyncio.sleep(0)
    assert len(os.listdir("/proc/self/fd")) < before + 10
    assert [int(out.stdout) for out in await many] == list(range(100))
    await twin.run("echo opened >gate")
    assert (await waiting).stdout == "opened\n"


async def test_cancelling_kills_the_command(box):
    tree = Tree()
    task = asyncio.create_task(box.as_async().run(tree.script))
    await asyncio.to_thread(tree.wait_until_started, box.id)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    tree.wait_until_gone(box.id)


async def test_cancelling_a_wait_kills_the_child(box):
    tree = Tree()
    child = await box.as_async().spawn(tree.script)
    tree.wait_until_started(box.id)
    with pytest.raises(asyncio.TimeoutError):
        await asyncio.wait_for(child.wait(), 0.05)
    assert (await child.wait()).signal == 9
    tree.wait_until_gone(box.id)


async def test_a_cancelled_read_cannot_leave_a_gap(box):
    file = await box.as_async().open_file("/usr/bin/bash")
    reading = asyncio.create_task(file.read())
    await asyncio.sleep(0)
    reading.cancel()
    with pytest.raises(asyncio.CancelledError):
        await reading
    with pytest.raises(staybox.ClosedError):
        await file.read()


def test_a_handle_serves_one_loop_after_another_and_logs(box, caplog):
    twin = box.as_async()
    assert asyncio.run(twin.run("echo 1")).stdout == "1\n"
    docker("rm", "--force", box.id)
    assert asyncio.run(twin.run("echo 2")).stdout == "2\n"
    assert [it.name for it in caplog.records] == ["staybox"]
