//! Rootless Podman and the embedded engine under systemd, and what happens to their machine.

use serde_json::Value;

use crate::support::*;

const ROOT: VmUser = VmUser::ROOT;
const DEV: VmUser = VmUser::DEV;

/// Runs a script as the plain user, whose Podman is started if need be.
fn as_dev(task: &str, script: &str) -> std::process::Command {
    DEV.sh(task, &format!("systemctl --user start podman.socket\n{script}"))
}

/// Logs the plain user out, and waits until systemd has ended all that it is going to.
fn log_out() {
    DEV.log_out();
    let state = || ROOT.sh("none", "loginctl show-user dev --value -p State || true").succeeds();
    eventually("the session has ended", || ["", "lingering"].contains(&state().as_str()));
}

fn has_check(checks: &Value, name: &str) -> bool {
    checks.as_array().unwrap().iter().any(|check| check["name"] == name)
}

#[test]
fn after_a_power_cut_a_sandbox_wakes_or_ages_from_the_boot() {
    as_dev("wakes", "staybox run -n -c 'echo kept > /note; sleep 9000 &'").succeeds();
    as_dev("ages", "staybox run -n -c 'sleep 9000 &'").succeeds();
    ROOT.cut_the_power();

    let status = as_dev("ages", "staybox status --json").json();
    assert_eq!(status["state"], "asleep", "{status}");
    let days_left = status["swept_in_seconds"].as_u64().unwrap() as f64 / 86_400.0;
    assert_eq!(days_left.round(), 7.0);
    assert_eq!(as_dev("wakes", "staybox run -n -c 'cat /note; sleep 9000 &'").succeeds(), "kept");

    let reap = |age| as_dev("ages", &format!("staybox reap --json --max-age {age}")).json();
    assert_eq!(reap("1h")["removed"], serde_json::json!([]));
    assert_eq!(reap("1s")["removed"][0]["task"], "ages");
    as_dev("ages", "staybox rm --purge --force ages wakes").succeeds();
}

#[test]
fn a_logout_ends_processes_unless_the_user_lingers_and_doctor_says_so() {
    let doctor = || as_dev("logout", "staybox doctor --json").json();
    let start = "staybox run -n -c 'cat /note; echo kept > /note; sleep 9000 &' 2>/dev/null";
    let sleepers = || as_dev("logout", "staybox run -n -c 'pidof sleep | wc -w'").succeeds();
    assert!(has_check(&doctor(), "linger"));
    as_dev("logout", start).succeeds();
    log_out();

    ROOT.sh("none", "loginctl enable-linger dev").succeeds();
    assert!(!has_check(&doctor(), "linger"));
    assert_eq!(as_dev("logout", start).succeeds(), "kept");
    assert_eq!(sleepers(), "1", "the first one ended with the session");
    log_out();
    assert_eq!(sleepers(), "1");
    as_dev("logout", "staybox rm --purge --force").succeeds();
    ROOT.sh("none", "loginctl disable-linger dev").succeeds();
}

#[test]
fn a_limit_whose_controller_is_not_delegated_gets_a_warning() {
    let delegate = |controllers: &str| {
        log_out();
        let script = format!(
            "cd /run/systemd/system && mkdir -p user@.service.d
             printf '[Service]\\nDelegate=\\nDelegate={controllers}\\n' >user@.service.d/test.conf
             systemctl daemon-reload"
        );
        ROOT.sh("none", &script).succeeds();
    };
    delegate("memory pids");
    let limited = "staybox run -n --ephemeral --cpus 1 --memory 64m cat /sys/fs/cgroup/memory.max";
    let out = as_dev("limits", limited).outcome();
    delegate("cpu memory pids");
    assert_eq!((out.code, out.stdout.as_str()), (0, "67108864\n"), "{out:?}");
    assert!(out.stderr.contains("`cpus`") && !out.stderr.contains("`memory`"), "{out:?}");
}

#[test]
fn gpus_are_cdi_devices() {
    // A device that only sets a variable stands in for the card.
    let devices = serde_json::json!({
        "cdiVersion": "0.5.0",
        "kind": "nvidia.com/gpu",
        "devices": [{ "name": "all", "containerEdits": { "env": ["CARDS=all"] } }],
    });
    ROOT.sh("none", &format!("mkdir -p /etc/cdi; echo '{devices}' >/etc/cdi/nvidia.json"))
        .succeeds();
    let run = "staybox run -n --ephemeral --gpus all -c 'echo $CARDS'";
    assert_eq!(as_dev("gpus", run).succeeds(), "all");
}

#[test]
fn the_embedded_engine_enforces_a_plain_users_limits_in_a_scope_that_ends_with_the_sandbox() {
    let embedded = |script: &str| {
        DEV.sh("scoped", &format!("export STAYBOX_ENGINE=embedded STAYBOX_IMAGE=host\n{script}"))
    };
    let scopes = || embedded("systemctl --user list-units | grep -c 'staybox sandbox' || true");
    let made = embedded("staybox up --memory 64m --pids 20 --cpus 0.5").outcome();
    assert_eq!((made.code, &*made.stderr, &*scopes().succeeds()), (0, "", "1"));

    let hog = embedded("staybox run -n dd if=/dev/zero of=/dev/null bs=100M count=1").outcome();
    assert!(hog.code == 137 && hog.stderr.contains("memory"), "{hog:?}");
    let quota = embedded("staybox run -n cat /sys/fs/cgroup/cpu.max").succeeds();
    assert_eq!(quota, "50000 100000");
    let forks = "staybox run -n dash -c 'for i in $(seq 30); do sleep 900 & done'";
    assert!(embedded(forks).outcome().stderr.contains("Cannot fork"));

    embedded("staybox rm --purge --force").succeeds();
    eventually("the scope has gone", || scopes().succeeds() == "0");
}
