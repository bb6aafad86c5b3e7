"""What a sandbox may reach, and where it has tried to go."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ._records import Attempt, Network, Output


def network_of(report: Mapping[str, Any]) -> Network:
    return Network(**{**report, "connections": [Attempt(**it) for it in report["connections"]]})


def output_of(report: Mapping[str, Any]) -> Output:
    return Output(**{**report, "blocked": [Attempt(**it) for it in report["blocked"]]})


def explanation(blocked: list[Attempt]) -> list[str]:
    """A line for each of the first few."""
    return [
        f"blocked {it.host}: {it.reason}" + (f"; add {it.allow!r} to allow" if it.allow else "")
        for it in blocked[:10]
    ]
