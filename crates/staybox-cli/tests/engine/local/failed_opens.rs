//! Opens that are cut short, cannot succeed, or meet a damaged container or state directory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::support::*;

fn fixture() -> Fixture {
    Mode::Native.fixture()
}

fn transport(fx: &Fixture) -> serde_json::Value {
    fx.staybox(["status", "--json"]).json()["transport"].take()
}

#[test]
fn on_docker_an_opener_that_is_killed_before_any_engine_call_leaves_nothing_in_the_way() {
    // The bridge's calls are the link's and more: the upload and the exec.
    let killer = Killer::new();
    for (transport, changing_calls) in [("auto", 2), ("bridge", 5)] {
        let fx = fixture().with("engine", &killer.proxy.url()).with("transport", transport);
        for nth in 1..=changing_calls {
            for ephemeral in ["--ephemeral", "--task=default"] {
                killer.kill_before(nth, &mut fx.staybox(["run", ephemeral, "--", "true"]));
            }
            assert_eq!(fx.sh("echo works"), "works");
            fx.staybox(["rm"]).succeeds();
        }
        // A started ephemeral one waits 20 s for its owner, and the rest are the reaper's.
        eventually("nothing is left", || {
            fx.staybox(["reap", "--max-age=0"]).succeeds();
            fx.containers().is_empty()
        });
    }
}

#[test]
fn a_start_that_always_fails_says_why_and_leaves_no_container() {
    let fx = fixture();
    let file = fx.home().join("file");
    std::fs::write(&file, "").unwrap();
    let file_over_directory = format!("--mount={}:/bin", file.display());
    let failures = [
        ("--network=no-such-network", "no-such-network"),
        ("--runtime=no-such-runtime", "no-such-runtime"),
        ("--mount=/no/such/source:/data", "/no/such/source"),
        (&file_over_directory, "not a directory"),
    ];
    for (flag, cause) in failures {
        for lifetime in ["--ephemeral", "--task=default"] {
            let error = fx.staybox(["run", flag, lifetime, "--", "true"]).refuses();
            assert!(error.contains(cause) && error.contains("hint:"), "{error}");
            assert_eq!(fx.containers(), []);
        }
    }
    // None of those flags has stuck to the task.
    fx.sh("true");
}

/// The runtime reads this file at every start.
const BREAK_NEXT_START: &str = "rm /etc/passwd && mkdir /etc/passwd";

#[test]
fn on_docker_a_container_that_will_not_start_gives_way_to_a_fresh_one() {
    for (_, fx) in Mode::each() {
        fx.sh(&format!("echo kept > note; {BREAK_NEXT_START}"));
        let broken = fx.container();
        fx.staybox(["stop"]).succeeds();

        let outcome = fx.staybox(["run", "--", "cat", "note"]).outcome();
        assert_eq!(outcome.stdout, "kept\n", "{outcome:#?}");
        assert!(outcome.stderr.contains("would not start"), "{}", outcome.stderr);
        let aside = fx.containers().into_iter().find(|it| it.id == broken.id).unwrap();
        assert!(aside.name.starts_with(&format!("{}-aside-", broken.name)));

        assert_eq!(fx.staybox(["reap", "--json"]).json()["removed"], serde_json::json!([]));
        let removed = fx.staybox(["reap", "--max-age=0", "--json"]).json()["removed"].take();
        assert_eq!(removed[0]["name"], aside.name);
        assert_eq!(fx.container().name, broken.name);
    }
}

#[test]
fn on_docker_a_container_is_put_back_if_a_fresh_one_fails_too() {
    let fx = fixture();
    fx.sh(BREAK_NEXT_START);
    fx.staybox(["stop"]).succeeds();
    let broken = fx.container();

    let error = fx.staybox(["up"]).env("STAYBOX_IMAGE", "localhost:1/absent").refuses();
    assert!(error.contains("localhost:1/absent"), "{error}");
    assert_eq!(fx.container(), broken);

    let no_start = |call: &str| if call.ends_with("/start") { Then::Fail } else { Then::Forward };
    let proxy = Proxy::new(no_start);
    let error = fx.staybox(["up", "--engine", &proxy.url()]).refuses();
    assert!(!error.contains("kept as"), "{error}");
    assert_eq!(fx.container(), broken);
}

