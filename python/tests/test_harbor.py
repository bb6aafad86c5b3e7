"""Harbor's own command, on a task of ours."""

import json
import os
import subprocess

import pytest
from harbor.environments.factory import EnvironmentFactory
from harbor.models.task.config import EnvironmentConfig, NetworkPolicy
from harbor.models.trial.paths import TrialPaths
from support import BUSYBOX, NONROOT, Sleeper, run, running

import staybox

pytestmark = pytest.mark.usefixtures("engine")

OURS = "staybox.harbor:StayboxEnvironment"
SOLUTION = "#!/bin/sh\necho $(cat /workspace/word) $WORD | tee answer >/logs/artifacts/a\n"
VERIFIER = """#!/bin/sh
[ "$(cat /app/answer)" = "built given" ] && reward=1 || reward=0
echo $reward >/logs/verifier/reward.txt
"""


@pytest.fixture
def task(owner, tmp_path):
    files = {
        "instruction.md": "Write the answer.",
        "task.toml": '[environment]\nnetwork_mode = "no-network"\nenv = { WORD = "given" }\n',
        "environment/Dockerfile": (
            f"FROM {BUSYBOX}\nLABEL staybox.test={owner}\nWORKDIR /app\nCOPY word /workspace/\n"
        ),
        "environment/word": "built",
        "solution/solve.sh": SOLUTION,
        "tests/test.sh": VERIFIER,
    }
    for name, text in files.items():
        (path := tmp_path / "task" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "task"


def harbor(task, *arguments):
    argv = ["harbor", "run", "-p", str(task), "-e", OURS, "-y", "-q", *arguments]
    return argv, {"cwd": task.parent, "env": {**os.environ, "HOME": str(task.parent)}}


@pytest.mark.parametrize(("agent", "reward"), [("oracle", 1.0), ("nop", 0.0)])
def test_each_agent_gets_its_score(task, agent, reward):
    argv, options = harbor(task, "-a", agent, "-k", "2", "--ek", "pids=99")
    run(*argv, **options)
    trials = [json.loads(it.read_text()) for it in task.parent.glob("jobs/*/*/result.json")]
    assert [it["exception_info"] for it in trials] == [None, None]
    assert [it["verifier_result"]["rewards"] for it in trials] == [{"reward": reward}] * 2
    artifacts = [it.read_text() for it in task.parent.glob("jobs/*/*/artifacts/**/a")]
    assert artifacts == ["built given\n"] * int(2 * reward)
    assert not staybox.Manager().list()


def test_kill_9_leaves_no_sandbox(task):
    sleeper = Sleeper()
    (task / "solution/solve.sh").write_text(f"#!/bin/sh\n{sleeper.command}\n")
    argv, options = harbor(task, "-a", "oracle")
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, **options) as process:
        try:
            sleeper.kill_its_framework(process)
        finally:
            process.kill()


def environment(folder, config, **arguments):
    (folder / "environment").mkdir(exist_ok=True)
    return EnvironmentFactory.create_environment_from_import_path(
        OURS,
        folder / "environment",
        "task",
        "trial",
        TrialPaths(trial_dir=folder / "trial"),
        EnvironmentConfig(**config),
        **arguments,
    )


async def test_a_task_gets_what_it_asks_for(tmp_path):
    config = {"docker_image": NONROOT, "workdir": "/srv", "memory_mb": 128, "cpus": 0.5}
    closed = NetworkPolicy(network_mode="no-network")
    mounts = [{"type": "bind", "source": str(tmp_path), "target": "/given", "read_only": True}]
    ours = environment(tmp_path, config, network_policy=closed, network="bridge", mounts=mounts)
    (ours.environment_dir / "note").write_text("uploaded")
    await ours.start(force_build=False)
    try:
        [status] = staybox.Manager().list()
        assert (status.network, status.memory_bytes, status.cpus) == ("none", 128 << 20, 0.5)
        heard = []

        async def hear(text, stream):
            heard.append((stream, text))

        with ours.scoped_output_callback(hear):
            assert (await ours.exec("cat note")).stdout == "uploaded"
        assert heard == [("stdout", "uploaded")]
        assert (await ours.exec("id -un; pwd; touch /logs/agent/a")).stdout == "agent\n/srv\n"
        assert "Read-only" in (await ours.exec("touch /given/a", user=0)).stderr
        assert (await ours.exec("true", cwd="/missing")).return_code == 126
        with pytest.raises(RuntimeError, match="timed out"):
            await ours.exec("sleep 600", timeout_sec=1)

        await ours.upload_file(ours.environment_dir / "note", "/new/it's")
        await ours.exec("""ln -s "/new/it's" /logs/agent/link""")
        await ours.download_file("/logs/agent/link", tmp_path / "out/link")
        assert (tmp_path / "out/link").read_text() == "uploaded"
    finally:
        await ours.stop(delete=True)


async def test_an_allow_list_becomes_ours(tmp_path):
    listed = NetworkPolicy(network_mode="allowlist", allowed_hosts=["*.a.test", "192.0.2.0/24"])
    ours = environment(tmp_path, {"docker_image": BUSYBOX}, network_policy=listed)
    await ours.start(force_build=False)
    try:
        assert [it.network for it in running()] == ["allow-list"]
        assert (await ours._sample.sandbox.network()).allow == ["*.a.test:*", "192.0.2.0/24:*"]
    finally:
        await ours.stop(delete=True)


async def test_what_cannot_be_honoured_is_refused(tmp_path):
    config = {"docker_image": BUSYBOX}
    listed = NetworkPolicy(network_mode="allowlist", allowed_hosts=["2001:db8::1"])
    with pytest.raises(ValueError, match="IPv6"):
        environment(tmp_path, config, network_policy=listed)
    closed = NetworkPolicy(network_mode="no-network")
    with pytest.raises(ValueError, match="`allow` is for the task"):
        await environment(tmp_path, config, network_policy=closed, allow="a.test").start(False)
    (tmp_path / "environment/docker-compose.yaml").write_text("services: {}")
    with pytest.raises(ValueError, match=r"docker-compose\.yaml"):
        environment(tmp_path, config)
