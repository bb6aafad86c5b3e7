use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::settings::table::KEYS;
use crate::settings::{env_file, value};

fn from_file(text: impl AsRef<[u8]>) -> Settings {
    World::new().file(CONFIG, text).settings(plain())
}

fn file_refusal(text: impl AsRef<[u8]>) -> String {
    World::new().file(CONFIG, text).refusal(plain())
}

#[test]
fn booleans_are_read_as_meant() {
    for off in ["false", "'false'", "'False'", "'off'", "'no'", "0", "'0'", "' off '"] {
        assert!(!from_file(format!("orphan_reaper = {off}")).orphan_reaper, "{off}");
        assert_eq!(from_file(format!("network = {off}")).spec.network, "none", "{off}");
    }
    for on in ["true", "'TRUE'", "'on'", "'yes'", "1"] {
        assert!(from_file(format!("orphan_reaper = {on}")).orphan_reaper, "{on}");
    }
    for bad in ["'flase'", "2", "''", "[]", "off", "null", ""] {
        let refusal = file_refusal(format!("orphan_reaper = {bad}"));
        assert_has(&refusal, &["`orphan_reaper`", "~/.config/staybox/config.toml"]);
    }
}

#[test]
fn sizes_are_read_as_meant() {
    let memory = |text| World::new().settings(plain().set("memory", text)).spec.limits.memory_bytes;
    for text in ["4g", "4G", "4GB", "4 GiB", "4Gi", "4096m", "4194304k", "4294967296", "4.0g"] {
        assert_eq!(memory(text), Some(4 << 30), "{text}");
    }
    assert_eq!(memory("1.5g"), Some(1536 << 20));
    for text in ["0", "0g", "-1", "none", "null", ""] {
        assert_eq!(memory(text), None, "{text}");
    }
    for text in ["4x", "g", "-4g", "1,5g", "1k", "1e9", "99999999999t"] {
        assert_has(&World::new().refusal(plain().set("memory", text)), &["`memory` (--memory)"]);
    }
    assert_has(&file_refusal("memory = 4096"), &["did you mean `4096m`?"]);
}

#[test]
fn durations_are_read_as_meant() {
    let read = ["90", "90s", " 1.5 min", "1m30s", "1M 30S", "90000ms"].map(value::duration);
    assert_eq!(read.map(|it| it.unwrap().as_millis()), [90_000; 6]);
    assert_eq!(value::duration("7d"), value::duration("1w"));
    for text in ["", "-1", "5x", "m", "1m30", "1.2.3", "inf", "NaN", "1e3", &"9".repeat(400)] {
        assert!(value::duration(text).is_err(), "{text}");
    }
}

#[test]
fn a_file_is_read_however_it_was_saved() {
    let text = "# é\r\nimage = \"é\"\r\n\r\n[env]\r\nA = \"b\"\r\n";
    let units = || format!("\u{feff}{text}").encode_utf16().collect::<Vec<_>>().into_iter();
    let saved: [Vec<u8>; 4] = [
        text.into(),
        format!("\u{feff}{text}").into(),
        units().flat_map(u16::to_le_bytes).collect(),
        units().flat_map(u16::to_be_bytes).collect(),
    ];
    for settings in saved.map(from_file) {
        assert_eq!((&*settings.spec.image, variables(&settings)), ("é", vec!["A=b".to_owned()]));
    }
    for empty in ["", "\u{feff}", "\r\n", "# nothing", "version = '1'"] {
        assert_eq!(from_file(empty).spec.image, "python:3.13-slim");
    }
    assert_has(&file_refusal(b"i\0m\0"), &["UTF-16", "save it as UTF-8"]);
    assert_has(&file_refusal(b"image = '\xe9'"), &["save it as UTF-8"]);
}

#[test]
fn a_file_can_have_up_to_a_mebibyte() {
    let padded = |size: usize| format!("pids=7#{}", "x".repeat(size - 7));
    assert_eq!(from_file(padded(1 << 20)).spec.limits.pids, Some(7));
    assert_has(&file_refusal(padded((1 << 20) + 1)), &["config.toml", "1 MiB"]);
}

