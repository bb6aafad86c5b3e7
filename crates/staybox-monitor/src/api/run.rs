//! The record of a container's latest run, and how to end one whose monitor could not.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rustix::process::{Signal, pidfd_send_signal};
use serde::{Deserialize, Serialize};

use super::failure::{Context, Result};
use super::wait::{DEADLINE, wait_for};
use super::wire::path_of;

/// How a sandbox ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// PID 1's status, or 128 and its signal. It is 137 if the monitor was killed, and 255 if the
    /// machine went down.
    pub code: i32,
    /// For a killed monitor, when that was first seen. For a machine that went down, its boot.
    pub finished: SystemTime,
    /// The beginning of PID 1's standard error. The sandbox wrote it, so it is not to be trusted.
    pub message: String,
}

impl Exit {
    pub(crate) fn machine_went_down() -> Self {
        let uptime = u64::try_from(rustix::system::sysinfo().uptime).unwrap_or(0);
        let finished = SystemTime::now() - Duration::from_secs(uptime);
        Self { code: 255, finished, message: String::new() }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Run {
    pub monitor: Process,
    /// Recorded before they are made, so that none is ever lost.
    pub cgroups: Vec<PathBuf>,
    pub exit: Option<Exit>,
}

impl Run {
    /// Clears up after a monitor that has let go of its lock, and recorded no exit.
    pub fn abandon(&self) -> Result<Exit> {
        if self.monitor.boot != boot_id()? {
            return Ok(Exit::machine_went_down());
        }
        // In version 1, a frozen process does not even die.
        for cgroup in &self.cgroups {
            let state = File::options().write(true).open(cgroup.join("freezer.state"));
            let _ = state.and_then(|mut state| io::Write::write_all(&mut state, b"THAWED"));
        }
        // The lock goes first, but the monitor itself lasts until the sandbox has ended.
        let has_ended = || Ok(self.monitor.open().is_none().then_some(()));
        wait_for("the sandbox's processes to end", DEADLINE, has_ended)?;
        self.remove_cgroups()?;
        Ok(Exit { code: 137, finished: SystemTime::now(), message: String::new() })
    }

    pub fn remove_cgroups(&self) -> Result<()> {
        self.cgroups.iter().try_for_each(|cgroup| {
            wait_for("the sandbox's cgroup to empty", DEADLINE, || match fs::remove_dir(cgroup) {
                Err(error) if error.kind() == ErrorKind::ResourceBusy => Ok(None),
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(Some(())),
                other => other.map(Some).context(format_args!("remove {}", cgroup.display())),
            })
        })
    }
}

/// Tells one process from every other, past or future.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Process {
    pub boot: String,
    /// As the host's `/proc` has it.
    pub pid: u32,
    pub start_ticks: u64,
}

impl Process {
    pub fn kill(&self) {
        if let Some(process) = self.open() {
            let _ = pidfd_send_signal(process, Signal::KILL);
        }
    }

    /// Its directory in `/proc`, which is a pidfd, unless it has ended.
    fn open(&self) -> Option<File> {
        let process = File::open(format!("/proc/{}", self.pid)).ok()?;
        let stat = Stat::parse(&fs::read_to_string(path_of(&process).join("stat")).ok()?)?;
        (stat.start_ticks == self.start_ticks && !stat.has_ended).then_some(process)
    }

    #[cfg(feature = "program")]
    pub fn current() -> Result<Self> {
        let stat = fs::read_to_string("/proc/self/stat");
        let stat = stat.and_then(|text| Stat::parse(&text).ok_or(ErrorKind::InvalidData.into()));
        let Stat { pid, start_ticks, .. } = stat.context("read /proc/self/stat")?;
        Ok(Self { boot: boot_id()?, pid, start_ticks })
    }
}

#[derive(Debug, PartialEq, Eq)]
struct Stat {
    #[cfg_attr(not(feature = "program"), allow(dead_code))]
    pid: u32,
    start_ticks: u64,
    has_ended: bool,
}

impl Stat {
    fn parse(text: &str) -> Option<Self> {
        let pid = text.split_once(' ')?.0.parse().ok()?;
        let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
        let (state, threads, start_ticks) = (fields.first()?, fields.get(17)?, fields.get(19)?);
        // The first thread is a zombie while the last is still ending the sandbox.
        let has_ended = matches!((*state, *threads), ("Z" | "X", "0" | "1"));
        Some(Self { pid, start_ticks: start_ticks.parse().ok()?, has_ended })
    }
}

fn boot_id() -> Result<String> {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").context("read the boot's id")?;
    Ok(id.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_has_ended_only_with_its_last_thread() {
        let stat = |state, threads| {
            let text =
                format!("7 (a) b) {state} 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 99 0");
            Stat::parse(&text).unwrap()
        };
        assert_eq!(stat("S", 1), Stat { pid: 7, start_ticks: 99, has_ended: false });
        assert!(!stat("Z", 2).has_ended);
        assert!(stat("Z", 1).has_ended);
    }
}
