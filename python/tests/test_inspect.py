"""Whole Inspect tasks, with its mock model."""

import pytest
from inspect_ai.util import OutputLimitExceededError, SandboxTimeoutError, SandboxUnavailableError
from inspect_ai.util._sandbox.limits import override_max_exec_output_size
from support import NONROOT, docker, program

import staybox
from staybox.inspect_ai import StayboxSandboxEnvironment

# It imports nothing of ours, so Inspect has to find the sandbox by its entry point.
TASK = """
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.log import read_eval_log
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import includes
    from inspect_ai.solver import generate, use_tools
    from inspect_ai.tool import bash
    from inspect_ai.util import SandboxEnvironmentSpec

    def reply(messages, *_):
        command = "cat word made; id -un; ls /sys/class/net; hostname"
        output = ModelOutput.for_tool_call("mockllm/model", "bash", {"command": command})
        if messages[-1].role == "tool":
            output = ModelOutput.from_content("mockllm/model", messages[-1].text)
        # Or the mock would download a tokenizer to count with.
        output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
        return output

    settings = {"image": sys.argv[1], "network": "none", "mounts": []}
    task = Task(
        dataset=[
            Sample(word, target=f"{word}+agent", files={"word": word}, setup="printf + >made")
            for word in ("alpha", "beta")
        ],
        solver=[use_tools(bash()), generate()],
        scorer=includes(),
        sandbox=SandboxEnvironmentSpec.model_validate({"type": "staybox", "config": settings}),
    )
    model = get_model("mockllm/model", custom_outputs=reply)
    [log] = eval(task, model=model, display="none", log_dir=sys.argv[2])
    log = read_eval_log(log.location)
    say(log.error and log.error.traceback)
    say([[it.scores["includes"].value, it.output.completion] for it in log.samples])
    hear()
"""


def test_each_sample_has_a_sandbox_that_goes_with_it(tmp_path):
    with program(TASK, NONROOT, str(tmp_path)) as python:
        failure = python.hear()
        assert failure is None, failure
        scores, answers = zip(*python.hear(), strict=True)
        assert not staybox.Manager().list()
    assert scores == ("C", "C")
    assert all("eth0" not in answer.split() for answer in answers)
    assert len({answer.split()[-1] for answer in answers}) == 2


async def test_failures_are_told_apart():
    [sandbox] = (await StayboxSandboxEnvironment.sample_init("failures", None, {})).values()
    assert (await sandbox.exec(["sh", "-c", "/etc/passwd"])).returncode == 126
    assert "/missing" in (await sandbox.exec(["true"], cwd="/missing")).stderr
    with override_max_exec_output_size(10), pytest.raises(OutputLimitExceededError):
        await sandbox.exec(["seq", "100"])
    with pytest.raises(SandboxTimeoutError) as timeout:
        await sandbox.exec(["sleep", "600"], timeout=1)
    assert timeout.value.reason == "command"
    await sandbox.sandbox.close()
    with pytest.raises(SandboxUnavailableError):
        await sandbox.exec(["true"])


async def test_a_sample_does_not_go_on_in_an_empty_sandbox():
    [sandbox] = (await StayboxSandboxEnvironment.sample_init("lost", None, {})).values()
    docker("rm", "--force", sandbox.sandbox.id)
    for _ in range(2):
        with pytest.raises(SandboxUnavailableError):
            await sandbox.exec(["true"])
    await sandbox.sandbox.close()
