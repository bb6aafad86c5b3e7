"""Builds a project's image once, for the many samples of a framework that share it."""

from __future__ import annotations

import asyncio
from collections.abc import Hashable
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from ._sandbox import AsyncSandbox

#: With `image` beside it, it starts that image as the frameworks' own Compose files do.
SERVICE = Path(__file__).with_name("_service.yaml")

_locks: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[Hashable, asyncio.Lock]]
_locks = WeakKeyDictionary()


class Builds:
    """The library asks the builder for each new sandbox, which takes longer than the sandbox."""

    def __init__(self) -> None:
        self._images: dict[Hashable, str] = {}

    async def image(self, file: Path, version: Hashable, settings: dict[str, Any]) -> str:
        """The image that `file` builds or names. A new `version` has it built again."""
        key = (file, version, repr([settings.get(it) for it in ("engine", "home", "platform")]))
        locks = _locks.setdefault(asyncio.get_running_loop(), {})
        async with locks.setdefault(key, asyncio.Lock()):
            if key not in self._images:
                self._images[key] = await _build(file, settings)
            return self._images[key]

    def clear(self) -> None:
        self._images.clear()


async def _build(file: Path, settings: dict[str, Any]) -> str:
    skipped = settings.get("from_skip") or []
    skipped = skipped.split(",") if isinstance(skipped, str) else skipped
    # The sandbox is only there to tell the image's name, so it does none of a sample's work.
    idle = {"from_skip": [*skipped, "command", "entrypoint"], "on_start": "", "ephemeral": True}
    given: dict[str, Any] = {**settings, **idle, "from_": file}
    async with AsyncSandbox(**given) as sandbox:
        image = (await sandbox.status()).image
    assert image, "a running sandbox has an image"
    return image
