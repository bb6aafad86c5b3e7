//! What a handle does when it is closed or dropped, and when its sandbox changes behind it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use staybox::{ErrorKind, Notice, Sandbox, State};

use crate::support::*;

async fn sh(sandbox: &Sandbox, script: &str) -> String {
    let output = sandbox.shell(script).output().await.unwrap();
    assert!(output.exit.success(), "{output:?}");
    output.stdout_text().trim_end().to_owned()
}

#[tokio::test(flavor = "multi_thread")]
async fn closing_one_handle_leaves_the_sandbox_to_the_other_and_only_remove_ends_it() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let (one, other) = (fx.builder().open().await.unwrap(), fx.builder().open().await.unwrap());
    assert_eq!(one.id(), Some(fx.container().id));
    sh(&one, "sleep 600 & echo $! > pid").await;

    for _ in 0..2 {
        one.close().await.unwrap();
    }
    assert_eq!(one.id(), None);
    assert_eq!(one.shell("true").output().await.unwrap_err().kind(), ErrorKind::Closed);
    sh(&other, "kill -0 $(cat pid)").await;

    for _ in 0..2 {
        other.remove().await.unwrap();
    }
    assert_eq!((fx.containers(), fx.workspaces().len()), (vec![], 1));
    assert_eq!(other.status().await.unwrap().state, State::Removed);

    let successor = fx.builder().open().await.unwrap();
    other.remove().await.unwrap();
    assert_eq!(successor.id(), Some(fx.container().id));
}

#[tokio::test(flavor = "multi_thread")]
async fn dropped_ephemeral_handles_are_torn_down_in_the_background() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    let builder = fx.builder().ephemeral(true);
    let pair = tokio::try_join!(builder.open(), builder.open()).unwrap();
    assert_eq!(fx.containers().len(), 2);

    drop(pair);
    eventually_async("clean-up ends", async || {
        staybox::wait_for_cleanup(Duration::from_secs(15)).await
    })
    .await;
    assert_eq!(fx.containers(), []);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handle_heals_and_says_when_its_container_is_new() {
    for fx in Fixture::each_transport() {
        let fx = fx.with("image", image::BUSYBOX);
        let replacements = Arc::new(Mutex::new(0));
        let counter = replacements.clone();
        let count = move |notice| {
            *counter.lock().unwrap() += u32::from(matches!(notice, Notice::Replaced(_)))
        };
        let sandbox = fx.builder().on_notice(count).open().await.unwrap();
        let (name, first) = (sandbox.name(), sandbox.id());
        sh(&sandbox, "echo 0 > calls").await;
        let mut calls = 1;
        let mut works_exactly_once = async || {
            calls += 1;
            assert_eq!(sh(&sandbox, "echo >> calls; wc -l < calls").await, calls.to_string());
        };

        let disturbances = [
            ("pause", fx.engine().can_pause()),
            ("stop", fx.engine().can_restart()),
            ("kill", fx.engine().can_restart()),
        ];
        for (verb, _) in disturbances.into_iter().filter(|(_, possible)| *possible) {
            fx.disturb(verb, &name);
            works_exactly_once().await;
            assert_eq!((sandbox.id(), *replacements.lock().unwrap()), (first.clone(), 0), "{verb}");
        }

        fx.remove_container(&name);
        works_exactly_once().await;
        assert_eq!(sandbox.id(), Some(fx.container().id));
        assert_ne!(sandbox.id(), first);
        assert_eq!(*replacements.lock().unwrap(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forgotten_handle_lets_its_sandbox_sleep_and_wakes_it_again() {
    let fx = Fixture::new().with("image", image::BUSYBOX).with("lifetime_seconds", "1");
    let sandbox = fx.builder().open().await.unwrap();
    sh(&sandbox, "echo kept > note").await;

    let is_asleep = async || sandbox.status().await.unwrap().state == State::Asleep;
    eventually_async("it sleeps, although it is looked at", is_asleep).await;
    assert_eq!(sh(&sandbox, "cat note").await, "kept");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_finds_its_sandbox_stopping_waits_and_wakes_it() {
    for fx in Fixture::each_transport() {
        let fx = fx.with("image", image::BUSYBOX);
        let sandbox = fx.builder().open().await.unwrap();
        // It holds the stop up for the whole of the guest's grace.
        let stubborn = "trap 'echo stopping' TERM; echo up; while :; do sleep 600 & wait; done";
        let job = sandbox.shell(stubborn).start_job().await.unwrap();
        let mut log = job.logs().follow().open().await.unwrap();
        assert_eq!(log.next().await.unwrap().unwrap().bytes, b"up\n");

        let mut stop = fx.staybox(["stop"]);
        let stop = tokio::task::spawn_blocking(move || stop.succeeds());
        assert_eq!(log.next().await.unwrap().unwrap().bytes, b"stopping\n");
        let mut look = fx.staybox(["ps"]);
        let look = tokio::task::spawn_blocking(move || look.succeeds());
        assert_eq!(sh(&sandbox, "echo >> calls; wc -l < calls").await, "1");
        tokio::try_join!(stop, look).unwrap();
        assert!(fx.container().is_running());
    }
}
