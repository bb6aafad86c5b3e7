use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

const COMMENTED: &str = "\
# My settings.
image   = 'old'  # pinned

# Small is safe.
pids = 64

[env]
# For the tests.
CI = '1'
OLD = 'x'

[profiles.work] # the day job
network = 'none'
";

fn mode(path: String) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn a_new_file_is_private_and_has_a_version_and_typed_values() {
    let world = World::new();
    let config = world.config(plain());
    for (key, value) in [("orphan_reaper", "off"), ("pids", "64"), ("lifetime_seconds", "5m")] {
        config.set(key, value).unwrap();
    }
    world.config(plain().profile("a.b")).set("forward_env", "A,B").unwrap();
    let expected = "version = 1\norphan_reaper = false\npids = 64\nlifetime_seconds = \"5m\"\n\n\
                    [profiles.\"a.b\"]\nforward_env = [\"A\", \"B\"]\n";
    assert_eq!(world.read(CONFIG), expected);
    assert_eq!(mode(world.path(CONFIG)), 0o600);
    assert_eq!(config.path().unwrap(), world.home.join(CONFIG));
    assert_eq!(world.take_warnings(), "");
}

#[test]
fn edits_keep_comments_the_byte_order_mark_and_line_endings() {
    let expected = COMMENTED
        .replace("'old'", "\"new\"")
        .replace("pids = 64\n", "")
        .replace("'1'\nOLD = 'x'", "\"2\"")
        + "cpus = 0.5\n";
    for saved in [str::to_owned, |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        let world = World::new().file(CONFIG, saved(COMMENTED));
        world.config(plain()).set("image", "new").unwrap();
        world.config(plain()).set("env", "CI=2").unwrap();
        world.config(plain().profile("work")).set("cpus", "0.5").unwrap();
        assert!(world.config(plain()).unset("pids").unwrap());
        assert_eq!(world.read(CONFIG), saved(&expected));
    }
}

#[test]
fn a_utf16_file_stays_one() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let world = World::new().file(CONFIG, utf16("\u{feff}pids = 1\n"));
    world.config(plain()).set("pids", "2").unwrap();
    assert_eq!(fs::read(world.path(CONFIG)).unwrap(), utf16("\u{feff}pids = 2\n"));
}

#[test]
fn profiles_can_be_edited_in_any_of_their_spellings() {
    for text in [
        "profiles.p.pids = 1\n",
        "profiles = { p = { pids = 1 } }\n",
        "[profiles]\np = { pids = 1 }",
    ] {
        let world = World::new().file(CONFIG, text);
        let config = world.config(plain().profile("p"));
        config.set("cpus", "2").unwrap();
        world.config(plain().profile("q")).set("pids", "3").unwrap();
        assert!(config.unset("pids").unwrap());
        let limits = |name| world.settings(plain().profile(name)).spec.limits;
        assert_eq!((limits("p").millicpus, limits("p").pids), (Some(2000), Some(1024)), "{text}");
        assert_eq!(limits("q").pids, Some(3), "{text}");
    }
}

#[test]
fn a_symlink_stays_one_and_its_target_keeps_its_mode() {
    let world = World::new().folder(".config/staybox").folder("dotfiles");
    symlink("../../dotfiles/staybox.toml", world.path(CONFIG)).unwrap();
    world.config(plain()).set("pids", "1").unwrap();
    fs::set_permissions(world.path(CONFIG), fs::Permissions::from_mode(0o640)).unwrap();
    world.config(plain()).set("pids", "2").unwrap();
    assert!(world.home.join(CONFIG).is_symlink());
    assert_eq!(world.read("dotfiles/staybox.toml"), "version = 1\npids = 2\n");
    assert_eq!(mode(world.path(CONFIG)), 0o640);
    assert_eq!(world.home.join("dotfiles").read_dir().unwrap().count(), 1);
}

