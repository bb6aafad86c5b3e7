//! What each engine must make of a request for a container.

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn a_sandbox_has_few_privileges_and_the_limits_that_were_not_warned_of() {
    let fixture = Fixture::new().with("image", image::BUSYBOX);
    let script = "grep -E '^(CapBnd|NoNewPrivs)' /proc/self/status
        cd /sys/fs/cgroup
        cat memory.max memory/memory.limit_in_bytes pids.max pids/pids.max 2>/dev/null
        grep processes /proc/self/limits
        cat cpu.max cpu/cpu.cfs_quota_us 2>/dev/null; true";
    let limits = ["--memory=128m", "--pids=77", "--cpus=0.5"];
    let Outcome { code, stdout, stderr, .. } =
        fixture.staybox(["run", "-c", script]).args(limits).outcome();
    assert_eq!(code, 0, "{stderr}");
    if fixture.engine().is_gvisor() {
        // Its limits are on its process on the host, and its /proc tells less.
        let host = &fixture.inspect(&fixture.container().name)["HostConfig"];
        assert_eq!([&host["Memory"], &host["PidsLimit"]], [134_217_728, 77]);
        assert_eq!(host["SecurityOpt"][0], "no-new-privileges");
        return assert!(stdout.starts_with("CapBnd:\t00000000000000fb\n"), "{stdout}");
    }
    // CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID and SETUID.
    assert!(stdout.starts_with("CapBnd:\t00000000000000fb\nNoNewPrivs:\t1\n"), "{stdout}");

    let engine = fixture.engine();
    for (name, value, applies) in [
        ("memory", "134217728", engine.limits_memory()),
        ("cpus", "50000", engine.limits_memory()),
        ("pids", "77", engine.limits_pids()),
    ] {
        assert_eq!(
            stdout.split_whitespace().any(|word| word == value),
            applies,
            "{name}: {stdout}"
        );
        assert_eq!(stderr.contains(name), !applies, "{name}: {stderr}");
    }
}

#[test]
fn files_written_in_a_mount_as_the_host_user_belong_to_the_caller() {
    let fixture = Fixture::new().with("image", image::NOPASSWD).with("user", "host");
    let shared = fixture.home().join("a folder, with \"oddities\"");
    fs::create_dir(&shared).unwrap();
    let mut touch = fixture.staybox(["run", "-c", "touch /shared/made"]);
    touch.arg(format!("--mount={}:/shared", shared.display()));
    if !fixture.engine().is_local() {
        assert!(touch.refuses().contains("staybox cp"));
        return;
    }
    touch.succeeds();
    let (made, own) = (shared.join("made").metadata().unwrap(), shared.metadata().unwrap());
    assert_eq!((made.uid(), made.gid()), (own.uid(), own.gid()));
}

#[test]
fn the_host_image_has_the_hosts_programs_and_cannot_change_them() {
    let fixture = Fixture::new().with("image", "host");
    if !fixture.engine().is_local() {
        assert!(fixture.staybox(["up"]).refuses().contains("`host`"));
        return;
    }
    // On Debian, `awk` is found through /etc/alternatives.
    let script = "/usr/bin/env --version | awk 'NR == 1'";
    assert_eq!(fixture.sh(script), fixture.command("sh").args(["-c", script]).succeeds());
    let writable = "for path in /usr /etc/alternatives /tmp ~ /workspace; do
        [ ! -w $path ] || echo $path; done; ls /etc/shadow /etc/ssl/private 2>/dev/null; true";
    assert_eq!(fixture.sh(writable), "/tmp\n/root\n/workspace");
    assert_eq!(fixture.staybox(["status", "--json"]).json()["image"], "host");
}

#[test]
fn a_runtime_that_cannot_be_had_is_refused_and_never_ignored() {
    let fixture = Fixture::new();
    let error = fixture.staybox(["up", "--runtime=no-such-runtime"]).refuses();
    assert!(error.contains("no-such-runtime"), "{error}");
    assert_eq!(fixture.containers(), []);
}

#[test]
fn a_bridged_client_loses_its_command_if_it_dies_in_mid_output_but_not_if_it_is_suspended() {
    let fixture = Fixture::new().with("transport", "bridge");
    let mut suspended = fixture.staybox(["run", "-n", "yes", "suspended"]).start();
    assert_eq!(suspended.line(), "suspended");
    suspended.signal(Signal::STOP);
    // Whether an engine notices a death depends on what is in flight, so there are several.
    for _ in 0..3 {
        let mut client = fixture.staybox(["run", "-n", "yes", "killed"]).start();
        let mut output = client.stdout.take().unwrap();
        output.read_exact(&mut vec![0; 2 << 20]).unwrap();
        client.signal(Signal::KILL);
    }
    let is_running =
        |line| fixture.staybox(["run", "-n", "pgrep", "-fx", line]).outcome().code == 0;
    eventually("the dead clients' commands are gone", || !is_running("yes killed"));
    assert!(is_running("yes suspended"));

    suspended.signal(Signal::CONT);
    suspended.stdout.take().unwrap().read_exact(&mut vec![0; 4 << 20]).unwrap();
}
