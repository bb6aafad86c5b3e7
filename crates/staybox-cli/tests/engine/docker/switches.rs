//! Persistence and the start-up sweep can each be turned off in every way, in both modes.

use std::fs;

use crate::support::*;

/// Whether a command left its container behind, and whether it swept.
fn effects(fx: &Fixture) -> [bool; 2] {
    let engines = fs::read_dir(fx.home().join("state")).into_iter().flatten();
    let mut files = engines.flat_map(|engine| fs::read_dir(engine.unwrap().path())).flatten();
    let swept = files.any(|it| it.unwrap().file_name().to_string_lossy().starts_with("swept-"));
    [!fx.containers().is_empty(), swept]
}

fn check(hermes: &str, keys: [&str; 2], variables: [&str; 2], [file, text]: [&str; 2]) {
    let fixture = || Fixture::new().with("image", image::BUSYBOX).with("hermes", hermes);

    let fx = fixture();
    fx.staybox(["config", "set", keys[0], "off"]).succeeds();
    fx.staybox(["run", "true"]).succeeds();
    assert_eq!(effects(&fx), [false, true], "by config set");

    let fx = fixture();
    fx.staybox(["config", "set", keys[1], "off"]).succeeds();
    fx.staybox(["up"]).succeeds();
    assert_eq!(effects(&fx), [true, false], "by config set");

    let fx = fixture();
    fx.staybox(["run", "true"]).envs(variables.map(|name| (name, "false"))).succeeds();
    assert_eq!(effects(&fx), [false, false], "by variable");

    let fx = fixture();
    fs::create_dir(fx.home().join(".hermes")).unwrap();
    fs::write(fx.home().join(file), text).unwrap();
    fx.staybox(["run", "true"]).succeeds();
    assert_eq!(effects(&fx), [false, false], "by file");
}

#[test]
fn they_reach_the_command_line() {
    check(
        "false",
        ["persist_across_processes", "orphan_reaper"],
        ["STAYBOX_PERSIST_ACROSS_PROCESSES", "STAYBOX_ORPHAN_REAPER"],
        ["config.toml", "persist_across_processes = false\norphan_reaper = 'false'"],
    );
}

#[test]
fn they_reach_the_command_line_in_hermes_mode() {
    let yaml = "terminal:\n  docker_persist_across_processes: no\n  docker_orphan_reaper: 'false'";
    check(
        "true",
        ["terminal.docker_persist_across_processes", "terminal.docker_orphan_reaper"],
        ["TERMINAL_DOCKER_PERSIST_ACROSS_PROCESSES", "TERMINAL_DOCKER_ORPHAN_REAPER"],
        [".hermes/config.yaml", yaml],
    );
}

#[tokio::test]
async fn they_reach_the_library() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    for key in ["persist_across_processes", "orphan_reaper"] {
        fx.staybox(["config", "set", key, "false"]).succeeds();
    }
    let sandbox = fx.builder().open().await.unwrap();
    assert_eq!(effects(&fx), [true, false]);
    sandbox.close().await.unwrap();
    assert_eq!(effects(&fx), [false, false]);
}
