//! `/dev`, `/proc` and `/sys`, with Docker's devices, and its masks over the kernel's files.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{StatVfsMountFlags, statvfs, symlinkat};
use rustix::io::Errno;

use super::mounts::{self, Planned, Tree};
use super::target;
use crate::api::failure::Context;
use crate::api::{Config, Ids, Network, Result};
use crate::program::cgroup::Cgroup;
use crate::program::sys::mount::{self, NO_DEVICES, NO_EXEC, NO_SUID, READ_ONLY};
use crate::program::{sys, userns};

const INERT: u32 = NO_DEVICES | NO_EXEC | NO_SUID;
const DEFAULT_SHM_BYTES: u64 = 64 << 20;
/// `ST_RELATIME`, as the kernel reports it.
const RELATIME: u64 = 0x1000;

const DEVICES: [&str; 6] = ["full", "null", "random", "tty", "urandom", "zero"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("ptmx", "pts/ptmx"),
    ("stderr", "/proc/self/fd/2"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
];

const READ_ONLY_IN_PROC: [&str; 5] = ["bus", "fs", "irq", "sys", "sysrq-trigger"];
const MASKED_IN_PROC: [&str; 10] = [
    "acpi",
    "asound",
    "interrupts",
    "kcore",
    "keys",
    "latency_stats",
    "sched_debug",
    "scsi",
    "timer_list",
    "timer_stats",
];
const MASKED_IN_SYS: [&str; 2] = ["devices/virtual/powercap", "firmware"];

pub fn plan(config: &Config, cgroup: &Cgroup) -> Result<Vec<Planned>> {
    let mut plan = kernel_views(config.network)?;
    plan.extend(dev(config).context("make the sandbox's /dev")?);
    plan.extend(cgroup_views(cgroup).context("show the sandbox its cgroup")?);
    Ok(plan)
}

/// `/proc` and `/sys`. The kernel allows new ones only while the host's are wholly in sight.
pub fn kernel_views(network: Network) -> Result<Vec<Planned>> {
    let sysfs = || like_the_hosts(c"sysfs", "/sys", INERT | READ_ONLY);
    // A sysfs needs a network namespace that we own. The host's `/sys` would bring along all that
    // is mounted in it, so a thread makes a namespace just for this.
    let sysfs_apart = || sys::unshare(libc::CLONE_NEWNET).and_then(|()| sysfs());
    let sys = match network {
        Network::Host => std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, sysfs_apart)?;
            thread.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()))
        }),
        _ => sysfs(),
    };
    let sys = sys.map_err(|error| userns::refused("mount /sys", &error))?;
    let proc = like_the_hosts(c"proc", "/proc", INERT);
    let proc = proc.map_err(|error| userns::refused("mount /proc", &error))?;
    Ok(vec![Planned::new("/proc", proc), Planned::new("/sys", sys)])
}

/// The kernel also wants access times kept as the host keeps them.
fn like_the_hosts(kind: &CStr, path: &str, mut attributes: u32) -> io::Result<OwnedFd> {
    let host = statvfs(path)?.f_flag;
    if host.contains(StatVfsMountFlags::NOATIME) {
        attributes |= mount::NO_ATIME;
    } else if host.bits() & RELATIME == 0 {
        attributes |= mount::STRICT_ATIME;
    }
    if host.contains(StatVfsMountFlags::NODIRATIME) {
        attributes |= mount::NO_DIRECTORY_ATIME;
    }
    mount::create(kind, &[], attributes)
}

fn dev(config: &Config) -> io::Result<Vec<Planned>> {
    let shm_size = format!("size={}", config.shm_bytes.unwrap_or(DEFAULT_SHM_BYTES));
    let tty_group = if config.ids == Ids::Single { "gid=0" } else { "gid=5" };
    let terminals = ["newinstance", "ptmxmode=0666", "mode=0620", tty_group];
    let mut plan = vec![
        Planned::new(
            "/dev",
            mount::create(c"tmpfs", &["mode=755", "size=64m"], NO_DEVICES | NO_SUID)?,
        ),
        Planned::new("/dev/mqueue", mount::create(c"mqueue", &[], INERT)?),
        Planned::new("/dev/pts", mount::create(c"devpts", &terminals, NO_EXEC | NO_SUID)?),
        Planned::new("/dev/shm", mount::create(c"tmpfs", &["mode=1777", &shm_size], INERT)?),
    ];
    for device in DEVICES {
        let path = Path::new("/dev").join(device);
        // These are the host's own nodes. Read-only, they can still be written, but not `chmod`ed.
        let node = mounts::bind(&path, NO_EXEC | NO_SUID | READ_ONLY)?;
        plan.push(Planned::new(path, node));
    }
    Ok(plan)
}

