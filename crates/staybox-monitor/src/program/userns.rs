//! The user namespace, in which the caller is root and has no more rights on the host than before.

use std::io::{self, Read, Write};
use std::os::fd::BorrowedFd;
use std::process::{Command, Stdio};
use std::{env, fs};

use rustix::process::{Pid, getegid, geteuid};

use super::sys;
use crate::api::failure::Context;
use crate::api::ids::Grant;
use crate::api::{Failure, FailureKind, Ids, Result};

/// Before this, `RLIMIT_NPROC` counted a user's processes in all namespaces together.
const OLDEST_KERNEL: (u32, u32) = (5, 14);

/// Goes on in a child, which leads a new session and is PID 1 of a new pid namespace in a new user
/// namespace. The calling process exits, unless it fails. No thread may have been started yet.
pub fn enter(ids: Ids, cgroup: Option<BorrowedFd<'_>>) -> Result<()> {
    require_kernel(&rustix::system::uname().release().to_string_lossy())?;
    let (mut awaited, mut mapped) = io::pipe().context("make a pipe")?;
    // SAFETY: every job calls this before it starts a thread.
    let forked = unsafe { sys::fork(libc::CLONE_NEWUSER | libc::CLONE_NEWPID, cgroup) };
    let Some(child) = forked.map_err(|error| refused("make a user namespace", &error))? else {
        drop(mapped);
        if awaited.read_exact(&mut [0]).is_err() {
            sys::exit(1);
        }
        return rustix::process::setsid().map(drop).context("leave the client's session");
    };
    match ids {
        Ids::Host => map_all(child.pid),
        Ids::Subordinate => map_subordinate(child.pid),
        Ids::Single => map_single(child.pid),
    }?;
    mapped.write_all(&[0]).context("release the monitor")?;
    sys::exit(0)
}

fn require_kernel(release: &str) -> Result<()> {
    let mut numbers =
        release.split(|it: char| !it.is_ascii_digit()).map(|it| it.parse().unwrap_or(0));
    if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) >= OLDEST_KERNEL {
        return Ok(());
    }
    let (major, minor) = OLDEST_KERNEL;
    let message = format!("the embedded engine needs Linux {major}.{minor}, and this is {release}");
    Err(Failure::new(FailureKind::Unsupported, message).with_hint("install Docker or Podman"))
}

/// Every id that we have ourselves, which in a container is not all.
fn map_all(child: Pid) -> Result<()> {
    ["uid_map", "gid_map"].into_iter().try_for_each(|map| {
        let own = fs::read_to_string(format!("/proc/self/{map}")).context("read our own ids")?;
        write_map(child, map, &identity(&own))
    })
}

fn identity(own_map: &str) -> String {
    let line = |line: &str| {
        let mut fields = line.split_whitespace();
        let (first, count) = (fields.next()?, fields.nth(1)?);
        Some(format!("{first} {first} {count}\n"))
    };
    own_map.lines().filter_map(line).collect()
}

fn map_single(child: Pid) -> Result<()> {
    write_map(child, "uid_map", &format!("0 {} 1", geteuid().as_raw()))?;
    write_map(child, "setgroups", "deny")?;
    write_map(child, "gid_map", &format!("0 {} 1", getegid().as_raw()))
}

fn write_map(child: Pid, file: &str, map: &str) -> Result<()> {
    fs::write(format!("/proc/{}/{file}", child.as_raw_nonzero()), map)
        .map_err(|error| refused("map the sandbox's users", &error))
}

fn map_subordinate(child: Pid) -> Result<()> {
    let own = [geteuid().as_raw(), getegid().as_raw()];
    // Both run at once, since each takes a millisecond.
    let helpers: Vec<_> =
        Grant::ALL.iter().zip(own).map(|it| spawn_helper(it.0, it.1, child)).collect();
    Grant::ALL.iter().zip(helpers).try_for_each(|(grant, helper)| {
        let cause = match helper.and_then(std::process::Child::wait_with_output) {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            Err(error) => error.to_string(),
        };
        let Grant { file, program } = grant;
        let hint = fix(setting).unwrap_or_else(|| {
            format!(
                "check your line in {file}, and that `{program}` (package uidmap) can gain root"
            )
        });
        let message = format!("cannot map subordinate ids with {program}: {cause}");
        Err(Failure::new(FailureKind::Unsupported, message).with_hint(hint))
    })
}

