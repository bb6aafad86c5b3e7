//! The engine calls that opens and sweeps make, and the containers that they must not touch.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use crate::support::*;

/// A sweep, unlike an open, lists the profile's containers whatever their task.
fn is_sweep(call: &str) -> bool {
    call.contains("/containers/json") && call.contains("staybox.profile") && !call.contains("task")
}

fn sweeps(proxy: &Proxy) -> usize {
    proxy.take_calls().iter().filter(|call| is_sweep(call)).count()
}

#[test]
fn a_second_process_makes_no_engine_call_over_the_link_and_no_start_over_the_bridge() {
    for (_, fx) in Mode::each() {
        let proxy = Proxy::watching();
        let fx = fx.with("engine", &proxy.url());
        fx.sh("true");
        assert_eq!(sweeps(&proxy), 1);

        // A hello that is late on a busy machine rightly costs a call.
        eventually("a command makes no engine call", || {
            fx.sh("true");
            proxy.take_calls().is_empty()
        });

        fx.with("transport", "bridge").sh("true");
        let calls = proxy.take_calls();
        let starts = |kind| calls.iter().any(|it| it.contains(kind) && it.ends_with("/start"));
        assert!(starts("/exec/") && !starts("/containers/"), "{calls:#?}");
    }
}

#[test]
fn the_sweep_obeys_its_switch_and_its_failure_does_not_fail_the_open() {
    for (mode, fx) in Mode::each() {
        let proxy = Proxy::new(|call| if is_sweep(call) { Then::Fail } else { Then::Forward });
        let fx = fx.with("engine", &proxy.url());
        let outcome = fx.staybox(["run", "--", "true"]).outcome();
        assert_eq!((outcome.code, &*outcome.stderr, sweeps(&proxy)), (0, "", 1));

        mode.set(&fx, "orphan_reaper", "false");
        fx.staybox(["up", "--task=another"]).succeeds();
        assert_eq!(sweeps(&proxy), 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_opens_in_one_process_sweep_once() {
    let proxy = Proxy::watching();
    let fx = Mode::Native.fixture().with("engine", &proxy.url());
    let [a, b, c] = ["a", "b", "c"].map(|task| fx.builder().task(task));
    tokio::try_join!(a.open(), b.open(), c.open()).unwrap();

    let mut swept = 0;
    eventually("it has swept", || {
        swept += sweeps(&proxy);
        swept > 0
    });
    staybox::wait_for_cleanup(Duration::from_secs(15)).await;
    assert_eq!(swept + sweeps(&proxy), 1);
}

#[test]
fn the_start_up_sweep_removes_an_orphan_after_twice_the_lifetime() {
    for (mode, fx) in Mode::each() {
        fx.staybox(["up", "--task=old"]).succeeds();
        let old = fx.container();
        fx.kill_container(&old.name);
        // A set-aside container has its age in its name, which is how a test can make one old.
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        fx.docker(["rename", &old.name, &format!("{}-aside-{}", old.name, now - 1_000)]).succeeds();
        let is_there = || fx.containers().iter().any(|it| it.id == old.id);

        mode.set(&fx, "lifetime_seconds", "900");
        fx.staybox(["up", "--task=a"]).succeeds();
        assert!(is_there());

        mode.set(&fx, "lifetime_seconds", "400");
        eventually("a wake has swept it", || {
            fx.staybox(["stop", "--task=a"]).succeeds();
            fx.staybox(["up", "--task=a"]).succeeds();
            !is_there()
        });
    }
}

/// Runs `interference` just before the first call that `matches`.
fn interfering(matches: fn(&str) -> bool, interference: std::process::Command) -> Proxy {
    let (interference, done) = (std::sync::Mutex::new(interference), AtomicBool::new(false));
    Proxy::new(move |call| {
        if matches(call) && !done.swap(true, SeqCst) {
            interference.lock().unwrap().succeeds();
        }
        Then::Forward
    })
}

#[test]
fn a_reset_whose_trial_is_swept_makes_another() {
    let fx = Mode::Native.fixture();
    fx.sh("true");
    let old = fx.container().id;
    let is_start = |call: &str| call.contains("/containers/") && call.ends_with("/start");
    let proxy = interfering(is_start, fx.staybox(["reap", "--max-age=0"]));
    fx.staybox(["reset"]).env("STAYBOX_ENGINE", proxy.url()).succeeds();
    let calls = proxy.take_calls();
    assert_eq!(calls.iter().filter(|call| is_start(call)).count(), 3, "{calls:#?}");
    assert_ne!(fx.container().id, old);
}

#[test]
fn a_sweep_and_a_wake_may_race_either_way() {
    let fx = Mode::Native.fixture().with("transport", "bridge");
    let asleep = || {
        fx.sh("echo kept > note");
        fx.staybox(["stop"]).succeeds();
        fx.container()
    };

    let swept = asleep();
    let proxy = interfering(|call| call.ends_with("/start"), fx.staybox(["reap", "--max-age=0"]));
    let note = fx.staybox(["run", "--engine", &proxy.url(), "--", "cat", "note"]).succeeds();
    assert_eq!(note, "kept");
    assert_ne!(fx.container().id, swept.id);

    let woken = asleep();
    let proxy = interfering(|call| call.starts_with("DELETE"), fx.staybox(["up"]));
    let report = fx.staybox(["reap", "--engine", &proxy.url(), "--max-age=0", "--json"]).json();
    assert_eq!(report["kept"][0]["reason"], "it has just woken");
    assert_eq!(fx.container(), Seen { state: "running".into(), ..woken });
}

#[test]
fn a_container_run_from_a_committed_sandbox_is_neither_attached_nor_reaped() {
    for (_, fx) in Mode::each() {
        fx.sh("touch /tmp/committed");
        let image = format!("localhost/{}", fx.owner());
        fx.docker(["commit", &fx.container().name, &image]).succeeds();
        fx.staybox(["rm"]).succeeds();
        let theirs = fx.docker(["run", "--detach", &image, "sleep", "600"]).succeeds();

        fx.sh("test ! -e /tmp/committed");
        fx.docker(["kill", &theirs]).succeeds();
        fx.staybox(["reap", "--max-age=0", "--all-profiles"]).succeeds();
        fx.staybox(["rm", "--purge"]).succeeds();
        assert_eq!(fx.staybox(["ls", "--json"]).json(), serde_json::json!([]));
        assert_eq!(fx.container().id, theirs);

        fx.remove_container(&theirs);
        fx.docker(["rmi", &image]).succeeds();
    }
}

#[test]
fn ages_are_right_when_the_engines_clock_is_hours_from_ours() {
    let fx = Mode::Native.fixture();
    fx.sh("true");
    fx.kill_container(&fx.container().name);
    for skew in ["+9h", "-9h"] {
        let skewed = |args: &[&str]| {
            let mut command = fx.command("faketime");
            command.args(["--exclude-monotonic", "-f", skew]).arg(binary()).args(args).json()
        };
        let status = skewed(&["status", "--json"]);
        assert_eq!(status["state"], "orphaned");
        let age = 7 * 86_400 - status["swept_in_seconds"].as_u64().unwrap();
        assert!(age <= 300, "{status}");
        assert_eq!(skewed(&["reap", "--json"])["removed"], serde_json::json!([]));
    }
}

#[test]
fn a_sweep_deletes_the_host_files_of_a_killed_owner() {
    let fx = Mode::Native.fixture();
    let mut owner = fx.staybox(["run", "--ephemeral", "-c", "echo in; sleep 600"]).start();
    assert_eq!(owner.line(), "in");
    let files = || fx.command("find").args(["state", "-path", "*/staybox-*"]).succeeds();
    fx.staybox(["reap"]).succeeds();
    assert!(files().contains("/guest"));

    drop(owner);
    eventually("it is gone", || fx.containers().is_empty());
    fx.staybox(["reap"]).succeeds();
    assert_eq!(files(), "");
}
