//! Commands that kill every process in sight, the guest's helpers included.

use crate::support::*;

#[test]
fn a_command_that_kills_everything_has_a_true_status_and_leaves_nothing() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let run = |timeout, script| fx.staybox(["run", "--timeout", timeout, "-c", script]).outcome();
    for _ in 0..30 {
        let out = run("60", "kill -9 -1; setsid sleep 700 & echo done; exit 3");
        assert_eq!((out.code, &*out.stdout), (3, "done\n"), "{out:?}");
        let out = run("0.05", "kill -9 -1; (setsid sleep 700 &); sleep 700");
        assert_eq!(out.code, 124, "{out:?}");
        assert_eq!(fx.sh("ps -o comm | grep sleep; true"), "");
    }
}

#[test]
fn older_processes_outlast_a_command_whose_helper_is_killed() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let helper = fx.sh("sleep 800 & sleep 0.05; echo $PPID");
    let script = format!("kill -9 {helper} $PPID; setsid sleep 700 & wait");
    assert_eq!(fx.staybox(["run", "-c", &script]).outcome().code, 137);
    assert_eq!(fx.sh("ps -o args | grep ^sleep"), "sleep 800");
}
