//! `doctor --try` finds what only a sandbox can show.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::*;

/// The exit status, and the check of this name.
fn doctor(fx: &Fixture, flags: &[&str], name: &str) -> (i32, Value) {
    let out = fx.staybox(["doctor", "--json"]).args(flags).outcome();
    let checks: Vec<Value> = serde_json::from_str(&out.stdout).unwrap();
    (out.code, checks.into_iter().find(|check| check["name"] == name).unwrap())
}

#[test]
fn what_is_assumed_of_a_user_is_refuted_by_a_trial() {
    let fx = Fixture::new().with("image", image::BUSYBOX).with("user", "nobody-at-all");
    let (code, sandbox) = doctor(&fx, &[], "sandbox");
    assert_eq!((code, &sandbox["assumed"]), (0, &true.into()));
    let (code, sandbox) = doctor(&fx, &["--try"], "sandbox");
    assert!(code == 125 && sandbox["detail"].to_string().contains("nobody-at-all"), "{sandbox}");
    assert_eq!(fx.containers(), []);
}

#[test]
fn a_mount_that_the_sandbox_cannot_read_fails_the_trial() {
    let fx = Fixture::new().with("image", image::NOPASSWD);
    fs::create_dir(fx.home().join("closed")).unwrap();
    fs::set_permissions(fx.home().join("closed"), Permissions::from_mode(0o700)).unwrap();
    let (code, mount) = doctor(&fx, &["--try", "--mount=closed:/closed"], "mount");
    assert!(code == 125 && mount["detail"].to_string().contains("/closed"), "{mount}");
}
