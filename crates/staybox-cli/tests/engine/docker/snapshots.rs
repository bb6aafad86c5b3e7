//! A save, a restore or a fork that is killed leaves the old state or the new, nothing frozen, and
//! nothing that the reaper does not clear.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};

use rustix::process::Signal;

use crate::support::*;

const FIND_WORK: &str = "cat note /etc/package";

/// Kills a command before each `stride`th call that changes something, or before every one
/// if `STAYBOX_TEST_ROUNDS` is set. `settle` must bring the task back to how it began.
fn kill_throughout(args: &[&str], stride: usize, settle: impl Fn(&Purged)) {
    let (fx, killer) = (Purged::new(Fixture::new().with("image", image::BUSYBOX)), Killer::new());
    fx.sh("echo old | tee note > /etc/package");
    fx.staybox(["snapshot", "save", "old"]).succeeds();
    fx.sh("echo now | tee note > /etc/package");
    let mut command = fx.staybox(args);
    command.env("STAYBOX_ENGINE", killer.proxy.url());
    settle(&fx);
    let stride = if std::env::var_os("STAYBOX_TEST_ROUNDS").is_some() { 1 } else { stride };
    for _ in
        (stride..).step_by(stride).take_while(|nth| killer.kill_if_it_reaches(*nth, &mut command))
    {
        settle(&fx);
        eventually("only the task's own are left", || {
            fx.staybox(["reap"]).succeeds();
            !fx.leftovers().iter().any(|it| it.ends_with("-worker") || it.ends_with("-draft"))
        });
    }
    settle(&fx);
    fx.staybox(["rm", "--all", "--purge"]).succeeds();
    fx.assert_nothing_is_left();
}

#[test]
fn a_killed_save_is_whole_or_absent_and_leaves_nothing_frozen() {
    kill_throughout(&["snapshot", "save", "new"], 7, |fx| {
        fx.note_tasks();
        assert_eq!(
            fx.sh("pidof sleep >/dev/null || { sleep 600 & } ; ! grep -s ') T' /proc/[0-9]*/stat"),
            ""
        );
        if fx.staybox(["snapshot", "ls"]).succeeds().contains("new") {
            assert_eq!(fx.staybox(["diff", "new"]).succeeds(), "");
            fx.staybox(["snapshot", "rm", "new"]).succeeds();
        }
    });
}

#[test]
fn a_killed_restore_leaves_the_old_state_or_the_new() {
    kill_throughout(&["snapshot", "restore", "old"], 13, |fx| {
        fx.note_tasks();
        if fx.sh(FIND_WORK) == "old\nold" {
            fx.staybox(["snapshot", "restore", "before-restore"]).succeeds();
        }
        assert_eq!(fx.sh(FIND_WORK), "now\nnow");
    });
}

#[test]
fn a_killed_fork_is_whole_or_absent() {
    kill_throughout(&["fork", "child", "--snapshot=old"], 5, |fx| {
        fx.note_tasks();
        if fx.staybox(["status", "child"]).outcome().code == 0 {
            assert_eq!(fx.staybox(["run", "--task=child", "-c", FIND_WORK]).succeeds(), "old\nold");
            fx.staybox(["rm", "--purge", "child"]).succeeds();
        }
    });
}

/// Holds up the first call that has these words, and tells of it, until the sender is dropped.
fn hold_at(words: &'static str) -> (Proxy, Receiver<()>, Sender<()>) {
    let ((reach, reached), (go_on, told)) = (channel(), channel());
    let told = Mutex::new(Some(told));
    let proxy = Proxy::new(move |call| {
        let held = told.lock().unwrap().take_if(|_| call.contains(words));
        if let Some(told) = held {
            reach.send(()).unwrap();
            _ = told.recv();
        }
        Then::Forward
    });
    (proxy, reached, go_on)
}

#[test]
fn a_killed_fork_can_be_removed_after_its_parents_draft_has_been_swept() {
    let fx = Purged::new(Fixture::new().with("image", image::BUSYBOX));
    fx.staybox(["up"]).succeeds();
    let killer = Killer::new();
    let mut fork = fx.staybox(["fork", "child"]);
    fork.env("STAYBOX_ENGINE", killer.proxy.url());
    let is_half_made = || fx.containers().iter().any(|it| it.state == "created");
    for nth in (7..).take_while(|_| !is_half_made()) {
        killer.kill_before(nth, &mut fork);
    }
    fx.note_tasks();
    eventually("the draft has been swept", || {
        fx.staybox(["reap"]).succeeds();
        !fx.leftovers().iter().any(|it| it.ends_with("-snapshots"))
    });
    fx.staybox(["rm", "child"]).succeeds();
    fx.staybox(["rm", "--purge"]).succeeds();
    fx.assert_nothing_is_left();
}

#[test]
fn forks_that_fail_are_told_from_those_that_were_made() {
    let fx = Purged::new(Fixture::new().with("image", image::BUSYBOX));
    fx.staybox(["up"]).succeeds();
    let proxy = Proxy::new(|call| match call.contains("/create") && call.contains("unlucky") {
        true => Then::Fail,
        false => Then::Forward,
    });
    let error =
        fx.staybox(["fork", "unlucky", "fine"]).env("STAYBOX_ENGINE", proxy.url()).refuses();
    assert!(error.contains("forked fine, but cannot fork unlucky"), "{error}");
}

#[test]
fn a_save_that_is_suspended_lets_the_sandbox_go_on_and_then_begins_again() {
    let fx = Purged::new(Fixture::new().with("image", image::BUSYBOX));
    fx.sh("echo old | tee note > /etc/package");
    let (proxy, reached, go_on) = hold_at("/commit");
    let save = fx.staybox(["snapshot", "save", "one"]).env("STAYBOX_ENGINE", proxy.url()).start();
    eventually("its workspace has been saved", || reached.try_recv().is_ok());
    save.signal(Signal::STOP);

    fx.sh("echo now | tee note > /etc/package");
    drop(go_on);
    save.signal(Signal::CONT);
    assert_eq!(save.finish().code, 0);
    assert_eq!(fx.staybox(["diff", "one"]).succeeds(), "");
}

#[test]
fn an_images_own_volume_is_not_lost_unasked() {
    let fx = Purged::new(Fixture::new().with("image", image::ENTRYPOINT));
    fx.staybox(["run", "--workdir=/", "-c", "echo kept > /data/file"]).succeeds();
    assert!(fx.staybox(["update", "--network=none"]).refuses().contains("/data would be lost"));
    assert_eq!(fx.sh("cat /data/file"), "kept");
}

#[test]
fn a_round_lists_the_images_only_as_a_worker_starts_or_ends() {
    let (fx, proxy) =
        (Purged::new(Fixture::new().with("image", image::BUSYBOX)), Proxy::watching());
    let lists = |args: &[&str]| {
        fx.staybox(args).env("STAYBOX_ENGINE", proxy.url()).succeeds();
        let is_a_list = |it: &&String| it.contains("/images/json") && it.contains("snapshot");
        proxy.take_calls().iter().filter(is_a_list).count()
    };
    let round = |name: &str, sudo: &str| {
        fx.sh(&format!("echo {name} > /etc/package"));
        [&["snapshot", "save", name][..], &["snapshot", "restore", name], &["update", sudo]]
            .map(lists)
    };
    round("one", "--sudo=on");
    assert_eq!(round("two", "--sudo=off"), [1, 2, 1]);
}
