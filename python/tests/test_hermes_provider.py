"""The interface for backends that Hermes has after 0.19.0.

No such version is on PyPI. So this is 0.19.0, with a stand-in for the interface, and with its
private names gone or moved as they later are.
"""

import json

import pytest
from hermes_support import Install
from support import DEBIAN, docker

LATER = """
import types, hermes_cli.plugins
import tools.environments.local as local, tools.terminal_tool as tool
def module(name, **members): sys.modules[name] = types.SimpleNamespace(**members)
module("agent.terminal_env_provider", TerminalEnvironmentProvider=object)
module("tools.terminal_tool_sudo", _rewrite_compound_background=tool._rewrite_compound_background)
del tool._DockerEnvironment, tool._rewrite_compound_background
providers = []
hermes_cli.plugins.PluginContext.register_terminal_environment_provider = providers.append
def create(task, **config):
    [provider] = providers
    given = {"cwd": "/etc", "timeout": 60, "image": "", "novel": True}
    return provider.create_environment(task_id=task, container_config=config, **given)
"""


@pytest.fixture(scope="module")
def install(owner, tmp_path_factory):
    with Install(tmp_path_factory.mktemp("hermes"), docker_env={"GIVEN": "by config"}) as install:
        install.plugin("enable")
        yield install


@pytest.fixture(scope="module")
def ask(install):
    with install.start(LATER) as hermes:

        def ask(expression, before="pass"):
            hermes.tell(f"{before}\ntry: say({expression})\nexcept Exception as e: say(str(e))")
            return hermes.hear()

        yield ask


def inspect(name):
    return json.loads(docker("inspect", name))[0]


def test_it_registers_a_provider(ask):
    facts = "[it.name, it.is_available(), it.session_isolated_when_nonpersistent]"
    assert ask(facts, "[it] = providers") == ["staybox", True, True]
    checks = ask("it.doctor_checks()")
    assert checks
    assert all(is_ok for is_ok, _, _ in checks), checks


def test_it_reads_what_it_is_not_handed_and_reports_a_cd(ask):
    made = "env = create('default', docker_shm_size='32m', docker_snap_compat=True, unknown=1)"
    result = ask("env.execute('echo $GIVEN; cd /usr', yield_handler=None)", made)
    assert result == {"output": "by config\n", "returncode": 0, "cwd": "/usr", "cwd_observed": True}
    assert "cwd" not in ask("env.execute('cd /; sleep 600', timeout=1)")
    container = inspect(ask("env._sandbox.name"))
    assert container["Config"]["Image"] == DEBIAN
    assert container["Config"]["Labels"]["hermes-egress"] == "off"
    assert container["HostConfig"]["ShmSize"] == 32 << 20
    assert "NoNewPrivs:\t0" in ask("env.execute('cat /proc/self/status')")["output"]


def test_a_gateways_sessions_share_the_profiles_sandbox(install, ask):
    one, two = ask("[create(f'session:{n}')._sandbox.name for n in (1, 2)]")
    assert one == two
    assert inspect(one)["Config"]["Labels"]["hermes-task-id"] == f"profile_{install.profile}"


def test_without_persistence_each_session_has_a_sandbox_that_goes_with_it(install, ask):
    made = "envs = [create(f'chat-{n}', container_persistent=False) for n in (1, 2)]"
    names = set(ask("[it._sandbox.name for it in envs if it._session_scoped]", made))
    assert len(names & install.containers().keys()) == 2
    ask("[it.cleanup() for it in envs]")
    assert not names & install.containers().keys()


def test_the_egress_proxy_is_never_dropped(install, ask):
    install.configure("proxy", enabled=True)
    try:
        assert "cannot use Hermes's egress proxy" in ask("create('default').cwd")
        assert ask("providers[0].doctor_checks()")[0][0] is False
        with pytest.raises(AssertionError, match="egress proxy"):
            install.staybox("run", "true")
        assert "default" in install.staybox("ls")
    finally:
        install.configure("proxy", enabled=False)
