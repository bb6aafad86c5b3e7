//! Whatever is killed, nothing leaks and no workspace is lost.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use rustix::process::{Signal, kill_process};

use super::{alone_with_an_image, assert_at_rest};
use crate::support::*;

fn cgroups(fx: &Fixture, name: &str) -> Vec<PathBuf> {
    serde_json::from_value(fx.inspect(name)["run"]["content"]["cgroups"].take()).unwrap()
}

#[test]
fn a_killed_monitor_or_guest_takes_the_sandbox_along_and_it_wakes_with_its_files() {
    let fx = alone_with_an_image();
    let store = fx.store();
    fx.sh("echo kept > note; echo installed > /package");
    let Seen { name, id, .. } = fx.container();
    for victim in ["monitor", "guest"] {
        let mut command = fx.staybox(["run", "-c", "setsid sleep 600 & echo in; wait"]).start();
        assert_eq!(command.line(), "in");
        let (monitor, guest) = (store.monitor_pid(&name), store.guest_pid(&name));
        let cgroups = cgroups(&fx, &name);
        assert_eq!(cgroups.is_empty(), !fx.engine().limits_memory());

        kill_process(if victim == "monitor" { monitor } else { guest }, Signal::KILL).unwrap();

        assert_eq!(command.finish().code, 125, "{victim}");
        eventually("both have ended", || [monitor, guest].into_iter().all(Store::has_ended));
        assert_at_rest(&fx);
        assert!(!cgroups.iter().any(|cgroup| cgroup.exists()), "{victim}");
        assert_eq!((&*fx.sh("cat note /package"), &fx.container().id), ("kept\ninstalled", &id));
    }
}

#[test]
fn an_ephemeral_sandbox_whose_monitor_is_killed_is_removed_at_the_next_look() {
    let fx = alone_with_an_image();
    let mut owner = fx.staybox(["run", "--ephemeral", "-c", "echo in; sleep 600"]).start();
    assert_eq!(owner.line(), "in");
    let name = fx.container().name;
    let (monitor, cgroups) = (fx.store().monitor_pid(&name), cgroups(&fx, &name));
    owner.signal(Signal::STOP);
    kill_process(monitor, Signal::KILL).unwrap();
    drop(owner);

    assert_at_rest(&fx);
    assert_eq!(fx.containers(), []);
    assert!(!cgroups.iter().any(|cgroup| cgroup.exists()));
}

/// A boot leaves a record of a run by another boot's process, and may leave files unwritten.
#[test]
fn after_a_reboot_a_sandbox_is_asleep_and_no_damaged_record_costs_its_workspace() {
    let fx = alone_with_an_image();
    fx.sh("echo kept > note; echo installed > /package");
    let name = fx.container().name;
    let path = |file| fx.store().directory(&name).path().join(file);
    let running = fs::read_to_string(path("run.json")).unwrap();
    fx.staybox(["stop"]).succeeds();
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    fs::write(path("run.json"), running.replace(boot.trim(), "an earlier boot")).unwrap();

    assert_eq!(fx.staybox(["status", "--json"]).json()["state"], "asleep");
    assert_eq!(fx.sh("cat note /package"), "kept\ninstalled");

    for file in ["run.json", "config.json", "container.json"] {
        fx.staybox(["stop"]).succeeds();
        fs::write(path(file), "").unwrap();
        assert_eq!(fx.sh("cat note"), "kept", "{file}");
    }
    fx.staybox(["rm", "--all"]).succeeds();
    fx.staybox(["reap", "--max-age=0"]).succeeds();
    assert_at_rest(&fx);
    assert_eq!(fx.store().entries("sandboxes-1/containers").len(), 0);
}

/// Each verb is timed once, and then killed at moments spread over that time.
#[test]
fn a_client_may_be_killed_at_any_step() {
    const MOMENTS: u32 = 8;
    let fx = alone_with_an_image();
    fx.sh("echo kept > note");
    for (before, verb) in [
        (&["rm"][..], &["run", "true"][..]),
        (&["stop"], &["run", "true"]),
        (&["up"], &["run", "--ephemeral", "true"]),
        (&["up"], &["stop"]),
        (&["up"], &["reset"]),
        (&["up"], &["rm"]),
    ] {
        let prepare = || eventually("it is ready", || fx.staybox(before).outcome().code == 0);
        prepare();
        let began = Instant::now();
        fx.staybox(verb).succeeds();
        let whole = began.elapsed();
        for moment in 1..=MOMENTS {
            prepare();
            let killed_on_drop = fx.staybox(verb).start();
            std::thread::sleep(whole * moment / MOMENTS);
            drop(killed_on_drop);
            // A stop that was agreed to goes on without its client, and may end this command.
            eventually("the note is there", || {
                fx.staybox(["run", "cat", "note"]).outcome().stdout == "kept\n"
            });
        }
    }
    fx.staybox(["rm", "--all", "--force"]).succeeds();
    eventually("all are gone", || {
        fx.staybox(["reap", "--max-age=0"]).succeeds();
        fx.containers().is_empty()
    });
    assert_at_rest(&fx);
    assert_eq!(fx.workspaces().len(), 1);
}