fn spawn_helper(grant: &Grant, own: u32, child: Pid) -> io::Result<std::process::Child> {
    let mut helper = Command::new(grant.helper().ok_or(io::ErrorKind::NotFound)?);
    helper.args([child.as_raw_nonzero().to_string(), "0".into(), own.to_string(), "1".into()]);
    let ranges = grant.ranges();
    if ranges.is_empty() {
        return Err(io::Error::other("this user has none any more"));
    }
    let mut next: u32 = 1;
    for (first, count) in ranges {
        helper.args([next, first, count].map(|number| number.to_string()));
        next = next.saturating_add(count);
    }
    helper.stderr(Stdio::piped()).spawn()
}

/// The failure of a step that a machine's policy on user namespaces may forbid.
pub fn refused(action: &str, error: &io::Error) -> Failure {
    let message = format!("cannot {action}: {error}");
    let usual = match error.raw_os_error() {
        Some(libc::ENOSPC) => "stop some sandboxes, or raise the limits in /proc/sys/user",
        Some(libc::EPERM | libc::EACCES | libc::ENOSYS | libc::EINVAL) => {
            "this machine forbids user namespaces. If it is a container, run that with \
             `--security-opt seccomp=unconfined --security-opt apparmor=unconfined \
             --security-opt systempaths=unconfined`, or give it an engine's socket"
        }
        _ => return Failure::new(FailureKind::Other, message),
    };
    Failure::new(FailureKind::Unsupported, message).with_hint(fix(setting).unwrap_or(usual.into()))
}

fn setting(name: &str) -> Option<u64> {
    fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).ok()?.trim().parse().ok()
}

/// What to do, if one of the kernel's settings is in the way.
fn fix(setting: impl Fn(&str) -> Option<u64>) -> Option<String> {
    let change = |name: &str, value: u64| {
        format!(
            "run `sudo sysctl {name}={value}`, and put that setting in /etc/sysctl.d to keep it"
        )
    };
    let switches = [("kernel.unprivileged_userns_clone", 1), ("user.max_user_namespaces", 28_633)];
    if let Some((name, value)) = switches.into_iter().find(|(name, _)| setting(name) == Some(0)) {
        return Some(format!("user namespaces are switched off: {}", change(name, value)));
    }
    let apparmor = "kernel.apparmor_restrict_unprivileged_userns";
    (setting(apparmor) == Some(1)).then(|| {
        format!(
            "AppArmor restricts user namespaces: load a profile that has `flags=(unconfined)` \
             and `userns,` for {}, or {}",
            env::current_exe().unwrap_or_default().display(),
            change(apparmor, 0),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fix_names_the_setting_that_is_in_the_way() {
        for (name, value, command) in [
            ("kernel.unprivileged_userns_clone", 0, "unprivileged_userns_clone=1`"),
            ("user.max_user_namespaces", 0, "max_user_namespaces=28633`"),
            ("kernel.apparmor_restrict_unprivileged_userns", 1, "unprivileged_userns=0`"),
        ] {
            let fix = fix(|asked| (asked == name).then_some(value)).unwrap();
            assert!(fix.contains(command), "{fix}");
        }
        assert_eq!(fix(|name| (!name.contains("apparmor")).then_some(1)), None);
    }

    #[test]
    fn kernels_are_compared_by_number() {
        for (release, is_new_enough) in [
            ("5.14.0-1.el9", true),
            ("6.1", true),
            ("10.0-rc1", true),
            ("5.4.0", false),
            ("", false),
        ] {
            assert_eq!(require_kernel(release).is_ok(), is_new_enough, "{release}");
        }
    }

    #[test]
    fn root_in_a_container_maps_the_ids_that_it_has() {
        assert_eq!(identity("   0  1000  1\n   1  100000  65536\n"), "0 0 1\n1 1 65536\n");
    }
}
