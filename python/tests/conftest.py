"""Gives every test an owner and a home of its own, on the engine that scripts/test provides."""

import os
import uuid
from collections.abc import Iterator

import pytest
from support import DEBIAN, docker

import staybox

# Nothing may leave the machine.
os.environ.update(
    HARBOR_TELEMETRY="0",
    HF_DATASETS_OFFLINE="1",
    HF_HUB_OFFLINE="1",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    MSWEA_SILENT_STARTUP="1",
    OPENAI_AGENTS_DISABLE_TRACING="1",
)

# What third parties' suites must come to. A skip, or a check that is not collected, fails the run.
EXPECTED = {
    "test_inspect_checks.py": {"passed": 2 * 50},
    "test_pydantic_ai_suite.py": {"passed": 2 * 48},
    "test_deepagents_suite.py": {"passed": 79, "xfailed": 7},
}


@pytest.fixture(scope="module", autouse=True)
def owner(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    assert "STAYBOX_TEST_ENGINE" in os.environ, "these tests need an engine: run scripts/test"
    name = f"test-{uuid.uuid4().hex[:12]}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STAYBOX_OWNER", name)
        home = tmp_path_factory.mktemp("home")
        # In python/, other processes would import the folder rather than the installed package.
        patch.chdir(home)
        patch.setenv("STAYBOX_HOME", str(home))
        patch.setenv("STAYBOX_IMAGE", DEBIAN)
        yield name
    label = f"label=staybox.owner={name}"
    if containers := docker("ps", "-aq", "--filter", label).split():
        docker("rm", "--force", "--volumes", *containers, check=False)
    if volumes := docker("volume", "ls", "-q", "--filter", label).split():
        docker("volume", "rm", *volumes)
    built = f"label=staybox.test={name}"
    if images := set(docker("images", "-q", "--filter", built).split()):
        docker("rmi", "--force", *images, check=False)


@pytest.fixture(scope="module", params=["docker", "embedded"])
def engine(request: pytest.FixtureRequest, owner: str) -> Iterator[str]:
    """Runs the module's tests on each engine in turn."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "embedded":
            patch.setenv("STAYBOX_ENGINE", os.environ["STAYBOX_TEST_EMBEDDED"])
        # The frameworks keep their own files here.
        for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"):
            patch.setenv(name, f"{os.environ['STAYBOX_HOME']}/{name}")
        yield request.param
        for left in staybox.Manager().list():
            staybox.Manager(left.task).remove(force=True, purge=True)


@pytest.fixture(scope="module")
def box(owner: str) -> Iterator[staybox.Sandbox]:
    """A persistent sandbox that the module's tests share."""
    with staybox.Sandbox("shared") as sandbox:
        yield sandbox


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--whole", action="store_true", help="fail unless every suite ran in full")


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if not session.config.getoption("--whole") or hasattr(session.config, "workerinput"):
        return
    reporter.line("")
    for file, expected in EXPECTED.items():
        found = {
            outcome: count
            for outcome in ("passed", "xfailed", "xpassed", "skipped", "failed", "error")
            if (count := sum(file in it.nodeid for it in reporter.stats.get(outcome, [])))
        }
        reporter.line(f"{file}: {found}" + ("" if found == expected else f", not {expected}"))
        if found != expected:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
