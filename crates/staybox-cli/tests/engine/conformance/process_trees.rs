//! However a command is ended, nothing of it is left, and nothing else is touched.

use std::time::Duration;

use rustix::process::Signal;
use staybox::{Event, Sandbox};

use crate::support::*;

/// Sleepers that ignore gentle signals: in a new session, orphaned, both, and in the foreground.
const STUBBORN: &str = "trap '' TERM HUP
    setsid sleep 700 & (sleep 700 &); (setsid sleep 700 &)
    until [ $(pgrep -fc 'sleep 700') = 3 ]; do sleep 0.01; done
    echo ready; sleep 700";
const SURVIVORS: &str = "pgrep -f 'sleep 700' || true";

#[test]
fn a_command_that_is_cut_short_leaves_nothing() {
    for fx in Fixture::each_transport() {
        fx.sh("sleep 800 &");
        let mut neighbour = fx.staybox(["run", "-c", "echo ready; read; echo untouched"]).start();
        assert_eq!(neighbour.line(), "ready");

        a_timeout_kills_the_tree(&fx);
        ctrl_c_kills_the_tree(&fx);
        a_killed_client_takes_the_tree_along(&fx);
        a_terminated_command_may_clean_up(&fx);
        nohup_is_respected(&fx);
        orphans_are_reaped(&fx);

        assert_eq!(neighbour.finish().stdout, "untouched\n");
        assert_eq!(fx.sh("pgrep -fc 'sleep 800'"), "1");
        a_sandbox_that_dies_is_reported(&fx);
    }
}

fn a_timeout_kills_the_tree(fx: &Fixture) {
    // On a busy machine, the script may need longer to get ready.
    let mut outcomes = ["0.3", "3", "30"]
        .into_iter()
        .map(|seconds| fx.staybox(["run", "--timeout", seconds, "-c", STUBBORN]).outcome());
    let out = outcomes.find(|out| out.stdout == "ready\n").unwrap();
    assert!(out.code == 124 && out.stderr.contains("staybox job start"), "{out:?}");
    assert_eq!(fx.sh(SURVIVORS), "");
}

fn stubborn(fx: &Fixture) -> Running {
    let mut run = fx.staybox(["run", "-c", STUBBORN]).start();
    assert_eq!(run.line(), "ready");
    run
}

fn ctrl_c_kills_the_tree(fx: &Fixture) {
    let run = stubborn(fx);
    run.signal(Signal::INT);
    assert_eq!(run.finish().code, 130);
    eventually("the tree is gone", || fx.sh(SURVIVORS).is_empty());
}

fn a_killed_client_takes_the_tree_along(fx: &Fixture) {
    stubborn(fx).signal(Signal::KILL);
    eventually("the tree is gone", || fx.sh(SURVIVORS).is_empty());
}

fn a_terminated_command_may_clean_up(fx: &Fixture) {
    let script = r#"sh -c 'trap "echo tidied; exit" TERM; echo ready; while :; do :; done'; exit"#;
    let mut run = fx.staybox(["run", "-c", script]).start();
    assert_eq!(run.line(), "ready");
    run.signal(Signal::TERM);
    let out = run.finish();
    assert_eq!((out.code, out.stdout.as_str()), (143, "tidied\n"));
}

fn nohup_is_respected(fx: &Fixture) {
    let mut nohup = fx.command("nohup");
    let mut run = nohup.arg(binary()).args(["run", "-c", "echo ready; read; echo on"]).start();
    assert_eq!(run.line(), "ready");
    run.signal(Signal::HUP);
    assert_eq!(run.finish().stdout, "on\n");
}

fn orphans_are_reaped(fx: &Fixture) {
    // A fork costs gVisor tens of milliseconds.
    let orphans = if fx.engine().is_gvisor() { 100 } else { 1000 };
    fx.sh(&format!("for _ in {{1..{orphans}}}; do (: &); done"));
    eventually("there is no zombie", || fx.sh("ps -eo stat= | grep Z || true").is_empty());
}

fn a_sandbox_that_dies_is_reported(fx: &Fixture) {
    let mut run =
        fx.staybox(["run", "-c", "echo ran >> runs; sync runs; echo ready; sleep 700"]).start();
    assert_eq!(run.line(), "ready");
    fx.kill_container(&fx.container().name);
    let out = run.finish();
    assert!(out.code == 125 && out.stderr.contains("the sandbox stopped"), "{out:?}");
    assert_eq!(fx.sh("cat runs"), "ran");
}

async fn is_empty(sandbox: &Sandbox, script: &str) -> bool {
    sandbox.shell(script).output().await.unwrap().stdout.is_empty()
}

#[tokio::test]
async fn the_library_ends_a_tree_from_any_state() {
    let fx = Fixture::new();
    let sandbox = fx.builder().open().await.unwrap();
    let ready = async |script: &str| {
        let mut child = sandbox.shell(script).piped_stdin().spawn().await.unwrap();
        assert_eq!(child.next().await.unwrap(), Event::Stdout(b"ready\n".into()));
        child
    };

    // Dropped, although a controller lives on.
    let _controller = ready(STUBBORN).await.controller();
    eventually_async("the tree is gone", async || is_empty(&sandbox, SURVIVORS).await).await;

    // Killed, behind more stdin than it will ever read.
    let mut child = ready(STUBBORN).await;
    let mut stdin = child.take_stdin().unwrap();
    let flood = tokio::time::timeout(Duration::from_millis(100), stdin.write(vec![0; 8 << 20]));
    assert!(flood.await.is_err());
    child.controller().kill();
    assert_eq!(child.wait().await.unwrap().code, 137);
    assert!(is_empty(&sandbox, SURVIVORS).await);

    // After it has stopped or killed the process that watches over it.
    let mut child = ready("kill -STOP $PPID; echo ready; sleep 700").await;
    child.controller().kill();
    assert_eq!(child.wait().await.unwrap().code, 137);
    let mut child = ready("sleep 700 & echo ready; read; kill -KILL $PPID; wait").await;
    assert_eq!(child.wait().await.unwrap().code, 137);
    eventually_async("the tree is gone", async || is_empty(&sandbox, SURVIVORS).await).await;
}

#[test]
fn exhaustion_ends_only_the_command() {
    let engine = Engine::under_test();
    for fx in Fixture::each_transport() {
        let fx = fx.with("pids", "100").with("memory", "64m");
        // Where the engine sets no limit, these would exhaust the machine instead.
        // Under gVisor they end the whole sandbox, as `machines::gvisor` shows.
        if engine.limits_pids() && !engine.is_gvisor() {
            let bomb = "exec 2>&-; f() { setsid bash -c f & f & f; }; export -f f; f & while :; do :; done";
            assert_eq!(fx.staybox(["run", "--timeout", "0.5", "-c", bomb]).outcome().code, 124);
            assert_eq!(fx.sh("pgrep -c bash; true"), "1");
        }
        if engine.limits_memory() && !engine.is_gvisor() {
            let out = fx.staybox(["run", "-c", "tail /dev/zero"]).outcome();
            assert!(out.code == 137 && out.stderr.contains("out of memory"), "{out:?}");
        }
        let out = fx.staybox(["run", "-c", "echo next; kill -KILL $$"]).outcome();
        assert!(out.stdout == "next\n" && !out.stderr.contains("out of memory"), "{out:?}");
    }
}
