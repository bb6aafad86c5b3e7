//! A sandbox's control group: its limits, and its freezer. The monitor stays outside of it.

mod place;
pub mod scope;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::place::{Place, Version};
use crate::api::failure::Context;
use crate::api::wait::wait_for;
use crate::api::{Failure, FailureKind, Ids, Limits, Result};

/// The kernel's usual scheduling period, and its least quota, in microseconds.
const CPU_PERIOD: u64 = 100_000;
const LEAST_QUOTA: u64 = 1000;
const FREEZE_DEADLINE: Duration = Duration::from_secs(5);
/// Each setting's name, and its controller.
const SETTINGS: [(&str, &str); 3] = [("cpus", "cpu"), ("memory", "memory"), ("pids", "pids")];

pub struct Cgroup(Place);

impl Cgroup {
    /// Finds which controllers this user can have, and where. The group itself is not made yet.
    pub fn plan(id: &str, in_scope: bool) -> Self {
        Self(Place::find(id, in_scope))
    }

    /// The group that takes monitors out of their clients', so that a service's end is not theirs.
    pub fn for_monitors(&self) -> Option<File> {
        File::open(self.0.monitors.as_ref()?).ok()
    }

    pub fn directories(&self) -> Vec<PathBuf> {
        let mut all: Vec<_> = self.0.controllers.iter().map(|(_, path)| path.clone()).collect();
        all.sort();
        all.dedup();
        all
    }

    /// Each directory, and where beneath `/sys/fs/cgroup` the sandbox sees it.
    pub fn views(&self) -> Vec<(&Path, &'static str)> {
        let views = self.0.controllers.iter().map(|(name, path)| (path.as_path(), *name));
        match self.0.version {
            Version::One => views.collect(),
            Version::Two => views.take(1).map(|(path, _)| (path, "")).collect(),
        }
    }

    fn directory(&self, controller: &str) -> Option<&Path> {
        self.0.controllers.iter().find(|it| it.0 == controller).map(|it| it.1.as_path())
    }

    pub fn can_freeze(&self) -> bool {
        self.directory("freezer").is_some()
    }

    /// Whether `RLIMIT_NPROC` must stand in for the `pids` controller.
    pub fn lacks_pids(&self) -> bool {
        self.directory("pids").is_none()
    }

    /// The settings among these limits that have no controller.
    pub fn unapplied(&self, limits: Limits) -> Vec<String> {
        let asked = SETTINGS.iter().zip([limits.millicpus, limits.memory_bytes, limits.pids]);
        let lacking = asked.filter(|(it, value)| value.is_some() && self.directory(it.1).is_none());
        lacking.map(|(it, _)| it.0.to_owned()).collect()
    }

    /// The same at a start, when `RLIMIT_NPROC` can stand in. The kernel exempts the host's root.
    pub fn unenforced(&self, limits: Limits, ids: Ids) -> Vec<String> {
        self.unapplied(Limits { pids: limits.pids.filter(|_| ids == Ids::Host), ..limits })
    }

    pub fn unenforceable(&self, ids: Ids) -> Vec<String> {
        self.unenforced(Limits { millicpus: Some(1), memory_bytes: Some(1), pids: Some(1) }, ids)
    }

    pub fn create(&self, limits: Limits) -> Result<()> {
        for directory in self.directories() {
            fs::create_dir(&directory).context(format_args!("make {}", directory.display()))?;
        }
        self.set_limits(limits)
    }

    pub fn set_limits(&self, limits: Limits) -> Result<()> {
        for (controller, file, value) in limit_files(self.0.version, limits) {
            let Some(directory) = self.directory(controller) else { continue };
            match write(&directory.join(file), &value) {
                // The kernel keeps no account of swap.
                Err(error) if error.kind() == ErrorKind::NotFound && file.contains("sw") => {}
                other => {
                    other.or_fail(FailureKind::Invalid, format_args!("set {file} to {value}"))?
                }
            }
        }
        Ok(())
    }

