"""The plug-in for Hermes Agent. `hermes plugins enable staybox` turns it on."""

from __future__ import annotations

import importlib
import inspect
import logging
import sys
from typing import Any

__all__ = ["register"]

_log = logging.getLogger(__name__)


class _MisfitError(Exception):
    """This Hermes is not built as the plug-in expects."""


def register(ctx: Any) -> None:
    """Hermes calls this as it starts."""
    try:
        if hasattr(ctx, "register_terminal_environment_provider"):
            from ._provider import Provider

            ctx.register_terminal_environment_provider(Provider())
        else:
            _replace_docker_backend()
    except (ImportError, _MisfitError) as reason:
        message = (
            f"The staybox plug-in does not fit this version of Hermes ({reason}), "
            f"so Hermes's own Docker backend stays in place."
        )
        _log.warning("%s", message)
        # Hermes sends its log to a file, where nobody would see this.
        if logging.getLogger().handlers:
            print(message, file=sys.stderr)


def _replace_docker_backend() -> None:
    """For 0.19.0, which has no interface for backends."""
    from ._environment import KEYS, DockerEnvironment

    terminal_tool: Any = importlib.import_module("tools.terminal_tool")
    for name in (
        "_DockerEnvironment",
        "_maybe_reap_docker_orphans",
        "_rewrite_compound_background",
    ):
        if not hasattr(terminal_tool, name):
            raise _MisfitError(f"tools.terminal_tool has no {name}")
    stock = terminal_tool._DockerEnvironment
    if stock is DockerEnvironment:
        return
    # An argument that we do not know may be a restriction, which must not be dropped in silence.
    unknown = _parameters(stock) - {*KEYS, "cwd", "task_id"}
    unknown |= _parameters(DockerEnvironment.__base__, "execute") - _parameters(
        DockerEnvironment, "execute"
    )
    if unknown:
        raise _MisfitError(f"its backend takes {', '.join(sorted(unknown))}")
    terminal_tool._DockerEnvironment = DockerEnvironment
    # Hermes's reaper would take a sleeping sandbox for an orphan. Ours runs on open instead.
    terminal_tool._maybe_reap_docker_orphans = lambda *_, **__: None


def _parameters(cls: Any, method: str = "__init__") -> set[str]:
    return set(inspect.signature(getattr(cls, method)).parameters) - {"self"}
