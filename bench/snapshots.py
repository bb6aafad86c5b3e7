"""Rows about snapshots and forks, with a 300 MB system and a workspace of 20,000 files."""

import itertools
import json
import os
import shutil
import subprocess
from collections.abc import Iterator

import embedded
import peers
from measure import Row, duration, faster, interleave, median, output, spawn

#: A smaller share of the work, for trying the benchmark itself.
SCALE = float(os.environ.get("STAYBOX_BENCH_SCALE", "1"))
FILES, PIECES, FORKS, ROUNDS = (max(4, int(count * SCALE)) for count in (20_000, 300, 100, 200))
CHANGED = min(100, FILES)
QUARTER = ROUNDS // 4

SYSTEM = f"mkdir /opt/big; for i in $(seq {PIECES}); do head -c 1M /dev/urandom >/opt/big/$i; done"
WORKSPACE = f"""python3 -c '
import os
for n in range({FILES}):
    os.makedirs(f"d{{n // 100}}", exist_ok=True)
    open(f"d{{n // 100}}/{{n}}", "wb").write(os.urandom(2000))'"""
CHANGE = f"for n in $(seq 0 {FILES // CHANGED} {FILES - 1}); do date +%N >>d$((n / 100))/$n; done"


def staybox(*args: str) -> float:
    """Seconds that it takes on the embedded engine, from a disk with nothing left to write."""
    os.sync()
    return spawn("staybox", *args, embedded.ENGINE)


def sh(script: str, task: str = "default", engine: str = embedded.ENGINE) -> None:
    output("staybox", "run", engine, "--task", task, "-c", script)


def free_bytes() -> int:
    os.sync()
    return shutil.disk_usage(os.environ["STAYBOX_HOME"]).free


def snapshots_embedded() -> list[Row]:
    with embedded.engine():
        return [*after_small_changes(), *forks()]


def after_small_changes() -> list[Row]:
    first = []
    for task in ("spare-1", "spare-2", "default"):
        sh(f"{SYSTEM}; {WORKSPACE}", task)
        first.append(staybox("snapshot", "save", "first", "--task", task))

    def after_a_change(*args: str) -> float:
        sh(CHANGE)
        return staybox(*args)

    names = (f"later-{number}" for number in itertools.count())
    saves = interleave(5, {"save": lambda: after_a_change("snapshot", "save", next(names))})
    listed = json.loads(output("staybox", "snapshot", "ls", "--json", embedded.ENGINE))
    others = {
        "diff": lambda: after_a_change("diff"),
        "restore": lambda: after_a_change("snapshot", "restore", listed[-1]["name"]),
    }
    rows = [
        faster(
            f"embedded: `{verb}` after {CHANGED} of {FILES:,} files have changed",
            {"staybox": samples, "the first save": first},
            "the first save",
            10,
        )
        for verb, samples in (saves | interleave(5, others)).items()
    ]
    whole, later = listed[0]["size_bytes"], listed[-1]["size_bytes"]
    sizes = (
        f"{later / 1e6:.1f} MB",
        f"the first {whole / 1e6:.0f} MB",
        f"{later / whole:.1%} of it",
    )
    return [
        *rows,
        Row("embedded: the size of such a snapshot", *sizes, "≤ 1%", later <= whole / 100),
    ]


def forks() -> list[Row]:
    sh(f"{SYSTEM}; echo small >note", "base")
    staybox("snapshot", "save", "ready", "--task=base")
    names = (f"fork-{number}" for number in itertools.count())
    fork = ("fork", "--task=base", "--snapshot=ready")
    contenders = {
        "staybox": lambda: staybox(*fork, next(names)),
        "a new sandbox": lambda: staybox("up", "--task", next(names)),
    }
    timing = at_most(f"embedded: fork a {PIECES} MB system", interleave(20, contenders), 3)
    before = free_bytes()
    staybox(*fork, *itertools.islice(names, FORKS))
    used = before - free_bytes()
    sizes = (f"{used / 1e6:.0f} MB", f"the system {PIECES} MB", f"{used / FORKS / 1e3:.0f} kB each")
    work = f"embedded: the disk that {FORKS} such forks take"
    return [timing, Row(work, *sizes, "less than one system", used < PIECES * 1e6)]


