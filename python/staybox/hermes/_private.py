"""Hermes's private helpers, which move between versions. The plug-in loads without any of them."""

from __future__ import annotations

import functools
import importlib
import logging
from typing import Any


def rewrite_background(command: str) -> str:
    """Has `A && B &` wait for A, as under Hermes's own backends."""
    rewrite = _find("_rewrite_compound_background", "terminal_tool_sudo", "terminal_tool")
    return str(rewrite(command)) if rewrite else command


def is_own_secret(name: str) -> bool:
    """Whether a skill must not have this variable. If Hermes cannot be asked, it has none."""
    places = ("environments.local_env_policy", "environments.local")
    listed = _find("_HERMES_PROVIDER_ENV_BLOCKLIST", *places)
    is_internal = _find("_is_hermes_internal_secret", *places)
    return listed is None or is_internal is None or name in listed or bool(is_internal(name))


@functools.cache
def _find(name: str, *modules: str) -> Any:
    for module in modules:
        try:
            return getattr(importlib.import_module(f"tools.{module}"), name)
        except (ImportError, AttributeError):
            continue
    logging.getLogger(__name__).warning("The staybox plug-in goes without Hermes's %s.", name)
    return None
