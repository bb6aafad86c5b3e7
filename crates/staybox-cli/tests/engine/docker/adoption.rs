//! Containers with the name, labels and mounts that stock Hermes gives its own. The Python tests
//! do the same with Hermes itself.

use std::path::Path;

use crate::support::*;

/// Returns the container's id.
fn stock_container(fx: &Fixture, root: &Path, task: &str) -> String {
    let folders = root.join("sandboxes/docker").join(task);
    let mut run = fx.docker(["run", "--detach", "--init", "--workdir=/root"]);
    run.arg(format!("--name=hermes-{:08x}", fastrand::u32(..)));
    for (folder, target) in [("home", "/root"), ("workspace", "/workspace")] {
        std::fs::create_dir_all(folders.join(folder)).unwrap();
        run.arg(format!("--volume={}:{target}", folders.join(folder).display()));
    }
    let task = format!("hermes-task-id={task}");
    // The owner label is only there for the fixture to find it by.
    let owner = format!("staybox.owner={}", fx.owner());
    for label in ["hermes-agent=1", "hermes-profile=default", &task, &owner] {
        run.args(["--label", label]);
    }
    run.args([image::BUSYBOX, "sleep", "2147483647"]).succeeds()
}

fn state_of(fx: &Fixture, id: &str) -> Option<String> {
    fx.containers().into_iter().find(|it| it.id == id).map(|it| it.state)
}

#[test]
fn the_running_one_among_several_is_adopted_and_the_rest_are_the_reapers() {
    let fx = Mode::Hermes.fixture();
    let root = Mode::hermes_root(&fx);
    let [duplicate, wanted, exited] = [(); 3].map(|()| stock_container(&fx, &root, "default"));
    fx.docker(["kill", &exited]).succeeds();
    fx.docker(["exec", &wanted, "sh", "-c", "echo installed > /package"]).succeeds();
    fx.docker(["exec", "--detach", &wanted, "sleep", "601"]).succeeds();

    assert_eq!(fx.sh("cat /package; ps | grep -c 'sleep 60[1]'"), "installed\n1");
    assert_eq!(fx.staybox(["status", "--json"]).json()["id"], wanted);
    assert_eq!(fx.sh("pkill -9 -f serve; echo survived"), "survived");
    let error = fx.staybox(["up", "--runtime=runsc"]).refuses();
    assert!(error.contains("its runtime is runc, not runsc"), "{error}");
    assert_eq!(fx.staybox(["ls", "--json"]).json().as_array().unwrap().len(), 3);

    fx.staybox(["reap", "--max-age=0"]).succeeds();
    let states = [&duplicate, &wanted, &exited].map(|id| state_of(&fx, id));
    assert_eq!(states, [Some("running".into()), Some("running".into()), None]);

    fx.staybox(["reset"]).succeeds();
    fx.sh("test ! -e /package");
    assert_eq!((state_of(&fx, &duplicate), state_of(&fx, &wanted)), (Some("running".into()), None));
}

#[test]
fn an_exited_one_is_adopted_and_then_sleeps_like_ours() {
    let fx = Mode::Hermes.fixture();
    let id = stock_container(&fx, &Mode::hermes_root(&fx), "default");
    fx.docker(["exec", &id, "sh", "-c", "echo installed > /package"]).succeeds();
    fx.kill_container(&fx.container().name);
    let state = || fx.staybox(["status", "--json"]).json()["state"].take();
    assert_eq!(state(), "orphaned");

    assert_eq!(fx.sh("cat /package"), "installed");
    fx.staybox(["stop"]).succeeds();
    assert_eq!(state(), "asleep");

    Mode::Hermes.set(&fx, "lifetime_seconds", "1");
    assert_eq!(fx.sh("cat /package"), "installed");
    eventually("it sleeps", || state() == "asleep");
    assert_eq!(fx.container().id, id);
}

#[test]
fn one_of_another_install_or_outside_hermes_mode_is_left_alone() {
    let fx = Mode::Hermes.fixture();
    let foreign = stock_container(&fx, &fx.home().join(".hermes-2"), "default");
    let unadopted = stock_container(&fx, &Mode::hermes_root(&fx), "native");
    fx.docker(["kill", &foreign, &unadopted]).succeeds();

    for args in [&["up", "--task=native"][..], &["reap", "--max-age=0"]] {
        fx.staybox(args).env("STAYBOX_HERMES", "false").succeeds();
    }
    assert_eq!(state_of(&fx, &unadopted).unwrap(), "exited");

    assert_ne!(fx.staybox(["up", "--json"]).json()["id"], foreign);
    fx.staybox(["reap", "--max-age=0"]).succeeds();
    assert_eq!((state_of(&fx, &foreign), state_of(&fx, &unadopted)), (Some("exited".into()), None));
}
