"""Hermes's settings and folders, as a sandbox sees them."""

import json

import pytest
from hermes_support import Install
from support import DEBIAN, docker


def test_flags_that_confine_are_applied(tmp_path):
    flags = ["--read-only", "--cap-drop", "ALL", "--cap-drop=NET_RAW", "--memory-swap", "8g"]
    with Install(tmp_path, docker_extra_args=flags) as install:
        install.plugin("enable")
        with install.start() as hermes:
            assert "Read-only" in hermes.call("terminal", command="touch /opt/x")["output"]
            hermes.sh("touch /tmp/x /workspace/x && cd /tmp && export KEPT=yes")
            assert hermes.sh("echo $PWD $KEPT") == "/tmp yes"
        install.staybox("stop", "--force")
        assert install.staybox("run", "ls", "/workspace") == "x\n"


def test_a_flag_that_is_refused_leaves_the_sandbox_manageable(tmp_path):
    with Install(tmp_path) as install:
        install.staybox("up")
        for flags, reason in [(["--read-only"], "extra options"), (["--pid=host"], "`--pid`")]:
            install.configure("terminal", docker_extra_args=flags)
            with pytest.raises(AssertionError, match=reason):
                install.staybox("run", "true")
        assert [it["state"] for it in json.loads(install.staybox("ls", "--json"))] == ["running"]
        install.staybox("stop")
        install.staybox("rm")
        assert install.containers() == {}


def test_a_cache_that_appears_later_is_seen(tmp_path):
    with Install(tmp_path) as install:
        install.staybox("up")
        (install.home / "cache/images").mkdir(parents=True, exist_ok=True)
        (install.home / "cache/images/late").write_text("seen")
        assert install.staybox("run", "cat", "/root/.hermes/cache/images/late") == "seen"


def test_a_container_behind_the_proxy_is_not_adopted(tmp_path):
    with Install(tmp_path) as install:
        labels = ["agent=1", "task-id=default", f"profile={install.profile}", "egress=0a1b"]
        name = f"hermes-{install.profile.removeprefix('test-')}"
        flags = [f"--label=hermes-{it}" for it in labels]
        docker("run", "--detach", f"--name={name}", *flags, DEBIAN, "sleep", "600")
        install.staybox("up")
        assert sorted(it.split("-")[0] for it in install.containers()) == ["hermes", "staybox"]


def test_profiles_with_one_key_share_a_sandbox(tmp_path):
    shared = {"docker_shared_container_key": "team", "sandbox_dir": str(tmp_path / "boxes")}
    with Install(tmp_path, **shared) as one, Install(tmp_path, **shared) as two:
        try:
            one.staybox("run", "-c", "echo shared >/opt/note")
            assert two.staybox("run", "cat", "/opt/note") == "shared\n"
        finally:
            one.staybox("rm", "--force")
