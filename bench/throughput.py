"""Rows about moving bytes, and about many commands at once."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from latency import in_rust
from measure import Row, faster, interleave, median, output, spawn

GIB_OF_ZEROS = ("head", "-c", "1G", "/dev/zero")


def stream() -> list[Row]:
    name = output("staybox", "up")

    def through_a_pipe(*argv: str) -> float:
        return spawn("bash", "-o", "pipefail", "-c", '"$@" | cat', "-", *argv)

    staybox = ("staybox", "run", "--", *GIB_OF_ZEROS)
    contenders = {
        "staybox": partial(through_a_pipe, *staybox),
        "`docker exec`": partial(through_a_pipe, "docker", "exec", name, *GIB_OF_ZEROS),
        "host": partial(through_a_pipe, *GIB_OF_ZEROS),
    }
    row = faster("1 GiB of output, into a pipe", interleave(11, contenders), "`docker exec`", 3)
    peak_kib = output("sh", "-c", '/usr/bin/time -f %M "$@" 2>&1 >/dev/null', "-", *staybox)
    row.staybox += f"<br>{int(peak_kib) / 1024:.0f} MiB resident"
    return [row]


def copy() -> list[Row]:
    name, rows = output("staybox", "up"), []
    for what, make in [("1 GiB", _large_file), ("20,000 files of 1 KiB", _small_files)]:
        with tempfile.TemporaryDirectory() as folder:
            source, fetched = Path(folder, "source"), f"{folder}/fetched"
            make(source)

            def push(*argv: str) -> float:
                spawn("staybox", "run", "-c", "rm -rf data; sync")
                return spawn(*argv)

            def fetch(destination: str, *argv: str) -> float:
                spawn("sh", "-c", 'rm -rf "$0"; sync', destination)
                return spawn(*argv, destination)

            inward: dict[str, Callable[[], float]] = {
                "staybox": partial(push, "staybox", "cp", str(source), ":data"),
                "`docker cp`": partial(
                    push, "docker", "cp", "-q", str(source), f"{name}:/workspace/data"
                ),
            }
            outward: dict[str, Callable[[], float]] = {
                "staybox": partial(fetch, fetched, "staybox", "cp", ":data"),
                "`docker cp`": partial(
                    fetch, fetched, "docker", "cp", "-q", f"{name}:/workspace/data"
                ),
            }
            for way, contenders in [("in", inward), ("out", outward)]:
                rows.append(
                    faster(f"`cp` of {what}, {way}", interleave(3, contenders), "`docker cp`", 1)
                )
    spawn("staybox", "run", "-c", "rm -rf data")
    return rows


def _large_file(path: Path) -> None:
    block = os.urandom(1 << 20)
    with path.open("wb") as file:
        file.writelines(block for _ in range(1024))


def _small_files(path: Path) -> None:
    for number in range(20_000):
        folder = path / str(number // 100)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / str(number)).write_bytes(os.urandom(1024))


def clients() -> list[Row]:
    samples = in_rust("clients", 11)
    ours, host = median(samples["staybox"]), median(samples["host"])
    result = f"{ours / host:.0%} of the host's rate"
    work = "32 clients at once on one sandbox"
    return [
        Row(
            work,
            f"{ours:.0f} commands/s",
            f"host {host:.0f} commands/s",
            result,
            "70%",
            ours >= 0.7 * host,
        )
    ]
