"""Rows about what stays the same: when idle, over time, and among many sandboxes."""

import json
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import docker
import peers
from latency import TRUE, in_rust
from measure import Row, duration, interleave, median, output, spawn, spread


def idle() -> list[Row]:
    name = output("staybox", "up")

    def status(field: str) -> int:
        text = output("docker", "exec", name, "cat", "/proc/1/status")
        return int(text.split(f"\n{field}:")[1].split()[0])

    in_rust("clients", 1)
    client = peers.import_staybox()("default")
    client()
    time.sleep(3)
    before = status("voluntary_ctxt_switches")
    time.sleep(10)
    wakes, mib = status("voluntary_ctxt_switches") - before, status("VmRSS") / 1024
    result, target = f"{wakes} wake-ups in 10 s", "< 2 MiB, none"
    return [
        Row(
            "an idle guest with a client, after a burst",
            f"{mib:.2f} MiB resident",
            "",
            result,
            target,
            mib < 2 and not wakes,
        )
    ]


def endurance() -> list[Row]:
    usage = in_rust("endurance", 100_000)

    def show(side: str) -> str:
        kib, descriptors = (
            " → ".join(f"{number:.0f}" for number in usage[f"{side}_{what}"])
            for what in ("kib", "descriptors")
        )
        return f"{side}: {kib} KiB of heap, {descriptors} descriptors"

    # A byte per command would be 97 KiB; the counts include the command that takes them.
    slack = {"kib": 96, "descriptors": 4}
    flat = all(
        after - before <= slack[name.split("_")[1]] for name, (before, after) in usage.items()
    )
    shown = f"{show('guest')}<br>{show('host')}"
    return [
        Row("from 1,000 to 100,000 commands", shown, "", "flat" if flat else "grows", "flat", flat)
    ]


def _engine_calls(*argv: str) -> int:
    env = os.environ | {"STAYBOX_LOG": "debug"}
    log = subprocess.run(argv, env=env, capture_output=True, text=True, check=True).stderr
    return len(re.findall(r"\b(?:GET|POST|DELETE|HEAD|PUT) /", log))


def many() -> list[Row]:
    commands = {"run": ("run", "-c", "true"), "ls": ("ls",), "reap": ("reap", "--dry-run")}
    medians, shown, calls = [], [], []
    for count in (20, 200):
        with ThreadPoolExecutor(4) as pool:
            tasks = ["default", *map(str, range(1, count))]
            list(pool.map(partial(spawn, "staybox", "up", "--task"), tasks))
        time.sleep(3)
        contenders = {name: partial(spawn, "staybox", *args) for name, args in commands.items()}
        samples = interleave(20, contenders | {"bash": partial(spawn, *TRUE)}, burst=5)
        medians.append({name: median(times) for name, times in samples.items()})
        calls.append([_engine_calls("staybox", *commands[name]) for name in ("ls", "reap")])
        times = ", ".join(f"`{name}` {duration(seconds)}" for name, seconds in medians[-1].items())
        shown.append(f"{count}: {times}; {calls[-1][0]} and {calls[-1][1]} engine calls")
    # The two sizes cannot take turns, so the host's bash shows how the machine's pace has changed.
    pace = medians[1]["bash"] / medians[0]["bash"]
    growth = {name: medians[1][name] / medians[0][name] / pace for name in commands}
    met = growth["run"] < 1.2 and max(growth["ls"], growth["reap"]) <= 10 and calls[0] == calls[1]
    result = ", ".join(f"`{name}` {ratio:.1f} ×" for name, ratio in growth.items())
    return [
        Row(
            "from 20 to 200 sandboxes",
            "<br>".join(shown),
            "",
            result,
            "`run` unchanged, the rest linear",
            met,
        )
    ]


def stopped() -> list[Row]:
    """The wait for a command's output when its process also sweeps."""
    name, api = output("staybox", "up"), docker.from_env().api
    labels = api.inspect_container(name)["Config"]["Labels"]

    def first_output() -> float:
        for stamp in Path(os.environ["STAYBOX_HOME"]).glob("state/*/swept-*"):
            stamp.unlink()
        began = time.perf_counter()
        with subprocess.Popen(
            ["staybox", "run", "-n", "-c", "echo"], stdout=subprocess.PIPE
        ) as run:
            assert run.stdout
            assert run.stdout.readline()
            return time.perf_counter() - began

    def add_stopped(number: int) -> None:
        record = json.loads(labels["staybox.record"]) | {
            "name": f"stopped-{number}",
            "task": str(number),
        }
        ours = labels | {"staybox.record": json.dumps(record)}
        api.create_container(peers.IMAGE, "true", name=record["name"], labels=ours)

    among_none = [first_output() for _ in range(20)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_stopped, range(1000)))
    among_many = [first_output() for _ in range(20)]
    ratio = median(among_many) / median(among_none)
    work = "output of the first command, beside a sweep of 1,000 stopped containers"
    return [
        Row(
            work,
            spread(among_many),
            f"with none {spread(among_none)}",
            f"{ratio:.2f} ×",
            "unchanged",
            ratio < 1.2,
        )
    ]