    /// The group for a fork to put its child in. Version 1 has no such call: see [`Self::join`].
    pub fn for_fork(&self) -> Result<Option<File>> {
        let directory = self.directory("freezer").filter(|_| self.0.version == Version::Two);
        directory.map(File::open).transpose().context("open the sandbox's cgroup")
    }

    /// Moves the calling thread in. Moving a whole process would wait for every CPU, some 10 ms.
    pub fn join(&self) -> Result<()> {
        let mut directories =
            self.directories().into_iter().filter(|_| self.0.version == Version::One);
        directories.try_for_each(|it| write(&it.join("tasks"), "0")).context("join the cgroup")
    }

    pub fn freeze(&self) -> Result<()> {
        let directory = self.directory("freezer").ok_or_else(|| {
            Failure::new(FailureKind::Unsupported, "cannot freeze a sandbox that has no cgroup")
                .with_hint("log in where systemd runs a manager for your user, and start it again")
        })?;
        let (switch, on, report, done) = match self.0.version {
            Version::One => ("freezer.state", "FROZEN", "freezer.state", "FROZEN"),
            Version::Two => ("cgroup.freeze", "1", "cgroup.events", "frozen 1"),
        };
        wait_for("the sandbox to freeze", FREEZE_DEADLINE, || {
            let asked = write(&directory.join(switch), on);
            let state = asked.and_then(|()| fs::read_to_string(directory.join(report)));
            Ok(state.context("freeze the sandbox")?.contains(done).then_some(()))
        })
    }

    pub fn thaw(&self) -> Result<()> {
        let Some(directory) = self.directory("freezer") else { return Ok(()) };
        let (switch, off) = match self.0.version {
            Version::One => ("freezer.state", "THAWED"),
            Version::Two => ("cgroup.freeze", "0"),
        };
        write(&directory.join(switch), off).context("thaw the sandbox")
    }
}

/// Each controller, file and value, in the order of writing. A memory limit leaves no swap.
fn limit_files(version: Version, limits: Limits) -> Vec<(&'static str, &'static str, String)> {
    let text = |value: Option<u64>, none: &str| value.map_or(none.to_owned(), |it| it.to_string());
    let quota = limits.millicpus.map(|it| it.saturating_mul(CPU_PERIOD / 1000).max(LEAST_QUOTA));
    let memory = limits.memory_bytes;
    let pids = ("pids", "pids.max", text(limits.pids, "max"));
    match version {
        Version::One => vec![
            ("cpu", "cpu.cfs_quota_us", text(quota, "-1")),
            // Memory and swap together must never be less than memory.
            ("memory", "memory.memsw.limit_in_bytes", text(None, "-1")),
            ("memory", "memory.limit_in_bytes", text(memory, "-1")),
            ("memory", "memory.memsw.limit_in_bytes", text(memory, "-1")),
            pids,
        ],
        Version::Two => vec![
            ("cpu", "cpu.max", format!("{} {CPU_PERIOD}", text(quota, "max"))),
            ("memory", "memory.max", text(memory, "max")),
            ("memory", "memory.swap.max", text(memory.map(|_| 0), "max")),
            pids,
        ],
    }
}

/// Unlike `fs::write` it creates nothing, so a file that is missing is reported as missing.
fn write(path: &Path, value: &str) -> io::Result<()> {
    File::options().write(true).open(path)?.write_all(value.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_2_takes_limits_and_lifts_them() {
        let values = |limits| limit_files(Version::Two, limits).into_iter().map(|it| it.2);
        let tight = Limits { millicpus: Some(1), memory_bytes: Some(4096), pids: Some(9) };
        assert!(values(tight).eq(["1000 100000", "4096", "0", "9"]));
        assert!(values(Limits::default()).eq(["max 100000", "max", "max", "max"]));
    }

    #[test]
    fn with_no_controller_only_a_plain_user_has_a_limit_on_processes() {
        let none = Cgroup(Place { version: Version::Two, controllers: vec![], monitors: None });
        assert_eq!(none.unenforceable(Ids::Single), ["cpus", "memory"]);
        assert_eq!(none.unenforceable(Ids::Host), ["cpus", "memory", "pids"]);
        assert_eq!(none.unenforced(Limits::default(), Ids::Host), [""; 0]);
    }
}
