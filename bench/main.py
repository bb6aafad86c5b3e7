"""Measures the named groups of rows. scripts/bench sets the engine up, and runs this."""

import json
import os
import shutil
import sys
from dataclasses import asdict
from pathlib import Path

import embedded
import frameworks
import gateway
import latency
import network
import report
import scale
import snapshots
import throughput
from measure import Row, output

GROUPS = {
    group.__name__: group
    for group in (
        latency.warm,
        latency.handle,
        latency.session,
        latency.reopen,
        latency.cold,
        latency.wake,
        throughput.stream,
        throughput.copy,
        network.download,
        gateway.rules,
        throughput.clients,
        latency.contended,
        scale.idle,
        scale.endurance,
        scale.many,
        scale.stopped,
        embedded.embedded_start,
        embedded.embedded_peers,
        embedded.embedded_many,
        snapshots.snapshots_embedded,
        snapshots.rounds_embedded,
        snapshots.snapshots_docker,
        snapshots.rounds_docker,
        frameworks.frameworks,
        latency.kubernetes,
    )
}
#: They have engines of their own.
APART = ("frameworks", "kubernetes")


def empty_the_engine() -> None:
    """It is the benchmark's own, so all that is in it is ours to remove."""
    if containers := output("docker", "ps", "--all", "--quiet").split():
        output("docker", "rm", "--force", *containers)
    shutil.rmtree(os.environ["STAYBOX_HOME"], ignore_errors=True)


def main(saved: Path, names: list[str]) -> None:
    if unknown := set(names) - set(GROUPS):
        sys.exit(
            f"error: no such group: {', '.join(unknown)}\nhint: choose from {', '.join(GROUPS)}"
        )
    kept = json.loads(saved.read_text()) if saved.exists() else {}
    for name in names or [name for name in GROUPS if name not in APART]:
        if name not in APART:
            empty_the_engine()
            kept["machine"] = report.machine()
        rows = GROUPS[name]()
        print("\n".join(report.table(rows).splitlines()[2:]), flush=True)
        kept[name] = [asdict(row) for row in rows]
        saved.write_text(json.dumps(kept))
    if all(name in kept for name in GROUPS):
        report.write({name: [Row(**row) for row in kept[name]] for name in GROUPS}, kept["machine"])


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
