"""From stock Hermes to staybox and back, on one task."""

import pytest
from hermes_support import Install


@pytest.mark.parametrize("as_host_user", [False, True])
def test_a_container_is_adopted_and_handed_back(tmp_path, as_host_user):
    tool = "/var/tmp/tool" if as_host_user else "/opt/tool"
    with Install(tmp_path, docker_run_as_host_user=as_host_user) as install:
        with install.start() as stock:
            user = stock.sh(f"echo installed >{tool}; id -u")
            stock.call("terminal", command="exec sleep 4242", background=True)
            process = stock.sh("until pgrep -fx 'sleep 4242'; do sleep 0.05; done")
            stock.exit()
        [name] = theirs = install.containers()
        assert name.startswith("hermes-")

        script = f"cat {tool}; pgrep -fx 'sleep 4242'; id -u; echo shared >/workspace/note"
        assert install.staybox("run", "-c", script).split() == ["installed", process, user]
        install.plugin("enable")
        with install.start() as hermes:
            hermes.tell("say(sys.modules['tools.terminal_tool']._DockerEnvironment.__module__)")
            assert hermes.hear().startswith("staybox.")
            assert hermes.sh(script).split() == ["installed", process, user]
            hermes.exit()
        install.plugin("disable")
        assert install.containers() == theirs

        install.staybox("reset")
        [name] = ours = install.containers()
        assert name.startswith("staybox-")
        install.staybox("run", "-c", "echo ours >/tmp/mark")

        with install.start() as stock:
            assert stock.sh("cat /workspace/note /tmp/mark") == "shared\nours"
            stock.tell("say('staybox' in sys.modules)")
            assert stock.hear() is False
            stock.exit()
        assert install.containers() == ours
