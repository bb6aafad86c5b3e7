"""Times contenders side by side, and says how a row came out."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Samples = dict[str, list[float]]
#: Does the work once, and returns the seconds that count.
Contender = Callable[[], float]


@dataclass
class Row:
    """One line of the table."""

    work: str
    staybox: str
    others: str
    result: str
    target: str
    met: bool
    #: Median seconds by contender, for the chart.
    bars: dict[str, float] | None = None


def interleave(rounds: int, contenders: Mapping[str, Contender], burst: int = 1) -> Samples:
    """Takes turns of `burst` runs, so that a slow spell of the machine costs all alike.

    The first round only warms up.
    """
    samples: Samples = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, contender in contenders.items():
            samples[name].extend(contender() for _ in range(burst))
    return {name: times[burst:] for name, times in samples.items()}


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def spawn(*argv: str) -> float:
    """Seconds from starting a program to its end, with as little as possible around it."""
    nothing = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
    environment = dict(os.environb)
    began = time.perf_counter()
    _, status = os.waitpid(os.posix_spawnp(argv[0], argv, environment, file_actions=nothing), 0)
    took = time.perf_counter() - began
    if status != 0:
        raise RuntimeError(f"{argv} failed with wait status {status}")
    return took


def output(*argv: str, **env: str) -> str:
    done = subprocess.run(argv, env=os.environ | env, stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout.strip()


def median(samples: Sequence[float]) -> float:
    return statistics.median(samples)


def p95(samples: Sequence[float]) -> float:
    return sorted(samples)[min(len(samples) - 1, int(len(samples) * 0.95))]


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    milliseconds = seconds * 1000
    return f"{milliseconds:.{2 if milliseconds < 10 else 0}f} ms"


def spread(samples: Sequence[float]) -> str:
    return f"{duration(median(samples))} ({duration(p95(samples))})"


def _row(work: str, samples: Samples, result: str, target: str, met: bool) -> Row:
    others = [f"{name} {spread(times)}" for name, times in samples.items() if name != "staybox"]
    bars = {name: median(times) for name, times in samples.items()}
    return Row(work, spread(samples["staybox"]), "<br>".join(others), result, target, met, bars)


def faster(work: str, samples: Samples, peer: str, times: float) -> Row:
    """A row whose target is to be so many times faster than a peer."""
    ratio = median(samples[peer]) / median(samples["staybox"])
    result = f"{ratio:.{0 if ratio >= 10 else 2}f} × as fast as {peer}"
    return _row(work, samples, result, f"{times:g} ×", ratio >= times)


def near_floor(work: str, samples: Samples, times: float) -> Row:
    """A row whose target is to take at most so many times what the host takes."""
    ratio = median(samples["staybox"]) / median(samples["host"])
    return _row(work, samples, f"{ratio:.2f} × the host's time", f"≤ {times:g} ×", ratio <= times)
