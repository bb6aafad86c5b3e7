//! `staybox config`.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn a_value_is_set_shown_and_unset() {
    let fx = Fixture::offline();
    let config = |args: &[&str]| fx.staybox([&["config"], args].concat());
    let file = fx.home().join("config.toml").display().to_string();
    assert_eq!(config(&["path"]).succeeds(), file);

    config(&["set", "memory", "1g"]).succeeds();
    config(&["set", "--profile", "big", "memory", "-1"]).succeeds();
    config(&["set", "env", "TOKEN=hunter2"]).succeeds();
    assert_eq!(config(&["get", "memory"]).succeeds(), "1g");
    assert_eq!(config(&["get", "memory", "--profile", "big"]).succeeds(), "-1");

    let list = config(&["list", "--json"]).json();
    let memory = list.as_array().unwrap().iter().find(|row| row["key"] == "memory").unwrap();
    assert_eq!([&memory["value"], &memory["origin"]], [&json!("1g"), &json!(file)]);
    let table = config(&["list"]).succeeds();
    assert!(table.contains("STAYBOX_IMAGE") && table.contains(r#"{"TOKEN":"***"}"#), "{table}");

    config(&["unset", "memory"]).succeeds();
    assert_eq!(config(&["get", "memory"]).succeeds(), "4g");
}

#[test]
fn a_bad_file_stops_a_command_before_any_engine_is_asked() {
    let fx = Fixture::offline();
    let file = fx.home().join("config.toml");
    fs::write(&file, "netwrok = 'none'").unwrap();
    let expected = format!(
        "error: unknown key `netwrok` in {}\nhint: did you mean `network`?\n",
        file.display()
    );
    for command in [&["run", "true"][..], &["ls"], &["config", "list"]] {
        assert_eq!(fx.staybox(command).refuses(), expected);
    }
}

#[test]
fn writers_at_once_lose_nothing() {
    let fx = Fixture::offline();
    let own = (0..12).map(|n| format!("--profile=p{n} pids {}", n + 1));
    let keys =
        ["timeout", "lifetime_seconds", "container_cpu", "container_memory", "container_disk"];
    let theirs = keys.map(|key| format!("--hermes terminal.{key} 64"));
    let changes: Vec<_> = own.chain(theirs).collect();

    let start = |change: &String| fx.staybox(format!("config set {change}").split(' ')).start();
    for writer in changes.iter().map(start).collect::<Vec<_>>() {
        let outcome = writer.finish();
        assert_eq!((outcome.code, &*outcome.stderr), (0, ""));
    }
    for (key, value) in changes.iter().map(|change| change.rsplit_once(' ').unwrap()) {
        assert_eq!(fx.staybox(format!("config get {key}").split(' ')).succeeds(), value);
    }
}
