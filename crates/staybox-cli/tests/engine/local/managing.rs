//! What the commands that show and manage sandboxes print.

use crate::support::*;

fn fixture() -> Fixture {
    // The sweep would race with what the snapshots show of stopped containers.
    Fixture::new().with("image", image::BUSYBOX).with("orphan_reaper", "false")
}

/// Waits until the only thing in the default task is this.
fn await_kept_awake_by(fx: &Fixture, expected: &[&str]) {
    eventually("the last client has gone", || {
        fx.staybox(["status", "--json"]).json()["kept_awake_by"] == serde_json::json!(expected)
    });
}

#[test]
fn on_docker_looking_shows_each_state_and_creates_nothing() {
    let fx = fixture();
    let mut dialogue = Dialogue::new(&fx);
    for line in ["ls", "ls --json", "status", "ps", "reap", "doctor", "doctor --json"] {
        dialogue.staybox(line);
    }
    assert_eq!((fx.containers(), fx.workspaces()), (vec![], vec![]));

    dialogue.staybox("up --cpus 1.5 --network none -v .:/data:ro -e LOST=1");
    fx.sh("sleep 1000 &");
    await_kept_awake_by(&fx, &["sleep"]);
    dialogue
        .staybox("up --task dozing")
        .staybox("stop dozing")
        .staybox("up --task gone\x1b[2J")
        .staybox("rm gone\x1b[2J")
        .staybox("up --profile other --json")
        .staybox("ls")
        .staybox("ls --all-profiles --task default")
        .staybox("status")
        .staybox("status --task dozing")
        .staybox("status --task gone\x1b[2J --json")
        .staybox("ps --task dozing")
        .staybox("reap")
        .staybox("reap --max-age 0 --dry-run")
        .staybox("reap --max-age 0 --json")
        .matches("looking");

    let [process] = &fx.staybox(["ps", "--json"]).json().as_array().unwrap().clone()[..] else {
        panic!("expected one process");
    };
    assert_eq!((&process["command"], &process["user"]), (&"sleep 1000".into(), &"root".into()));
    let table = fx.staybox(["ps"]).succeeds();
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["PID", "PARENT", "USER", "AGE", "CPU", "MEMORY", "COMMAND"]);
    assert_eq!(rows[1][..3], [&process["pid"].to_string(), "1", "root"]);
    assert!(rows[1].ends_with(&["sleep", "1000"]));
}

#[test]
fn on_docker_the_log_goes_to_stderr_when_asked_for() {
    let logged = fixture().staybox(["ls", "--json"]).env("STAYBOX_LOG", "staybox=debug").outcome();
    assert_eq!(logged.stdout, "[]\n");
    assert!(logged.stderr.contains("DEBUG staybox"), "{logged:?}");
}

#[test]
fn stop_rm_and_reset_say_what_they_did_and_go_on_after_a_failure() {
    let fx = fixture();
    let mut busy = fx.staybox(["run", "--task=busy", "-c", "echo in; sleep 1000"]).start();
    let mut private = fx.staybox(["run", "--ephemeral", "-c", "echo in; sleep 1000"]).start();
    assert_eq!([busy.line(), private.line()], ["in", "in"]);
    let mut dialogue = Dialogue::new(&fx);
    dialogue
        .staybox("up --task idle")
        .staybox("stop busy")
        .staybox("stop busy idle absent idle")
        .staybox("stop idle")
        .staybox("reset --all");
    assert!(private.try_wait().unwrap().is_none() && busy.try_wait().unwrap().is_none());

    drop(private);
    eventually("the ephemeral one has gone", || fx.containers().len() == 2);
    dialogue
        .staybox("stop --all --force")
        .staybox("reset --purge --task idle")
        .staybox("rm idle")
        .staybox("rm idle")
        .staybox("rm --all --purge")
        .staybox("rm --purge")
        .staybox("rm --all")
        .matches("managing");
    assert_eq!((fx.containers(), fx.workspaces()), (vec![], vec![]));
}

#[test]
fn a_sandbox_that_cannot_be_made_leaves_nothing_behind() {
    let fx = fixture();
    let mut dialogue = Dialogue::new(&fx);
    dialogue
        .staybox("up -v absent:/data")
        .staybox("reset -v absent:/data")
        .staybox("up --ephemeral")
        .matches("bad_sandbox");
    assert_eq!((fx.containers(), fx.workspaces()), (vec![], vec![]));
}

#[test]
fn an_image_that_the_private_registry_lacks_leaves_nothing_behind() {
    let fx = fixture();
    // The rest of this message is the registry's.
    let image = format!("{}/absent:1", std::env::var("STAYBOX_TEST_REGISTRY").unwrap());
    let stderr = fx.staybox(["up", "--image", &image]).refuses();
    assert!(stderr.contains(&format!("error: cannot pull {image}\n  caused by: ")), "{stderr}");
    assert!(stderr.contains("\nhint: "), "{stderr}");
    assert_eq!((fx.containers(), fx.workspaces()), (vec![], vec![]));
}
