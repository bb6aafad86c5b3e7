//! One probe runs under Docker and under the embedded engine, which must be no looser.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde::Deserialize;
use serde_json::{Value, json};
use staybox_monitor::api::Ids;

use crate::support::*;

/// The last system call that the embedded engine knows. Later ones fail with `ENOSYS`.
const LAST_REVIEWED: u32 = 449;

#[derive(Deserialize)]
struct Report {
    status: Value,
    /// Each call, with its first argument, that the filter refuses.
    filtered: BTreeSet<(u32, i64)>,
    /// The calls that one version of Docker refuses, and another allows.
    disputed: BTreeSet<u32>,
    errors: BTreeMap<u32, String>,
    devices: BTreeSet<String>,
    mknod: String,
    /// The restrictions on each mount.
    mounts: BTreeMap<String, BTreeSet<String>>,
    masked: BTreeSet<String>,
    writable: BTreeSet<String>,
    descriptors: Value,
    terminal: Value,
    keys: String,
    namespaces: BTreeMap<String, String>,
}

/// The client has a terminal and an open file, which a careless engine would pass on.
fn probe(fx: &Fixture) -> Report {
    let mut client = fx.command("sh");
    let script = r#"exec "$0" run -- python3 -c "$1" 9>held </dev/null >report 2>errors"#;
    client.args(["-c", script]).arg(binary()).arg(include_str!("boundary.py"));
    let code = Terminal::start(client).finish();
    let read = |name| fs::read_to_string(fx.home().join(name)).unwrap();
    assert_eq!(code, Some(0), "{}", read("errors"));
    serde_json::from_str(&read("report")).unwrap()
}

#[test]
fn the_embedded_engine_is_no_looser_than_docker() {
    let alike = |fx: Fixture| fx.with("image", "host").with("persist_across_processes", "false");
    let embedded = Fixture::offline();
    let url = format!("embedded://{}/store", embedded.home().display());
    let (ours, dockers) =
        (probe(&alike(embedded.with("engine", &url))), probe(&alike(Fixture::new())));

    assert_eq!(ours.status, dockers.status);
    compare_system_calls(&ours, &dockers);
    assert_eq!((&ours.devices, &ours.mknod), (&dockers.devices, &dockers.mknod));
    compare_mounts(&ours, &dockers);
    assert!(dockers.masked.contains("/proc/keys") && dockers.masked.is_subset(&ours.masked));
    assert_eq!(ours.writable.difference(&dockers.writable).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(ours.descriptors, json!({ "1": ["/dev/null"], "self": ["/dev/null"] }));
    assert_eq!((&ours.terminal, &*ours.keys), (&dockers.terminal, ""));
    for kind in ["cgroup", "ipc", "mnt", "net", "pid", "user", "uts"] {
        let hosts = fs::read_link(format!("/proc/self/ns/{kind}")).unwrap();
        assert_ne!(ours.namespaces[kind], hosts.to_str().unwrap());
    }
}

fn compare_system_calls(ours: &Report, dockers: &Report) {
    assert!(dockers.filtered.len() > 50, "the probe has not seen Docker's filter");
    let looser = dockers.filtered.difference(&ours.filtered).filter(|it| it.0 <= LAST_REVIEWED);
    assert_eq!(looser.collect::<Vec<_>>(), [&(0, 0); 0]);
    let stricter = ours.filtered.difference(&dockers.filtered);
    assert_eq!(
        stricter.filter(|it| !ours.disputed.contains(&it.0)).collect::<Vec<_>>(),
        [&(0, 0); 0]
    );

    let fakes_ids = Ids::available() == Ids::Single;
    for (number, error) in &ours.errors {
        let expected = match number {
            _ if *number > LAST_REVIEWED => "ENOSYS",
            _ if ours.filtered.contains(&(*number, -1)) => "EPERM",
            _ if fakes_ids && error == "ok" => continue,
            _ => &dockers.errors[number],
        };
        assert_eq!(error, expected, "system call {number}");
    }
}

fn compare_mounts(ours: &Report, dockers: &Report) {
    for (path, restrictions) in &ours.mounts {
        match dockers.mounts.get(path) {
            Some(theirs) => assert!(restrictions.is_superset(theirs), "{path}: {restrictions:?}"),
            // Docker keeps an ephemeral workspace in the root, which is as writable.
            None if path == "/workspace" => {}
            None => assert!(restrictions.contains("ro"), "{path} is ours alone, and writable"),
        }
    }
    let lacking = dockers.mounts.keys().filter(|path| !ours.mounts.contains_key(*path));
    // Docker shows controllers that we have no use for.
    let lacking: Vec<_> = lacking.filter(|path| !path.starts_with("/sys/fs/cgroup/")).collect();
    assert_eq!(lacking, [""; 0]);
}
