"""Rows about the time that one command takes."""

import itertools
import json
import os
import subprocess
import sys
from functools import partial

import peers
from measure import (
    Row,
    Samples,
    duration,
    faster,
    interleave,
    median,
    near_floor,
    output,
    p95,
    spawn,
    spread,
    timed,
)

TRUE = ("bash", "-c", "true")


def in_rust(row: str, count: int, **env: str) -> Samples:
    return json.loads(output(os.environ["BENCH_HANDLE"], row, str(count), **env))


def in_new_process(library: str, task: str) -> float:
    return float(output(sys.executable, peers.__file__, library, task))


def warm() -> list[Row]:
    name = output("staybox", "up")
    contenders = {
        "staybox": partial(spawn, "staybox", "run", "-c", "true"),
        "`docker exec`": partial(spawn, "docker", "exec", name, *TRUE),
        "host": partial(spawn, *TRUE),
    }
    work = "`staybox run -c true`, a new process each time"
    samples = interleave(100, contenders, burst=5)
    beside_bash = {name: samples[name] for name in ("staybox", "host")}
    return [
        faster(work, samples, "`docker exec`", 20),
        near_floor("the same, beside the host's own bash", beside_bash, 1.8),
    ]


def handle() -> list[Row]:
    runs = {name: load()("default") for name, load in peers.LIBRARIES.items()}
    runs["host"] = partial(subprocess.run, TRUE, capture_output=True, stdin=subprocess.DEVNULL)
    python = interleave(20, {name: partial(timed, run) for name, run in runs.items()}, burst=5)
    bridged = in_rust("latency", 1000, STAYBOX_TRANSPORT="bridge")
    return [
        near_floor("one command on an open handle, Rust", in_rust("latency", 1000), 1.5),
        near_floor("one command on an open handle, Python", python, 1.5),
        near_floor("one command on an open handle, Rust, over the bridge", bridged, 2.5),
    ]


def session() -> list[Row]:
    samples = in_rust("session", 500)
    extra = median(samples["session"]) - median(samples["plain"])
    work, plain = "a command that changes its shell session", f"plain {spread(samples['plain'])}"
    return [
        Row(
            work,
            spread(samples["session"]),
            plain,
            f"{duration(extra)} more",
            "≤ 3 ms",
            extra <= 0.003,
        )
    ]


def reopen() -> list[Row]:
    contenders = {name: partial(in_new_process, name, "default") for name in peers.LIBRARIES}
    work = "a new Python process opens the sandbox and runs one command"
    return [faster(work, interleave(10, contenders), "Hermes", 100)]


def cold() -> list[Row]:
    tasks = (f"cold-{number}" for number in itertools.count())

    def docker() -> float:
        name = next(tasks)
        create = ("run", "-d", "--name", name, "-v", f"{name}:/workspace", peers.IMAGE)
        return spawn("docker", *create, "sleep", "infinity") + spawn("docker", "exec", name, *TRUE)

    contenders = {
        "staybox": lambda: spawn("staybox", "run", "--task", next(tasks), "-c", "true"),
        "`docker run` + `exec`": docker,
        "Docker SDK": lambda: in_new_process("Docker SDK", next(tasks)),
        "Hermes": lambda: in_new_process("Hermes", next(tasks)),
    }
    work = "create a sandbox and run the first command"
    return [faster(work, interleave(10, contenders), "`docker run` + `exec`", 1)]


def wake() -> list[Row]:
    output("staybox", "up")
    plain = output("docker", "run", "-d", "-v", "wake:/workspace", peers.IMAGE, "sleep", "infinity")

    def staybox() -> float:
        subprocess.run(["staybox", "stop"], capture_output=True, check=True)
        return spawn("staybox", "run", "-c", "true")

    def docker() -> float:
        spawn("docker", "stop", "-t", "0", plain)
        return spawn("docker", "start", plain) + spawn("docker", "exec", plain, *TRUE)

    samples = interleave(15, {"staybox": staybox, "`docker start` + `exec`": docker})
    return [faster("wake a sandbox and run a command", samples, "`docker start` + `exec`", 1)]


def contended() -> list[Row]:
    samples = in_rust("contended", 5000)
    ratio = p95(samples["streaming"]) / median(samples["idle"])
    work = "a short command while another streams at full speed on the same handle"
    idle, result = f"idle {spread(samples['idle'])}", f"p95 is {ratio:.1f} × the idle median"
    return [Row(work, spread(samples["streaming"]), idle, result, "< 5 ×", ratio < 5)]


def kubernetes() -> list[Row]:
    pod = output("staybox", "up")
    contenders = {
        "staybox": partial(timed, peers.import_staybox()("default")),
        "`kubectl exec`": partial(spawn, "kubectl", "exec", "--quiet", pod, "--", *TRUE),
    }
    samples = interleave(20, contenders, burst=3)
    return [
        faster(
            "one command on an open handle, Python, on Kubernetes", samples, "`kubectl exec`", 20
        )
    ]
