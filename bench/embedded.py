"""Rows about the embedded engine, beside Docker on the same image."""

import itertools
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import peers
from latency import TRUE
from measure import Row, duration, faster, interleave, median, output, spawn

IMAGES = Path(__file__).parent.parent / "scripts/rigs/images"
ENGINE = "--engine=embedded"
SANDBOXES = 1000


@contextmanager
def engine(flag: str = ENGINE) -> Iterator[None]:
    """Loads the image, and removes every sandbox at the end."""
    quietly("image", "load", output(str(IMAGES), "debian"), engine=flag)
    try:
        yield
    finally:
        quietly("rm", "--all", "--force", "--purge", engine=flag)


def quietly(*args: str, engine: str = ENGINE) -> None:
    subprocess.run(["staybox", *args, engine], capture_output=True, check=True)


def run(*args: str) -> float:
    return spawn("staybox", "run", ENGINE, *args, "-c", "true")


def embedded_start() -> list[Row]:
    names = (f"cold-{number}" for number in itertools.count())

    def docker_create(name: str) -> float:
        create = ("run", "-d", "--name", name, "-v", f"{name}:/workspace", peers.IMAGE)
        return spawn("docker", *create, "sleep", "infinity") + spawn("docker", "exec", name, *TRUE)

    def wake() -> float:
        quietly("stop")
        return run()

    def docker_wake() -> float:
        spawn("docker", "stop", "-t", "0", "sleeper")
        return spawn("docker", "start", "sleeper") + spawn("docker", "exec", "sleeper", *TRUE)

    races = {
        "create a sandbox and run the first command": (
            lambda: run("--task", next(names)),
            "`docker run` + `exec`",
            lambda: docker_create(next(names)),
        ),
        "wake a sandbox and run a command": (wake, "`docker start` + `exec`", docker_wake),
        "an ephemeral sandbox, from start to gone": (
            partial(run, "--ephemeral"),
            "`docker run --rm`",
            partial(spawn, "docker", "run", "--rm", peers.IMAGE, *TRUE),
        ),
    }
    with engine():
        run()
        docker_create("sleeper")
        return [
            faster(f"embedded: {work}", interleave(20, {"staybox": ours, peer: theirs}), peer, 15)
            for work, (ours, peer, theirs) in races.items()
        ]


def embedded_peers() -> list[Row]:
    """The quickest ways to a container. They get a ready root, and no cgroup or network."""
    with engine(), tempfile.TemporaryDirectory() as bundle:
        root, config = Path(bundle, "rootfs"), Path(bundle, "config.json")
        root.mkdir()
        container = output("docker", "create", peers.IMAGE, *TRUE)
        output("sh", "-c", f"docker export {container} | tar -xC {root}")
        output("crun", "spec", "--bundle", bundle)
        spec = json.loads(config.read_text())
        spec["process"] |= {"terminal": False, "args": TRUE}
        spec["mounts"] = [it for it in spec["mounts"] if it["type"] != "cgroup"]
        config.write_text(json.dumps(spec))
        crun = ("crun", "--root", bundle, "--cgroup-manager=disabled", "run", "-b", bundle, "peer")
        mounts = ("--ro-bind", str(root), "/", "--proc", "/proc", "--dev", "/dev")
        contenders = {
            "staybox": partial(run, "--ephemeral"),
            "`crun run`": partial(spawn, *crun),
            "`bwrap`": partial(spawn, "bwrap", "--unshare-all", *mounts, *TRUE),
        }
        if podman := os.environ.get("BENCH_PODMAN", "").splitlines():
            # runc cannot mount our cgroups, which lie outside those of Podman's rig.
            bare = ("--network=none", "--tmpfs=/sys/fs/cgroup:notmpcopyup")
            podman_run = (*podman, "run", "--rm", *bare, peers.IMAGE, *TRUE)
            contenders["rootless `podman run`"] = partial(spawn, *podman_run)
        os.sync()
        work = "embedded: an ephemeral sandbox, beside bare runtimes"
        return [replace(faster(work, interleave(30, contenders), "`crun run`", 1), target="")]


def _mib_per_sandbox() -> float:
    """The proportional size of every monitor of our store, and of its descendants."""

    def kib(pid: str) -> int:
        process = Path("/proc", pid)
        size = re.search(r"^Pss:\s*(\d+)", (process / "smaps_rollup").read_text(), re.MULTILINE)
        assert size
        children = (process / "task" / pid / "children").read_text().split()
        return int(size[1]) + sum(map(kib, children))

    monitors = output("pgrep", "-f", f"^staybox-monitor .*{os.environ['STAYBOX_HOME']}").split()
    if len(monitors) != SANDBOXES:
        raise RuntimeError(f"{len(monitors)} monitors run, not {SANDBOXES}")
    return sum(map(kib, monitors)) / SANDBOXES / 1024


def embedded_many() -> list[Row]:
    contenders = {
        "run": run,
        "ls": partial(spawn, "staybox", "ls", ENGINE),
        "bash": partial(spawn, *TRUE),
    }
    counts, medians = (SANDBOXES // 10, SANDBOXES), []
    # None may go to sleep before the last has been made.
    up = ("env", "STAYBOX_LIFETIME_SECONDS=3600", "staybox", "up", ENGINE, "--task")
    with engine():
        for count in counts:
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(partial(spawn, *up), ["default", *map(str, range(1, count))]))
            time.sleep(3)
            samples = interleave(10, contenders, burst=3)
            medians.append({name: median(times) for name, times in samples.items()})
        mib = _mib_per_sandbox()
    # The two sizes cannot take turns, so the host's bash shows how the machine's pace has changed.
    few, many = medians
    growth = {name: many[name] / few[name] * few["bash"] / many["bash"] for name in ("run", "ls")}
    shown = (
        f"{count:,}: `run` {duration(times['run'])}, `ls` {duration(times['ls'])}"
        for count, times in zip(counts, medians, strict=True)
    )
    return [
        Row(
            f"embedded: memory of each of {SANDBOXES:,} sandboxes, monitor and guest together",
            f"{mib:.2f} MiB proportional",
            "",
            f"{mib * SANDBOXES:,.0f} MiB in all",
            "< 3 MiB",
            mib < 3,
        ),
        Row(
            f"embedded: from {counts[0]} to {counts[1]:,} running sandboxes",
            "<br>".join(shown),
            "",
            ", ".join(f"`{name}` {ratio:.1f} ×" for name, ratio in growth.items()),
            "`run` unchanged, `ls` linear",
            growth["run"] < 1.2 and growth["ls"] <= 12,
        ),
    ]
