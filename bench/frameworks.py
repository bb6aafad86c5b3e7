"""Rows about whole runs of Inspect and Harbor, each beside its own Docker back end."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import peers
from measure import Row, faster, interleave, timed

SAMPLES, TRIALS, ROUNDS = 50, 20, 2
THEIRS = "its Docker back end"

DOCKERFILE = f"FROM {peers.IMAGE}\nWORKDIR /app\nRUN echo built >word\n"
INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

@solver
def three_calls():
    async def solve(state, generate):
        await sandbox().write_file("given", state.input_text)
        await sandbox().exec(["sh", "-c", "cat word given >answer"])
        state.output.completion = await sandbox().read_file("answer")
        return state
    return solve

@task
def ours(count):
    samples = [Sample(f"<{n}>", target=f"<{n}>") for n in range(count)]
    return Task(dataset=samples, solver=three_calls(), scorer=includes())
"""
HARBOR_TASK = {
    "instruction.md": "Copy the word.",
    "task.toml": "[environment]\n",
    "environment/Dockerfile": DOCKERFILE,
    "solution/solve.sh": "#!/bin/bash\ncp word answer\n",
    "tests/test.sh": "#!/bin/bash\ngrep -c built /app/answer >/logs/verifier/reward.txt\n",
}

#: Runs the framework in a folder that holds the task, on its own back end or ours, and checks it.
Run = Callable[[Path, bool, str], float]


def _time(folder: Path, engine: str, program: str, *arguments: str) -> float:
    argv = [f"{os.environ['BENCH_FRAMEWORKS']}/bin/{program}", *arguments]
    quiet = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    # They keep files in the home, which must be neither the user's nor in the build context.
    home = str(Path(os.environ["STAYBOX_HOME"]).parent)
    env = {**os.environ, **quiet, "HOME": home, "STAYBOX_ENGINE": engine}
    return timed(
        lambda: subprocess.run(argv, cwd=folder, env=env, stdout=subprocess.DEVNULL, check=True)
    )


def _inspect(folder: Path, is_ours: bool, engine: str) -> float:
    options = ["--model=mockllm/model", "--display=none", "--log-format=json", f"-Tcount={SAMPLES}"]
    sandbox = "staybox" if is_ours else "docker"
    took = _time(folder, engine, "inspect", "eval", "task.py", f"--sandbox={sandbox}", *options)
    [log] = [json.loads(it.read_text()) for it in folder.glob("logs/*.json")]
    scores = [(it.get("scores") or {}).get("includes", {}).get("value") for it in log["samples"]]
    if scores != ["C"] * SAMPLES:
        raise RuntimeError(f"Inspect failed: {log.get('error') or scores}")
    return took


def _harbor(folder: Path, is_ours: bool, engine: str) -> float:
    environment = "staybox.harbor:StayboxEnvironment" if is_ours else "docker"
    options = ["-p", "task", "-a", "oracle", "-e", environment, "-k", str(TRIALS), "-y", "-q"]
    took = _time(folder, engine, "harbor", "run", *options)
    trials = [json.loads(it.read_text()) for it in folder.glob("jobs/*/*/result.json")]
    if [it["verifier_result"] for it in trials] != [{"rewards": {"reward": 1.0}}] * TRIALS:
        raise RuntimeError(f"Harbor failed: {[it['exception_info'] for it in trials]}")
    return took


def _race(work: str, files: dict[str, str], run: Run) -> Row:
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

        def afresh(is_ours: bool, engine: str) -> float:
            subprocess.run(["rm", "-rf", "logs", "jobs"], cwd=folder, check=True)
            return run(folder, is_ours, engine)

        docker = os.environ["STAYBOX_ENGINE"]
        contenders = {
            "staybox": partial(afresh, True, "embedded"),
            "staybox on Docker": partial(afresh, True, docker),
            THEIRS: partial(afresh, False, docker),
        }
        return faster(work, interleave(ROUNDS, contenders), THEIRS, 5)


def frameworks() -> list[Row]:
    inspect = {"task.py": INSPECT_TASK, "Dockerfile": DOCKERFILE}
    harbor = {f"task/{name}": text for name, text in HARBOR_TASK.items()}
    return [
        _race(f"embedded: `inspect eval` of {SAMPLES} samples", inspect, _inspect),
        _race(f"embedded: `harbor run` of {TRIALS} trials", harbor, _harbor),
    ]