#[test]
fn an_error_names_the_source_the_key_and_a_fix() {
    assert_eq!(
        file_refusal("[profiles.p]\nimgae = 'x'"),
        "unknown key `imgae` under [profiles.p] in ~/.config/staybox/config.toml\n\
         hint: did you mean `image`?"
    );
    assert_eq!(
        World::new().variable("STAYBOX_ON_DRIFT", "recraete").refusal(plain()),
        "bad value for `on_drift` in STAYBOX_ON_DRIFT: `recraete` is not one of warn, update, \
         recreate, fail\nhint: did you mean `recreate`?"
    );
    let meant = [
        ("timeout", "timeout_seconds"),
        ("forward-env", "forward_env"),
        ("volumes", "mounts"),
        ("cpu", "cpus"),
        ("namespace", "kubernetes_namespace"),
    ];
    for (written, key) in meant {
        assert_has(&file_refusal(format!("{written} = 1")), &[&format!("did you mean `{key}`?")]);
    }
    assert_has(&file_refusal("\nimage\u{a0}= 'x'"), &["line 2 (`image`)", "non-breaking space"]);
    assert_has(&file_refusal("image = null"), &["line 1 (`image`)", "remove the line"]);
    assert_has(&file_refusal("pids = 1\rcpus = 1\r"), &["LF or CRLF"]);
    assert_has(&file_refusal("[profile.p]\nimage = 'x'"), &["[profiles.p]"]);
    assert_has(&file_refusal("version = 2\nnew_key = 1"), &["version = 2", "upgrade staybox"]);
    assert_has(&World::new().refusal(plain().set("\x1b[2J", "")), &["`\\u{1b}[2J`"]);
}

#[test]
fn an_error_never_shows_a_secret() {
    for text in [
        "env = { A = hunter2 }",
        "env = { A = 'hunter2 }",
        "env = { A = ['hunter2'] }",
        "env = ['hunter2']",
        "env = 'A=a,hunter2'",
        "env = '{\"A\": hunter2}'",
        "env = { A = \"hunter2\\u0000\" }",
        "forward_env = ['A=hunter2']",
        "TOKEN = 'hunter2'",
    ] {
        assert_has(&file_refusal(text), &["config.toml"]);
    }
    for text in ["A='hunter2", "A='a'hunter2", "my hunter2", "hunter2!", "=hunter2"] {
        let world = World::new().file("e", format!("# one\nB='two\nthree'\n{text}"));
        assert_has(&world.refusal(plain().env_file("e")), &["line 4 of ~/e"]);
    }
    assert_has(&World::new().refusal(plain().env("", SECRET)), &["no name"]);
    assert!(!format!("{:?}", plain().env("A", SECRET)).contains(SECRET));
}

#[test]
fn names_are_exact_and_bounded() {
    let world = World::new();
    for name in [" a/b: \n🦀", &"x".repeat(1024)] {
        assert_eq!(world.settings(plain().task(name)).identity.task, name);
    }
    assert_has(&world.refusal(plain().task("")), &["--task", "empty"]);
    assert_has(&world.refusal(plain().owner("é".repeat(513))), &["--owner", "1026 bytes"]);
}

#[test]
fn env_files_are_read_as_people_save_them() {
    let text = "\u{feff}# comment\r\n\r\nexport A=1\r\n  B = two words # note\r\nC=a#b=$c\r\n\
                D=\"x\\n\\\"y\\\" # z\" # note\r\nE='one\r\n\\two'\r\nF=\r\nG=[\"a\", \"b\"]\r\n\
                export USER # mine=yes\r\nH= # nothing\r\nA=again";
    let settings = World::new().file(".env", text).settings(plain().env_file(".env"));
    let expected = [
        "A=again",
        "B=two words",
        "C=a#b=$c",
        "D=x\n\"y\" # z",
        "E=one\n\\two",
        "F=",
        "G=[\"a\", \"b\"]",
        "H=",
        "USER=alice",
    ];
    assert_eq!(variables(&settings), expected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_text_is_read_or_refused_with_a_hint(
        text in r#"([-0-9a-z=:/,.~é\[\]{}"'\\ \n\x00]|-e|--mount|:/|\$\{){0,12}"#,
    ) {
        let host = Host { directory: Some("/nonexistent".into()), ..Host::default() };
        for key in KEYS.iter().chain(crate::settings::hermes::KEYS) {
            let stored = key.kind.store(&mut Default::default(), &text.as_str().into(), &host, None);
            prop_assert!(stored.err().is_none_or(|problem| !problem.hint.is_empty()));
        }
    }

    #[test]
    fn any_value_survives_double_quotes_in_an_env_file(value in r#"[a-z #='"\\$\né]{0,20}"#) {
        let quoted = value.replace('\\', r"\\").replace('"', r#"\""#);
        let expected = [("A", Some(value)), ("B", None)].map(|(name, it)| Ok((name.to_owned(), it)));
        prop_assert_eq!(env_file::parse(&format!("A=\"{quoted}\"\nB")), expected);
    }
}