#[tokio::test]
async fn on_docker_calls_that_wait_for_one_heal_share_its_failure() {
    let is_down = Arc::new(AtomicBool::new(false));
    let seen_down = is_down.clone();
    let proxy = Proxy::new(move |call| {
        if seen_down.load(SeqCst) && call.ends_with("/json") { Then::Fail } else { Then::Forward }
    });
    let fx = fixture().with("engine", &proxy.url()).with("orphan_reaper", "false");
    let sandbox = fx.builder().open().await.unwrap();
    fx.staybox(["stop"]).succeeds();
    is_down.store(true, SeqCst);
    proxy.take_calls();

    let calls = (0..20).map(|_| sandbox.command(["true"]).output());
    assert!(futures_util::future::join_all(calls).await.iter().all(Result::is_err));
    let looks = proxy.take_calls().into_iter().filter(|call| call.contains(&sandbox.name()));
    assert_eq!(looks.count(), 1);
    is_down.store(false, SeqCst);
    assert!(sandbox.command(["true"]).output().await.unwrap().exit.success());
}

#[test]
fn a_missing_mount_does_not_cost_a_sleeper_its_container() {
    let fx = fixture();
    let source = fx.home().join("source");
    std::fs::create_dir(&source).unwrap();
    fx.staybox(["run", "-v", "source:/data", "-c", "echo installed > /tmp/package"]).succeeds();
    fx.staybox(["stop"]).succeeds();

    std::fs::remove_dir(&source).unwrap();
    assert!(fx.staybox(["up"]).refuses().contains(source.to_str().unwrap()));
    assert_eq!(fx.staybox(["status", "--json"]).json()["state"], "asleep");
    // This one only the engine refuses, and it then changes the container's exit code.
    std::fs::write(&source, "").unwrap();
    fx.staybox(["up"]).refuses();
    assert_eq!(fx.staybox(["status", "--json"]).json()["state"], "asleep");
    std::fs::remove_file(&source).unwrap();
    std::fs::create_dir(&source).unwrap();
    assert_eq!(fx.sh("cat /tmp/package"), "installed");
}

#[test]
fn a_truncated_guest_is_replaced_on_waking() {
    let fx = fixture().with("transport", "bridge");
    fx.sh("rm /.staybox/guest; echo half > /.staybox/guest; echo installed > /tmp/package");
    assert_eq!(fx.sh("cat /.staybox/guest"), "half");
    fx.staybox(["stop"]).succeeds();
    assert_eq!(fx.sh("cat /tmp/package"), "installed");
}

#[test]
fn a_deleted_state_directory_costs_only_the_link_and_only_until_the_next_wake() {
    let fx = fixture();
    let delete_state = || std::fs::remove_dir_all(fx.home().join("state")).unwrap();
    fx.sh("echo installed > /tmp/package");

    delete_state();
    assert_eq!((&*fx.sh("cat /tmp/package"), transport(&fx)), ("installed", "bridge".into()));
    fx.staybox(["stop"]).succeeds();
    delete_state();
    assert_eq!((&*fx.sh("cat /tmp/package"), transport(&fx)), ("installed", "link".into()));
}

#[test]
fn a_deleted_link_is_set_up_again_over_the_bridge() {
    let fx = fixture();
    fx.sh("true");
    fx.command("find").args(["state", "-name", "link.sock", "-delete"]).succeeds();
    assert_eq!(transport(&fx), "bridge");
    fx.sh("true");
    assert_eq!(transport(&fx), "link");
}

#[test]
fn a_state_directory_may_be_very_deep_or_unwritable() {
    let fx = fixture();
    let deep = fx.home().join("deep/".repeat(100));
    fx.staybox(["up"]).env("STAYBOX_HOME", &deep).succeeds();
    let status = fx.staybox(["status", "--json"]).env("STAYBOX_HOME", &deep).json();
    assert_eq!(status["transport"], "link");

    // Not even root can make a directory under a file.
    std::fs::write(fx.home().join("state"), "").unwrap();
    for task in ["--task=default", "--task=new"] {
        assert_eq!(fx.staybox(["run", task, "--", "echo", "works"]).succeeds(), "works");
    }
}

#[test]
fn the_sandbox_cannot_write_to_the_state_directory() {
    let fx = fixture();
    let outcome = fx.staybox(["run", "-c", "echo x > /.staybox/host/x"]).outcome();
    assert!(outcome.stderr.contains("Read-only file system"), "{outcome:#?}");
}
