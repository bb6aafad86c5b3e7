"""Describes what a package offers its callers. As a program, it describes the sources given."""

import importlib
import inspect
import json
import sys
from typing import Any

MODULES = ["staybox", "staybox.deepagents", "staybox.hermes", "staybox.inspect_ai"]
PROTOCOLS = {
    *("__init__", "__await__", "__enter__", "__exit__", "__iter__", "__next__"),
    *("__aenter__", "__aexit__", "__aiter__", "__anext__"),
}


def surface() -> dict[str, Any]:
    """Each public name, and each member of a public class."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            item = getattr(module, name)
            found[f"{module.__name__}.{name}"] = describe(item)
            if inspect.isclass(item):
                found |= {f"{module.__name__}.{name}.{k}": v for k, v in members(item).items()}
    return found


def members(kind: type) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("staybox"):
            found |= {name: {} for name in inspect.get_annotations(base)}
            found |= {name: describe(getattr(kind, name)) for name in vars(base) if is_public(name)}
    return {name: it for name, it in found.items() if is_public(name)}


def is_public(name: str) -> bool:
    return not name.startswith("_") or name in PROTOCOLS


def describe(item: object) -> dict[str, Any]:
    if inspect.isclass(item):
        bases = (it for it in item.__mro__ if it.__module__ == "builtins" or is_exported(it))
        return {"bases": [base.__name__ for base in bases]}
    if not inspect.isfunction(item) and not inspect.ismethod(item):
        return {}
    parameters = [
        [it.name, it.kind.name, None if it.default is it.empty else repr(it.default)]
        for it in inspect.signature(item).parameters.values()
    ]
    return {"async": inspect.iscoroutinefunction(item), "parameters": parameters}


def is_exported(kind: type) -> bool:
    return kind.__name__ in sys.modules["staybox"].__all__


if __name__ == "__main__":
    # Those sources have no native half, and need one only to be imported.
    native = importlib.import_module("staybox._native")
    for name in [name for name in sys.modules if name.partition(".")[0] == "staybox"]:
        del sys.modules[name]
    sys.modules["staybox._native"] = native
    sys.path.insert(0, sys.argv[1])
    assert str(importlib.import_module("staybox").__file__).startswith(sys.argv[1])
    print(json.dumps(surface()))
