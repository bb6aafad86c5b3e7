"""A sandbox client for the OpenAI Agents SDK.

RunConfig(sandbox=SandboxRunConfig(client=StayboxSandboxClient(image="python:3.13-slim")))
"""

from __future__ import annotations

import uuid
from collections.abc import Iterable
from typing import Any

from agents.sandbox import Manifest
from agents.sandbox.session import BaseSandboxClient, SandboxSession, SandboxSessionState
from agents.sandbox.snapshot import NoopSnapshot, SnapshotBase, SnapshotSpec, resolve_snapshot

from . import InvalidInputError, Setting
from ._openai_session import Session, State

__all__ = ["StayboxSandboxClient"]


class StayboxSandboxClient(BaseSandboxClient[None]):
    """Gives each session an ephemeral sandbox, or with `task`, that task's lasting one.

    Other keyword arguments are those of `Sandbox`. They stay out of a session's saved state.
    """

    backend_id = "staybox"
    supports_default_options = True

    def __init__(
        self, task: str | None = None, *, exposed_ports: Iterable[int] = (), **settings: Setting
    ) -> None:
        self._task, self._ports = task, tuple(exposed_ports)
        self._settings: dict[str, Any] = {**settings, "task": task, "ephemeral": task is None}

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: None = None,
    ) -> SandboxSession:
        if options is not None:
            raise InvalidInputError(
                f"staybox cannot apply {type(options).__name__}\n"
                'hint: give settings to the client, as in StayboxSandboxClient(network="none")'
            )
        session_id = uuid.uuid4()
        state = State(
            session_id=session_id,
            snapshot=resolve_snapshot(snapshot, str(session_id)),
            manifest=self._validate_manifest_for_create(manifest or Manifest()),
            exposed_ports=self._ports,
            task=self._task,
        )
        return await self._open(state, is_resumed=False)

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        if not isinstance(state, State) or state.task != self._task:
            raise InvalidInputError(
                "that state is another sandbox's\nhint: resume it with the client that made it"
            )
        state.assert_path_grants_rebound()
        state.exposed_ports = self._ports
        return await self._open(state, is_resumed=True)

    async def _open(self, state: State, *, is_resumed: bool) -> SandboxSession:
        if self._task and not isinstance(state.snapshot, NoopSnapshot):
            raise InvalidInputError(
                "restoring a snapshot would empty the task's lasting workspace\n"
                "hint: give SandboxRunConfig snapshot=NoopSnapshotSpec()"
            )
        for grant in state.manifest.extra_path_grants:
            if grant.host_path is not None:
                raise InvalidInputError(
                    f"staybox cannot grant the host_path of {grant.path}\n"
                    'hint: give the client mounts=["HOST:PATH:ro"], and grant the path alone'
                )
        session = Session(state, self._settings)
        await session.open(is_resumed=is_resumed)
        return self._wrap_session(session)

    async def delete(self, session: SandboxSession) -> SandboxSession:
        """The runner calls this after each run, so it leaves a task's sandbox as it is."""
        await session._inner.shutdown()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, State)
