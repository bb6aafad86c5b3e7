//! A replacement that fails, or is killed, leaves the sandbox as it was or as it was to become.

use crate::support::*;

const WORK: &str = "echo work > note; echo package > /tmp/package";
const FIND_WORK: &str = "cat note /tmp/package 2>/dev/null; id -u";

/// Settings that no container can have, each with a word of the cause.
fn mistakes(fx: &Fixture) -> Vec<(&'static str, String, &'static str)> {
    let file = fx.home().join("file");
    std::fs::write(&file, "").unwrap();
    let mut all = vec![
        ("network", "typo".into(), "typo"),
        ("runtime", "typo".into(), "typo"),
        ("gpus", "device=99".into(), "GPU"),
        ("image", "localhost:1/absent".into(), "localhost:1/absent"),
        ("mounts", format!("{}:/bin", file.display()), "not a directory"),
    ];
    all.extend(fx.engine().has_other_users().then(|| ("user", "typo".into(), "typo")));
    // The kernel takes any quota.
    all.extend((!fx.engine().is_embedded()).then(|| ("cpus", "9999".into(), "CPU")));
    all
}

fn flag(key: &str, value: &str) -> String {
    format!("--{}={value}", key.replace("mounts", "mount"))
}

#[test]
fn a_reset_that_cannot_work_leaves_even_the_processes() {
    let fx = Mode::Native.fixture();
    fx.sh(&format!("{WORK}; sleep 600 & echo $! > /tmp/pid"));
    let before = fx.container();
    for (key, value, cause) in mistakes(&fx) {
        for purge in [&[][..], &["--purge"]] {
            let error = fx.staybox(["reset", &flag(key, &value)]).args(purge).refuses();
            assert!(error.contains(cause) && !error.contains("staybox reset"), "{error}");
            assert_eq!(fx.container(), before);
        }
    }
    assert_eq!(fx.sh(&format!("kill -0 $(cat /tmp/pid) && {FIND_WORK}")), "work\npackage\n0");
}

#[test]
fn drift_neither_recreates_nor_suggests_what_cannot_work() {
    let fx = Mode::Native.fixture();
    fx.sh(WORK);
    let before = fx.container();
    for (key, value, cause) in mistakes(&fx) {
        let error = fx.staybox(["up", &flag(key, &value)]).refuses();
        assert!(error.contains(cause) && !error.contains("`staybox reset"), "{error}");

        let mut up = fx.staybox(["up"]);
        up.env("STAYBOX_ON_DRIFT", "recreate")
            .env(format!("STAYBOX_{}", key.to_uppercase()), value);
        // The last client has to be gone before the sandbox counts as unused.
        eventually("it is refused for that cause", || {
            let outcome = up.outcome();
            outcome.code == 125 && outcome.stderr.contains(cause)
        });
        assert_eq!(fx.container(), before);
    }
    assert_eq!(fx.sh(FIND_WORK), "work\npackage\n0");
}

#[test]
fn the_old_container_comes_back_if_only_the_real_start_fails() {
    let fx = Mode::Native.fixture();
    fx.sh(&format!("{WORK}; mkdir folder"));
    let before = fx.container();
    std::fs::write(fx.home().join("file"), "").unwrap();

    let error = fx.staybox(["reset", "--mount=file:/workspace/folder"]).refuses();

    assert!(error.contains("not a directory"), "{error}");
    assert_eq!(fx.sh(FIND_WORK), "work\npackage\n0");
    assert_eq!(fx.container(), before);
}

#[test]
fn a_workspace_with_no_container_is_not_purged_for_one_that_cannot_be_made() {
    let fx = Mode::Native.fixture();
    fx.sh(WORK);
    fx.staybox(["rm"]).succeeds();
    fx.staybox(["reset", "--purge", "--runtime=typo"]).refuses();
    assert_eq!(fx.sh("cat note"), "work");
}

#[test]
fn on_docker_a_reset_that_is_killed_before_any_engine_call_is_finished_or_undone() {
    let killer = Killer::new();
    for (purge, done) in [(&[][..], "work\n4242"), (&["--purge"], "4242")] {
        let fx = Mode::Native
            .fixture()
            .with("engine", &killer.proxy.url())
            .with("orphan_reaper", "false");
        let mut outcomes = Vec::new();
        // The trial takes the first three.
        for nth in 4..=7 {
            fx.sh(WORK);
            killer.kill_before(nth, fx.staybox(["reset", "--image", image::NOPASSWD]).args(purge));
            outcomes.push(fx.sh(FIND_WORK));
            assert!(fx.container().is_running());
            fx.staybox(["rm", "--purge"]).succeeds();
        }
        outcomes.dedup();
        assert_eq!(outcomes, ["work\npackage\n0", done]);
    }
}

#[test]
fn every_notice_says_what_became_of_the_workspace() {
    let fx = Mode::Native.fixture();
    let said = |args: &[&str]| fx.staybox(args).outcome().stderr;
    fx.sh("true");
    let name = fx.container().name;

    fx.remove_container(&name);
    assert!(said(&["up"]).contains("workspace kept"));
    fx.remove_container(&name);
    if fx.engine().is_embedded() {
        fx.store().remove_workspace(&name);
    } else {
        fx.docker(["volume", "rm", &name]).succeeds();
    }
    let notice = said(&["up"]);
    assert!(notice.contains("old workspace is gone") && !notice.contains("kept"), "{notice}");

    fx.staybox(["rm", "--purge"]).succeeds();
    assert!(said(&["reset"]).contains("with a new workspace"));

    std::fs::create_dir(fx.home().join("project")).unwrap();
    let notice = said(&["reset", "--purge", "--mount=project:/workspace"]);
    assert!(notice.contains("is a mount") && !notice.contains("purged"), "{notice}");
    fx.remove_container(&name);
    assert!(said(&["up"]).contains("/project"));
    assert!(said(&["rm"]).contains("no workspace of its own"));

    let mut mcp = Mcp::connect(&mut fx.staybox(["mcp", "--ephemeral"]));
    mcp.sh("touch note");
    fx.remove_container(&fx.container().name);
    let reply = mcp.call("run", serde_json::json!({"command": "true"}));
    assert!(reply.contains("ephemeral workspace is lost"), "{reply}");
}

#[test]
fn the_start_script_of_a_new_container_takes_no_old_jobs_id() {
    let fx = Mode::Native.fixture().with("on_start", "sleep 600");
    let ids = || {
        let jobs = fx.staybox(["job", "ls", "--json"]).json();
        Vec::from_iter(jobs.as_array().unwrap().iter().map(|job| job["id"].as_u64().unwrap()))
    };
    fx.sh("true");
    eventually("the script is listed", || ids() == [1]);
    fx.staybox(["reset"]).succeeds();
    eventually("it has the next id", || ids() == [2]);
}
