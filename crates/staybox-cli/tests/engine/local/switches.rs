//! Persistence and the start-up sweep can each be turned off in every way, in both modes.

use std::fs;
use std::process::Command;

use crate::support::*;

const KEYS: [&str; 2] = ["persist_across_processes", "orphan_reaper"];

/// Whether a command left its container behind, and whether it swept.
fn effects(fx: &Fixture) -> [bool; 2] {
    let engines = fs::read_dir(fx.home().join("state")).into_iter().flatten();
    let mut files = engines.flat_map(|engine| fs::read_dir(engine.unwrap().path())).flatten();
    let swept = files.any(|it| it.unwrap().file_name().to_string_lossy().starts_with("swept-"));
    [!fx.containers().is_empty(), swept]
}

/// `use_once` has the command that `arguments` make use its sandbox, and waits for its exit.
fn check(arguments: &[&str], use_once: impl Fn(&mut Command)) {
    for mode in [Mode::Native, Mode::Hermes] {
        let (prefix, file, text) = match mode {
            Mode::Native => (
                "STAYBOX_",
                "config.toml",
                "persist_across_processes = false\norphan_reaper = 'false'",
            ),
            Mode::Hermes => (
                "TERMINAL_DOCKER_",
                ".hermes/config.yaml",
                "terminal:\n  docker_persist_across_processes: no\n  docker_orphan_reaper: 'false'",
            ),
        };

        for (key, expected) in KEYS.into_iter().zip([[false, true], [true, false]]) {
            let fx = mode.fixture();
            mode.set(&fx, key, "off");
            use_once(&mut fx.staybox(arguments));
            assert_eq!(effects(&fx), expected, "{key} by config set");
        }

        let fx = mode.fixture();
        let variables = KEYS.map(|key| (format!("{prefix}{}", key.to_uppercase()), "false"));
        use_once(fx.staybox(arguments).envs(variables));
        assert_eq!(effects(&fx), [false, false], "by variable");

        let fx = mode.fixture();
        fs::write(fx.home().join(file), text).unwrap();
        use_once(&mut fx.staybox(arguments));
        assert_eq!(effects(&fx), [false, false], "by file");
    }
}

#[test]
fn they_reach_the_command_line() {
    check(&["run", "true"], |run| drop(run.succeeds()));
}

#[test]
fn they_reach_the_mcp_server() {
    check(&["mcp"], |server| {
        let mut client = Mcp::connect(server);
        client.sh("true");
        assert_eq!(client.server.finish().code, 0);
    });
}

#[tokio::test]
async fn they_reach_the_library() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    for key in KEYS {
        fx.staybox(["config", "set", key, "false"]).succeeds();
    }
    let sandbox = fx.builder().open().await.unwrap();
    assert_eq!(effects(&fx), [true, false]);
    sandbox.close().await.unwrap();
    assert_eq!(effects(&fx), [false, false]);
}
