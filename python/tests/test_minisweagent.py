"""mini-swe-agent's own agent and runner, with its scripted model."""

import json
import sys

import pytest
from support import NONROOT, Sleeper, program, run

import staybox

pytestmark = pytest.mark.usefixtures("engine")

SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; cat note"
AGENT = """
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.environments import get_environment
    from minisweagent.models.test_models import DeterministicModel, make_output

    config = {"environment_class": "staybox.minisweagent.StayboxEnvironment"}
    environment = get_environment(config | json.loads(sys.argv[1]))
    outputs = [make_output("", [{"command": it}], cost=0) for it in sys.argv[2:]]
    templates = {"system_template": "{{system}}", "instance_template": "{{task}}"}
    agent = DefaultAgent(DeterministicModel(outputs=outputs), environment, **templates)
    say(agent.run("the task"))
    say([it["content"] for it in agent.messages])
    say(environment.sandbox.status().network)
"""


def test_it_finishes_a_scripted_task():
    config = {"cwd": "/srv/new", "env": {"A": "b"}, "timeout": 5, "run_args": ["--network=none"]}
    script = ["echo $A $PWD >note; echo oops >&2; exit 3", "echo so far; sleep 600", SUBMIT]
    with program(AGENT, json.dumps(config), *script) as python:
        assert python.hear() == {"exit_status": "Submitted", "submission": "b /srv/new\n"}
        system, task, _, failed, _, timed_out, *_ = python.hear()
        assert python.hear() == "none"
        assert python.wait() == 0
    assert (system, task) == ("Linux", "the task")
    assert "<returncode>3" in failed
    assert "oops" in failed
    assert "timed out" in timed_out
    assert not staybox.Manager().list()


def test_kill_9_leaves_no_sandbox():
    sleeper = Sleeper()
    with program(AGENT, '{"timeout": 600}', sleeper.command) as python:
        sleeper.kill_its_framework(python.process)


def test_the_swebench_runner_gives_each_instance_its_image(tmp_path):
    instance = {"instance_id": "ours-1", "problem_statement": "", "image_name": NONROOT}
    (tmp_path / "data").mkdir()
    (tmp_path / "data/test.jsonl").write_text(json.dumps(instance))
    command = {"command": f"id -un >note; {SUBMIT}"}
    output = {"role": "assistant", "content": "", "extra": {"actions": [command], "cost": 0}}
    config = {
        "agent": {"system_template": "", "instance_template": ""},
        "environment": {"cwd": "/tmp"},
        "model": {"model_class": "deterministic", "model_name": "ours", "outputs": [output]},
    }
    (tmp_path / "ours.yaml").write_text(json.dumps(config))
    arguments = ["--subset", "data", "--split", "test", "-c", "ours.yaml", "-o", "out"]
    run(sys.executable, "-m", "staybox.minisweagent", *arguments, cwd=tmp_path)
    predictions = json.loads((tmp_path / "out/preds.json").read_text())
    assert predictions["ours-1"]["model_patch"] == "agent\n"


def test_a_task_lasts_and_an_unknown_flag_is_refused():
    # Importing it makes a folder, which by now is the test's.
    from staybox.minisweagent import StayboxEnvironment

    first = StayboxEnvironment(task="lasting")
    first.execute({"command": "echo kept >note"})
    first.cleanup()
    assert staybox.Sandbox("lasting").read_text("note") == "kept\n"
    with pytest.raises(staybox.InvalidInputError, match="--read-only"):
        StayboxEnvironment(run_args=["--rm", "--read-only"])
