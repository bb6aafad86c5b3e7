//! Nothing leaks, and nothing in use is stopped or reaped.

use serde_json::Value;

use crate::support::*;

fn tasks(entries: &Value) -> Vec<&str> {
    let mut tasks: Vec<_> =
        entries.as_array().unwrap().iter().map(|it| it["task"].as_str().unwrap()).collect();
    tasks.sort_unstable();
    tasks
}

#[test]
fn a_sandbox_in_use_stays_awake_and_a_forgotten_one_sleeps_and_is_swept() {
    let fx = Fixture::new().with("image", image::BUSYBOX).with("lifetime_seconds", "1");
    let status = || fx.staybox(["status", "--json"]).json();

    // The command outlasts the idle time, and then its child does, with no client.
    fx.sh("echo kept > note; sleep 2; sleep 600 & echo $! > pid");
    let (first, age) = (fx.container(), || status()["age_seconds"].as_u64().unwrap());
    let unattended_since = age();
    eventually("twice its lifetime has passed", || age() > unattended_since + 2);
    assert_eq!(status()["kept_awake_by"], serde_json::json!(["sleep"]));
    assert_eq!(fx.staybox(["ps", "--json"]).json()[0]["command"], "sleep 600");
    assert_eq!(tasks(&fx.staybox(["reap", "--max-age=0", "--json"]).json()["kept"]), ["default"]);
    assert_eq!(fx.container(), first);

    fx.sh("kill $(cat pid)");
    eventually("it sleeps", || status()["state"] == "asleep");
    let days_left = status()["swept_in_seconds"].as_u64().unwrap() as f64 / 86_400.0;
    assert_eq!(days_left.round(), 7.0);
    assert_eq!(tasks(&fx.staybox(["reap", "--json"]).json()["kept"]), ["default"]);

    assert_eq!(
        tasks(&fx.staybox(["reap", "--max-age=0", "--json"]).json()["removed"]),
        ["default"]
    );
    eventually("it is gone", || fx.containers().is_empty());
    assert_eq!(fx.sh("cat note"), "kept");
}

#[test]
fn an_unattended_sandbox_stops_despite_its_processes_if_that_is_asked() {
    let fx = Fixture::new().with("image", image::BUSYBOX).with("max_unattended_seconds", "1");
    fx.sh("sleep 600 &");
    eventually("it sleeps", || fx.staybox(["status", "--json"]).json()["state"] == "asleep");
}

#[test]
fn the_reaper_spares_what_runs_is_young_or_is_another_profiles() {
    for (_, fx) in Mode::each() {
        for selection in ["--task=live", "--task=stopped", "--profile=other"] {
            fx.staybox(["up", selection]).succeeds();
        }
        for selection in ["--task=stopped", "--profile=other"] {
            fx.staybox(["stop", selection]).succeeds();
        }
        let reap = |flags: &[&str]| fx.staybox(["reap", "--json"]).args(flags).json();

        let young = reap(&[]);
        assert_eq!(
            (tasks(&young["removed"]), tasks(&young["kept"])),
            (vec![], vec!["live", "stopped"])
        );
        assert_eq!(tasks(&reap(&["--max-age=0", "--dry-run"])["removed"]), ["stopped"]);
        assert_eq!(fx.containers().len(), 3);

        assert_eq!(tasks(&reap(&["--max-age=0"])["removed"]), ["stopped"]);
        eventually("two are left", || fx.containers().len() == 2);
        assert_eq!(tasks(&reap(&["--max-age=0", "--all-profiles"])["removed"]), ["default"]);
        eventually("one is left", || fx.containers().len() == 1);
        assert!(fx.container().is_running());
    }
}
