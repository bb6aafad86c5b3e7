//! A save, a restore or a fork that is killed leaves the old state or the new, nothing frozen, and
//! nothing that the reaper does not clear.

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

#[test]
fn an_images_own_volume_is_not_lost_unasked() {
    let fx = Purged::new(Fixture::new().with("image", image::ENTRYPOINT));
    fx.staybox(["run", "--workdir=/", "-c", "echo kept > /data/file"]).succeeds();
    assert!(fx.staybox(["update", "--network=none"]).refuses().contains("/data would be lost"));
    assert_eq!(fx.sh("cat /data/file"), "kept");
}
