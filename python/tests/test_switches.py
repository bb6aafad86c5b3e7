"""Persistence and the start-up sweep can each be turned off in every way, in both modes."""

import os
import sys

import pytest
from hermes_support import Install
from support import STAYBOX, docker, exists, run

KEYS = ("persist_across_processes", "orphan_reaper")
# Each of them off, and then whether the container is left and whether there was a sweep.
EFFECTS = dict(zip(KEYS, [(False, True), (True, False)], strict=True))
USE = "import staybox; box = staybox.Sandbox(); box.run('true'); print(box.id)"


def has_swept(home):
    return any(home.glob("state/*/swept-*"))


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("way", ["config set", "file", "variable"])
@pytest.mark.parametrize("hermes", [False, True], ids=["native", "hermes"])
def test_they_reach_the_package(tmp_path, hermes, way, key):
    name, variable, file, text = key, f"STAYBOX_{key}", "config.toml", f"{key} = false"
    if hermes:
        name, variable = f"terminal.docker_{key}", f"TERMINAL_DOCKER_{key}"
        file, text = "config.yaml", f"terminal:\n  docker_{key}: no"
    env = os.environ | {
        "STAYBOX_HOME": str(tmp_path),
        "HERMES_HOME": str(tmp_path),
        "STAYBOX_HERMES": str(hermes),
        "STAYBOX_TASK": tmp_path.name,
    }
    if way == "config set":
        run(STAYBOX, "config", "set", name, "off", env=env)
    elif way == "file":
        (tmp_path / file).write_text(text)
    else:
        env[variable.upper()] = "false"

    container = run(sys.executable, "-c", USE, env=env).strip()
    was_left = exists(container)
    # In Hermes mode the owner is not the one whose containers the fixture removes.
    docker("rm", "--force", container, check=False)
    assert (was_left, has_swept(tmp_path)) == EFFECTS[key]


@pytest.mark.parametrize("key", KEYS)
def test_they_reach_the_hermes_plugin(tmp_path, key):
    with Install(tmp_path, **{f"docker_{key}": False}) as install:
        install.env["STAYBOX_HOME"] = str(tmp_path)
        install.plugin("enable")
        with install.start() as hermes:
            hermes.sh("true")
            hermes.exit()
        assert (bool(install.containers()), has_swept(tmp_path)) == EFFECTS[key]
