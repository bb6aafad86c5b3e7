"""Real Hermes, with the plug-in enabled."""

import signal
import subprocess

import pytest
from hermes_support import Install
from support import Tree, docker, eventually


@pytest.fixture(scope="module")
def install(owner, tmp_path_factory):
    settings = {"docker_env": {"GIVEN": "by config"}, "docker_forward_env": ["SECRET"]}
    with Install(tmp_path_factory.mktemp("hermes"), container_memory=512, **settings) as install:
        (install.home / ".env").write_text("SECRET=hunter2\n")
        home = install.home / "sandboxes/docker/default/home"
        home.mkdir(parents=True)
        (home / ".profile").write_text("export FROM_PROFILE=yes\n")
        install.plugin("enable")
        yield install


@pytest.fixture(scope="module")
def hermes(install):
    with install.start() as hermes:
        hermes.sh("true")
        yield hermes


def test_it_runs_on_staybox_with_the_users_settings(install, hermes):
    [name] = install.containers()
    assert name.startswith("staybox-")
    assert docker("inspect", "--format", "{{.HostConfig.Memory}}", name) == f"{512 << 20}\n"
    assert hermes.sh('echo "$GIVEN, $FROM_PROFILE, ${#SECRET}"') == "by config, yes, 7"
    hermes.sh('printf "\\0$SECRET" > /tmp/decoy')
    search = "grep -rls hunter2 /tmp /root /run /var /dev/shm /.staybox; rm /tmp/decoy"
    assert docker("exec", name, "sh", "-c", search) == "/tmp/decoy\n"


def test_cd_and_export_carry_over(hermes):
    hermes.sh("mkdir -p '/workspace/a b' && cd '/workspace/a b' && export KEPT=yes")
    assert hermes.sh('echo "$PWD $KEPT"') == "/workspace/a b yes"
    assert hermes.call("terminal", command="pwd", workdir="/etc")["output"] == "/etc"
    assert hermes.call("terminal", command="exit 3")["exit_code"] == 3
    assert hermes.sh("cd ~ && echo $KEPT") == "yes"


def test_its_file_tools_work(install, hermes):
    path, filler = "/workspace/src/note.txt", "filler line\n" * 30_000
    assert "error" not in hermes.call("write_file", path=path, content=f"it's $old é\n{filler}")
    assert hermes.call("patch", path=path, old_string="$old", new_string="$new")["success"]
    assert "it's $new é" in hermes.call("read_file", path=path, limit=1)["content"]
    assert path in str(hermes.call("search_files", pattern="new", path="/workspace/src"))
    # Hermes writes it for root alone, who may not be running the tests.
    hermes.sh(f"chmod a+r {path}")
    on_host = install.home / "sandboxes/docker/default/workspace/src/note.txt"
    assert on_host.read_text() == f"it's $new é\n{filler}"


def test_its_process_tool_works(hermes):
    command = "echo started; until test -e /tmp/go; do sleep 0.1; done; exit 6"
    session = hermes.call("terminal", command=command, background=True)["session_id"]
    eventually(
        lambda: "started" in hermes.call("process", action="log", session_id=session)["output"]
    )
    assert hermes.call("process", action="poll", session_id=session)["status"] == "running"
    hermes.sh("touch /tmp/go")
    assert hermes.call("process", action="wait", session_id=session, timeout=90)["exit_code"] == 6


def test_a_timeout_leaves_no_process(install, hermes):
    tree = Tree()
    hermes.call("write_file", path="/workspace/tree.sh", content=tree.announced)
    command = "bash /workspace/tree.sh"
    runs = (hermes.call("terminal", command=command, timeout=seconds) for seconds in (1, 5, 30))
    result = next(it for it in runs if "grown" in it["output"])
    assert (result["exit_code"], "timed out" in result["output"]) == (124, True)
    tree.wait_until_gone(install.container())


def test_an_interrupt_leaves_no_process(install, hermes):
    tree = Tree()
    hermes.call("write_file", path="/workspace/tree.sh", content=tree.script)
    hermes.tell(["terminal", {"command": "echo so far; bash /workspace/tree.sh"}])
    tree.wait_until_started(install.container())
    hermes.process.send_signal(signal.SIGUSR1)
    result = hermes.hear()
    assert (result["exit_code"], result["output"]) == (130, "so far\n\n[Command interrupted]")
    tree.wait_until_gone(install.container())


def test_a_command_that_loses_its_sandbox_is_not_repeated(install, hermes):
    count = install.home / "sandboxes/docker/default/workspace/count"
    hermes.tell(["terminal", {"command": "echo ran >>/workspace/count; sleep 60"}])
    eventually(lambda: count.exists() and count.read_text())
    docker("kill", install.container())
    assert hermes.hear()["exit_code"] == 125
    assert hermes.sh("cat /workspace/count") == "ran"


def test_a_second_process_gets_the_same_container_even_asleep(install, hermes):
    hermes.sh("echo kept >/opt/note")
    container = install.container()
    install.staybox("stop", "--force")
    # Its own reaper would now take the container for an orphan, were it old enough.
    doom = (
        "import tools.environments.docker as d; d.reap_orphan_containers = lambda **_: os.abort()"
    )
    with install.start() as second:
        second.tell(doom)
        assert second.sh("cat /opt/note") == "kept"
        second.exit()
    assert install.container() == container
    assert install.staybox("run", "cat", "/opt/note") == "kept\n"


def test_without_persistence_kill_9_leaves_no_container(tmp_path):
    with Install(tmp_path, docker_persist_across_processes=False) as install:
        install.plugin("enable")
        with install.start() as hermes:
            # This tool does not pass the setting on to the backend.
            assert "root" in hermes.call("read_file", path="/etc/passwd")["content"]
            assert install.container()
            hermes.process.kill()
        eventually(lambda: not install.containers())


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("del tool._maybe_reap_docker_orphans", "has no _maybe_reap_docker_orphans"),
        ("tool._DockerEnvironment.__init__ = lambda self, image, egress: None", "takes egress"),
        ("del tool._rewrite_compound_background", "_rewrite_compound_background"),
    ],
)
def test_it_stands_back_from_a_hermes_that_it_does_not_fit(install, change, reason):
    before = f"import importlib; tool = importlib.import_module('tools.terminal_tool'); {change}\n"
    with install.start(before, stderr=subprocess.PIPE) as hermes:
        hermes.tell("say(tool._DockerEnvironment.__module__)")
        assert hermes.hear() == "tools.environments.docker"
        hermes.exit()
        said = hermes.process.stderr.read()
    assert "does not fit this version of Hermes" in said
    assert reason in said
