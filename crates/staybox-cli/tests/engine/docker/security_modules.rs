//! A policy that denies what the guest needs. A seccomp profile stands in for AppArmor's.

use std::process::Command;

use serde_json::json;

use crate::support::*;

fn denying(fx: &Fixture, calls: &[&str], args: &[&str]) -> Command {
    let profile = fx.home().join("seccomp.json");
    let denied = json!({ "names": calls, "action": "SCMP_ACT_ERRNO" });
    let rules = json!({ "defaultAction": "SCMP_ACT_ALLOW", "syscalls": [denied] });
    std::fs::write(&profile, rules.to_string()).unwrap();
    let extra = json!([format!("--security-opt=seccomp={}", profile.display())]);
    let mut command = fx.staybox(args);
    command.env("TERMINAL_DOCKER_EXTRA_ARGS", extra.to_string());
    command
}

#[test]
fn a_guest_that_may_not_start_gives_the_runtimes_reason() {
    let fx = Mode::Hermes.fixture();
    let error = denying(&fx, &["execve"], &["up"]).refuses();
    assert!(error.contains("not permitted") && error.contains("AppArmor"), "{error}");
    let error = denying(&fx, &["execve"], &["run", "--ephemeral", "true"]).refuses();
    assert!(error.contains("as it started"), "{error}");
    eventually("nothing is left", || fx.containers().is_empty());
}

#[test]
fn a_command_that_the_guest_may_not_signal_is_not_reported_as_killed() {
    let fx = Mode::Hermes.fixture();
    let staybox = |args: &[&str]| denying(&fx, &["kill", "pidfd_send_signal"], args);
    let error = staybox(&["run", "--timeout=0.1", "sleep", "600"]).refuses();
    assert!(error.contains("still runs") && error.contains("AppArmor"), "{error}");

    let id = staybox(&["job", "start", "sleep", "600"]).succeeds();
    let error = staybox(&["job", "kill", &id]).refuses();
    assert!(error.contains("still runs"), "{error}");
    assert_eq!(staybox(&["job", "ls", "--json"]).json()[0]["state"], "running");
}