def rounds_embedded() -> list[Row]:
    """The first rounds are run again in a new store, so that they can take turns with the last."""
    new_store = f"--engine=embedded://{os.environ['STAYBOX_HOME']}/new-store"
    with embedded.engine(), embedded.engine(new_store):
        aged, new = rounds(embedded.ENGINE, "aged"), rounds(new_store, "new")
        pairs = list(zip(itertools.islice(aged, ROUNDS - QUARTER, None), new, strict=False))
        return [compare_rounds("embedded", [it for it, _ in pairs], [it for _, it in pairs])]


def rounds_docker() -> list[Row]:
    """These cannot take turns: one task's images slow the engine for any other."""
    try:
        times = list(rounds(f"--engine={os.environ['STAYBOX_ENGINE']}", "aged"))
        return [compare_rounds("Docker", times[-QUARTER:], times[:QUARTER])]
    finally:
        output("staybox", "rm", "--all", "--purge")


def rounds(engine: str, task: str) -> Iterator[float]:
    """The seconds of each round. Every round's snapshot is kept."""
    for number in range(ROUNDS):
        sh(f"echo {number} | tee note >/etc/round-{number}", task, engine)
        steps = [
            ("snapshot", "save", f"round-{number}"),
            ("snapshot", "restore", f"round-{number}"),
            ("update", f"--shm-size={64 + number}m"),
        ]
        os.sync()
        yield sum(spawn("staybox", *step, engine, f"--task={task}") for step in steps)
    sh(f"test $(ls /etc/round-* | wc -l) = {ROUNDS}", task, engine)


def compare_rounds(engine: str, last: list[float], first: list[float]) -> Row:
    work = f"{engine}: `save`, `restore` and `update`, in the last {QUARTER} of {ROUNDS} rounds"
    return at_most(work, {"staybox": last, f"the first {QUARTER}": first}, 1.2)


def snapshots_docker() -> list[Row]:
    tasks = (f"task-{number}" for number in itertools.count())

    def prepared() -> tuple[str, str]:
        """Each is new, so that neither contender finds a layer or a file that is saved already."""
        task = next(tasks)
        output("staybox", "run", "--task", task, "-c", f"{SYSTEM}; {WORKSPACE}")
        os.sync()
        return task, output("staybox", "up", "--task", task)

    def by_hand() -> float:
        _, name = prepared()
        volumes = ("-v", f"{name}:/from:ro", "-v", "copy:/to")
        copy = ("run", "--rm", *volumes, peers.IMAGE, "cp", "-a", "/from/.", "/to")
        took = spawn("docker", "commit", name, "copy") + spawn("docker", *copy)
        output("docker", "rmi", "copy")
        output("docker", "volume", "rm", "copy")
        return took

    contenders = {
        "staybox": lambda: spawn("staybox", "snapshot", "save", "--task", prepared()[0]),
        "`docker commit` + `cp -a`": by_hand,
    }
    try:
        work = f"Docker: save a {PIECES} MB system and {FILES:,} files"
        return [at_most(work, interleave(2, contenders), 1.2)]
    finally:
        subprocess.run(["staybox", "rm", "--all", "--purge"], capture_output=True, check=True)


def at_most(work: str, samples: dict[str, list[float]], times: float) -> Row:
    """A row whose target is to take at most so many times what the other contender takes."""
    (_, ours), (peer, theirs) = ((name, median(each)) for name, each in samples.items())
    result, beside = f"{ours / theirs:.2f} × that", f"{peer} {duration(theirs)}"
    return Row(work, duration(ours), beside, result, f"≤ {times:g} ×", ours <= times * theirs)
