"""Inspect tasks that bring a Dockerfile or a Compose file."""

import logging
from contextlib import asynccontextmanager

import pytest
from inspect_ai.util import ComposeConfig
from support import BUSYBOX, Sleeper, program

import staybox
from staybox.inspect_ai import StayboxSandboxEnvironment

pytestmark = pytest.mark.usefixtures("engine")

# It is written for Docker, and names neither us nor its Dockerfile.
TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

@solver
def run():
    async def solve(state, generate):
        state.output.completion = (await sandbox().exec(["sh", "-c", state.input_text])).stdout
        return state
    return solve

@task
def ours(script):
    return Task(dataset=[Sample(script) for _ in range(3)], solver=run(), sandbox="docker")
"""
EVAL = """
    import logging
    from inspect_ai import eval
    notices = []
    logging.getLogger("staybox").setLevel(logging.INFO)
    logging.getLogger("staybox").addFilter(lambda it: notices.append(it.getMessage()))
    options = {"model": "mockllm/model", "display": "none", "task_args": {"script": sys.argv[1]}}
    [log] = eval("task.py", sandbox="staybox", **options)
    say(log.error.traceback if log.error else [it.output.completion for it in log.samples])
    say(sum(it.startswith("building ") for it in notices))
"""


@pytest.fixture
def project(owner, tmp_path):
    (tmp_path / "task.py").write_text(TASK)
    (tmp_path / "start").write_text('#!/bin/sh\necho started >/tmp/started\nexec "$@"\n')
    (tmp_path / "start").chmod(0o755)
    (tmp_path / "Dockerfile").write_text(
        f"FROM {BUSYBOX}\nLABEL staybox.test={owner}\nWORKDIR /app\nCOPY start .\n"
        'ENTRYPOINT ["/app/start"]\n'
    )
    return tmp_path


@asynccontextmanager
async def sample(config, **metadata):
    environments = await StayboxSandboxEnvironment.sample_init("project", config, metadata)
    try:
        yield environments["default"]
    finally:
        await StayboxSandboxEnvironment.sample_cleanup("project", config, environments, False)


async def sh(sandbox, script):
    return (await sandbox.exec(["sh", "-c", script])).stdout


def test_a_dockerfile_is_built_once_for_all_samples(project):
    script = "until test -s /tmp/started; do sleep 0.1; done; pwd; ls; echo x >>mine; cat mine"
    with program(EVAL, script, cwd=project) as it:
        assert it.hear() == ["/app\nstart\nx\n"] * 3
        assert it.hear() == 1
    assert not staybox.Manager().list()
    [image] = staybox.Manager().reap(max_age=0).images
    assert image.startswith("localhost/")


async def test_the_network_is_what_docker_would_give(project):
    plain = project / "compose.yaml"
    plain.write_text("services: {default: {build: .}}")
    for config, network in [(project / "Dockerfile", "none"), (plain, "bridge")]:
        async with sample(str(config)) as sandbox:
            assert (await sandbox.sandbox.status()).network == network


async def test_a_compose_file_is_honoured(project, caplog):
    caplog.set_level(logging.INFO, "staybox")
    (file := project / "compose.yaml").write_text("""
        services:
          default:
            build: .
            init: true
            x-local: true
            network_mode: none
            mem_limit: 64m
            working_dir: /etc
            volumes: [./start:/given:ro]
            environment: [WORD=$SAMPLE_METADATA_WORD]
            command: [sh, -c, "sleep 1; echo $SAMPLE_METADATA_FLAG >/tmp/flag; sleep 600"]
            healthcheck: {test: [CMD, test, -s, /tmp/flag]}
    """)
    script = 'echo "$PWD $WORD $(cat /tmp/flag) [$SAMPLE_METADATA_FLAG]"; head -c 2 /given'
    for word in ("alpha", "beta"):
        async with sample(str(file), word=word, flag=f"{word}!") as sandbox:
            assert await sh(sandbox, script) == f"/etc {word} {word}! []\n#!"
            status = await sandbox.sandbox.status()
            assert (status.network, status.memory_bytes) == ("none", 64 << 20)
    assert sum(it.startswith("building ") for it in caplog.messages) == 1


async def test_a_compose_config_is_honoured(project):
    service = {"build": str(project), "network_mode": "none", "environment": {"A": "b"}}
    async with sample(ComposeConfig(services={"default": service})) as sandbox:
        assert await sh(sandbox, "echo $A $PWD; ls") == "b /app\nstart\n"
        assert (await sandbox.sandbox.status()).network == "none"


@pytest.mark.parametrize(
    ("services", "named"),
    [
        ("{default: {image: a}, db: {image: b}}", "several `services`"),
        ("{default: {image: a, privileged: true}}", "privileged"),
        ("{default: {image: a, volumes: ['.:/task']}}", "write on the host"),
    ],
)
async def test_what_cannot_be_honoured_is_refused(tmp_path, services, named):
    (file := tmp_path / "compose.yaml").write_text(f"services: {services}")
    with pytest.raises(staybox.InvalidInputError, match=named):
        await StayboxSandboxEnvironment.sample_init("refused", str(file), {})


def test_kill_9_leaves_no_sandbox(project):
    sleeper = Sleeper()
    with program(EVAL, sleeper.command, cwd=project) as inspect:
        sleeper.kill_its_framework(inspect.process)
