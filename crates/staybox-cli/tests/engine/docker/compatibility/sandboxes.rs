//! What one build has made, the other uses: as it runs, after sleep, and after its container.

use std::fs;

use serde_json::json;

use super::Build::{self, Released, Today};
use crate::support::*;

const TASK: &str = "--profile work --task web";

/// A sandbox with something of each kind that is stored.
fn furnish(fx: &Fixture, build: Build) -> Seen {
    fs::create_dir(fx.home().join("shared")).unwrap();
    fs::write(fx.home().join("shared/note"), "mounted\n").unwrap();
    for setting in ["lifetime_seconds 1h", "env FROM=config", "--profile work pids 300"] {
        build.staybox(fx, &format!("config set {setting}")).succeeds();
    }
    let flags = "--network none --memory 256m --user 1234 -v shared:/shared:ro";
    build.staybox(fx, &format!("up {TASK} {flags} --image {}", image::NONROOT)).succeeds();
    build.sh(fx, TASK, "mkdir app; echo workspace > app/note; echo system > /tmp/note");
    let session = "cd app; export VISITS=0; list=(a 'b c'); greet() { echo \"hello $1\"; }";
    build.sh(fx, &format!("{TASK} --session dev"), session);
    build.staybox(fx, &format!("job start {TASK} -c")).arg("echo logged; exit 3").succeeds();
    assert_eq!(build.staybox(fx, &format!("job wait {TASK} 1")).outcome().code, 3);
    fx.container()
}

/// Finds all that `furnish` left, and what earlier visits added, and adds to it.
#[track_caller]
fn visit(fx: &Fixture, build: Build, container: &Seen, visits: &mut u32) {
    let files = build.sh(fx, TASK, "cat app/note /tmp/note /shared/note");
    assert_eq!(files, "workspace\nsystem\nmounted");
    assert_eq!(&fx.container(), container);
    has_its_settings(fx, build);

    let script = "greet \"${list[1]}\"; echo $PWD $((VISITS++))";
    let session = build.sh(fx, &format!("{TASK} --session dev"), script);
    assert_eq!(session, format!("hello b c\n/workspace/app {visits}"));

    let job = |words: &str| build.staybox(fx, &format!("job {words} {TASK}"));
    assert_eq!(job("logs 1").succeeds(), "logged");
    assert_eq!(job("wait 1").outcome().code, 3);
    let jobs = job("ls --json").json();
    let last = jobs.as_array().unwrap().last().unwrap();
    if *visits > 0 {
        assert_eq!(job(&format!("logs {}", last["id"])).succeeds(), format!("visit {visits}"));
    }
    *visits += 1;
    let id = job("start").args(["-c", &format!("echo visit {visits}")]).succeeds();
    assert!(id.parse::<u64>().unwrap() > last["id"].as_u64().unwrap());
    job(&format!("wait {id}")).succeeds();

    build.staybox(fx, &format!("cp {TASK} :app/note copy")).succeeds();
    build.staybox(fx, &format!("cp {TASK} copy :/tmp/copy")).succeeds();
    assert_eq!(build.sh(fx, TASK, "cat /tmp/copy; rm /tmp/copy"), "workspace");
}

#[track_caller]
fn has_its_settings(fx: &Fixture, build: Build) {
    assert_eq!(build.sh(fx, TASK, "echo $FROM $(id -u) $(ls /sys/class/net)"), "config 1234 lo");
    let status = build.staybox(fx, &format!("status {TASK} --json")).json();
    let settings = ["image", "network", "user", "memory_bytes", "pids"].map(|key| &status[key]);
    assert_eq!(json!(settings), json!([image::NONROOT, "none", "1234", 256 << 20, 300]));
}

