//! What the administrator of the cluster from `scripts/rigs/kubernetes` can do and see.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::{Fixture, Run};

fn directory() -> PathBuf {
    let directory = std::env::var_os("STAYBOX_TEST_CLUSTER");
    directory.expect("this test needs the cluster of scripts/rigs/kubernetes").into()
}

/// `kubectl` with every right. Its namespace is the one that the tests share.
pub fn admin<'a>(args: impl IntoIterator<Item = &'a str>) -> Command {
    let mut command = Command::new(directory().join("kubectl"));
    command.args(args);
    command
}

#[track_caller]
pub fn create(manifest: &Value) {
    let outcome = admin(["create", "--validate=false", "-f-"]).outcome_given(manifest.to_string());
    assert_eq!(outcome.code, 0, "{outcome:#?}");
}

/// A fixture in a namespace that is named after its owner, and goes with the cluster.
pub fn own_namespace() -> Fixture {
    let fixture = Fixture::new();
    let name = fixture.owner().to_owned();
    let rig = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/rigs/kubernetes");
    Command::new(rig).arg("namespace").arg(directory()).arg(&name).succeeds();
    fixture.with("kubernetes_namespace", &name)
}

/// Kills a pod's guest from its node.
pub fn kill(pod: &Value) -> Command {
    let id = pod["status"]["containerStatuses"][0]["containerID"].as_str().unwrap();
    let mut command = Command::new("ctr");
    command.arg("--address").arg(directory().join("containerd.sock"));
    command.args(["--namespace=k8s.io", "tasks", "kill", "--signal=KILL"]);
    command.arg(id.trim_start_matches("containerd://"));
    command
}

/// The audit log's entries for staybox's own calls in a namespace, each once.
pub fn calls(namespace: &str) -> Vec<Value> {
    let log = std::fs::read_to_string(directory().join("audit.log")).unwrap();
    let entries = log.lines().filter(|line| line.contains(namespace));
    let entries = entries.filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let mut seen = std::collections::HashSet::new();
    entries
        .filter(|it| it["userAgent"].as_str().is_some_and(|it| it.starts_with("staybox/")))
        .filter(|it| seen.insert(it["auditID"].to_string()))
        .collect()
}
