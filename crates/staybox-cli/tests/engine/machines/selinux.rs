//! Docker under SELinux, enforcing.

use crate::support::*;

const ROOT: VmUser = VmUser::ROOT;

#[test]
fn the_basics_work() {
    assert_eq!(ROOT.sh("none", "getenforce").succeeds(), "Enforcing");
    ROOT.sh("none", "smoke").succeeds();
}

#[test]
fn the_bridge_is_taken_at_once_and_doctor_says_why() {
    let label = ROOT.sh("link", "staybox run -n cat /proc/self/attr/current").succeeds();
    assert!(label.contains("container_t"), "{label}");
    assert_eq!(ROOT.sh("link", "staybox status --json").json()["transport"], "bridge");
    let denials = "grep connectto /var/log/audit/audit.log | grep -c container_t || true";
    assert_eq!(ROOT.sh("link", denials).succeeds(), "0", "the link was tried");

    let checks = ROOT.sh("link", "staybox doctor").succeeds();
    assert!(checks.contains("bridge, since SELinux") && !checks.contains("reset"), "{checks}");
    ROOT.sh("link", "staybox rm --purge").succeeds();
}

#[test]
fn a_mount_that_it_denies_is_refused_with_a_fix_that_works() {
    let in_project = |script: &str| {
        let script = format!("mkdir -p ~/project; cd ~/project; echo seen >file; {script}");
        ROOT.sh("mounts", &script)
    };
    let read = "staybox run -n --ephemeral --here -c 'cat file; touch made'";
    let error = in_project(read).refuses();
    assert!(error.contains("SELinux"), "{error}");
    assert!(in_project("staybox doctor --here || true").succeeds().contains("SELinux lets no"));

    in_project(error.split('`').nth(1).unwrap()).succeeds();
    assert_eq!(in_project(read).succeeds(), "seen");
    in_project("rm -r ~/project").succeeds();
}