/// Runtimes read their limits here, and the guest its count of kills for memory.
fn cgroup_views(cgroup: &Cgroup) -> io::Result<Vec<Planned>> {
    let top = Path::new("/sys/fs/cgroup");
    let holder = Planned::new(top, mount::create(c"tmpfs", &["mode=755"], INERT)?);
    let mut plan = vec![Planned { seal: true, ..holder }];
    for (directory, name) in cgroup.views() {
        plan.push(Planned::new(top.join(name), mounts::bind(directory, INERT | READ_ONLY)?));
    }
    Ok(plan)
}

/// Adds the links and the masks, and gives `/dev`.
pub fn finish(tree: &Tree, ids: Ids) -> Result<BorrowedFd<'_>> {
    let get = |target| tree.get(target).ok_or(Errno::NOENT).context(format_args!("find {target}"));
    let (dev, null, proc, sys) = (get("/dev")?, get("/dev/null")?, get("/proc")?, get("/sys")?);
    for (name, destination) in DEVICE_LINKS {
        symlinkat(destination, dev, name).context(format_args!("make /dev/{name}"))?;
    }
    let itself = |place: &OwnedFd| mount::bind(place, READ_ONLY);
    let nothing = |place: &OwnedFd| match target::is_folder(place)? {
        true => mount::create(c"tmpfs", &["mode=555"], INERT | READ_ONLY),
        false => mount::bind(null, READ_ONLY),
    };
    for name in read_only_in_proc(ids).context("list /proc")? {
        cover(proc, &name, itself)?;
    }
    MASKED_IN_PROC.iter().try_for_each(|path| cover(proc, path, nothing))?;
    MASKED_IN_SYS.iter().try_for_each(|path| cover(sys, path, nothing))?;
    for path in thermal_throttles() {
        cover(sys, &path, nothing)?;
    }
    Ok(dev)
}

/// The host's root owns all that is not about a process, so with no capability it could change the
/// modes of those files for the whole machine. Docker leaves that to AppArmor, which we lack.
fn read_only_in_proc(ids: Ids) -> io::Result<Vec<String>> {
    if ids != Ids::Host {
        return Ok(READ_ONLY_IN_PROC.map(String::from).into());
    }
    let mut names = Vec::new();
    for entry in std::fs::read_dir("/proc")? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_masked = MASKED_IN_PROC.contains(&&*name);
        if name.parse::<u32>().is_err() && !entry.file_type()?.is_symlink() && !is_masked {
            names.push(name);
        }
    }
    Ok(names)
}

/// Like `/proc/interrupts`, they tell what the host's CPUs are doing.
fn thermal_throttles() -> impl Iterator<Item = String> {
    let cpus = std::fs::read_dir("/sys/devices/system/cpu").into_iter().flatten().flatten();
    let cpus = cpus.filter(|cpu| cpu.path().join("thermal_throttle").exists());
    cpus.map(|cpu| format!("devices/system/cpu/{}/thermal_throttle", cpu.file_name().display()))
}

/// Mounts something over a path, if this kernel has it.
fn cover(
    within: BorrowedFd<'_>,
    path: &str,
    with: impl Fn(&OwnedFd) -> io::Result<OwnedFd>,
) -> Result<()> {
    match target::open_beneath(within, Path::new(path)) {
        Err(Errno::NOENT) => Ok(()),
        Err(error) => Err(error.into()),
        Ok(place) => with(&place).and_then(|cover| mount::attach(cover, place.as_fd())),
    }
    .context(format_args!("mask the kernel's {path}"))
}
