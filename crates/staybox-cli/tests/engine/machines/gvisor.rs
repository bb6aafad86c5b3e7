//! gVisor as it is installed, on the Docker of `scripts/rigs/docker-next`.

use crate::support::*;

fn fixture() -> Fixture {
    Fixture::new().with("image", image::BUSYBOX).with("runtime", "runsc")
}

#[test]
fn a_sandbox_that_would_lose_its_files_stays_awake_and_says_why() {
    let fx = fixture().with("lifetime_seconds", "1");
    let out = fx.staybox(["run", "-c", "echo system > /note; echo work > note; dmesg"]).outcome();
    assert!(out.stdout.contains("gVisor") && out.stderr.contains("--overlay2=none"), "{out:?}");

    let age = || fx.staybox(["status", "--json"]).json()["age_seconds"].as_u64().unwrap();
    let idle_since = age();
    eventually("twice its lifetime has passed", || age() > idle_since + 2);
    assert_eq!(fx.sh("cat /note"), "system");

    fx.staybox(["stop"]).succeeds();
    let out = fx.staybox(["run", "-c", "cat note; test ! -e /note"]).outcome();
    assert_eq!((out.code, out.stdout.as_str()), (0, "work\n"));
    assert!(out.stderr.contains("gVisor drops"), "{out:?}");
}

#[test]
fn what_would_have_to_save_its_files_is_refused_before_they_are_lost() {
    let fx = Purged::new(fixture());
    fx.staybox(["up"]).succeeds();
    fx.staybox(["rm"]).succeeds();
    fx.staybox(["snapshot", "save", "bare"]).succeeds();
    fx.sh("echo system > /note");
    assert!(fx.staybox(["update", "--shm-size=99m"]).refuses().contains("`staybox reset"));
    for args in [&["snapshot", "save"][..], &["snapshot", "restore", "bare"], &["fork", "child"]] {
        assert!(fx.staybox(args).refuses().contains("--overlay2=none"), "{args:?}");
    }
    fx.staybox(["up"]).env("STAYBOX_ON_DRIFT", "update").env("STAYBOX_SHM_SIZE", "99m").succeeds();
    assert_eq!(fx.sh("cat /note"), "system");
}

#[test]
fn a_memory_hog_ends_the_whole_sandbox_and_that_is_named() {
    let fx = fixture().with("memory", "128m");
    let error = fx.staybox(["run", "-c", "echo kept > note; tail /dev/zero"]).refuses();
    assert!(error.contains("out of memory"), "{error}");
    assert_eq!(fx.sh("cat note"), "kept");
}

#[test]
fn doctor_tells_what_it_does_without() {
    let report = fixture().staybox(["doctor", "--try"]).succeeds();
    assert!(report.contains("bridge, since gVisor") && report.contains("do not sleep"), "{report}");
    let report = fixture().staybox(["doctor", "--runtime=runsc-lasting"]).succeeds();
    assert!(!report.contains("do not sleep"), "{report}");
}
