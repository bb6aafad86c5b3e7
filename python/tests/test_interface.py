"""The package still offers all that the last release did, and its two kinds of class agree."""

import json
import sys
from pathlib import Path
from typing import Any

import pytest
from support import run
from surface import describe, members, surface

import staybox

TESTS = Path(__file__).parent
TWINS = [name.removeprefix("Async") for name in staybox.__all__ if name.startswith("Async")]
ASYNC_PROTOCOLS = {f"__a{name}__": f"__{name}__" for name in ["enter", "exit", "iter", "next"]}


def keeps(today: dict[str, Any] | None, released: dict[str, Any]) -> bool:
    """Whether every use of the released item works on today's."""
    if today is None or today.keys() != released.keys():
        return False
    if "bases" in released:
        return set(today["bases"]) >= set(released["bases"])
    if "parameters" not in released:
        return True
    old, new = released["parameters"], today["parameters"]
    positional = [it for it in old if it[1].startswith("POSITIONAL")]
    added = [it for it in new if it not in old]
    return (
        today["async"] == released["async"]
        and new[: len(positional)] == positional
        and all(it in new for it in old)
        and all(default is not None or kind.startswith("VAR") for _, kind, default in added)
    )


def test_released_names_and_signatures_are_kept() -> None:
    sources = run(str(TESTS / "../../scripts/released"), "sources").strip()
    released = json.loads(run(sys.executable, str(TESTS / "surface.py"), f"{sources}/python"))
    assert {"staybox.Job.wait", "staybox.Output.cwd", "staybox.CommandOptions.env"} < set(released)
    today = surface()
    lost = {
        name: today.get(name) for name, it in released.items() if not keeps(today.get(name), it)
    }
    assert lost == {}


def test_the_comparison_sees_what_would_break_a_caller() -> None:
    released = describe(lambda a, b=1, *, c=2: None)
    assert keeps(describe(lambda a, b=1, d=0, *, e=0, c=2: None), released)
    for today in [
        lambda a, d=0, b=1, *, c=2: None,
        lambda a, b=2, *, c=2: None,
        lambda a, b=1: None,
        lambda a, b=1, *, c=2, d: None,
        lambda renamed, b=1, *, c=2: None,
        property(),
    ]:
        assert not keeps(describe(today), released)


@pytest.mark.parametrize("name", TWINS)
def test_the_blocking_class_offers_what_the_async_one_does(name: str) -> None:
    blocking, twin = members(getattr(staybox, name)), members(getattr(staybox, f"Async{name}"))
    assert not any(it.get("async") for it in blocking.values())
    assert {ASYNC_PROTOCOLS[it] for it in twin if it in ASYNC_PROTOCOLS} <= blocking.keys()

    def methods(offered: dict[str, Any]) -> dict[str, Any]:
        public = (key for key in offered if not key.startswith("_") and key != "as_async")
        return {key: offered[key].get("parameters") for key in public}

    assert methods(blocking) == methods(twin)
