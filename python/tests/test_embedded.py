"""The package on the embedded engine, which it carries: nothing of staybox's is on `PATH`."""

import asyncio
import json
import os
import signal
from pathlib import Path

import pytest
from hermes_support import Install
from support import BUSYBOX, eventually, program, run

import staybox

IMAGES = Path(__file__).parents[2] / "scripts/rigs/images"


@pytest.fixture(scope="module", autouse=True)
def store(owner):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STAYBOX_ENGINE", "embedded")
        patch.setenv("STAYBOX_IMAGE", "host")
        yield Path(os.environ["STAYBOX_HOME"]) / "data/embedded"
        for sandbox in staybox.Manager().list():
            staybox.Manager(sandbox.task).remove(force=True, purge=True)


def containers(store):
    return list((store / "sandboxes-1/containers").iterdir())


def test_a_sandbox_outlives_a_process_that_has_no_path():
    source = """
        import staybox
        say(staybox.Sandbox("kept").run("echo kept > note; sleep 600 & echo $!").stdout)
    """
    with program(source, env=os.environ | {"PATH": "/nonexistent"}) as first:
        pid = int(first.hear())
        assert first.wait() == 0
    with staybox.Sandbox("kept") as box:
        assert box.run(f"kill -0 {pid} && cat note").stdout == "kept\n"
    assert staybox.Manager("kept").remove(purge=True).workspace


def test_an_ephemeral_sandbox_goes_with_its_killed_owner_though_a_fork_lives(store):
    source = """
        import staybox
        box = staybox.Sandbox(ephemeral=True)
        box.run("true")
        if os.fork() == 0:
            say(staybox.Sandbox(ephemeral=True).run("echo forked").stdout)
        hear()
    """
    with program(source) as owner:
        assert owner.hear() == "forked\n"
        owner.process.send_signal(signal.SIGKILL)
        eventually(lambda: len(containers(store)) <= 1)
        owner.tell()
        eventually(lambda: not containers(store))


def test_both_managers_keep_images(tmp_path):
    archive = Path(run(str(IMAGES), "busybox").strip())
    manager = staybox.Manager()
    [image] = manager.load_images(archive)
    assert (image.name, manager.images()) == (BUSYBOX, [image])

    async def use_and_remove():
        async with staybox.AsyncSandbox(ephemeral=True, image=BUSYBOX) as box:
            assert (await box.run("readlink /bin/sh")).stdout == "busybox\n"
        return await staybox.AsyncManager().remove_image(image.id)

    assert (asyncio.run(use_and_remove()), manager.images()) == (image, [])
    with pytest.raises(FileNotFoundError, match="absent"):
        manager.load_images(tmp_path / "absent.tar")


def test_hermes_runs_on_it(tmp_path):
    with Install(tmp_path, docker_image="host") as install:
        install.plugin("enable")
        try:
            with install.start() as hermes:
                hermes.call(
                    "terminal", command="echo $$ >/tmp/pid; exec sleep 600", background=True
                )
                hermes.sh("echo kept >/tmp/note; until test -s /tmp/pid; do sleep 0.05; done")
                hermes.exit()
            with install.start() as hermes:
                assert hermes.sh("kill -0 $(cat /tmp/pid) && cat /tmp/note") == "kept"
            assert [it["state"] for it in json.loads(install.staybox("ls", "--json"))] == [
                "running"
            ]
            assert install.containers() == {}
        finally:
            install.staybox("rm", "--force")