#[test]
fn a_refused_or_empty_edit_changes_nothing() {
    let world = World::new();
    let config = world.config(plain());
    assert_has(&world.refused(config.set("memory", "lots")), &["`memory`", "`lots`"]);
    assert_has(&world.refused(config.set("imgae", "x")), &["did you mean `image`?"]);
    assert_has(&world.refused(config.unset("imgae")), &["did you mean `image`?"]);
    assert_has(&world.refused(config.set("terminal.timeout", "1")), &["--hermes"]);
    assert_has(
        &world.refused(config.set("env", &format!("A={}", "x".repeat(1 << 20)))),
        &["1 MiB"],
    );
    assert_has(&world.refused(world.config(plain().profile("")).set("pids", "1")), &["--profile"]);
    assert!(!config.unset("image").unwrap());
    assert_eq!(world.home.read_dir().unwrap().count(), 0);

    for broken in ["image = 'unclosed\n", "version = 2\n"] {
        let world = World::new().file(CONFIG, broken);
        assert_has(&world.refused(world.config(plain()).set("pids", "1")), &["config.toml"]);
        assert_eq!(world.read(CONFIG), broken);
    }
}

#[test]
fn set_and_unset_repair_a_bad_file() {
    let world = World::new().file(CONFIG, "hermes = 'maybe'\nimgae = 'x'\n[typo]\na = 1\n");
    let config = world.config(plain());
    config.set("hermes", "no").unwrap();
    assert_has(&world.take_warnings(), &["unknown key `imgae`"]);
    assert!(config.unset("imgae").unwrap() && config.unset("typo").unwrap());
    assert_eq!(world.read(CONFIG), "hermes = false\n");
}

#[test]
fn set_warns_when_something_else_wins() {
    let world =
        World::new().file(CONFIG, "[profiles.default]\npids = 1").variable("STAYBOX_CPUS", "1");
    world.config(plain()).set("cpus", "2").unwrap();
    assert_eq!(world.take_warnings(), "`cpus` is saved, but STAYBOX_CPUS wins over it");
    world.config(plain()).set("pids", "2").unwrap();
    assert_has(&world.take_warnings(), &["[profiles.default] wins"]);
}

#[test]
fn list_gives_typed_values_and_origins_and_masks_variables() {
    let world = World::new()
        .file(CONFIG, "env.TOKEN = 'hunter2'\n[profiles.p]\nlifetime_seconds = '5m'")
        .variable("STAYBOX_ORPHAN_REAPER", "off");
    let config = world.config(plain().profile("p"));
    let list = serde_json::to_value(config.list().unwrap()).unwrap();
    let row = |key: &str| {
        let row = list.as_array().unwrap().iter().find(|row| row["key"] == key).unwrap();
        json!([row["value"], row["origin"]])
    };
    let file = world.path(CONFIG);
    assert_eq!(row("owner"), json!(["alice", "default"]));
    assert_eq!(row("profile"), json!(["p", "flag"]));
    assert_eq!(row("orphan_reaper"), json!([false, "STAYBOX_ORPHAN_REAPER"]));
    assert_eq!(row("lifetime_seconds"), json!([300, format!("{file} [profiles.p]")]));
    assert_eq!(row("env"), json!([{ "TOKEN": "***" }, file]));
    assert_eq!(row("mounts"), json!([[], "default"]));
    assert_eq!(row("cpus"), json!([null, "default"]));
    assert_eq!(config.get("env").unwrap().to_string(), r#"{"TOKEN":"hunter2"}"#);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        ..Default::default()
    })]

    #[test]
    fn any_name_is_saved_exactly(task in any::<[char; 6]>(), profile in any::<[char; 6]>()) {
        let (task, profile) = (String::from_iter(task), String::from_iter(profile));
        let world = World::new().file(CONFIG, "pids = 1\r\n");
        world.config(plain().profile(&profile)).set("task", &task).unwrap();
        prop_assert_eq!(world.settings(plain().profile(&profile)).identity.task, task);
    }
}
