//! `scripts/check-layers` finds what it is meant to, in a small library of our own shape.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::*;

const SOUND: [(&str, &str); 7] = [
    ("lib.rs", "mod api; mod base; mod engine; mod rules; pub use base::Error;"),
    ("api.rs", "use crate::{base::Error, engine::{self, docker}};"),
    ("base.rs", "pub struct Error;"),
    ("rules.rs", "use crate::engine::Pod;"),
    ("engine.rs", "pub mod docker; mod kubernetes; pub use self::kubernetes::Pod;"),
    ("engine/docker.rs", "pub struct Client;"),
    ("engine/kubernetes.rs", "use super::docker::Client; pub struct Pod;"),
];

/// What the script says once `file` has a second line.
fn check(file: &str, line: &str) -> Outcome {
    let workspace = tempfile::tempdir().unwrap();
    let sources = workspace.path().join("crates/staybox/src");
    fs::create_dir_all(sources.join("engine")).unwrap();
    for (name, text) in SOUND {
        let added = if name == file { line } else { "" };
        fs::write(sources.join(name), format!("{text}\n{added}\n")).unwrap();
    }
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/check-layers");
    Command::new(script).arg(workspace.path()).outcome()
}

#[test]
fn each_kind_of_fault_is_named_with_its_place() {
    let faults = [
        (
            "base.rs",
            "use crate::{api::Sandbox as S};",
            "base.rs:2: `crate::api::Sandbox` points up",
        ),
        ("base.rs", "fn f<'a>(_: &'a u8) { g('\"'); super::rules::f() }", "`base` to `rules`"),
        ("base.rs", "#[cfg(test)] mod tests { } use crate::api::*;", "`base` to `api`"),
        ("api.rs", "use crate::Error;", "api.rs:2: `crate::Error` goes through the crate's root"),
        ("engine/docker.rs", "use super::Pod;", "docker.rs:2: `engine::docker` uses `engine::kub"),
        ("engine/docker.rs", "mod deep { use crate::rules; }", "`engine` uses `rules`"),
        ("lib.rs", "mod stray {}", "`stray` is in no layer"),
    ];
    for (file, line, expected) in faults {
        let outcome = check(file, line);
        assert!(outcome.code == 1 && outcome.stderr.contains(expected), "{line}: {outcome:#?}");
    }
}

#[test]
fn tests_comments_and_strings_are_no_imports() {
    let line = r##"
        /// See [`crate::api::Sandbox`].
        const TEXT: [&str; 2] = ["\" crate::api::A", r#"" crate::api::B"#];
        #[cfg(test)]
        mod tests { fn f() {} use crate::{api, Error}; }"##;
    let outcome = check("base.rs", line);
    assert_eq!((outcome.code, &*outcome.stderr), (0, ""));
}
