"""Snapshots and forks, through both classes."""

import asyncio

import pytest

import staybox


def fields_fit(record):
    return vars(record).keys() == type(record).__annotations__.keys()


@pytest.fixture
def base():
    with staybox.Sandbox("base", network="none") as box:
        box.run("echo ready | tee note > /etc/package", check=True)
        yield box
    for task in ("base", "child"):
        staybox.Manager(task).remove(force=True, purge=True)


def test_a_handle_goes_on_after_a_restore_and_an_update(base):
    saved = base.save_snapshot("ready")
    base.run("rm note /etc/package")
    assert base.diff() == [staybox.Change(kind="deleted", path="/workspace/note")]
    base.restore_snapshot("ready")
    assert staybox.Manager("base", shm_size="64m").update()
    assert base.run("cat note /etc/package").stdout == "ready\nready\n"
    assert [it.name for it in base.snapshots()] == ["ready", "before-restore"]
    assert all(map(fields_fit, [saved, base.history()[0], base.disk_use()]))
    with pytest.raises(staybox.NotFoundError, match="no snapshot absent"):
        base.remove_snapshot("absent")
    with base.fork("child") as child:
        assert (child.status().task, child.snapshots()) == ("child", [])


def test_rollouts_are_ephemeral_forks(base):
    async def rollout(number):
        async with await base.as_async().fork(snapshot="ready") as box:
            out = await box.run(f"echo {number} >> note; cat note /etc/package")
            return out.stdout.split(), (await box.status()).network

    async def rollouts():
        return await asyncio.gather(rollout(0), rollout(1))

    base.save_snapshot("ready")
    assert asyncio.run(rollouts()) == [(["ready", number, "ready"], "none") for number in "01"]
    assert base.read_text("note") == "ready\n"
