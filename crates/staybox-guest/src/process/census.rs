//! Which of the sandbox's processes are somebody's work, and not staybox's own.

use staybox_protocol::Failure;

use super::pool::Helpers;
use crate::sys::failure::failure;
use crate::sys::procfs::{self, Process};

/// Tells work from plumbing.
pub struct Census {
    pub helpers: &'static Helpers,
    /// The process that keeps an adopted container running.
    pub placeholder: Option<Process>,
}

impl Census {
    /// The processes that somebody would miss, oldest first.
    pub fn work(&self) -> Result<Vec<Process>, Failure> {
        let processes = procfs::processes().map_err(|it| failure("cannot list processes", it))?;
        let mut work: Vec<_> =
            processes.filter(|it| it.is_alive && !self.is_plumbing(it)).collect();
        work.sort_by_key(|it| it.start_ticks);
        self.helpers.activity.saw_processes(!work.is_empty());
        Ok(work)
    }

    fn is_plumbing(&self, process: &Process) -> bool {
        process.pid == 1
            || process.pid.cast_unsigned() == std::process::id()
            || self.helpers.contains(process.pid)
            || self.placeholder.as_ref().is_some_and(|it| it.pid == process.pid)
            || (process.parent == 0 && is_bridge(process))
    }
}

/// Whether a process that the engine started is a bridge, or may be about to become one.
fn is_bridge(process: &Process) -> bool {
    let command = process.command();
    process.name.starts_with("runc:[")
        || command.is_empty()
        || command.starts_with("/proc/1/exe ")
        || command.starts_with("/.staybox/")
}
