//! All that the release offers to programs is still there. The release itself says what that is.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Build::{self, Released, Today};
use crate::support::*;

/// Fields that hold prose or a measurement. They keep their type, and may change their value.
const CHANGEABLE: [&str; 13] = [
    "age_seconds",
    "cpu_millis",
    "description",
    "detail",
    "hint",
    "idle_seconds",
    "kept_awake_by",
    "memory_bytes",
    "next_open",
    "reason",
    "sleeps_in_seconds",
    "swept_in_seconds",
    "title",
];

/// Whether `today` has each field and element of `released`. It may have more.
fn covers(today: &Value, released: &Value) -> bool {
    match (today, released) {
        (Value::Object(today), Value::Object(released)) => released.iter().all(|(key, old)| {
            today.get(key).is_some_and(|new| match CHANGEABLE.contains(&key.as_str()) {
                true => std::mem::discriminant(new) == std::mem::discriminant(old),
                false => covers(new, old),
            })
        }),
        (Value::Array(today), Value::Array(released)) => {
            released.iter().all(|old| today.iter().any(|new| covers(new, old)))
        }
        _ => today == released,
    }
}

/// The lines of a command's help that name a command, an option or an argument.
fn help(fx: &Fixture, build: Build, command: &str) -> (Vec<String>, BTreeSet<String>) {
    let text = build.staybox(fx, &format!("{command} --help")).succeeds();
    let listed = text.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.strip_prefix("  ")?.split(' ').next());
    let commands = names.filter(|name| !["", "help"].contains(name)).map(str::to_owned);

    let mut options = BTreeSet::new();
    // What is indented further is the rest of a description.
    for line in text.lines().filter(|line| line.starts_with("  ") && !line.starts_with("       ")) {
        let head = line.trim_start().split("  ").next().unwrap();
        if head.starts_with('-') {
            let value = if head.contains(" <") { " VALUE" } else { "" };
            let spellings = head.split([',', ' ']).filter(|word| word.starts_with('-'));
            options.extend(spellings.map(|spelling| format!("{spelling}{value}")));
        } else if head.starts_with(['[', '<']) {
            options.insert(head.replace(['[', ']', '<', '>'], ""));
        }
    }
    (commands.collect(), options)
}

#[test]
fn commands_and_their_options_are_kept() {
    let fx = Fixture::offline();
    // No help lists the aliases.
    let mut commands = Vec::from(["", "list", "remove", "job list"].map(str::to_owned));
    let mut seen = BTreeSet::new();
    while let Some(command) = commands.pop() {
        let (children, released) = help(&fx, Released, &command);
        let (_, today) = help(&fx, Today, &command);
        assert!(today.is_superset(&released), "{command} lost {:?}", &released - &today);
        commands.extend(children.iter().map(|child| format!("{command} {child}")));
        seen.extend(released.iter().map(|option| format!("{} {option}", command.trim())));
    }
    for expected in ["job logs -n VALUE", "rm --purge", "cp SRC"] {
        assert!(seen.contains(expected), "the help was misread: {seen:?}");
    }
}

#[test]
fn json_keeps_its_fields_and_their_values() {
    let fx = Fixture::new().with("image", image::BUSYBOX);
    for line in [
        "up --task asleep --cpus 1 --user 1234 -v .:/home/host:ro",
        "stop asleep",
        "job start false",
        "job start sleep 1001",
    ] {
        Released.staybox(&fx, line).succeeds();
    }
    assert_eq!(Released.staybox(&fx, "job wait 1").outcome().code, 1);
    for line in [
        r"run --json printf \377",
        "up --json",
        "ls --json",
        "status --json",
        "status --json --task asleep",
        "ps --json",
        "job ls --json",
        "reap --json --dry-run --max-age 0",
        "config list --json",
        "doctor --json",
    ] {
        let [released, today] = [Released, Today].map(|build| build.staybox(&fx, line).json());
        assert_ne!(released, json!([]), "{line}");
        assert!(covers(&today, &released), "{line}\nreleased: {released:#}\ntoday: {today:#}");
    }
}

#[test]
fn mcp_tools_and_their_arguments_are_kept() {
    let fx = Fixture::offline();
    let [released, today] = [Released, Today].map(|build| {
        let mut mcp = Mcp::connect(&mut build.staybox(&fx, "mcp"));
        let id = mcp.request("tools/list", json!({}));
        mcp.response(id)["result"]["tools"].as_array().unwrap().clone()
    });
    assert!(!released.is_empty());
    for old in &released {
        let new = today.iter().find(|new| new["name"] == old["name"]).unwrap_or(&Value::Null);
        assert!(covers(new, old), "released: {old:#}\ntoday: {new:#}");
        assert_eq!(new["inputSchema"]["required"], old["inputSchema"]["required"], "{new:#}");
    }
}

#[test]
fn the_comparison_sees_a_loss_or_a_change_and_allows_an_addition() {
    let released = json!([{"state": "running", "reason": "old words"}]);
    assert!(covers(&json!([1, {"state": "running", "reason": "new words", "more": 1}]), &released));
    for today in [
        json!([]),
        json!([{"state": "running"}]),
        json!([{"state": "up", "reason": "old words"}]),
        json!([{"state": "running", "reason": null}]),
    ] {
        assert!(!covers(&today, &released), "{today}");
    }
}
