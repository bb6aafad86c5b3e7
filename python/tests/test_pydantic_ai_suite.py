"""Pydantic AI's own checks of a workspace, from its installed package."""

import pytest
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite
from support import NONROOT

from staybox.pydantic_ai import StayboxBackend


@pytest.mark.usefixtures("engine")
class TestBackend(WorkspaceBackendSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def backend(self):
        return StayboxBackend("suite", image=NONROOT)

    @pytest.fixture
    def fresh_backend(self):
        return lambda: StayboxBackend(image=NONROOT)

    @pytest.fixture
    def attach_backend(self):
        return lambda ref: StayboxBackend(ref=ref)

    @pytest.fixture
    def destroy_environment(self):
        return StayboxBackend.destroy
