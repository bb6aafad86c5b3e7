"""Settings, opening, closing and managing."""

import datetime
import logging
import pickle

import pytest
from support import DEBIAN, docker, eventually, exists

import staybox


def fields_fit(record):
    return vars(record).keys() == type(record).__annotations__.keys()


def test_closing_is_not_stopping():
    with staybox.Sandbox("kept") as box:
        container = box.id
        box.run("sleep 600 &")
    assert box.id is None
    with pytest.raises(staybox.ClosedError):
        box.run("true")
    box.close()
    again = staybox.Sandbox(task="kept")
    assert again.id == container
    eventually(lambda: again.run("pgrep -x sleep").exit_code == 0)
    again.remove()
    assert not exists(container)


def test_an_ephemeral_sandbox_goes_when_closed_or_dropped():
    with staybox.Sandbox(ephemeral=True) as box:
        closed = box.id
    assert not exists(closed)
    dropped = staybox.Sandbox(ephemeral=True).id
    assert staybox.Sandbox.wait_for_cleanup(60)
    assert not exists(dropped)


def test_keyword_arguments_are_settings(tmp_path, monkeypatch):
    (tmp_path / "a,b").mkdir()
    (tmp_path / "a,b/file").write_text("mounted")
    (tmp_path / "variables").write_text("C=filed\n")
    monkeypatch.setenv("B", "forwarded")
    with staybox.Sandbox(
        "settings",
        mounts=[f"{tmp_path}/a,b:/data:ro"],
        network=False,
        memory="256m",
        cpus=0.5,
        user=None,
        lifetime_seconds=datetime.timedelta(minutes=5),
        env={"A": "given"},
        forward_env=["B"],
        env_file=tmp_path / "variables",
        config={"transport": "bridge"},
    ) as box:
        assert box.run("echo $A $B $C $(</data/file)").stdout == "given forwarded filed mounted\n"
        status = box.status()
    assert (status.network, status.memory_bytes, status.cpus) == ("none", 256 << 20, 0.5)
    assert (status.image, status.transport, status.name) == (DEBIAN, "bridge", box.name)
    assert fields_fit(status)
    with pytest.raises(staybox.DriftError, match="staybox update"):
        staybox.Sandbox("settings", network="bridge")


def test_bad_settings_say_what_to_do(tmp_path):
    with pytest.raises(ValueError, match="imgae") as caught:
        staybox.Sandbox(imgae="x")
    assert caught.value.hint == "did you mean `image`?"
    assert pickle.loads(pickle.dumps(caught.value)).hint == caught.value.hint
    with pytest.raises(TypeError, match="image"):
        staybox.Sandbox(image=object())
    with pytest.raises(staybox.EngineUnreachableError, match=r"none\.sock"):
        staybox.Sandbox(engine=f"unix://{tmp_path}/none.sock")


def test_a_replaced_container_is_logged(box, caplog):
    before = box.id
    docker("rm", "--force", before)
    assert box.run("true").exit_code == 0
    assert box.id != before
    [(logger, level, text)] = caplog.record_tuples
    assert (logger, level) == ("staybox", logging.WARNING)
    assert "workspace" in text


def test_a_manager_works_from_outside():
    manager = staybox.Manager("managed", profile="own")
    assert (manager.status(), manager.stop()) == (None, None)
    with staybox.Sandbox("managed", profile="own") as box, box.spawn("sleep 600; :"):
        assert all(map(fields_fit, manager.processes()))
        eventually(lambda: any("sleep 600" in it.command for it in manager.processes()))
        with pytest.raises(staybox.BusyError):
            manager.stop()
        assert manager.reset(force=True).id not in (None, box.id)
    assert manager.stop() == "running"
    assert [(it.task, it.state) for it in staybox.Sandbox.list(profile="own")] == [
        ("managed", "asleep")
    ]
    [kept] = manager.reap().kept
    assert fields_fit(kept)
    assert [it.name for it in staybox.Sandbox.reap(max_age=0, profile="own").removed] == [box.name]
    assert manager.remove(purge=True) == staybox.Removed(container=False, workspace=True)
    engine = manager.doctor()[0]
    assert (engine.name, engine.health, fields_fit(engine)) == ("engine", "ok", True)
    tried = {check.name: check for check in manager.doctor(trial=True)}["sandbox"]
    assert (tried.health, tried.assumed) == ("ok", False)


@pytest.mark.parametrize(
    "name", [name.removeprefix("Async") for name in staybox.__all__ if name.startswith("Async")]
)
def test_each_blocking_class_has_all_of_its_async_twin(name):
    def public(cls):
        return {name for name in dir(cls) if not name.startswith("_")}

    assert public(getattr(staybox, f"Async{name}")) == public(getattr(staybox, name)) - {"as_async"}


def test_a_task_can_be_opened_only_if_it_exists() -> None:
    with pytest.raises(staybox.NotFoundError):
        staybox.Sandbox("maybe", create=False)
    assert staybox.Manager("maybe").status() is None
    with staybox.Sandbox("maybe") as made, staybox.Sandbox("maybe", create=False) as found:
        assert found.id == made.id
