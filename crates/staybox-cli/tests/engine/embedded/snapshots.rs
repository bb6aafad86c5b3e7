//! Snapshots in a store of the test's own: what they share, and what a kill leaves.

use std::time::{Duration, Instant};

use super::{alone_with_an_image, assert_at_rest};
use crate::support::*;

/// Each of 200 files in the workspace, and one of the system's, gets this word.
pub(super) fn write(word: &str) -> String {
    format!("for i in $(seq 200) /etc/package; do echo {word} > $i; done")
}

pub(super) const READ: &str = "cat $(seq 200) /etc/package | uniq";

#[track_caller]
pub(super) fn assert_no_snapshot_is_left(fx: &Fixture) {
    assert_at_rest(fx);
    for part in ["snapshots", "layers", "workers", "workspaces"] {
        assert_eq!(
            fx.store().entries(&format!("sandboxes-1/{part}")),
            [""; 0].map(std::path::PathBuf::from)
        );
    }
}

#[test]
fn forks_share_a_system_which_goes_with_the_last_of_them() {
    let fx = Purged::new(alone_with_an_image());
    fx.sh("head -c 4000000 /dev/urandom > /large; echo > note");
    fx.staybox(["fork", "a", "b", "c"]).succeeds();
    fx.staybox(["image", "rm", image::BUSYBOX]).succeeds();
    fx.staybox(["rm", "--purge", "default", "a"]).succeeds();
    assert_eq!(fx.store().entries("sandboxes-1/layers").len(), 1);
    let disk = fx.staybox(["status", "b", "--json"]).json()["disk"].take();
    assert!(disk["system_bytes"].as_u64().unwrap() < 1 << 20, "{disk}");
    assert_eq!(
        fx.staybox(["run", "--task=b", "stat", "-c%s %h", "/large"]).succeeds(),
        "4000000 1"
    );
    for task in ["b", "c"] {
        fx.staybox(["rm", "--purge", task]).succeeds();
    }
    assert_no_snapshot_is_left(&fx);
    assert_eq!(fx.store().entries("images-1/layers").len(), 0);
}

#[test]
fn a_kill_at_any_moment_leaves_the_old_state_or_the_new() {
    let fx = Purged::new(alone_with_an_image());
    fx.sh(&write("old"));
    fx.staybox(["snapshot", "save", "old"]).succeeds();
    let kills = rounds(5) as u32;
    for args in [
        &["snapshot", "restore", "old"][..],
        &["snapshot", "save"],
        &["fork", "child"],
        &["update", "--sudo"],
    ] {
        let mut whole = Duration::ZERO;
        for kill in 0..=kills {
            fx.sh(&format!("{}; sleep 600 &", write("now")));
            let (began, running) = (Instant::now(), fx.staybox(args).start());
            if kill == 0 {
                assert_eq!(running.finish().code, 0);
                whole = began.elapsed();
            } else {
                // This chooses the moment of the kill, and waits for nothing.
                std::thread::sleep(whole * kill / (kills + 1));
                drop(running);
            }
            if kill % 2 == 0 {
                fx.staybox(["reap"]).succeeds();
            }
            let found = fx.sh(&format!("{READ}; ! grep -s ') T' /proc/[0-9]*/stat"));
            assert!(
                found == "now" || (found == "old" && args[1] == "restore"),
                "{args:?}: {found}"
            );
            if fx.staybox(["status", "child"]).outcome().code == 0 {
                let copy = fx.staybox(["run", "--task=child", "-c", READ]).outcome();
                // One that could not be finished is removed, and its name is then any new task's.
                assert!(["now\n", ""].contains(&&*copy.stdout), "{copy:?}");
                fx.staybox(["rm", "--purge", "child"]).succeeds();
            }
            fx.staybox(["update", "--sudo=off"]).succeeds();
        }
    }
    fx.staybox(["rm", "--all", "--purge"]).succeeds();
    fx.staybox(["reap"]).succeeds();
    assert_no_snapshot_is_left(&fx);
}

#[test]
fn a_saved_layer_goes_with_the_last_snapshot_or_container_that_has_it() {
    let fx = Purged::new(alone_with_an_image());
    let layers_after = |args: &[&str]| {
        fx.staybox(args).succeeds();
        fx.store().entries("sandboxes-1/layers").len()
    };
    for (name, layers) in [("one", 1), ("two", 2)] {
        fx.sh(&format!("echo {name} > /package"));
        assert_eq!(layers_after(&["snapshot", "save", name]), layers);
    }
    assert_eq!(layers_after(&["snapshot", "rm", "two"]), 1);

    assert_eq!(layers_after(&["update", "--sudo"]), 2);
    assert_eq!(layers_after(&["reset"]), 1);
    assert_eq!(fx.staybox(["snapshot", "restore", "one"]).outcome().code, 0);
    assert_eq!(fx.sh("cat /package"), "one");
}
