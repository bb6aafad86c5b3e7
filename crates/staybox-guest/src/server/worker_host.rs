//! PID 1 of a pod that is there for one exec, and ends with it.

use std::io;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::sys::procfs;

/// How long the exec may take to come, before its client counts as killed.
const ARRIVAL: Duration = Duration::from_secs(15);
/// No event tells of a process that is not our child.
const INTERVAL: Duration = Duration::from_millis(50);

pub fn run() -> io::Result<()> {
    let has_exec = || procfs::processes().map(|mut all| all.any(|it| it.pid != 1 && it.is_alive));
    let began = Instant::now();
    while !has_exec()? && began.elapsed() < ARRIVAL {
        sleep(INTERVAL);
    }
    while has_exec()? {
        sleep(INTERVAL);
    }
    Ok(())
}
