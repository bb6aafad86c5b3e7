"""The sandbox of one sample or trial of a framework."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ._errors import LostError
from ._sandbox import AsyncSandbox


class Sample:
    """A handle heals a lost ephemeral sandbox with an empty one, in which a score means nothing."""

    def __init__(self, sandbox: AsyncSandbox) -> None:
        self.sandbox, self._first = sandbox, sandbox.id

    @contextmanager
    def use(self, user: str | None = None) -> Iterator[AsyncSandbox]:
        """Raises `LostError`, whatever else the block did, if the sandbox has been replaced."""
        self.check()
        try:
            yield self.sandbox.as_user(user)
        except Exception:
            self.check()
            raise
        self.check()

    def check(self) -> None:
        if self.sandbox.id not in (self._first, None):
            raise LostError("the sandbox was lost, with its files\nhint: run the sample again")
