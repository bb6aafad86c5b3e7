//! A container's directory, and what it says of the container's state.
//!
//! Two locks keep order. A monitor holds `alive` for as long as it lives, and others test it with
//! a shared lock. Whoever starts, removes or clears up a container holds `lock` meanwhile.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::config::Config;
use super::failure::{Context, Failure, FailureKind, Result};
use super::run::{Exit, Run};
use super::stored;

const CONFIG: &str = "config.json";
pub(crate) const RUN: &str = "run.json";
pub(crate) const ALIVE: &str = "alive";
pub(crate) const LOCK: &str = "lock";
/// Once it is there, no empty volume gets what the image has in its place.
pub const SEEDED: &str = "seeded";
/// It is there while the sandbox is frozen.
pub(crate) const FROZEN: &str = "frozen";

/// A container's directory. The caller makes it, with mode 0700, and never renames it.
#[derive(Clone, Debug)]
pub struct Directory(PathBuf);

/// What a container is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// It has never run.
    Created,
    /// It has a monitor.
    Running,
    /// It has a monitor, and its processes are held still.
    Frozen,
    /// It is starting, ending or being removed. An end lasts until the host's disk is synced.
    Changing,
    /// It has run.
    Exited(Exit),
}

impl Directory {
    /// The directory at this path.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// What the next start will use.
    pub fn config(&self) -> Result<Config> {
        stored::read(&self.0.join(CONFIG))?.ok_or_else(|| self.gone())
    }

    /// Sets what the next start will use.
    pub fn write_config(&self, config: &Config) -> Result<()> {
        stored::write(&self.0.join(CONFIG), config)
    }

    /// The container's state. The first look after a monitor was killed also clears up after it.
    pub fn state(&self) -> Result<State> {
        let (is_alive, run) = (self.is_alive()?, self.run()?);
        // Checked last, since a removal would make the rest look as if it had never run.
        if !self.0.join(CONFIG).try_exists().context(format_args!("read {}", self.0.display()))? {
            return Err(self.gone());
        }
        Ok(match (is_alive, run.map(|run| run.exit)) {
            (true, Some(None)) if self.0.join(FROZEN).exists() => State::Frozen,
            (true, Some(None)) => State::Running,
            (true, _) => State::Changing,
            (false, None) => State::Created,
            (false, Some(Some(exit))) => State::Exited(exit),
            (false, Some(None)) => match self.try_lock(LOCK)? {
                Some(_lock) if !self.is_alive()? => {
                    self.settle()?.and_then(|run| run.exit).map_or(State::Created, State::Exited)
                }
                _ => State::Changing,
            },
        })
    }

    /// When the run that is under way began. `None` once it has ended.
    pub fn started(&self) -> Option<std::time::SystemTime> {
        let written = self.0.join(RUN).metadata().and_then(|record| record.modified()).ok();
        // Read last: the end rewrites the record, and its time would pass for a new run's.
        written.filter(|_| matches!(self.run(), Ok(Some(Run { exit: None, .. }))))
    }

    /// The monitor's pid, for tests and measurements. The guest is its only child.
    pub fn monitor_pid(&self) -> Option<u32> {
        let run = self.run().ok()?.filter(|run| run.exit.is_none())?;
        self.is_alive().ok()?.then_some(run.monitor.pid)
    }

    pub(crate) fn is_alive(&self) -> Result<bool> {
        let path = self.0.join(ALIVE);
        let lock = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            file => file.and_then(|file| Lock::take(file, File::try_lock_shared)),
        };
        Ok(lock.context(format_args!("lock {}", path.display()))?.is_none())
    }

    pub(crate) fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let path = self.0.join(name);
        match File::options().append(true).create(true).open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(self.gone()),
            file => file
                .and_then(|file| Lock::take(file, File::try_lock))
                .context(format_args!("lock {}", path.display())),
        }
    }

    pub(crate) fn run(&self) -> Result<Option<Run>> {
        match stored::read(&self.0.join(RUN)) {
            // It is never synced, so a power cut can leave it empty. It then names no boot.
            Err(failure) if failure.kind == FailureKind::Broken => Ok(Some(Run::default())),
            other => other,
        }
    }

    /// Gives the latest run an exit, if it lacks one. [`LOCK`] must be held, with no monitor alive.
    pub(crate) fn settle(&self) -> Result<Option<Run>> {
        let Some(mut run) = self.run()? else { return Ok(None) };
        if run.exit.is_none() {
            run.exit = Some(run.abandon()?);
            self.record_exit(&run);
        }
        Ok(Some(run))
    }

    /// If even this fails, the next look takes the monitor for killed.
    pub(crate) fn record_exit(&self, run: &Run) {
        let path = self.0.join(RUN);
        if stored::write(&path, run).is_err() {
            let _ = stored::overwrite(&path, run);
        }
    }

    fn gone(&self) -> Failure {
        Failure::new(FailureKind::Gone, format!("there is no container in {}", self.0.display()))
    }
}

/// A held `flock`.
pub(crate) struct Lock(File);

impl Lock {
    fn take(file: File, how: fn(&File) -> Result<(), TryLockError>) -> io::Result<Option<Self>> {
        match how(&file) {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough if the process has forked meanwhile.
        let _ = self.0.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_run_is_not_taken_for_the_start_of_another() {
        let scratch = tempfile::tempdir().unwrap();
        let directory = Directory::new(scratch.path());
        stored::write(&scratch.path().join(RUN), &Run::default()).unwrap();
        assert!(directory.started().is_some());

        directory.record_exit(&Run { exit: Some(Exit::machine_went_down()), ..Run::default() });
        assert_eq!(directory.started(), None);
    }
}