#[test]
fn a_released_sandbox_serves_both_builds_as_it_runs_and_after_sleep() {
    for fx in Fixture::each_transport() {
        let (container, visits) = (furnish(&fx, Released), &mut 0);
        let server = Released.staybox(&fx, &format!("job start {TASK} sleep 1001")).succeeds();
        let jobs = Today.staybox(&fx, &format!("job ls {TASK} --json")).json();
        assert_eq!(jobs[1]["state"], "running");
        Today.staybox(&fx, &format!("job kill {TASK} {server}")).succeeds();
        visit(&fx, Today, &container, visits);

        // A wake puts in the guest of the build that wakes it.
        for (stops, wakes) in [(Released, Today), (Today, Released)] {
            stops.staybox(&fx, &format!("stop {TASK}")).succeeds();
            let status = wakes.staybox(&fx, &format!("status {TASK} --json")).json();
            assert_eq!(status["state"], "asleep");
            visit(&fx, wakes, &container, visits);
            visit(&fx, stops, &container, visits);
        }
    }
}

#[test]
fn the_release_can_use_what_today_makes() {
    let fx = Fixture::new();
    let (container, visits) = (furnish(&fx, Today), &mut 0);
    visit(&fx, Released, &container, visits);
    Released.staybox(&fx, &format!("stop {TASK}")).succeeds();
    visit(&fx, Released, &container, visits);
    visit(&fx, Today, &container, visits);
    Released.staybox(&fx, &format!("rm --purge {TASK}")).succeeds();
    assert_eq!((fx.containers(), fx.workspaces()), (vec![], vec![]));
}

#[test]
fn the_flags_that_stuck_and_the_workspace_outlast_the_container() {
    let fx = Fixture::new();
    let mut container = furnish(&fx, Released);
    for (build, command) in [(Today, "up"), (Today, "reset"), (Released, "up"), (Released, "reset")]
    {
        if command == "up" {
            fx.remove_container(&container.name);
        }
        build.staybox(&fx, &format!("{command} {TASK}")).succeeds();
        assert_ne!(fx.container().id, container.id);
        container = fx.container();
        for build in [Released, Today] {
            assert_eq!(build.sh(&fx, TASK, "cat app/note /shared/note"), "workspace\nmounted");
            has_its_settings(&fx, build);
        }
    }
    Today.staybox(&fx, &format!("rm --purge {TASK}")).succeeds();
    assert_eq!((fx.containers(), fx.workspaces()), (vec![], vec![]));
}

#[test]
fn no_new_default_is_drift_for_a_released_sandbox() {
    for (mode, options) in [(Mode::Native, ""), (Mode::Native, "--here"), (Mode::Hermes, "")] {
        let fx = mode.fixture().with("on_drift", "fail");
        let project = fx.home().join("project");
        fx.command("git").arg("init").arg(&project).succeeds();
        let staybox = |build: Build, command: &str, rest: &[&str]| {
            let mut command = build.staybox(&fx, &format!("{command} {options}"));
            command.args(rest).current_dir(&project).succeeds()
        };
        // Under `--here` it runs as whoever runs the tests.
        let note = if options.is_empty() { "/note" } else { "/tmp/note" };
        staybox(Released, "run", &["-c", &format!("echo kept > {note}")]);
        let container = fx.container();
        assert_eq!(staybox(Today, "run", &["cat", note]), "kept");
        staybox(Today, "stop", &[]);
        for build in [Today, Released] {
            assert_eq!(staybox(build, "run", &["cat", note]), "kept");
        }
        assert_eq!(fx.container(), container);
    }
}

#[test]
fn a_released_guests_jobs_take_input_and_keep_their_ids_to_themselves() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    Released.sh(&fx, "", "true");
    assert_eq!(Today.staybox(&fx, "job start --stdin cat").succeeds(), "1");
    Today.staybox(&fx, "job send 1 hello").succeeds();
    assert_eq!(Today.staybox(&fx, "job wait 1 --for-text hel --offset 0").succeeds(), "hello");
    for new in ["wait 1 --for-text hel", "wait 1 --for-port 80", "attach 1"] {
        assert!(Today.staybox(&fx, &format!("job {new}")).refuses().contains("too old"));
    }
    assert_eq!(Released.staybox(&fx, "job start true").succeeds(), "2");
    Today.staybox(&fx, "reset").succeeds();
    assert_eq!(Today.staybox(&fx, "job start true").succeeds(), "3");
}
