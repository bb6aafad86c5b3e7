//! An engine that cannot be reached is named, with the cause and the fix.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;

use crate::support::*;

#[test]
fn a_missing_socket_says_to_start_an_engine() {
    let error = Fixture::offline().staybox(["run", "true"]).refuses();
    for part in ["cannot reach the engine at unix://", "No such file", "start Docker or Podman"] {
        assert!(error.contains(part), "{error}");
    }
}

#[test]
fn a_forbidden_socket_says_to_join_its_group() {
    let fixture = Fixture::offline();
    let socket = fixture.home().join("closed.sock");
    let _listener = UnixListener::bind(&socket).unwrap();
    set_permissions(&socket, Permissions::from_mode(0o000)).unwrap();
    set_permissions(fixture.home(), Permissions::from_mode(0o777)).unwrap();
    // Nothing is forbidden to root, so it runs a copy as a user who could not reach the original.
    fixture.command("cp").arg(binary()).arg("staybox").succeeds();
    let mut staybox = fixture.command(fixture.home().join("staybox"));
    if rustix::process::geteuid().is_root() {
        staybox.uid(65534).gid(65534);
    }
    let error = staybox.args(["ls", "--engine"]).arg(&socket).refuses();
    for part in ["closed.sock", "Permission denied", "group"] {
        assert!(error.contains(part), "{error}");
    }
}

#[test]
fn a_failed_ssh_is_quoted() {
    let fixture = Fixture::offline().with("engine", "ssh://far.invalid");
    let path =
        fixture.path_with_script("ssh", "echo 'Host key verification failed.' >&2; exit 255");
    let error = fixture.staybox(["ls"]).env("PATH", path).refuses();
    for part in ["ssh://far.invalid", "Host key verification failed.", "docker version"] {
        assert!(error.contains(part), "{error}");
    }
}
