"""Inspect's own checks of a sandbox, from its installed package."""

import asyncio

import pytest
from inspect_ai.util._sandbox.self_check import *  # noqa: F403
from support import NONROOT

from staybox.inspect_ai import StayboxSandboxEnvironment


@pytest.fixture(scope="module")
def sandbox_env(engine):
    environments = asyncio.run(StayboxSandboxEnvironment.sample_init("checks", NONROOT, {}))
    yield environments["default"]
    asyncio.run(StayboxSandboxEnvironment.sample_cleanup("checks", NONROOT, environments, False))
