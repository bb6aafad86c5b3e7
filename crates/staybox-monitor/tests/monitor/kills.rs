//! `kill -9` before each system call that matters, from the launch to the record of the exit.

use std::fs;
use std::io::Error;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use staybox_monitor::api::{Ids, Mount, Source, State};

use crate::fixture::{Fixture, IDLE, PROGRAM, bind, signal};

/// Calls that leave nothing behind them. A kill before one is the same as before the next.
#[rustfmt::skip]
const TRACELESS: &[libc::c_long] = &[
    libc::SYS_brk, libc::SYS_close, libc::SYS_fcntl, libc::SYS_fsconfig, libc::SYS_fsmount,
    libc::SYS_fsopen, libc::SYS_fstat, libc::SYS_lseek, libc::SYS_mmap, libc::SYS_mount_setattr,
    libc::SYS_move_mount, libc::SYS_mprotect, libc::SYS_newfstatat, libc::SYS_open_tree,
    libc::SYS_openat2, libc::SYS_prctl, libc::SYS_read, libc::SYS_rt_sigaction, libc::SYS_statx,
];

#[test]
fn whoever_is_killed_at_whichever_step_nothing_leaks_and_it_starts_again() {
    let mut fixture = Fixture::new();
    if fixture.config.ids == Ids::Subordinate {
        // A traced program gains no privilege, so `newuidmap` would fail.
        fixture.config.ids = Ids::Single;
    }
    let volume = fixture.path("volume");
    fs::create_dir(&volume).unwrap();
    fixture.start_ready(&format!("mkdir /work; touch /work/a /work/b; {IDLE}"));
    let cgroups = fixture.cgroups();
    fixture.directory.stop(Duration::ZERO).unwrap();
    let source = Source::Volume(volume.clone());
    fixture.config.mounts.push(Mount { source, ..bind("", "/work", false) });

    let mut steps = 0;
    loop {
        fs::remove_dir_all(&volume).and_then(|()| fs::create_dir(&volume)).unwrap();
        fs::write(fixture.path("volume.used"), "").unwrap();
        fs::remove_file(fixture.path("container/seeded")).unwrap();
        fixture.prepare("");
        if !run_killing_at(&fixture, steps) {
            break;
        }
        assert!(matches!(fixture.state(), State::Exited(_)), "step {steps}");
        assert!(!cgroups.iter().any(|it| it.exists()), "step {steps}");
        assert_eq!(fixture.output("ls /work"), "a\nb\n", "step {steps}");
        steps += 1;
    }
    assert!(steps > 50, "only {steps} steps were found");
}

/// Runs a sandbox under `ptrace`, and kills the process that is about to take that step. It returns
/// only once every process has ended, and says whether there was such a step.
fn run_killing_at(fixture: &Fixture, step: usize) -> bool {
    let job = serde_json::json!({ "start": { "directory": fixture.directory.path() } });
    let (_ours, theirs) = UnixStream::pair().unwrap();
    let mut command = Command::new(PROGRAM);
    command.arg(job.to_string()).stdin(OwnedFd::from(theirs)).env_clear();
    // SAFETY: the closure makes one system call.
    unsafe { command.pre_exec(|| trace(libc::PTRACE_TRACEME as _, 0, 0)) };
    let launcher = command.spawn().unwrap().id().cast_signed();
    next_event().unwrap();
    let follow = libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACESYSGOOD;
    trace(libc::PTRACE_SETOPTIONS as _, launcher, follow | libc::PTRACE_O_EXITKILL).unwrap();
    trace(libc::PTRACE_SYSCALL as _, launcher, 0).unwrap();

    let (mut seen, mut last) = (0, None);
    while let Some((pid, status)) = next_event() {
        if libc::WIFSTOPPED(status) && libc::WSTOPSIG(status) == libc::SIGTRAP | 0x80 {
            let call = fs::read_to_string(format!("/proc/{pid}/syscall")).unwrap_or_default();
            let call = call.split(' ').next().and_then(|it| it.parse().ok());
            // A call stops on its way in, and again on its way out.
            if call.is_some_and(|it| !TRACELESS.contains(&it))
                && last.replace((pid, call)) != Some((pid, call))
            {
                if seen == step {
                    signal(pid.cast_unsigned(), Signal::KILL);
                }
                seen += 1;
            }
        }
        let resume = if seen > step { libc::PTRACE_CONT } else { libc::PTRACE_SYSCALL };
        let _ = trace(resume as _, pid, 0);
    }
    seen > step
}

fn trace(request: libc::c_long, pid: i32, data: i32) -> std::io::Result<()> {
    // SAFETY: none of the requests that are used here touches this process's memory.
    let returned = unsafe { libc::syscall(libc::SYS_ptrace, request, pid, 0_usize, data as usize) };
    if returned == 0 { Ok(()) } else { Err(Error::last_os_error()) }
}

/// Of this thread's own children and tracees, until there are none.
fn next_event() -> Option<(i32, i32)> {
    let mut status = 0;
    // SAFETY: it writes only `status`.
    let pid = unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL | libc::__WNOTHREAD) };
    (pid > 0).then_some((pid, status))
}
