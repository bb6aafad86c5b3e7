//! What differs because a pod cannot be started twice.

use serde_json::Value;

use crate::support::*;

#[test]
fn stopping_keeps_the_workspace_and_says_what_went() {
    let fixture = Fixture::new().with("image", image::BUSYBOX);
    for stop in [&["stop"][..], &["stop", "--force"]] {
        fixture.sh("echo line >> note; touch /outside");
        let before = fixture.container();
        fixture.staybox(stop).succeeds();
        assert_eq!(fixture.staybox(["status", "--json"]).json()["state"], "asleep");

        let woken = fixture.staybox(["run", "-c", "test -s note && ! test -e /outside"]).outcome();
        assert!(woken.code == 0 && woken.stderr.contains("workspace kept"), "{woken:#?}");
        assert_ne!(fixture.container().id, before.id);
    }
    assert_eq!(fixture.sh("cat note"), "line\nline");
}

#[test]
fn the_sweep_deletes_only_finished_pods_and_only_as_it_saw_them() {
    let fixture = cluster::own_namespace().with("image", image::BUSYBOX);
    let live = fixture.staybox(["up"]).succeeds();
    let mut owner = fixture.staybox(["run", "--ephemeral", "-c", "echo up; sleep 600"]).start();
    assert_eq!(owner.line(), "up");
    drop(owner);
    eventually("the ephemeral pod has ended", || {
        fixture.containers().iter().any(|it| it.state == "exited")
    });
    let ended = fixture.containers().into_iter().find(|it| it.name != live).unwrap();

    let report = fixture.staybox(["reap", "--max-age", "0", "--json"]).json();

    assert_eq!(report["removed"][0]["name"], ended.name, "{report}");
    eventually("it is gone", || fixture.containers().len() == 1);
    assert!(fixture.container().is_running());
    let mut deletes = cluster::calls(fixture.owner());
    deletes.retain(|it| it["verb"] == "delete");
    assert!(!deletes.is_empty());
    for delete in deletes {
        let preconditions = &delete["requestObject"]["preconditions"];
        assert_eq!(preconditions["uid"], ended.id);
        assert!(preconditions["resourceVersion"].is_string(), "{delete}");
    }
}

#[test]
fn another_machine_gets_the_same_pod_with_two_calls_in_its_namespace() {
    let fixture = cluster::own_namespace().with("image", image::BUSYBOX);
    let fixture = fixture.with("orphan_reaper", "false").with("task", "_odd/name.");
    let calls_of = |run: &mut std::process::Command| {
        let before = cluster::calls(fixture.owner()).len();
        run.succeeds();
        let describe = |it: &Value| {
            let object = &it["objectRef"];
            let what = object["subresource"].as_str().or(object["resource"].as_str());
            format!("{} {}", it["verb"].as_str().unwrap(), what.unwrap())
        };
        cluster::calls(fixture.owner())[before..].iter().map(describe).collect::<Vec<_>>()
    };
    fixture.sh("touch /here");

    let mut run = fixture.staybox(["run", "-c", "test -e /here"]);
    // A pong that is late on a busy machine rightly costs another call.
    eventually("two calls are enough", || {
        let elsewhere = tempfile::tempdir().unwrap();
        calls_of(run.env("STAYBOX_HOME", elsewhere.path())) == ["get pods", "get exec"]
    });
    assert_eq!(fixture.staybox(["ls", "--json"]).json()[0]["task"], "_odd/name.");
}
